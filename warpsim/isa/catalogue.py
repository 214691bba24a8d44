"""Every matrix instruction, generated from a table for each family, and found by its PTX or CuTe name."""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from warpsim.errors import WarpsimError, suggestion
from warpsim.isa import fragments
from warpsim.isa.atoms import WARP_SIZE, Atom
from warpsim.isa.formats import (
    B1,
    BF16,
    E4M3,
    E5M2,
    F16,
    F32,
    F64,
    FORMATS,
    S4,
    S8,
    S16,
    S32,
    TF32,
    U4,
    U8,
    U16,
    U32,
    Format,
)
from warpsim.isa.fragments import Step, core_matrices, whole_tile
from warpsim.layout.cute import Layout
from warpsim.layout.gemm import GemmShape

EACH_LANE = Layout((1, WARP_SIZE), (0, 1))
QUAD_PAIRS = Layout(((4, 2), 4), ((1, 16), 4))
WARP = Layout((WARP_SIZE, 1), (1, 0))
WARPGROUP = Layout((4 * WARP_SIZE, 1), (1, 0))

ORDERS = ("row", "col")
WGMMA_WIDTHS = range(8, 257, 8)
MAX_NAME = 200


class Row(NamedTuple):
    """Some instructions: each pair of `operands`, with each accumulator, in each shape."""

    operands: tuple[Format, ...]
    accumulators: tuple[Format, ...]
    shapes: dict[tuple[int, int, int], int]
    """With the first compute capability that has each."""

    def expand(self) -> Iterator[tuple[GemmShape, Format, Format, Format, int]]:
        for (shape, since), a, b, c in product(self.shapes.items(), self.operands, self.operands, self.accumulators):
            yield GemmShape(*shape), a, b, c, since


MMA = (
    Row((F16,), (F32, F16), {(16, 8, 8): 75, (16, 8, 16): 80}),
    Row((BF16,), (F32,), {(16, 8, 8): 80, (16, 8, 16): 80}),
    Row((TF32,), (F32,), {(16, 8, 4): 80, (16, 8, 8): 80}),
    Row((E4M3, E5M2), (F32, F16), {(16, 8, 16): 89, (16, 8, 32): 89}),
    Row((F64,), (F64,), {(8, 8, 4): 80, (16, 8, 4): 90, (16, 8, 8): 90, (16, 8, 16): 90}),
    Row((S8, U8), (S32,), {(8, 8, 16): 75, (16, 8, 16): 80, (16, 8, 32): 80}),
    Row((S4, U4), (S32,), {(8, 8, 32): 75, (16, 8, 32): 80, (16, 8, 64): 80}),
    Row((B1,), (S32,), {(8, 8, 128): 75, (16, 8, 128): 80, (16, 8, 256): 80}),
)
_WMMA_SHAPES = ((16, 16, 16), (32, 8, 16), (8, 32, 16))
WMMA = (
    Row((F16,), (F32, F16), dict.fromkeys(_WMMA_SHAPES, 70)),
    Row((BF16,), (F32,), dict.fromkeys(_WMMA_SHAPES, 80)),
    Row((TF32,), (F32,), {(16, 16, 8): 80}),
    Row((F64,), (F64,), {(8, 8, 4): 80}),
    Row((S8,), (S32,), dict.fromkeys(_WMMA_SHAPES, 72)),
    Row((U8,), (S32,), dict.fromkeys(_WMMA_SHAPES, 72)),
)
WGMMA = (
    Row((F16,), (F32, F16), {(64, n, 16): 90 for n in WGMMA_WIDTHS}),
    Row((BF16,), (F32,), {(64, n, 16): 90 for n in WGMMA_WIDTHS}),
    Row((TF32,), (F32,), {(64, n, 8): 90 for n in WGMMA_WIDTHS}),
    Row((E4M3, E5M2), (F32, F16), {(64, n, 32): 90 for n in WGMMA_WIDTHS}),
    Row((S8, U8), (S32,), {(64, n, 32): 90 for n in WGMMA_WIDTHS if n < 32 or n % 16 == 0}),
)


def _mnk(shape: GemmShape) -> str:
    return "m{}n{}k{}".format(*shape)


def _overflows(operand: Format) -> tuple[str, ...]:
    """An integer sum wraps, or with .satfinite clamps."""
    return ("",) if operand.is_float or operand == B1 else ("", "satfinite.")


def _scalar(ptx: str, op: str, k: int, a: Format, b: Format, c: Format, since: int) -> Atom:
    vector, one = whole_tile(1, k), whole_tile(1, 1)
    return Atom(ptx, op, GemmShape(1, 1, k), a, b, c, c, vector, vector, one, one, EACH_LANE, since)


def _simt() -> Iterator[Atom]:
    return (_scalar(f"fma.rn.{kind}", "simt", 1, kind, kind, kind, 60) for kind in (F32, F64, F16))


def _dot_products(op: str, k: int, a_formats: tuple[Format, Format], halves: tuple[str, ...]) -> Iterator[Atom]:
    """PTX names the type of each packed register, of which only the sign counts."""
    for half, (a, a_word), (b, b_word) in product(
        halves, zip(a_formats, (S32, U32), strict=True), [(S8, S32), (U8, U32)]
    ):
        yield _scalar(f"{op}{half}.{a_word}.{b_word}", op, k, a, b, U32 if a_word == b_word == U32 else S32, 61)


def _mma() -> Iterator[Atom]:
    shape = GemmShape(8, 8, 4)
    for a_order, b_order, (d, c) in product(ORDERS, ORDERS, [(F32, F32), (F16, F16), (F32, F16)]):
        ptx = f"mma.sync.aligned.m8n8k4.{a_order}.{b_order}.{d}.f16.f16.{c}"
        a_map, b_map = (fragments.quad_pair_operand(8, 4, k_major) for k_major in (a_order == "row", b_order == "col"))
        c_map, d_map = (fragments.quad_pair_accumulator(8, kind.bits) for kind in (c, d))
        yield Atom(ptx, "mma", shape, F16, F16, c, d, a_map, b_map, c_map, d_map, QUAD_PAIRS, 70)
    for shape, a, b, c, since in (entry for row in MMA for entry in row.expand()):
        m, n, k = shape
        maps = core_matrices(m, k, a.per_register), core_matrices(n, k, b.per_register), *[core_matrices(m, n, 2)] * 2
        counts = {".xor.popc": since, ".and.popc": 80} if a == B1 else {"": since}
        for overflow, (count, first) in product(_overflows(a), counts.items()):
            ptx = f"mma.sync.aligned.{_mnk(shape)}.row.col.{overflow}{c}.{a}.{b}.{c}{count}"
            yield Atom(ptx, "mma", shape, a, b, c, c, maps[0], maps[1], maps[2], maps[3], WARP, first)


def _wmma() -> Iterator[Atom]:
    for shape, a, b, c, since in (entry for row in WMMA for entry in row.expand()):
        (m, n, k), values = shape, 16 if a == F16 else 0
        a_map = fragments.wmma_operand(m, k, a.per_register, down_first=True, values=values)
        b_map = fragments.wmma_operand(n, k, b.per_register, down_first=n > m, values=values)
        c_map = fragments.wmma_accumulator(m, n)
        for a_order, b_order, overflow in product(ORDERS, ORDERS, _overflows(a)):
            types = f"{c}.{c}" if a == F16 else f"{c}.{a}.{b}.{c}"
            ptx = f"wmma.mma.sync.aligned.{a_order}.{b_order}.{_mnk(shape)}.{overflow}{types}"
            yield Atom(ptx, "wmma", shape, a, b, c, c, a_map, b_map, c_map, c_map, WARP, since, "observing an H100")


def _wgmma() -> Iterator[Atom]:
    """A's layout is for the form that takes it from registers. B is always in shared memory."""
    for shape, a, b, c, since in (entry for row in WGMMA for entry in row.expand()):
        m, n, k = shape
        a_map, c_map = core_matrices(m, k, a.per_register, warps=4), core_matrices(m, n, 2, warps=4)
        b_map = whole_tile(n, k, WARPGROUP.size)
        for overflow in _overflows(a):
            ptx = f"wgmma.mma_async.sync.aligned.{_mnk(shape)}.{overflow}{c}.{a}.{b}"
            yield Atom(ptx, "wgmma", shape, a, b, c, c, a_map, b_map, c_map, c_map, WARPGROUP, since)


FAMILIES: dict[str, Callable[[], Iterator[Atom]]] = {
    "simt": _simt,
    "dp4a": lambda: _dot_products("dp4a", 4, (S8, U8), ("",)),
    "dp2a": lambda: _dot_products("dp2a", 2, (S16, U16), (".lo", ".hi")),
    "wmma": _wmma,
    "mma": _mma,
    "wgmma": _wgmma,
}


@functools.cache
def atoms_of(op: str) -> tuple[Atom, ...]:
    return tuple(FAMILIES[op]())


def on_volta(wmma: Atom) -> Atom:
    """Volta's WMMA is m8n8k4 on four quad pairs, so its fragments differ from those of later GPUs."""
    m, n, k = wmma.shape
    pairs = [Step(2, down=8), Step(2, across=8)] if m == n else [Step(4, down=8) if m > n else Step(4, across=8)]
    accumulator = fragments.quad_pair_accumulator(m, wmma.c.bits, pairs)
    return replace(
        wmma,
        a_layout=fragments.quad_pair_operand(m, k, wmma.has("aligned.row"), [Step(s.extent, s.down) for s in pairs]),
        b_layout=fragments.quad_pair_operand(
            n, k, wmma.has(f"col.{_mnk(wmma.shape)}"), [Step(s.extent, s.across) for s in pairs]
        ),
        c_layout=accumulator,
        d_layout=accumulator,
        layout_source="Ootomo and Yokota's observations" if m == n else "analogy with m16n16k16, not observed",
    )


_CUTE_NAME = re.compile(
    r"sm\d+_(\d+)x(\d+)x(\d+)_((?:[bt]?f\d+|[su]\d+|e\dm\d)+)(_[rs]s)?(?:_([tn])([tn]))?(_saturate)?(?:_(and|xor)popc)?"
)
_CUTE_SCALARS = {"sm61_dp4a": "dp4a.s32.s32", "sm61_dp2a": "dp2a.lo.s32.s32"}
_IMPLIED = {"sync", "aligned", "mma", "mma_async", "rn"}


def find_atom(name: str) -> Atom:
    """By CuTe's name, or by PTX's with its qualifiers in any order. `.sync`, `.aligned` and `.row.col` are implied."""
    text = str(name)[:MAX_NAME].strip().rstrip(";").lower().removeprefix("cute::")
    ptx = _CUTE_SCALARS.get(text) or _from_cute(text) or text
    opcode = ptx.partition(".")[0]
    op = "simt" if opcode == "fma" else opcode
    if op in FAMILIES and (atom := _by_key(op).get(_key(ptx))):
        return atom
    examples = [atom.ptx for atom in atoms_of(op)] if op in FAMILIES else []
    cure = suggestion(ptx, examples) if len(ptx) > 24 and examples else f"such as {(examples or [_EXAMPLE])[0]}"
    raise WarpsimError(f"there is no matrix instruction {text!r} in warpsim; {cure}")


_EXAMPLE = "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"


def _from_cute(name: str) -> str | None:
    if not (match := _CUTE_NAME.fullmatch(name)):
        return None
    m, n, k, types, source, a_order, b_order, saturate, count = match.groups()
    words = ["wgmma" if source else "mma", f"m{m}n{n}k{k}"]
    words += ["b1" if kind == "u1" else kind for kind in re.findall(r"[bt]?f\d+|[su]\d+|e\dm\d", types)]
    if a_order and not source:
        words += ["row" if order == "t" else "col" for order in (a_order, b_order)]
    return ".".join(words + ["satfinite"] * bool(saturate) + [count, "popc"] * bool(count))


def _key(ptx: str) -> tuple[tuple[str, ...], ...]:
    """Only the types and the orders have to be in sequence."""
    words = [word for word in ptx.split(".")[1:] if word not in _IMPLIED]
    types, orders = tuple(w for w in words if w in FORMATS), tuple(w for w in words if w in ORDERS)
    return types, orders or ORDERS, tuple(sorted(set(words) - {*types, *orders}))


@functools.cache
def _by_key(op: str) -> dict[tuple[tuple[str, ...], ...], Atom]:
    return {_key(atom.ptx): atom for atom in atoms_of(op)}
