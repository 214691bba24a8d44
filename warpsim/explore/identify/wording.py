"""An order of summation, in a sentence."""

from warpsim.analysis.wording import counted, joined
from warpsim.explore.identify.orders import Order
from warpsim.isa.summation import Method
from warpsim.kernels.gemm import tile_of
from warpsim.kernels.warp_specialized.kernel import WarpSpecializedKernel
from warpsim.program.recipe import PADDING


def described(order: Order, gpus: list[str]) -> str:
    """It has no capital and no full stop."""
    return f"on {joined(gpus).replace(' and ', ' or ')}, {_multiplying(order)}, {_slicing(order)}{_partial_tile(order)}"


def _multiplying(order: Order) -> str:
    kernel = order.loop.kernel
    keys = order.loop.keys
    rule = order.recipe.summation
    gemm = kernel.gemm
    operands = " and ".join(dict.fromkeys([kernel.atom.a.name, kernel.atom.b.name]))
    if not gemm.accumulator.is_float:
        overflow = "saturates" if rule.method == Method.SATURATING else "wraps"
        return f"{keys['op']} adds {operands} products exactly into {gemm.accumulator}, which {overflow}"
    if rounding := keys.get("tf32_rounding"):
        operands = f"operands {'cut' if rounding == 'truncate' else 'rounded'} to tf32"
    else:
        operands += " operands"
    if keys["op"] == "simt":
        return f"fused multiply-adds take the {operands} one k at a time, into {gemm.accumulator}"
    promotion = {None: "", 0: " with no promotion"}.get(
        every := keys.get("promote_every"), f" with a promotion every {counted(every or 0, 'instruction')}"
    )
    depth = kernel.atom.shape.k
    return f"{keys['op']} takes the {operands} {depth} k at a time, into {gemm.accumulator}{promotion}"


def _slicing(order: Order) -> str:
    gemm, count, split = order.loop.kernel.gemm, len(order.slices), order.split
    if count == 1:
        return "in one pass along k"
    slices = f"{count} slices of up to {(order.slices[0] != PADDING).sum()}"
    if "k_order" in order.loop.keys:
        slices = f"{count} slices that take k-tiles of {tile_of(order.loop.kernel).k} in turn"
    if "workspace" in split:
        return f"in {slices}, whose sums are rounded to {split['workspace']} and then added in {gemm.accumulator}"
    if "split_k_mode" in split:
        return f"in {slices}, whose sums are added in order in {gemm.accumulator}"
    return f"in {slices}, each of which adds its sum to D in {gemm.c}"


def _partial_tile(order: Order) -> str:
    """Its place matters only where it moves the products that are added together."""
    keys = order.loop.keys
    recipe = order.recipe
    depth = tile_of(order.loop.kernel).k
    together = recipe.promotion_depth or (recipe.summation.method == Method.FUSED and recipe.summation.products)
    if not together or not any((part != PADDING).sum() % together for part in order.slices):
        return ""
    if isinstance(order.loop.kernel, WarpSpecializedKernel) or "k_order" in keys:
        return ", with the partial k-tile last"
    return f", with what is left over from k-tiles of {depth} first"
