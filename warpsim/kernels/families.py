"""Which family of kernels serves a scenario."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from warpsim.errors import LaunchError
from warpsim.hardware.model import Gpu
from warpsim.hardware.occupancy import Launch
from warpsim.hardware.tensor_cores import BLACKWELL
from warpsim.isa.formats import F32
from warpsim.kernels.buffers import buffer_contents
from warpsim.kernels.gemm import Gemm, GemmKernel
from warpsim.kernels.sm100.config import is_tile_of_a_pair
from warpsim.kernels.sm100.kernel import Sm100Kernel
from warpsim.kernels.sm120.config import is_for_sm120
from warpsim.kernels.sm120.kernel import Sm120Kernel
from warpsim.kernels.split.parallel import ParallelSplitKernel, WgmmaSliceKernel
from warpsim.kernels.split.persistent_stream_k import WgmmaStreamKKernel
from warpsim.kernels.split.stream_k import StreamKKernel
from warpsim.kernels.universal.kernel import UniversalKernel
from warpsim.kernels.warp_specialized.defaults import suits_wgmma
from warpsim.kernels.warp_specialized.kernel import WarpSpecializedKernel
from warpsim.program.program import Program
from warpsim.program.recipe import Broadcasts
from warpsim.scenario.loading import gpu_of
from warpsim.scenario.schema import Scenario

WGMMA_KEYS = ("schedule", "cluster", "swap_ab", "void_c")

Family = Callable[[Gemm], GemmKernel]


def kernel_for(scenario: Scenario) -> GemmKernel:
    """The kernel that the scenario describes, or an error that gives the reasons why it cannot launch."""
    gemm = Gemm.of(scenario, gpu_of(scenario))
    family = family_of(gemm)
    try:
        return family(gemm)
    except LaunchError as error:
        reasons = [*_reasons(family, scenario, gemm.gpu, error), *_why_not_tcgen05(family, gemm)]
        raise LaunchError("\n".join(reasons)) from None


def _why_not_tcgen05(family: Family, gemm: Gemm) -> Iterator[str]:
    """A tile that suits neither of a B200's kernels was most likely meant for its own."""
    given = gemm.scenario.kernel
    if family is _universal and gemm.gpu.tensor.tcgen05 and given.threadblock and not (given.op or given.warp):
        try:
            Sm100Kernel(gemm)
        except LaunchError as error:
            yield f"That is for op mma. With op tcgen05, {error}"


def family_of(gemm: Gemm) -> Family:
    """The first that takes the scenario. It stops at the first reason why a kernel cannot launch."""
    if gemm.gpu.tensor.wgmma or gemm.gpu.tensor.tcgen05:
        _refuse_silent_tf32(gemm)
    families: list[tuple[Family, Callable[[Gemm], bool]]] = [
        (Sm100Kernel, _takes_tcgen05),
        (Sm120Kernel, _takes_sm120),
        (_warp_specialized, _takes_wgmma),
    ]
    return next((family for family, takes in families if takes(gemm)), _universal)


def _takes_tcgen05(gemm: Gemm) -> bool:
    given = gemm.scenario.kernel
    if given.op or given.cta_group:
        return given.op in (None, "tcgen05")
    would_round = gemm.a.format == F32 and not given.tf32_rounding
    return bool(gemm.gpu.tensor.tcgen05) and (
        _needs_tma(gemm) or (not would_round and _suits(Sm100Kernel, _per_block(gemm)))
    )


def _per_block(gemm: Gemm) -> Gemm:
    """A pair's tile may suit Ampere's kernel too. Taken for tcgen05, it gets a refusal that names both."""
    given = gemm.scenario.kernel
    if not (given.threadblock and is_tile_of_a_pair(gemm)):
        return gemm
    m, n, k = given.threadblock
    return replace(gemm, scenario=gemm.scenario.with_kernel_keys(threadblock=(m // 2, n, k)))


def _takes_sm120(gemm: Gemm) -> bool:
    is_open = gemm.scenario.kernel.op in (None, "mma") and is_for_sm120(gemm)
    return is_open and (_needs_tma(gemm) or _suits(Sm120Kernel, gemm))


def _takes_wgmma(gemm: Gemm) -> bool:
    given = gemm.scenario.kernel
    if _is_blackwells(gemm) or given.op not in (None, "wgmma"):
        return False
    is_implied = bool(gemm.gpu.tensor.wgmma and (given.promote_every or _wgmma_features(gemm)))
    is_keyed = _has_wgmma_keys(gemm) and gemm.gpu.compute_capability < BLACKWELL
    return bool(given.op) or is_keyed or is_implied or suits_wgmma(gemm)


def _has_wgmma_keys(gemm: Gemm) -> bool:
    return any(getattr(gemm.scenario.kernel, key) is not None for key in WGMMA_KEYS)


def _needs_tma(gemm: Gemm) -> bool:
    return _has_wgmma_keys(gemm) or bool(_wgmma_features(gemm)) or _is_blackwells(gemm)


def _refuse_silent_tf32(gemm: Gemm) -> None:
    given = gemm.scenario.kernel
    is_exact = gemm.a.format == F32 and not (given.op or given.cta_group or given.tf32_rounding)
    for key, cure in _wgmma_features(gemm).items():
        message = f"its kernels round f32 to tf32: set types.a and types.b to tf32 to allow that, or {cure}"
        gemm.require(not is_exact, key, message)


def _is_blackwells(gemm: Gemm) -> bool:
    """Whether it has fp6, fp4 or scales that an instruction applies."""
    return bool(gemm.scale_format) or any(x.format.is_float and x.format.bits < 8 for x in (gemm.a, gemm.b))


def _suits(family: type[WarpSpecializedKernel], gemm: Gemm) -> bool:
    """Whether the types, the alignment and the given keys all allow it."""
    try:
        family(gemm)
    except LaunchError:
        return False
    return True


def _reasons(family: Family, scenario: Scenario, gpu: Gpu, error: LaunchError) -> Iterator[str]:
    """Each key that is blamed goes back to its default, which brings the next reason to light."""
    yield str(error)
    tile = scenario.kernel.threadblock
    while mended := _without(scenario, error.key):
        try:
            family(Gemm.of(scenario := mended, gpu))
            return
        except LaunchError as later:
            error = later
        if _without(scenario, error.key) if error.key else scenario.kernel.threadblock == tile:
            yield str(error)  # any other is about a default, and not about what was asked for


def _without(scenario: Scenario, dotted: str) -> Scenario | None:
    """None if the key is at its default already, or if all the others depend on it."""
    name, _, key = dotted.partition(".")
    if not key or dotted == "kernel.op":
        return None
    section = getattr(scenario, name)
    default = type(section).model_fields[key].default
    if getattr(section, key) == default:
        return None
    defaults = {key: default} | ({"workspace": None, "split_k": None} if key == "split_k_mode" else {})
    return scenario.model_copy(update={name: section.model_copy(update=defaults)})


def _warp_specialized(gemm: Gemm) -> GemmKernel:
    mode = gemm.scenario.kernel.split_k_mode
    if mode not in ("parallel", "stream_k"):
        return WarpSpecializedKernel(gemm)
    unsplit: dict[str, object] = {"block scales": gemm.block_rows, "sparsity": gemm.sparsity, "groups": gemm.groups}
    if mode == "parallel":
        unsplit |= {
            "a bias beside C": "bias" in gemm.broadcasts,
            "scales": gemm.scenario.scales,
            "narrow weights": gemm.weights,
        }
    for name, asked in unsplit.items():
        gemm.require(not asked, "kernel.split_k_mode", f"warpsim has no {mode} split of k with {name}: leave it out")
    gemm.require(gemm.batch == 1, "kernel.split_k_mode", "a batch cannot be split: leave split_k_mode out")
    return ParallelSplitKernel(gemm, WgmmaSliceKernel) if mode == "parallel" else WgmmaStreamKKernel(gemm)


def _wgmma_features(gemm: Gemm) -> dict[str, str]:
    """The keys that ask for what only warp-specialised kernels have, each with what else can be done."""
    scenario = gemm.scenario
    features = {
        "epilogue.bias": (scenario.epilogue.bias_beside_c, "set it to true, and pass the bias as c"),
        "scales": (scenario.scales, "give the product of tensorwise scales as epilogue.alpha"),
        "sparsity": (scenario.sparsity, "launch the PTX of a kernel that uses mma.sp"),
        "types.b": (gemm.weights, "convert B to A's type"),
        "quantization": (scenario.quantization, "scale B beforehand"),
        "groups": (scenario.groups, "run the groups one by one"),
    }
    return {key: cure for key, (asked, cure) in features.items() if asked}


def _universal(gemm: Gemm) -> GemmKernel:
    given = gemm.scenario.kernel
    message = (
        "only the b200 and rtx5090 have fp6, fp4 and 1x32 or 1x16 scales, in their own kernels: leave op out there"
    )
    if gemm.gpu.compute_capability >= BLACKWELL and not given.op:
        message = f"1x32 and 1x16 scales are for fp8, fp6 and fp4, and these are {gemm.a.format} by {gemm.b.format}"
    gemm.require(not _is_blackwells(gemm), "scales" if gemm.scale_format else "types", message)
    gemm.require(not given.cta_group, "kernel.cta_group", f"it applies only to tcgen05 kernels, and op is {given.op}")
    tensor = gemm.gpu.tensor
    is_blackwell = gemm.gpu.compute_capability >= BLACKWELL
    kernels = "warp-specialised kernels" if is_blackwell else "wgmma kernels"
    for key, cure in _wgmma_features(gemm).items():
        lack = (
            f"op is {given.op}"
            if tensor.wgmma or tensor.tcgen05
            else f"{gemm.gpu.name} has none{' for these types' if is_blackwell else ''}"
        )
        gemm.require(False, key, f"warpsim has this only in {kernels}, and {lack}: {cure}")
    lack = f"op is {given.op}" if given.op else f"{gemm.gpu.name} has none for these types"
    message = f"it applies only to {kernels}, and {lack}"
    for key in WGMMA_KEYS:
        gemm.require(getattr(given, key) is None, f"kernel.{key}", message)
    if given.split_k_mode in (None, "serial"):
        gemm.require(not given.workspace, "kernel.workspace", "it applies only to split_k_mode parallel")
        return UniversalKernel(gemm)
    gemm.require(gemm.batch == 1, "kernel.split_k_mode", "a batch cannot be split: leave split_k_mode out")
    return ParallelSplitKernel(gemm) if given.split_k_mode == "parallel" else StreamKKernel(gemm)


def arrays_of(
    kernel: GemmKernel, a: np.ndarray, b: np.ndarray, c: np.ndarray, broadcasts: Broadcasts
) -> dict[str, np.ndarray]:
    """What each buffer holds before the launch, from the operands as the kernel sees them."""
    if isinstance(kernel, WarpSpecializedKernel):
        return kernel.in_memory(a, b, c, broadcasts)
    return buffer_contents(kernel.gemm, a, b, c, broadcasts)


def launches_of(kernel: GemmKernel) -> list[tuple[Program, Launch]]:
    """In order. Arrays of one name are the same array."""
    later = [(kernel.reduction, kernel.reduction_launch)] if isinstance(kernel, ParallelSplitKernel) else []
    return [(kernel.program, kernel.launch), *later]
