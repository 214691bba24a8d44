"""The operands that are smaller than what they apply to: a bias beside C, the scales of A and B, and B's zeros."""

import math
from collections.abc import Mapping

import numpy as np

from warpsim.errors import WarpsimError
from warpsim.isa.formats import BF16, F16, F32, FORMATS, Format
from warpsim.layout.gemm import ceil_div
from warpsim.scenario.scales import BLOCK, BLOCK_ROWS, Scales, all_scales, scale_shapes
from warpsim.scenario.schema import Problem, Scenario
from warpsim.scenario.weights import WEIGHT_VECTORS, Quantization, are_narrow

BROADCASTS = ("bias", "scale_a", "scale_b", "zero_b")
BIAS_TYPES = (F16, BF16, F32)
SMALLEST_GROUP = 64
"""The smallest group of narrow weights that a kernel can take."""

Arrays = Mapping[str, np.ndarray]
Shape = tuple[int, int]


def broadcast_shapes(scenario: Scenario) -> dict[str, Shape]:
    """The shape, as a matrix, of each bias, scale and zero that the scenario has."""
    assert scenario.problem
    shapes = _scale_shapes(scenario.scales, scenario.problem) if scenario.scales else {}
    if given := scenario.quantization:
        shapes |= dict.fromkeys(given.vectors, _weight_vector_shape(given, scenario.problem))
    bias = _bias_shapes(scenario.problem).get(scenario.epilogue.bias)
    return shapes | ({"bias": bias} if bias else {})


def broadcast_format(scenario: Scenario, name: str) -> Format:
    """For a scenario whose types are complete."""
    types = scenario.types
    if scenario.scales and name != "bias":
        return scenario.scales.format
    return FORMATS[str(types.bias if name == "bias" else types.a)]


def with_broadcasts_of(scenario: Scenario, arrays: Arrays) -> Scenario:
    """The scenario, with the kinds of bias and scales that it leaves out taken from the arrays' shapes."""
    if "bias" in arrays:
        scenario = _with_bias(scenario, arrays["bias"])
    scales = {name: arrays[name] for name in BROADCASTS[1:] if name in arrays}
    if scales and are_narrow(scenario.types.a or "f16", scenario.types.b):
        scenario = scenario.model_copy(update={"quantization": _fitting_quantization(scenario, scales)})
    elif "zero_b" in scales or (scales and scenario.quantization):
        raise WarpsimError(
            "group scales and zeros are for narrow weights: set types.a to f16 or bf16, and types.b to s4"
        )
    elif scales:
        scenario = scenario.model_copy(update={"scales": _fitting_scales(scenario, scales)})
    epilogue = scenario.epilogue
    if scenario.types.bias and not epilogue.bias_beside_c:
        raise WarpsimError(scenario.blame("types.bias", "it applies only if epilogue.bias is per_col or per_row"))
    if epilogue.bias_fma is not None and not (
        epilogue.bias_beside_c and scenario.scales and not scenario.scales.in_blocks
    ):
        message = "it applies only to a per_col or per_row bias with tensorwise or rowwise scales: leave it out"
        raise WarpsimError(scenario.blame("epilogue.bias_fma", message))
    return scenario


def part_of(
    array: np.ndarray, shape: Shape, rows: slice = slice(None), columns: slice = slice(None), block: int = BLOCK
) -> np.ndarray:
    """What a scale or a bias gives some elements of a matrix of this `shape`. An axis of 1 stays so."""
    for axis, extent, part in zip((-2, -1), shape, (rows, columns), strict=True):
        if array.shape[axis] > 1:
            array = array.take(np.arange(*part.indices(extent)) // (1 if array.shape[axis] == extent else block), axis)
    return array


def recut(array: np.ndarray, name: str, old: Scenario, new: Scenario) -> np.ndarray | None:
    """A batch of scales or biases for the new scenario, if each of its blocks lies within one of the old."""
    if old.problem != new.problem:
        return None
    for axis, count, was, now in zip(
        (-2, -1), broadcast_shapes(new)[name], _block(old, name), _block(new, name), strict=True
    ):
        if was % now and array.shape[axis] > 1:
            return None
        array = array.take(np.arange(count) * now // was, axis)
    return array


def _block(scenario: Scenario, name: str) -> Shape:
    """The rows and columns of A, B or D that share a number."""
    assert scenario.problem
    m = scenario.problem.m
    n = scenario.problem.n
    k = scenario.problem.k
    scales = scenario.scales
    if name == "bias":
        return (m, 1) if scenario.epilogue.bias == "per_col" else (1, n)
    if not scales:
        return (scenario.quantization or Quantization()).group_size, 1
    kind, extent = (scales.a, m) if name == "scale_a" else (scales.b, n)
    rows = extent if kind == "tensorwise" else BLOCK_ROWS.get(kind, 1)
    return (rows, scales.depth or k) if name == "scale_a" else (scales.depth or k, rows)


def _bias_shapes(problem: Problem) -> dict[bool | str, Shape]:
    return {"per_col": (1, problem.n), "per_row": (problem.m, 1)}


def _scale_shapes(scales: Scales, problem: Problem) -> dict[str, Shape]:
    return scale_shapes(scales, problem.m, problem.n, problem.k)


def _weight_vector_shape(quantization: Quantization, problem: Problem) -> Shape:
    return ceil_div(problem.k, quantization.group_size), problem.n


def _fits(array: np.ndarray, shape: Shape, batch: int = 1) -> bool:
    """A vector may have one axis, and a number none."""
    is_flat = array.ndim < 2 and 1 in shape and array.size == math.prod(shape)
    return is_flat or array.shape in (shape, (1, *shape), (batch, *shape))


def _with_bias(scenario: Scenario, bias: np.ndarray) -> Scenario:
    assert scenario.problem
    epilogue, shapes = scenario.epilogue, _bias_shapes(scenario.problem)
    if epilogue.bias_as_c:
        raise WarpsimError("with epilogue.bias true the bias takes C's place: pass it as c, or leave that key out")
    choices = {kind: shape for kind, shape in shapes.items() if epilogue.bias in (kind, False)}
    kind = next((kind for kind, shape in choices.items() if _fits(bias, shape)), None)
    if kind is None:
        needs = ", and ".join(f"{kind} needs {shape}" for kind, shape in choices.items())
        raise WarpsimError(f"bias has shape {bias.shape}, but {needs}")
    element = scenario.types.bias or next((f.name for f in BIAS_TYPES if f.dtype_name == bias.dtype.name), None)
    types = scenario.types.model_copy(update={"bias": element})
    return scenario.model_copy(update={"types": types, "epilogue": epilogue.model_copy(update={"bias": kind})})


def _fitting_quantization(scenario: Scenario, arrays: Arrays) -> Quantization:
    problem = scenario.problem
    given = scenario.quantization or Quantization()
    assert problem
    if "scale_a" in arrays:
        raise WarpsimError("beside narrow weights A has no scale: multiply A by scale_a, or give it as epilogue.alpha")
    if "scale_b" not in arrays and not scenario.quantization:
        raise WarpsimError("zero_b needs scale_b: each weight is b * scale_b + zero_b")
    count = np.atleast_2d(next(iter(arrays.values()))).shape[-2]
    if "group_size" not in given.model_fields_set and count:
        given = given.model_copy(update={"group_size": _group_size(problem.k, count) or given.group_size})
    shape = _weight_vector_shape(given, problem)
    for name in filter(arrays.__contains__, WEIGHT_VECTORS):
        if not _fits(arrays[name], shape, problem.batch):
            raise WarpsimError(
                f"{name} has shape {arrays[name].shape}, and a {problem.k} x {problem.n} B with a "
                f"quantization.group_size of {given.group_size} needs {shape}"
            )
    return given.model_copy(update={"zeros": given.zeros or "zero_b" in arrays})


def _group_size(k: int, count: int) -> int | None:
    """What cuts k into `count` groups: an equal share, or a power of two that leaves the last one partial."""
    power = 1 << (ceil_div(k, count) - 1).bit_length()
    partial = power if count > 1 and ceil_div(k, power) == count else None
    equal = k // count if k % count == 0 else None
    if equal and partial and equal != partial and equal % SMALLEST_GROUP == 0:
        raise WarpsimError(f"{count} groups in a k of {k} may have {equal} or {partial}: give quantization.group_size")
    return partial or equal


def _fitting_scales(scenario: Scenario, arrays: Arrays) -> Scales:
    problem, given = scenario.problem, scenario.scales
    assert problem
    if not given and len(arrays) == 1:
        raise WarpsimError(
            "scale_a and scale_b go together: give both, with 1 for an operand that has no scale. "
            "For group scales, set types.a to f16 or bf16, and types.b to the weights' type, such as s8"
        )
    choices = [(scales, _scale_shapes(scales, problem)) for scales in ([given] if given else all_scales())]
    dtypes = {array.dtype for array in arrays.values()}
    for scales, shapes in sorted(choices, key=lambda choice: choice[0].format.dtype not in dtypes):
        if all(_fits(array, shapes[name], problem.batch) for name, array in arrays.items()):
            return scales
    found = " and ".join(f"{name} has shape {array.shape}" for name, array in arrays.items())
    usual = [(scales, shapes) for scales, shapes in choices if given or scales.a == scales.b or scales.b == "128x128"]
    needs = "; ".join(f"{s.a} by {s.b} needs {shapes['scale_a']} and {shapes['scale_b']}" for s, shapes in usual)
    raise WarpsimError(f"{found}, which doesn't fit a {problem.m} x {problem.n} x {problem.k} product: {needs}")
