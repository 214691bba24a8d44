"""What a matrix instruction does on a given GPU: whether it is there, how it rounds, and how long it takes."""

from collections.abc import Iterable

from warpsim.errors import LaunchError
from warpsim.hardware.catalogue import gpu_names, load_gpu
from warpsim.hardware.model import SCHEDULERS, Datapath, Gpu, Pipe
from warpsim.isa.atoms import WARP_SIZE, Atom
from warpsim.isa.catalogue import QUAD_PAIRS, atoms_of, on_volta
from warpsim.isa.formats import F16, F32, F64, TF32, Format
from warpsim.isa.kinds import MMA_KINDS
from warpsim.isa.summation import Method, Summation
from warpsim.isa.tcgen05 import LANES
from warpsim.layout.gemm import GemmShape

VOLTA, TURING, AMPERE, HOPPER, BLACKWELL = 70, 75, 80, 90, 100  # compute capabilities
EMULATED_M8N8K4 = 84  # shuffles, conversions and FMAs that stand for it from Ampere on
EMULATED_SPARSE = {(8, 64): 93, (4, 64): 236, (4, 128): 462}
"""By operand bits and k, the cycles of ptxas's code that widens mma.sp's operands and deals them out again."""
WMMA_TF32_DEPTH = 4  # its m16n16k8 is two chained m16n8k4

_KEYS = {"u8": "s8", "u4": "s4", "e4m3": "fp8", "e5m2": "fp8"}
_KEYS_OF_KINDS = {"f8f6f4": "fp8", "mxf8f6f4": "mxf8", "mxf4": "mxf4", "mxf4nvf4": "mxf4"}
_STAND_INS = {"fp8": "f16", "s4": "s8", "m8n8k4": "f16", "f64_m16": "f64"}
"""Where mma.sync has no datapath of its own, it runs on this one."""


def same_family(one: int, other: int) -> bool:
    """Of compute capabilities. What a target such as sm_90a or sm_100f adds, other families lack."""
    return one // 10 == other // 10


def datapath_key(gpu: Gpu, atom: Atom) -> str:
    if atom.op == "tcgen05":
        return kind_key(atom.kind)
    if atom.kind:
        return "mxf6" if atom.kind == "mxf8f6f4" and max(atom.a.bits, atom.b.bits) < 8 else _KEYS_OF_KINDS[atom.kind]
    key = _KEYS.get(atom.a.name, atom.a.name)
    if atom.op == "wgmma":
        return key
    if atom.lanes == QUAD_PAIRS:
        key = "m8n8k4"
    elif atom.a == F64 and atom.shape.m == 16:
        key = "f64_m16"
    return key if getattr(gpu.tensor.mma, key, None) else _STAND_INS.get(key, key)


def kind_key(kind: str) -> str:
    """In `tensor.tcgen05`."""
    return kind.removesuffix("nvf4")


def _section(atom: Atom) -> str:
    return atom.op if atom.op in ("wgmma", "tcgen05") else "mma"


def _datapath(gpu: Gpu, atom: Atom) -> Datapath | None:
    return getattr(getattr(gpu.tensor, _section(atom)), datapath_key(gpu, atom), None)


def has(gpu: Gpu, atom: Atom) -> bool:
    """It takes both the instruction set of the GPU's generation and a datapath in its model."""
    capability = gpu.compute_capability
    is_specific = atom.op == "wgmma" or bool(atom.kind)
    in_generation = same_family(capability, atom.since) if is_specific else capability >= atom.since
    return in_generation and (atom.threads == 1 or _datapath(gpu, atom) is not None)


def _lacking(gpu: Gpu, what: str, atoms: Iterable[Atom]) -> LaunchError:
    atoms = list(atoms)
    others = [name for name in gpu_names() if any(has(load_gpu(name), atom) for atom in atoms)]
    return LaunchError(
        f"{gpu.name} has no {what} on sm_{gpu.compute_capability}; these GPUs have it: {', '.join(others)}"
    )


def require(gpu: Gpu, atom: Atom) -> Atom:
    """The atom with this GPU's fragments, or an error that names the GPUs that have it."""
    if not has(gpu, atom):
        raise _lacking(gpu, atom.ptx, [atom])
    return on_volta(atom) if atom.op == "wmma" and gpu.compute_capability < TURING else atom


def choices(
    gpu: Gpu, op: str, a: Format, b: Format, accumulator: Format, sparse: bool = False
) -> dict[GemmShape, Atom]:
    """The GPU's instructions for a GEMM, in the forms that CUTLASS uses: row.col, and mma.sync's integers saturate."""
    op = f"{op}.sp" if sparse else op
    atoms = [atom for atom in atoms_of(op) if (atom.a, atom.b, atom.c, atom.d) == (a, b, accumulator, accumulator)]
    what = f"{op} instruction that multiplies {a} by {b} into {accumulator}"
    if not atoms:
        raise LaunchError(f"there is no {what}")
    found: dict[GemmShape, Atom] = {}
    for atom in sorted(atoms, key=lambda atom: (not atom.has("row.col"), atom.saturate != (op == "mma"))):
        if has(gpu, atom) and atom.shape not in found:
            found[atom.shape] = require(gpu, atom)
    if not found:
        raise _lacking(gpu, what, atoms)
    return found


def datapath(gpu: Gpu, atom: Atom) -> Datapath:
    path = _datapath(gpu, require(gpu, atom))
    assert path is not None, "scalar instructions use no tensor core"
    return path


def is_emulated_m8n8k4(gpu: Gpu, atom: Atom) -> bool:
    return atom.lanes == QUAD_PAIRS and gpu.compute_capability >= AMPERE


def summation(gpu: Gpu, atom: Atom) -> Summation:
    method = _method(gpu, require(gpu, atom))
    if method == Method.FUSED:
        return _fused_sum(gpu, atom)
    return Summation(method, atom.a.type, atom.b.type, atom.c.type, atom.d.type, atom.depth)


def _method(gpu: Gpu, atom: Atom) -> Method:
    if atom.has("xor"):
        return Method.XOR_COUNT
    if not atom.d.is_float:
        return Method.SATURATING if atom.saturate else Method.WRAPPING
    if atom.op == "simt" or atom.d == F64:
        return Method.FMA_CHAIN
    return Method.FMA_THEN_ADD if is_emulated_m8n8k4(gpu, atom) else Method.FUSED


def _fused_sum(gpu: Gpu, atom: Atom) -> Summation:
    key = datapath_key(gpu, atom)
    fused = getattr(datapath(gpu, atom), "sum", None)
    place = f"tensor.{_section(atom)}.{key}.sum"
    if fused is None:
        raise LaunchError(f"the model of {gpu.name} needs {place}")
    c, d = (F32, F32) if atom.op == "wmma" and atom.c != atom.d else (atom.c, atom.d)  # it converts before or after
    widened = atom.a.bits == 8 and key == "f16"
    half = d == F16
    depth = WMMA_TF32_DEPTH if (atom.op, atom.a) == ("wmma", TF32) else atom.depth
    products = depth // 2 if widened else min(fused.products, depth)
    if depth % products or products > fused.products:
        raise LaunchError(f"{place}.products is {fused.products}, and must divide the {depth} products of {atom.ptx}")
    if products % (group := getattr(fused, "group", 1)):
        raise LaunchError(f"{place}.group is {group}, and must divide its {products} products")
    a, b = (F16, F16) if widened else (atom.a, atom.b)
    return Summation(
        Method.TWO_FUSED_THEN_ADD if widened else Method.FUSED,
        *(a.type, b.type, c.type, d.type),
        products=atom.depth if widened else products,
        fraction_bits=fused.fraction_bits,
        min_exponent=fused.min_exponent_f16 if half else fused.min_exponent_f32,
        result_bits=min(d.fraction_bits, fused.fraction_bits),
        nearest=(fused.rounding_f16 if half else fused.rounding_f32) == "nearest_even",
        group=group,
    )


def tensor_pipe(gpu: Gpu, atom: Atom) -> Pipe:
    """The cost of the instruction to each warp's scheduler."""
    if atom.threads == 1:
        return {F32: gpu.pipes.fma, F64: gpu.pipes.fp64, F16: gpu.pipes.fp16}.get(atom.d, gpu.pipes.alu)
    if is_emulated_m8n8k4(gpu, atom):
        return _pipe(EMULATED_M8N8K4 + gpu.lsu.shared_latency_cycles, EMULATED_M8N8K4)
    path, tensor = datapath(gpu, atom), gpu.tensor
    if atom.sparsity and not atom.kind and datapath_key(gpu, atom) != _KEYS.get(atom.a.name, atom.a.name):
        emulated = EMULATED_SPARSE[atom.a.bits, atom.shape.k]
        return _pipe(emulated, emulated)
    cycles = SCHEDULERS * atom.shape.mn * atom.depth * WARP_SIZE / atom.threads / path.macs_per_cycle
    slowdown = tensor.f32_slowdown if atom.d == F32 and not atom.scaling else 1
    interval = max(tensor.least_interval_cycles, round(cycles * slowdown))
    if atom.sparsity and atom.op == "mma":
        interval += tensor.metadata_cycles
    passes = 1 if atom.op == "wgmma" or atom.d == F64 else tensor.latency_intervals
    halves = 2 if atom.op == "wmma" and atom.d != F64 else 1  # it becomes two independent instructions
    return _pipe(max(interval, tensor.depth_cycles + round(passes * cycles / halves)), interval)


def column_cycles(gpu: Gpu) -> list[float]:
    """By kind, what a tcgen05.mma on all lanes of tensor memory takes for each column of D. 0 if it lacks the kind."""
    paths = ((kind, getattr(gpu.tensor.tcgen05, kind_key(kind.name), None)) for kind in MMA_KINDS.values())
    return [LANES * kind.depth / path.macs_per_cycle if path else 0 for kind, path in paths]


def _pipe(latency: int, interval: int) -> Pipe:
    return Pipe.model_construct(latency_cycles=latency, interval_cycles=interval)
