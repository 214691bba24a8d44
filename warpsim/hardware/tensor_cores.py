"""What a matrix instruction does on a given GPU: how it rounds, and how long it takes."""

from warpsim.errors import LaunchError
from warpsim.hardware.model import SCHEDULERS, Datapath, Gpu, Pipe
from warpsim.isa.atoms import Atom
from warpsim.isa.formats import F16, F64
from warpsim.isa.summation import Method, Summation


def datapath(gpu: Gpu, atom: Atom) -> Datapath:
    if atom.a.name not in gpu.tensor.mma:
        raise LaunchError(f"{gpu.name} has no {atom.ptx}")
    return gpu.tensor.mma[atom.a.name]


def summation(gpu: Gpu, atom: Atom) -> Summation:
    types, fused = (atom.a.type, atom.b.type, atom.c.type), datapath(gpu, atom).sum
    if not atom.c.is_float:
        return Summation(Method.SATURATING if atom.saturate else Method.WRAPPING, *types, atom.shape.k)
    if atom.c == F64:
        return Summation(Method.FMA_CHAIN, *types, atom.shape.k)
    if fused is None:
        raise LaunchError(f"the model of {gpu.name} needs tensor.mma.{atom.a}.sum")
    products = min(fused.products, atom.shape.k)
    if atom.shape.k % products:
        raise LaunchError(f"tensor.mma.{atom.a}.sum.products is {products}, and must divide the k of {atom.ptx}")
    half = atom.c == F16
    return Summation(
        Method.FUSED,
        *types,
        products,
        fused.fraction_bits,
        min_exponent=fused.min_exponent_f16 if half else fused.min_exponent_f32,
        result_bits=min(atom.c.fraction_bits, fused.fraction_bits),
        nearest=(fused.rounding_f16 if half else fused.rounding_f32) == "nearest_even",
    )


def tensor_pipe(gpu: Gpu, atom: Atom) -> Pipe:
    interval = max(1, round(SCHEDULERS * atom.shape.mnk / datapath(gpu, atom).macs_per_cycle))
    return Pipe.model_construct(latency_cycles=gpu.tensor.depth_cycles + 2 * interval, interval_cycles=interval)
