"""Which instruction, and so which family, a scenario gets."""

from dataclasses import replace

from warpsim.errors import LaunchError
from warpsim.hardware.tensor_cores import choices
from warpsim.isa.atoms import WARP_SIZE, Atom
from warpsim.isa.catalogue import find_atom
from warpsim.isa.formats import F16, F32, F64, S8, S16, S32, TF32, U8, U16, U32
from warpsim.kernels.gemm import Gemm
from warpsim.kernels.universal.cores.core import MmaCore
from warpsim.kernels.universal.cores.simt import SimtCore
from warpsim.kernels.universal.cores.tensor_op import TensorOpCore
from warpsim.kernels.universal.cores.volta import VoltaCore
from warpsim.kernels.universal.cores.wmma import WmmaCore
from warpsim.layout.gemm import GemmShape

USUAL_DEPTH_BYTES = 32  # along k, in the instructions that CUTLASS prefers

_TENSOR_OPS = ("mma", "wmma")
_OPS = {F32: ("simt", "mma", "wmma"), F64: ("mma", "simt", "wmma"), S16: ("dp2a",), U16: ("dp2a",)}
_OPS |= dict.fromkeys((S8, U8), ("mma", "dp4a", "wmma"))
"""By the wider operand's type, in order of preference. Other types take mma.sync or WMMA."""


def choose_core(gemm: Gemm) -> MmaCore:
    atom = _choose_atom(gemm)
    if atom.threads == 1:
        return SimtCore(gemm, atom)
    if atom.op == "wmma":
        return WmmaCore(gemm, atom)
    if atom.threads == WARP_SIZE:
        return TensorOpCore(gemm, atom)
    # A quad pair takes each operand as it lies in memory.
    orders = f"{'row' if gemm.a.k_major else 'col'}.{'col' if gemm.b.k_major else 'row'}"
    return VoltaCore(gemm, find_atom(atom.ptx.replace("row.col", orders)))


def _choose_atom(gemm: Gemm) -> Atom:
    """The scenario's instruction, or else the best of the first family that the GPU has for these types."""
    given, formats = gemm.scenario.kernel, (gemm.a.format, gemm.b.format)
    narrowest, widest = sorted(formats, key=lambda element: element.bits)
    gemm.require(narrowest.bits >= 8, "types", f"no kernel takes {narrowest}; warpsim.mma runs its instructions")
    mixes = narrowest == widest or widest.bits == 8 or widest in (S16, U16)
    message = f"no kernel multiplies {gemm.scenario.types.a} by {gemm.scenario.types.b}: give A and B the same type"
    gemm.require(mixes, "types", message)
    found: list[dict[GemmShape, Atom]] = []
    refusals = []
    ops = _TENSOR_OPS if widest == F32 and given.tf32_rounding else _OPS.get(widest, _TENSOR_OPS)
    for op in [given.op] if given.op else ops:
        try:
            found.append(_atoms(gemm, op))
        except LaunchError as error:
            refusals.append(str(error))
    if not found:
        raise LaunchError(gemm.scenario.blame("kernel.op" if given.op else "types", refusals[0]))
    if given.instruction is None:
        return max(found[0].values(), key=lambda atom: _merit(gemm, atom))
    shape = GemmShape(*given.instruction)
    atoms = {s: atom for each in found[::-1] for s, atom in each.items()}
    message = f"{gemm.gpu.name} has no {given.op or 'instruction of'} {shape} for {gemm.a.format}; choose from "
    gemm.require(shape in atoms, "kernel.instruction", message + ", ".join(map(str, atoms)))
    return atoms[shape]


def _atoms(gemm: Gemm, op: str) -> dict[GemmShape, Atom]:
    a, b = gemm.a.format, gemm.b.format
    if op == "simt" and F16 in (a, b):
        raise LaunchError("a simt kernel takes f32 or f64, not f16")
    if op == "dp2a" and a.bits < b.bits:
        a, b = b, a
    if op in _TENSOR_OPS and a == b == F32:
        a = b = TF32
    if op in ("dp4a", "dp2a") and {a, b} <= {U8, U16} and gemm.accumulator == S32:
        # PTX calls these sums unsigned. They wrap, so they have the bits of signed ones.
        return {shape: replace(atom, c=S32, d=S32) for shape, atom in choices(gemm.gpu, op, a, b, U32).items()}
    return choices(gemm.gpu, op, a, b, gemm.accumulator)


def _merit(gemm: Gemm, atom: Atom) -> tuple[bool, bool, bool, int, int]:
    """Best is the largest of the usual instructions that fit the given tiles, and then the squarest."""
    given, shape = gemm.scenario.kernel, atom.shape
    fits = all(
        shape._replace(k=2 * shape.k).divides(GemmShape(*tile)) for tile in (given.threadblock, given.warp) if tile
    )
    usual = shape.k * atom.a.bytes <= USUAL_DEPTH_BYTES
    return atom.threads == WARP_SIZE, fits, usual, shape.mnk, -abs(shape.m - shape.n)
