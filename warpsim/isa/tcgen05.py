"""The atoms of tcgen05.mma. There are thousands, so each is made from its name.

In PTX the shape and the types are in a descriptor. Here they follow the qualifiers, as they do for wgmma. An atom's
threads are the lanes of tensor memory that hold D, and its values are their columns.
"""

import functools
import re
from dataclasses import replace

from warpsim.errors import WarpsimError
from warpsim.isa.atoms import Atom, Scaling
from warpsim.isa.formats import FORMATS, Format
from warpsim.isa.fragments import Step, fragment, whole_tile
from warpsim.isa.kinds import MMA_KINDS, MmaKind
from warpsim.isa.names import SPARSE, Spelling
from warpsim.isa.sparsity import Sparsity
from warpsim.layout.cute import Layout
from warpsim.layout.gemm import GemmShape

LANES, COLUMNS = 128, 512
"""Of an SM's tensor memory. A cell has 32 bits."""
MAX_N = 256
FIRST_CAPABILITY = 100
EXAMPLE = "tcgen05.mma.cta_group::1.kind::f16.m128n256k16.f32.bf16.bf16"


@functools.cache
def tcgen05_atom(spelling: Spelling) -> Atom:
    """The kind, `cta_group` and the size of a scale's block may be left out where the rest decides them."""
    words = set(spelling.qualifiers)
    types = [FORMATS[name] for name in spelling.types]
    shapes = [match for word in words if (match := re.fullmatch(r"m(\d{1,3})n(\d{1,3})k(\d{1,3})", word))]
    if len(shapes) != 1 or len(types) not in (3, 4):
        raise WarpsimError(f"name tcgen05.mma with its shape and the types of D, A, B and any scale, as in {EXAMPLE}")
    shape = GemmShape(*map(int, shapes[0].groups()))
    d, a, b, *scale = types
    kind, scaling = _kind(words, shape.k // (2 if SPARSE in words else 1), a, b, d, scale)
    blocks = 2 if "cta_group::2" in words or (shape.m > LANES and "cta_group::1" not in words) else 1
    qualifiers = [
        SPARSE if SPARSE in words else "",
        f"cta_group::{blocks}.kind::{kind.name}",
        f"block_scale.block{kind.depth // scaling.per_row}" if scaling else "",
        shapes[0].group(),
        "satfinite" if "satfinite" in words and not d.is_float else "",
    ]
    ptx = ".".join(["tcgen05.mma", *filter(None, qualifiers), *spelling.types])
    if unknown := words - Spelling.of(ptx).qualifiers:
        raise WarpsimError(f"warpsim has no tcgen05.mma with .{min(unknown)}; the nearest is {ptx}")
    _check_shape(shape, blocks, kind, SPARSE in words)
    return _atom(ptx, shape, blocks, kind, (a, b, d), scaling)


def example_of(kind: MmaKind, d: Format) -> Atom:
    """All atoms of a kind that sum into one type round alike."""
    a = kind.operands[0]
    scale = [scaling.format for scaling in kind.scalings[:1] if scaling]
    words = ["tcgen05.mma", f"kind::{kind.name}", f"m{LANES}n{MAX_N}k{kind.depth}", d, a, a, *scale]
    return tcgen05_atom(Spelling.of(".".join(map(str, words))))


def _kind(
    words: set[str], depth: int, a: Format, b: Format, d: Format, scale: list[Format]
) -> tuple[MmaKind, Scaling | None]:
    """The one that suits the types and is nearest to the words."""
    found = [
        (kind, scaling)
        for kind in MMA_KINDS.values()
        for scaling in kind.scalings
        if kind.takes(a, b, d) and scale == ([scaling.format] if scaling else [])
    ]
    types = f"{a} by {b} into {d}" + "".join(f" with {each} scales" for each in scale)
    if not found:
        raise WarpsimError(f"no kind of tcgen05.mma multiplies {types}")
    if not (fitting := [each for each in found if each[0].depth == depth]):
        depths = " or ".join(dict.fromkeys(str(kind.depth) for kind, _ in found))
        raise WarpsimError(f"tcgen05.mma multiplies {types} with a k of {depths}, or twice that with .sp")

    def misses(kind: MmaKind, scaling: Scaling | None) -> tuple[bool, bool]:
        has_blocks_of_16 = scaling is not None and depth // scaling.per_row == 16
        return has_blocks_of_16 != ("block16" in words), f"kind::{kind.name}" not in words

    return min(fitting, key=lambda each: misses(*each))


def _check_shape(shape: GemmShape, blocks: int, kind: MmaKind, sparse: bool) -> None:
    scaled = kind.scalings != (None,)
    rows = [LANES * blocks] if scaled and (blocks == 1 or sparse) else [LANES * blocks // 2, LANES * blocks]
    if shape.m not in rows or shape.n % (8 * blocks) or not 0 < shape.n <= MAX_N:
        raise WarpsimError(
            f"with cta_group::{blocks}, this tcgen05.mma has an m of {' or '.join(map(str, rows))}, and an n up to "
            f"{MAX_N} in steps of {8 * blocks}"
        )


def _atom(
    ptx: str,
    shape: GemmShape,
    blocks: int,
    kind: MmaKind,
    types: tuple[Format, Format, Format],
    scaling: Scaling | None,
) -> Atom:
    m, n, k = shape
    a, b, d = types
    sparse = shape.k > kind.depth
    if m == LANES and blocks == 2 and not sparse:  # each block has 64 rows, and its upper lanes have their right halves
        lanes = Layout((2 * LANES, 1), (1, 0))
        sums = fragment(m, [Step(64, down=1), Step(2, across=n // 2), Step(2, down=64)], [Step(n // 2, across=1)])
    else:
        half_of_each_quarter = Layout(((16, 4 * blocks), 1), ((1, 32), 0))
        lanes = Layout((m, 1), (1, 0)) if m == LANES * blocks else half_of_each_quarter
        sums = fragment(m, [Step(m, down=1)], [Step(n, across=1)])
    operands = whole_tile(m, k), whole_tile(n, k)
    dense = Atom(
        ptx,
        "tcgen05",
        shape,
        a,
        b,
        d,
        d,
        *operands,
        sums,
        sums,
        lanes,
        FIRST_CAPABILITY,
        kind=kind.name,
        scaling=scaling,
    )
    if not sparse:
        return dense
    sparsity = Sparsity.of_bits(kind.element_bits)
    return replace(
        dense, a_layout=whole_tile(m, k // 2), sparsity=sparsity, e_layout=whole_tile(m, k // sparsity.chunk)
    )
