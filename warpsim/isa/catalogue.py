"""Every matrix instruction, generated from a table for each family, and found by its PTX or CuTe name."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, product, starmap
from typing import NamedTuple

from warpsim.errors import WarpsimError
from warpsim.isa.atoms import WARP_SIZE, Atom
from warpsim.isa.formats import (
    B1,
    BF16,
    E2M1,
    E4M3,
    E5M2,
    F16,
    F32,
    F64,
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
from warpsim.isa.fragments import (
    Step,
    core_matrices,
    metadata,
    quad_pair_accumulator,
    quad_pair_operand,
    scales,
    whole_tile,
    wmma_accumulator,
    wmma_operand,
)
from warpsim.isa.kinds import MMA_KINDS
from warpsim.isa.names import ORDERED_SPARSE, ORDERS, SPARSE, Spelling, as_ptx
from warpsim.isa.sparsity import Sparsity
from warpsim.isa.tcgen05 import tcgen05_atom
from warpsim.layout.cute import Layout
from warpsim.layout.gemm import GemmShape

EACH_LANE = Layout((1, WARP_SIZE), (0, 1))
QUAD_PAIRS = Layout(((4, 2), 4), ((1, 16), 4))
WARP = Layout((WARP_SIZE, 1), (1, 0))
WARPGROUP = Layout((4 * WARP_SIZE, 1), (1, 0))

WGMMA_WIDTHS = range(8, 257, 8)
MAX_NAME = 200


class Row(NamedTuple):
    """Some instructions: each pair of `operands`, with each accumulator, in each shape."""

    operands: tuple[Format, ...]
    accumulators: tuple[Format, ...]
    shapes: dict[tuple[int, int, int], int]
    """With the first compute capability that has each."""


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
SPARSE_MMA = (
    Row((F16,), (F32, F16), {(16, 8, 16): 80, (16, 8, 32): 80}),
    Row((BF16,), (F32,), {(16, 8, 16): 80, (16, 8, 32): 80}),
    Row((TF32,), (F32,), {(16, 8, 8): 80, (16, 8, 16): 80}),
    Row((E4M3, E5M2), (F32,), {(16, 8, 64): 89}),
    Row((S8, U8), (S32,), {(16, 8, 32): 80, (16, 8, 64): 80}),
    Row((S4, U4), (S32,), {(16, 8, 64): 80, (16, 8, 128): 80}),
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
SPARSE_WGMMA = tuple(row._replace(shapes={(m, n, 2 * k): 90 for m, n, k in row.shapes}) for row in WGMMA)


def _expand(table: Iterable[Row]) -> Iterator[tuple[GemmShape, Format, Format, Format, int]]:
    for row in table:
        for (shape, since), a, b, c in product(row.shapes.items(), row.operands, row.operands, row.accumulators):
            yield GemmShape(*shape), a, b, c, since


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


def _dot_products(op: str, k: int, a_formats: tuple[Format, ...], halves: tuple[str, ...]) -> Iterator[Atom]:
    """PTX names the type of each packed register, of which only the sign counts."""
    for half, a, b in product(halves, a_formats, (S8, U8)):
        a_word, b_word = (S32 if element.dtype.kind == "i" else U32 for element in (a, b))
        yield _scalar(f"{op}{half}.{a_word}.{b_word}", op, k, a, b, U32 if a_word == b_word == U32 else S32, 61)


def _m8n8k4() -> Iterator[Atom]:
    for a_order, b_order, (d, c) in product(ORDERS, ORDERS, [(F32, F32), (F16, F16), (F32, F16)]):
        ptx = f"mma.sync.aligned.m8n8k4.{a_order}.{b_order}.{d}.f16.f16.{c}"
        a_map = quad_pair_operand(8, 4, a_order == "row")
        b_map = quad_pair_operand(8, 4, b_order == "col")
        c_map = quad_pair_accumulator(8, c.bits)
        d_map = quad_pair_accumulator(8, d.bits)
        yield Atom(ptx, "mma", GemmShape(8, 8, 4), F16, F16, c, d, a_map, b_map, c_map, d_map, QUAD_PAIRS, 70)


def _mma(table: Iterable[Row]) -> Iterator[Atom]:
    for shape, a, b, c, since in _expand(table):
        m, n, k = shape
        a_map = core_matrices(m, k, a.per_register)
        b_map = core_matrices(n, k, b.per_register)
        c_map = core_matrices(m, n, 2)
        counts = {".xor.popc": since, ".and.popc": 80} if a == B1 else {"": since}
        for overflow, (count, first) in product(_overflows(a), counts.items()):
            ptx = f"mma.sync.aligned.{_mnk(shape)}.row.col.{overflow}{c}.{a}.{b}.{c}{count}"
            yield Atom(ptx, "mma", shape, a, b, c, c, a_map, b_map, c_map, c_map, WARP, first)


def _wmma() -> Iterator[Atom]:
    """With f16 operands the name has only the types of D and C, which may differ."""
    for shape, a, b, c, since in _expand(WMMA):
        m, n, k = shape
        values = 16 if a == F16 else 0
        a_map = wmma_operand(m, k, a.per_register, down_first=True, values=values)
        b_map = wmma_operand(n, k, b.per_register, down_first=n > m, values=values)
        c_map = wmma_accumulator(m, n)
        results = (F32, F16) if a == F16 else (c,)
        for a_order, b_order, overflow, d in product(ORDERS, ORDERS, _overflows(a), results):
            types = f"{d}.{c}" if a == F16 else f"{d}.{a}.{b}.{c}"
            ptx = f"wmma.mma.sync.aligned.{a_order}.{b_order}.{_mnk(shape)}.{overflow}{types}"
            yield Atom(ptx, "wmma", shape, a, b, c, d, a_map, b_map, c_map, c_map, WARP, since, "observing an H100")


def _wgmma(table: Iterable[Row]) -> Iterator[Atom]:
    """A's layout is for the form that takes it from registers. B is always in shared memory."""
    for shape, a, b, c, since in _expand(table):
        m, n, k = shape
        a_map = core_matrices(m, k, a.per_register, warps=4)
        b_map = whole_tile(n, k, WARPGROUP.size)
        c_map = core_matrices(m, n, 2, warps=4)
        for overflow in _overflows(a):
            ptx = f"wgmma.mma_async.sync.aligned.{_mnk(shape)}.{overflow}{c}.{a}.{b}"
            yield Atom(ptx, "wgmma", shape, a, b, c, c, a_map, b_map, c_map, c_map, WARPGROUP, since)


def _mma_of_kinds(sparse: bool) -> Iterator[Atom]:
    """sm_120's mma.sync on floats of a byte or less. For a `sparse` one, it is the dense one that would have its k."""
    for kind in (kind for kind in MMA_KINDS.values() if E2M1 in kind.operands):
        shape = GemmShape(16, 8, 2 * kind.depth if sparse else kind.depth)
        run = 32 // kind.element_bits
        a_map = core_matrices(16, shape.k, run)
        b_map = core_matrices(8, shape.k, run)
        c_map = core_matrices(16, 8, 2)
        for a, b, c, scaling in product(kind.operands, kind.operands, kind.accumulators, kind.scalings):
            name = f"mma.sync.aligned.{_mnk(shape)}.row.col.kind::{kind.name}"
            types = f"{c}.{a}.{b}.{c}"
            atom = Atom(
                f"{name}.{types}", "mma", shape, a, b, c, c, a_map, b_map, c_map, c_map, WARP, 120, kind=kind.name
            )
            if scaling:
                ptx = f"{name}.block_scale.scale_vec::{scaling.per_row}X.{types}.{scaling.format}"
                left, right = scales(16, scaling.per_row), scales(8, scaling.per_row)
                atom = replace(atom, ptx=ptx, scaling=scaling, scale_a_layout=left, scale_b_layout=right)
            yield _sparse(atom, ORDERED_SPARSE) if sparse else atom


def _sparse(dense: Atom, qualifier: str) -> Atom:
    """The instruction of the same shape with half of A, which is laid out as a dense A of that size would be."""
    m, _, k = dense.shape
    warps = dense.threads // WARP_SIZE
    bits = dense.container_bits or dense.a.bits
    sparsity = Sparsity.of_bits(bits, ordered=qualifier == ORDERED_SPARSE)
    return replace(
        dense,
        ptx=dense.ptx.replace(".sync", f".{qualifier}.sync"),
        a_layout=core_matrices(m, k // 2, 32 // bits, warps),
        sparsity=sparsity,
        e_layout=metadata(k // sparsity.chunk, bits, warps),
    )


FAMILIES: dict[str, Callable[[], Iterator[Atom]]] = {
    "simt": _simt,
    "dp4a": lambda: _dot_products("dp4a", 4, (S8, U8), ("",)),
    "dp2a": lambda: _dot_products("dp2a", 2, (S16, U16), (".lo", ".hi")),
    "wmma": _wmma,
    "mma": lambda: chain(_m8n8k4(), _mma(MMA)),
    "wgmma": lambda: _wgmma(WGMMA),
    "mma.sp": lambda: starmap(_sparse, product(_mma(SPARSE_MMA), (SPARSE, ORDERED_SPARSE))),
    "wgmma.sp": lambda: (_sparse(atom, SPARSE) for atom in _wgmma(SPARSE_WGMMA)),
    "mma.kind": lambda: chain(_mma_of_kinds(sparse=False), _mma_of_kinds(sparse=True)),
}


@functools.cache
def atoms_of(op: str) -> tuple[Atom, ...]:
    return tuple(FAMILIES[op]())


def on_volta(wmma: Atom) -> Atom:
    """Volta's WMMA is m8n8k4 on four quad pairs, so its fragments differ from those of later GPUs."""
    m, n, k = wmma.shape
    a_order, b_order = Spelling.of(wmma.ptx).orders
    pairs = [Step(2, down=8), Step(2, across=8)] if m == n else [Step(4, down=8) if m > n else Step(4, across=8)]
    return replace(
        wmma,
        a_layout=quad_pair_operand(m, k, a_order == "row", [Step(step.extent, down=step.down) for step in pairs]),
        b_layout=quad_pair_operand(n, k, b_order == "col", [Step(step.extent, down=step.across) for step in pairs]),
        c_layout=quad_pair_accumulator(m, wmma.c.bits, pairs),
        d_layout=quad_pair_accumulator(m, wmma.d.bits, pairs),
        layout_source="Ootomo and Yokota's observations" if m == n else "analogy with m16n16k16, not observed",
    )


def find_atom(name: str) -> Atom:
    """By CuTe's name, or by PTX's with its qualifiers in any order. `.sync`, `.aligned` and `.row.col` are implied."""
    ptx = as_ptx(name[:MAX_NAME])
    wanted = Spelling.of(ptx)
    if wanted.opcode == "tcgen05":
        return tcgen05_atom(wanted)
    known = _by_spelling(wanted.family)
    if wanted in known:
        return known[wanted]
    if not known:
        families = "fma, dp4a, dp2a, mma, wmma, wgmma or tcgen05.mma"
        raise WarpsimError(f"{name!r:.{MAX_NAME}} is not {families}, by its PTX or CuTe name")
    nearest = known[min(known, key=wanted.distance)]
    raise WarpsimError(f"warpsim has no instruction {name!r:.{MAX_NAME}}; the nearest is {nearest.ptx}")


@functools.cache
def _by_spelling(op: str) -> dict[Spelling, Atom]:
    return {Spelling.of(atom.ptx): atom for atom in (atoms_of(op) if op in FAMILIES else ())}
