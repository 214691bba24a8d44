"""A trace as plain arrays, one for each column, which outlive changes to the engine's records.

Stall reasons, pipes, phases and opcodes are stored by name, and take today's numbers when they are read.
"""

from collections.abc import Mapping
from dataclasses import fields
from enum import IntEnum

import numpy as np

from warpsim.engine.recorder import SAMPLE
from warpsim.engine.state import EVENT
from warpsim.engine.trace import BLOCK_ROW, STEP_ROW, Stall, Trace
from warpsim.program.address_trace import COLLISION
from warpsim.program.instructions import Phase
from warpsim.program.opcodes import Op, Pipe

_TABLES = {"block_rows": BLOCK_ROW, "samples": SAMPLE, "steps": STEP_ROW, "events": EVENT, "collisions": COLLISION}
CODED: dict[str, type[IntEnum]] = {"steps.pipe": Pipe, "steps.phase": Phase, "steps.op": Op, "events.reason": Stall}
"""Columns of members. Each is stored as indices into a list of names."""
_SPREAD: dict[str, type[IntEnum]] = {"steps.stalls": Stall, "samples.stalls": Stall, "samples.pipes": Pipe}
"""Columns with a number for each member. Each is stored with the names along its second axis."""


def as_arrays(trace: Trace) -> dict[str, np.ndarray]:
    arrays = {part.name: np.asarray(getattr(trace, part.name)) for part in fields(trace)}
    for table in _TABLES:
        rows = arrays.pop(table)
        arrays |= {f"{table}.{column}": rows[column] for column in rows.dtype.names or ()}
    for key, kind in CODED.items():
        members, indices = np.unique(arrays[key], return_inverse=True)
        arrays[key], arrays[f"{key}.names"] = indices, np.array([kind(m).name.lower() for m in members], str)
    for key, kind in _SPREAD.items():
        arrays[f"{key}.names"] = np.array([member.name.lower() for member in kind])
    return arrays


def from_arrays(arrays: Mapping[str, np.ndarray]) -> Trace:
    """A column or a member that came after the file was written is zero."""
    tables = {table: _table(arrays, table, row) for table, row in _TABLES.items()}
    others = {part.name: arrays[part.name] for part in fields(Trace) if part.name in arrays}
    return Trace(**tables, **{name: array if array.ndim else array.item() for name, array in others.items()})  # type: ignore[arg-type]


def _table(arrays: Mapping[str, np.ndarray], table: str, row: np.dtype) -> np.ndarray:
    stored = {column: key for column in row.names or () if (key := f"{table}.{column}") in arrays}
    if table == "collisions" and not stored:
        return np.zeros(0, row)
    rows = np.zeros(len(arrays[next(iter(stored.values()))]), row)
    for column, key in stored.items():
        if key in CODED:
            rows[column] = _numbers(arrays[f"{key}.names"], CODED[key])[arrays[key]]
        elif key in _SPREAD:
            rows[column][:, _numbers(arrays[f"{key}.names"], _SPREAD[key])] = arrays[key]
        else:
            rows[column] = arrays[key]
    return rows


def _numbers(names: np.ndarray, kind: type[IntEnum]) -> np.ndarray:
    if unknown := [name for name in names.tolist() if name.upper() not in kind.__members__]:
        raise ValueError(f"it has the {kind.__name__.lower()} {unknown[0]!r}, which needs a newer warpsim")
    return np.array([kind[name.upper()] for name in names.tolist()], int)
