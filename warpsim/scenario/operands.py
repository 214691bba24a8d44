"""The operands that the user passes in or names as files, and the sizes and types that they imply."""

from pathlib import Path
from typing import Any

import numpy as np

from warpsim.errors import WarpsimError
from warpsim.isa.formats import FORMATS, S64, U64
from warpsim.scenario.arrays import as_array, native_dtype, read_array
from warpsim.scenario.broadcasts import BROADCASTS, with_broadcasts_of
from warpsim.scenario.schema import Problem, Scenario, Types

NAMES = ("a", "b", "c")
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
            cure = ": for a grouped GEMM, give groups or offs" if is_stack else ""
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
    native = native_dtype(array)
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
