"""An array in one of a kernel's types, with a note on what was rounded or an error for what doesn't fit."""

import logging
import warnings

import numpy as np

from warpsim.errors import WarpsimError
from warpsim.isa.formats import TF32, TF32_UNUSED_BITS, Format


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
    lowest, highest = integer_range(to)
    if not np.array_equal(result, array) or result.min(initial=0) < lowest or result.max(initial=0) > highest:
        raise WarpsimError(
            f"{name} has values that don't fit {to}, which holds whole numbers from {lowest} to {highest}"
        )


def integer_range(integer: Format) -> tuple[int, int]:
    lowest = 0 if integer.dtype.kind == "u" else -(1 << (integer.bits - 1))
    return lowest, lowest + (1 << integer.bits) - 1
