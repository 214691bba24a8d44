"""Recovers the special-function unit's tables from a GPU's outputs, and prints warpsim/isa/sfu_tables.py.

    python -m benchmarks.on_gpu.sfu_tables > warpsim/isa/sfu_tables.py

A row's three coefficients decide up to 131,072 outputs. A least-squares fit comes within a unit of C1 and C2, and each
output then bounds the constant term from both sides. What all of a table's rows have below C0 is its bias.
"""

import itertools
import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.on_gpu.run_ptx import launch

OFFSET_BITS, DROPPED_COLUMNS = 17, 19
SUM_PLACES, C0_SHIFT = 40, 14
LAST_KEPT_PLACE = 2.0**-36
TANH_ROWS = dict(zip(range(-8, 3), (1, 1, 1, 2, 2, 4, 4, 4, 8, 16, 8), strict=True))
"""For each exponent. Finer and finer splits were tried, until a quadratic fitted every piece."""
KERNEL = """.version 8.0
.target sm_90
.address_size 64
.visible .entry apply(.param .u64 values) {{
.reg .b32 i, block, x; .reg .b64 at;
mov.u32 i, %tid.x; mov.u32 block, %ctaid.x; mad.lo.u32 i, block, 256, i;
ld.param.u64 at, [values]; mad.wide.u32 at, i, 4, at;
ld.global.f32 x, [at]; {name}.approx.f32 x, x; st.global.f32 [at], x;
ret;
}}"""

Samples = tuple[np.ndarray, np.ndarray]
"""One row's offsets, and the outputs at them."""


class Row(NamedTuple):
    least_constant: int
    greatest_constant: int
    c1: int
    c2: int


class Table(NamedTuple):
    bias: int
    rows: list[tuple[int, int, int]]


def outputs(name: str, inputs: np.ndarray) -> np.ndarray:
    values = inputs.astype(np.float32)
    launch(KERNEL.format(name=name), len(values) // 256, 256, [values])
    return values


def binade(name: str, exponent: int, rows: int, scale: float = 1.0) -> Iterator[Samples]:
    """A binade's first output is left out, as some are special cases."""
    fractions = np.arange(1 << 23)
    values = outputs(name, np.ldexp(1 + fractions / 2**23, exponent)) * np.float32(scale)
    return _by_row(((fractions * rows) >> (23 - OFFSET_BITS))[1:], values[1:])


def quadrant() -> Iterator[Samples]:
    """The sine's argument is first multiplied by 1 / 2 pi, toward zero."""
    radians = (np.arange(int(np.pi / 2 * 2**23) // 256 * 256) / 2**23).astype(np.float32)
    places = (radians.astype(np.float64) * float(np.float32(0.5 / np.pi)) * 2**25).astype(np.int64)
    return _by_row(places, outputs("sin", radians))


def _by_row(places: np.ndarray, values: np.ndarray) -> Iterator[Samples]:
    starts = np.flatnonzero(np.diff(places >> OFFSET_BITS)) + 1
    return zip(np.split(places % (1 << OFFSET_BITS), starts), np.split(values, starts), strict=True)


def square(x: np.ndarray) -> np.ndarray:
    """The sum of a squarer's partial products, without its low columns."""
    pairs = itertools.combinations_with_replacement(range(OFFSET_BITS), 2)
    columns = {(i, j): i + j + (i != j) - DROPPED_COLUMNS for i, j in pairs}
    return sum(((x >> i) & (x >> j) & 1) << column for (i, j), column in columns.items() if column >= 0)


SQUARES = square(np.arange(1 << OFFSET_BITS))


def solve(offsets: np.ndarray, values: np.ndarray) -> Row:
    """An output is the sum, truncated. So the sum is no less than it, and less than the next."""
    low = (values.astype(np.float64) * 2.0**SUM_PLACES).astype(np.int64)
    width = (np.maximum(np.spacing(values), LAST_KEPT_PLACE) * 2.0**SUM_PLACES).astype(np.int64)
    terms = np.stack([np.ones_like(offsets), offsets, 2 * SQUARES[offsets]], axis=1)
    _, *fitted = np.linalg.lstsq(terms / width[:, None], low / width + 0.5)[0]
    for c1, c2 in itertools.product(*([round(c) + step for step in (0, -1, 1)] for c in fitted)):
        constants = low - terms @ [0, c1, c2]
        if (least := constants.max()) <= (greatest := (constants + width - 1).min()):
            return Row(int(least), int(greatest), c1, c2)
    raise RuntimeError(f"no quadratic gives the row that starts at {values[0]}")


def recover(*parts: Iterator[Samples]) -> Table:
    rows = [solve(*samples) for samples in itertools.chain(*parts)]
    unit = 1 << C0_SHIFT
    bias = min(set.intersection(*({c % unit for c in range(r.least_constant, r.greatest_constant + 1)} for r in rows)))
    return Table(bias, [((row.greatest_constant - bias) // unit, row.c1, row.c2) for row in rows])


def print_module(tables: dict[str, Table]) -> None:
    print('"""The biases and rows (C0, C1, C2) of sfu.py. benchmarks/on_gpu/sfu_tables.py found them on an H100."""')
    print(f"\nBIASES = {json.dumps({name: table.bias for name, table in tables.items()})}\nCOEFFICIENTS = {{")
    for name, table in tables.items():
        print(f'    "{name}": (')
        for start in range(0, len(table.rows), 4):
            print(" " * 7, *(f"{row}," for row in table.rows[start : start + 4]))
        print("    ),")
    print("}  # fmt: skip")


if __name__ == "__main__":
    print_module(
        {
            "rcp": recover(binade("rcp", 0, 128)),
            "rsqrt": recover(binade("rsqrt", 0, 64), binade("rsqrt", 1, 64)),
            "sqrt": recover(binade("sqrt", 0, 64), binade("sqrt", 1, 64)),
            "ex2": recover(binade("ex2", 0, 64, scale=0.5)),
            "lg2": recover(binade("lg2", 0, 64)),
            "sin": recover(quadrant()),
            "tanh": recover(*(binade("tanh", exponent, rows) for exponent, rows in TANH_ROWS.items())),
        }
    )
