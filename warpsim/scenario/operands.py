"""The operands: from the caller, from files, or drawn at random, and in the kernel's types."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from warpsim.errors import WarpsimError
from warpsim.isa.formats import FORMATS, S8, S64, TF32, TF32_UNUSED_BITS, U8, U64, Format
from warpsim.scenario.arrays import as_array, read_array
from warpsim.scenario.broadcasts import BROADCASTS, with_broadcasts_of
from warpsim.scenario.schema import Data, Problem, Scenario, Types

NAMES = ("a", "b", "c")
CHUNK = 1 << 20
NIBBLES = {"int4": "s4", "uint4": "u4"}
"""By the names of ml_dtypes."""

Arrays = dict[str, np.ndarray]


def given_operands(scenario: Scenario, **passed: Any) -> Arrays:
    """The operands that the user supplied: those passed in, and else those in the scenario's files."""
    arrays = {}
    for name in NAMES + BROADCASTS:
        if passed.get(name) is not None:
            arrays[name] = as_array(passed[name], name)
        elif path := getattr(scenario.data, name):
            arrays[name] = _read(scenario, name, scenario.folder / path)
    for name, array in arrays.items():
        if name in NAMES and (array.ndim not in (2, 3) or not array.size) and not is_bias(scenario, name):
            cure = "; for a bias, set epilogue.bias to true" if (name, array.ndim) == ("c", 1) else ""
            raise WarpsimError(
                f"{name} should be a matrix or a batch of them, with no side of 0, not of shape {array.shape}{cure}"
            )
    return arrays


def is_bias(scenario: Scenario, name: str) -> bool:
    return name == "c" and scenario.epilogue.bias_as_c


def _read(scenario: Scenario, name: str, path: Path) -> np.ndarray:
    declared = getattr(scenario.types, name, None) or scenario.types.a
    if scenario.scales and name.startswith("scale"):
        declared = scenario.scales.format.name
    try:
        return read_array(path, name, FORMATS.get(declared or ""))
    except WarpsimError as error:
        raise WarpsimError(scenario.blame(f"data.{name}", str(error))) from None


def described_by(scenario: Scenario, arrays: Arrays) -> Scenario:
    """The scenario, with the sizes and types that it leaves out taken from the arrays."""
    problem = scenario.problem or _problem_of(scenario, arrays)
    scenario = scenario.model_copy(update={"problem": problem})
    for name in filter(arrays.__contains__, NAMES):
        array, expected = arrays[name], shape_of(scenario, name)
        if is_bias(scenario, name):
            if array.shape not in ((problem.n,), (1, problem.n)):
                raise WarpsimError(f"c has shape {array.shape}, and as a bias it needs ({problem.n},)")
        elif array.shape not in (expected, (1, *expected)):
            is_stack = name == "b" and array.ndim > len(expected)
            cure = ": for a grouped GEMM, give groups or offs" * is_stack
            raise WarpsimError(f"{name} has shape {array.shape}, and the problem needs {expected}{cure}")
    types = scenario.types.model_dump()
    for name in NAMES:
        follows_a = name == "b" and scenario.types.a is not None and not _are_weights(scenario, arrays)
        too_wide = name == "c" and name in arrays and arrays[name].itemsize >= 8 and types["a"] != "f64"
        if name in arrays and not (types[name] or follows_a or too_wide):
            types[name] = _type_of(arrays[name], name)
    return with_broadcasts_of(scenario.model_copy(update={"types": Types(**types)}), arrays)


def _are_weights(scenario: Scenario, arrays: Arrays) -> bool:
    """Whether B is an array of narrow weights, and not one that is to be converted to A's type."""
    is_scaled = scenario.quantization or ("scale_b" in arrays and "scale_a" not in arrays)
    return bool(is_scaled) and "b" in arrays and arrays["b"].itemsize == 1


def _problem_of(scenario: Scenario, arrays: Arrays) -> Problem:
    if "a" not in arrays or "b" not in arrays:
        raise WarpsimError(
            scenario.blame("problem", "give the sizes, such as {m: 4096, n: 4096, k: 4096}, or both a and b")
        )
    *batch, m, k = arrays["a"].shape
    if arrays["b"].shape[-2] != k:
        shapes = f"a has shape {arrays['a'].shape} and b has {arrays['b'].shape}"
        raise WarpsimError(f"{shapes}, which cannot be multiplied: a is (m, k) and b is (k, n), whatever their layouts")
    try:
        return Problem(m=m, n=arrays["b"].shape[-1], k=k, batch=batch[0] if batch else 1)
    except ValueError:
        raise WarpsimError(f"a {arrays['a'].shape} by {arrays['b'].shape} product is past the limit on sizes") from None


def _type_of(array: np.ndarray, name: str) -> str:
    native = array.dtype.newbyteorder("=") if not array.dtype.isnative else array.dtype
    if native.name in NIBBLES:
        return NIBBLES[native.name]
    matches = [f.name for f in FORMATS.values() if f.dtype_name == native.name and f not in (S64, U64)]
    if not matches:
        raise WarpsimError(
            f"no kernel takes {array.dtype} for {name}: convert it, or say which type to use in types.{name}"
        )
    return matches[0]


def shape_of(scenario: Scenario, name: str) -> tuple[int, ...]:
    problem, groups = scenario.problem, scenario.row_groups
    assert problem
    if groups and name == "b":
        return len(groups.rows), problem.k, problem.n
    matrix = {"a": (problem.m, problem.k), "b": (problem.k, problem.n), "c": (problem.m, problem.n)}[name]
    return (problem.batch, *matrix) if problem.batch > 1 else matrix


def kept_copy(array: np.ndarray, to: Format, name: str, notes: list[str], tf32_rounding: str | None) -> np.ndarray:
    """An operand as a result keeps it. The caller may go on to refill the array, or to write over its file."""
    result = converted(array, to, name, notes)
    if to is TF32 and name != "c" and (to.to_bits(result) % (1 << TF32_UNUSED_BITS)).any():
        fate = "the tensor cores cut them off" if tf32_rounding == "truncate" else "was rounded to nearest"
        notes.append(f"{name.upper()} has more bits than tf32, and {fate}.")
    return np.array(result) if result is array else result


def converted(array: np.ndarray, to: Format, name: str, notes: list[str]) -> np.ndarray:
    """`array` in the format `to`. Rounding is noted, and an integer that doesn't fit is an error."""
    if array.dtype == to.dtype and to.bits >= 8:
        return array
    with warnings.catch_warnings(action="ignore"):
        result = array.astype(to.dtype)
        if not to.is_float:
            _check_range(array, result, to, name)
        elif not np.array_equal(result.astype(array.dtype), array, equal_nan=True):
            overflows = np.count_nonzero(np.isfinite(array)) - np.count_nonzero(np.isfinite(result))
            if overflows and array.dtype.kind in "iu":
                raise WarpsimError(
                    f"{name} has {overflows} integers that don't fit {to}: scale it, or use a wider type"
                )
            beyond = f" {overflows} of its values are too large for it, and are no longer finite." if overflows else ""
            notes.append(f"{name.upper()} was rounded from {array.dtype} to {to}.{beyond}")
    return result


def converted_with_warning(array: np.ndarray, to: Format, name: str) -> np.ndarray:
    """For where there is no report to hold the note."""
    notes: list[str] = []
    array = converted(array, to, name, notes)
    for note in notes:
        logging.getLogger("warpsim").warning(note)
    return array


def _check_range(array: np.ndarray, result: np.ndarray, to: Format, name: str) -> None:
    lowest, highest = _range(to)
    if not np.array_equal(result, array) or result.min(initial=0) < lowest or result.max(initial=0) > highest:
        raise WarpsimError(
            f"{name} has values that don't fit {to}, which holds whole numbers from {lowest} to {highest}"
        )


def _range(integer: Format) -> tuple[int, int]:
    lowest = 0 if integer.dtype.kind == "u" else -(1 << integer.bits - 1)
    return lowest, lowest + (1 << integer.bits) - 1


def generated(data: Data, name: str, shape: tuple[int, ...], to: Format) -> np.ndarray:
    """Scales are 2 to the power of a uniform number, which is whole if the data are integers."""
    random = np.random.default_rng([data.seed, (NAMES + BROADCASTS).index(name)])
    if not name.startswith("scale") or data.distribution == "ones":
        return drawn(random, data.distribution, shape, to)
    exponents = random.uniform(-1, 1, shape)
    return np.exp2(exponents.round() if data.distribution == "integers" else exponents).astype(to.dtype)


def drawn(random: np.random.Generator, distribution: str, shape: tuple[int, ...], to: Format) -> np.ndarray:
    array = np.empty(shape, to.dtype)
    flat = array.reshape(-1)
    for start in range(0, flat.size, CHUNK):
        flat[start : start + CHUNK] = _draw(random, distribution, min(CHUNK, flat.size - start), to)
    return array


def _draw(random: np.random.Generator, distribution: str, count: int, to: Format) -> np.ndarray:
    if distribution == "ones":
        return np.ones(count)
    byte = U8 if to.dtype.kind == "u" else S8
    lowest, highest = _range(to if to.bits <= 8 and not to.is_float else byte)
    if distribution == "integers":
        return random.integers(max(lowest, -3), min(highest, 3) + 1, count).astype(np.float32)
    if not to.is_float:
        return random.integers(lowest, highest + 1, count)
    return random.standard_normal(count) if distribution == "normal" else random.uniform(-1, 1, count)
