"""A fragment's layout turned round: for each element of the matrix, the lane and the value that hold it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from warpsim.isa.atoms import Atom, OperandName

_NOT_IN_REGISTERS = {"wgmma": {"b"}, "tcgen05": {"a", "b", "e"}}


class Run(NamedTuple):
    """Neighbours in a row that are consecutive values of one lane."""

    row: int
    column: int
    length: int
    lane: int
    value: int

    @property
    def label(self) -> str:
        return f"T{self.lane} V{self.value}" + (f"-{self.value + self.length - 1}" if self.length > 1 else "")


class Holders(NamedTuple):
    """`lane` and `value` are indexed by [row, column]. Where `copies` lanes hold an element, they name the first."""

    lane: np.ndarray
    value: np.ndarray
    copies: int = 1

    @classmethod
    def of(cls, coordinates: np.ndarray, lanes: np.ndarray | None = None) -> "Holders":
        """`coordinates` is [thread, value] -> (row, column)."""
        shape = tuple(coordinates.max(axis=(0, 1)) + 1)
        places, first = np.unique(np.ravel_multi_index(tuple(coordinates.reshape(-1, 2).T), shape), return_index=True)
        thread, value = np.full((2, *shape), -1)
        thread.flat[places], value.flat[places] = np.divmod(first, coordinates.shape[1])
        return cls(thread if lanes is None else lanes[thread], value, coordinates[..., 0].size // len(places))

    def runs(self, most: int) -> list[list[Run]]:
        """The first `most` of each row. Every row is cut at the same columns."""
        carries_on = (np.diff(self.lane) == 0) & (np.diff(self.value) == 1)
        edges = [0, *(np.flatnonzero(~carries_on.all(axis=0)) + 1).tolist(), self.lane.shape[1]][: most + 1]
        return [
            [Run(row, start, end - start, int(lanes[start]), int(values[start])) for start, end in pairwise(edges)]
            for row, (lanes, values) in enumerate(zip(self.lane, self.value, strict=True))
        ]


def atom_holders(atom: Atom) -> dict[str, Holders]:
    """By a title for each operand that is in registers. An atom of a few threads is shown for its first copy."""
    m, n, k = atom.shape
    lanes = atom.lanes.table()[:, 0]
    same_result = atom.c == atom.d
    titles: dict[OperandName, str] = {
        "a": f"A, {m} x {k} (m by k), {atom.a}",
        "b": f"B transposed, {n} x {k} (n by k), {atom.b}",
        "c": f"C{' and D' if same_result else ''}, {m} x {n} (m by n), {atom.c}",
        "d": f"D, {m} x {n} (m by n), {atom.d}",
    }
    if atom.sparsity:
        titles["a"] = f"The kept half of A, {m} x {atom.depth}, {atom.a}"
        titles["e"] = f"Metadata under selector 0, {m} x {k // atom.sparsity.chunk} (m by chunk), 4 bits"
    if atom.scale_a_layout and atom.scaling:
        titles["scale_a"] = f"Scales of A under selectors 0, {m} x {atom.scaling.per_row}, {atom.scaling.format}"
        titles["scale_b"] = f"Scales of B under selectors 0, {n} x {atom.scaling.per_row}, {atom.scaling.format}"
    hidden = _NOT_IN_REGISTERS.get(atom.op, set()) | ({"d"} if same_result else set())
    return {title: Holders.of(atom.coordinates(name), lanes) for name, title in titles.items() if name not in hidden}
