"""The scalar instructions recorded on an H100: their operands, and the kernel around them. See data/README.md.

A case is PTX that leaves its result in `d16`, `d32` or `d64`. Its sources are named by place and type, as `a_f32`.
It may use the predicates `p`, `q` and `odd`, and the thread's own 8 bytes at `global_cell` and `shared_cell`.
"""

import functools
import gzip
import itertools
import re

import numpy as np

from tests.recorded import DATA, digest, hashes

RECORDING = DATA / "scalar_h100.tsv.gz"
FEW_ROWS, MANY_ROWS = 1 << 12, 1 << 18
"""Each case has a digest of its first few results, and one of them all."""
THREADS, BATCH = 256, 64
PLACES = "abce"
FLOATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
"""The bits of the exponent and of the fraction."""
WIDTHS = {"f16": 16, "bf16": 16, "f32": 32, "f64": 64, "f16x2": 32, "bf16x2": 32, "b16x2": 32}
WIDTHS |= {"b16": 16, "b32": 32, "b64": 64, "count": 32}
OUT_OF_BOUNDS_NAN = 0x7FF7
"""What TMA can fill in, and fma.oob looks for."""
_SOURCE = re.compile(rf"\b([{PLACES}])_(\w+)")


@functools.cache
def cases():
    """{case: (digest of FEW_ROWS results, digest of MANY_ROWS)}."""
    lines = (line.split("\t") for line in gzip.decompress(RECORDING.read_bytes()).decode().splitlines())
    return {case: (few, many) for case, few, many in lines}


def short_digest(results):
    return digest(results)[:10]


def batches(cases):
    return [cases[start : start + BATCH] for start in range(0, len(cases), BATCH)]


def results(launch, batch, rows):
    """Each case's bits, for each row of operands. `launch` takes PTX, blocks, threads and arguments."""
    (text, operands), found = kernel(batch, rows), np.zeros((len(batch), rows), np.uint64)
    launch(text, rows // THREADS, THREADS, [operands, found])
    return found


def kernel(batch, rows):
    """The PTX and the operands of a kernel (operands, results), in which thread t writes results[case, t] as u64."""
    sources = sorted({source for case in batch for source in _SOURCE.findall(case)})
    offsets = {source: 8 * rows * number for number, source in enumerate(sources)}
    lines = [f".reg .b{WIDTHS[kind]} {place}_{kind};" for place, kind in sources]
    for number, case in enumerate(batch):
        for place, kind in dict.fromkeys(_SOURCE.findall(case)):  # afresh, so that ptxas shares nothing between cases
            lines.append(f"ld.volatile.global.b{WIDTHS[kind]} {place}_{kind}, [from + {offsets[place, kind]}];")
        result = re.findall(r"\bd(\d\d)\b", case)[-1]
        lines.append(f"{case}; st.global.b{result} [to + {8 * rows * number}], d{result};")
    body = "\n".join(lines)
    text = f""".version 9.0
.target sm_90a
.address_size 64
.visible .entry apply(.param .u64 operands, .param .u64 results) {{
.reg .pred p, q, odd; .reg .b16 d16; .reg .b32 d32, row, block, shared_cell; .reg .b64 d64, from, to, global_cell;
.shared .align 8 .b8 cells[{8 * THREADS}];
mov.u32 row, %tid.x; mov.u32 shared_cell, cells; mad.lo.u32 shared_cell, row, 8, shared_cell;
mov.u32 block, %ctaid.x; mad.lo.u32 row, block, {THREADS}, row;
ld.param.u64 from, [operands]; mad.wide.u32 from, row, 8, from; add.u64 global_cell, from, {8 * rows * len(sources)};
ld.param.u64 to, [results]; mad.wide.u32 to, row, 8, to;
popc.b32 row, row; and.b32 row, row, 1; setp.ne.u32 odd, row, 0;
{body}
ret;
}}
"""
    return text, np.stack([operand(place, kind, rows) for place, kind in sources] + [np.zeros(rows, np.uint64)])


@functools.cache
def operand(place, kind, rows):
    """Every pair of 32 special values, every triple of the first ten, and then random ones.

    Of MANY_ROWS, the last 65,536 give a 16-bit first operand all its values.
    """
    number = PLACES.index(place)
    if kind.endswith("x2"):
        low = operand(place, kind[:-2], rows)
        high = np.roll(low.reshape(-1, FEW_ROWS), FEW_ROWS // 2, axis=1).ravel()
        return low | (high << np.uint64(WIDTHS[kind] // 2))
    row, specials = np.arange(rows), np.array(_specials(kind), np.uint64)
    values = _random_floats(kind, number, rows) if kind in FLOATS else _random_integers(kind, number, rows)
    pairs = [row % 32, row // 32, row * 7 + row // 32, row * 5 + row // 64][number] % 32
    values[:1024] = specials[pairs[:1024]]
    values[1024:2024] = specials[row[:1000] // 10 ** (number % 3) % 10]
    if rows == MANY_ROWS and number == 0 and WIDTHS[kind] == 16:
        values[-(1 << 16) :] = row[: 1 << 16]
    return values


def _specials(kind):
    if kind == "count":
        return [0, 1, 7, 16, 31, 32, 33, 63, 64, 255, 2, 4, 8, 15, 17, 24, 30, 48, 62, 65, 127, 128, 200, 256, 257, 288,
                1 << 16, 1 << 31, (1 << 31) + 1, (1 << 32) - 32, (1 << 32) - 2, (1 << 32) - 1]  # fmt: skip
    top = 1 << (WIDTHS[kind] - 1)
    if kind not in FLOATS:
        edges = [edge + step for edge, step in itertools.product((1 << 7, 1 << 8, 1 << 15, 1 << 23, 1 << 31), (-1, 0))]
        values = [0, 1, -1, top, top - 1, 2, -2, top + 1, 3, -7, *edges, -128, -129, -32768, -32769, 65535, 65536]
        return [value % (2 * top) for value in (*values, 1 << 24, (1 << 24) + 1, 1 << 32, top >> 1, 31, 32)]
    exponent_bits, fraction_bits = FLOATS[kind]
    least, infinity = 1 << fraction_bits, ((1 << exponent_bits) - 1) << fraction_bits
    one, quiet = ((1 << (exponent_bits - 1)) - 1) << fraction_bits, infinity | (least >> 1)
    first = [0, top, one, top | one, infinity, top | infinity, quiet | 5, top | infinity | 3, least, one - 1]
    sizes = [1, least - 1, least + 1, 2 * least - 1, one - least, one + 1, one + least + least // 4, infinity - 1]
    large = [infinity - 2 * least, infinity - 2 * least + 1, infinity - least]
    return [
        *first,
        *sizes,
        *(top | size for size in sizes),
        *large,
        top | quiet,
        top - 1,
        OUT_OF_BOUNDS_NAN * (top >> 15),
    ]


def _choices(seed, count, rows):
    return ((hashes(seed, rows) >> np.uint64(32)) % np.uint64(count)).astype(np.int64)


def _patterns(bits, seed, rows):
    """Any bits, or a few and then a run of zeros or ones. Those make ties, and just miss them."""
    value, style = hashes(seed, rows) >> np.uint64(64 - bits), _choices(seed + 1, 6, rows)
    run = (np.uint64(1) << _choices(seed + 2, bits, rows).astype(np.uint64)) - np.uint64(1)
    cut = value & ~run
    return np.choose(style, [value, value, cut, cut, cut | np.uint64(1), value | run])


def _random_integers(kind, number, rows):
    seed, bits = 1000 + 10 * number, WIDTHS[kind]
    if kind == "count":
        return _choices(seed + 5, 70, rows).astype(np.uint64)
    shift = np.maximum(_choices(seed + 3, 2 * bits, rows) - bits, 0).astype(np.uint64)
    size = _patterns(bits, seed, rows) >> shift
    return np.where(_choices(seed + 4, 2, rows), size, -size) & np.uint64((1 << bits) - 1)


def _random_floats(kind, number, rows):
    """A row's exponents are any at all, near 0, in the range of narrower types, or such that results underflow."""
    seed, (exponent_bits, fraction_bits) = 2000 + 10 * number, FLOATS[kind]
    bias, near, second = (1 << (exponent_bits - 1)) - 1, _choices(seed + 3, 5, rows) - 2, number == 1
    exponents = [
        _choices(seed + 4, 2 * bias + 2, rows),
        bias + near,
        bias + _choices(seed + 4, 46, rows) - 27,
        bias + _choices(seed + 4, 68, rows) - 2,
        bias * second + near,
        np.where(_choices(seed + 4, 2, rows), 2 * bias - 1, 1) + near,
        bias + np.where(_choices(seed + 4, 2, rows), 127, -126 - _choices(seed + 5, 26, rows)) + near,
        bias + near,
    ]
    exponent = np.clip(np.choose(_choices(3000, len(exponents), rows), exponents), 0, 2 * bias + 1)
    top = ((_choices(seed + 6, 2, rows) << exponent_bits) | exponent).astype(np.uint64)
    return (top << np.uint64(fraction_bits)) | _patterns(fraction_bits, seed, rows)
