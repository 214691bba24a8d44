"""CUTLASS's epilogue fragment iterators, on their own."""

from typing import Annotated, Any

from pydantic import ValidationError

from warpsim.documents import Document, Section
from warpsim.errors import WarpsimError
from warpsim.isa.atoms import WARP_SIZE, Atom
from warpsim.isa.catalogue import atoms_of
from warpsim.isa.formats import FORMATS
from warpsim.kernels.universal.cores.tensor_op import FragmentIteratorTensorOp
from warpsim.kernels.universal.cores.volta import INTERLEAVED_TILE, FragmentIteratorVoltaTensorOp
from warpsim.kernels.universal.cores.wmma import FragmentIteratorWmmaTensorOp
from warpsim.kernels.universal.fragment_iterator import FragmentIterator
from warpsim.layout.gemm import GemmShape
from warpsim.scenario.spelling import Tile, TypeName, one_of


class _Arguments(Section):
    kind: Annotated[str, one_of(["volta", "wmma", "tensor_op"], {"tensor_op": "mma tensorop"})]
    warp: Tile
    element: TypeName
    instruction: Tile | None


def fragment_iterator(kind: str, *, warp: Any, element: Any, instruction: Any = None) -> FragmentIterator:
    """The iterator that takes a warp's accumulators to shared memory, exactly as CUTLASS's does, faults included.

    `kind` is "volta", "wmma" or "tensor_op", `warp` and `instruction` are shapes, and `element` is the accumulators'
    type. `gather[iteration, slot]` is the accumulator in each slot; WMMA counts whole fragments.
    """
    try:
        given = _Arguments(kind=kind, warp=warp, element=element, instruction=instruction)
    except ValidationError as error:
        raise Document({}).refusal(error) from None
    tile, atom = GemmShape(*given.warp), _atom(given)
    unit = INTERLEAVED_TILE if given.kind == "volta" else atom.shape
    if tile.m % unit.m or tile.n % unit.n:
        raise WarpsimError(f"warp: its m and n must be multiples of {unit.m} and {unit.n}, not {tile.m} and {tile.n}")
    if given.kind == "volta":
        return FragmentIteratorVoltaTensorOp(tile, atom.c)
    if given.kind == "wmma":
        return FragmentIteratorWmmaTensorOp(tile, atom.c, atom)
    return FragmentIteratorTensorOp(tile, atom.c, atom.shape)


def _atom(given: _Arguments) -> Atom:
    """An instruction of that kind, shape and accumulator. Its k has no effect on an epilogue."""
    atoms = atoms_of("wmma" if given.kind == "wmma" else "mma")
    family = [atom for atom in atoms if (atom.threads < WARP_SIZE) == (given.kind == "volta")]
    typed = {atom.shape[:2]: atom for atom in family if atom.c == atom.d == FORMATS[given.element]}  # usual first
    if not typed:
        names = sorted({atom.c.name for atom in family})
        raise WarpsimError(f"element: {given.kind} accumulates in {' or '.join(names)}, not {given.element}")
    if given.instruction is None or given.kind == "volta":
        return next(iter(typed.values()))
    if given.instruction[:2] not in typed:
        shapes = ", ".join(f"{m}x{n}" for m, n in typed)
        raise WarpsimError(f"instruction: with {given.element}, {given.kind}'s m and n are one of {shapes}")
    return typed[given.instruction[:2]]
