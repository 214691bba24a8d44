"""The kernels and operands with which the sparse instructions were recorded on an H100. See data/README.md.

The layouts here are written from the PTX manual, and owe nothing to warpsim's. It needs only NumPy.
"""

import hashlib
import re
import zlib
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

FLOATS = {"f32": (8, 23), "tf32": (8, 23), "f16": (5, 10), "bf16": (8, 7), "e4m3": (4, 3), "e5m2": (5, 2)}
"""The bits of the exponent and of the fraction, as they lie in a register."""
BITS = {name: 1 + sum(fields) for name, fields in FLOATS.items()} | {"s32": 32, "s8": 8, "u8": 8, "s4": 4, "u4": 4}
FAMILIES = ("one_hot", "ordinary", "wide", "few_terms", "cancelling", "tiny", "huge", "special", "zeros", "random_bits")
METADATA = {
    "ordered": (0b0100, 0b1000, 0b1100, 0b1001, 0b1101, 0b1110),
    "unordered": tuple(nibble for nibble in range(16) if nibble % 4 != nibble // 4),
    "tf32": (0b0100, 0b1110),
    "undefined": tuple(range(16)),
}
B_START, TILE_BYTES = 8192, 24576


@dataclass(frozen=True)
class Case:
    instruction: str
    selector: int = 0
    metadata: str = "ordered"
    a_in_shared: bool = False
    swizzle: int = 0
    transposed: bool = False

    def __str__(self):
        options = [f"selector{self.selector}", self.metadata, "shared" * self.a_in_shared]
        options += [f"swizzle{self.swizzle}" * bool(self.swizzle), "transposed" * self.transposed]
        return " ".join([self.instruction.replace(".sync.aligned", "").replace(".row.col", ""), *filter(None, options)])

    @cached_property
    def shape(self):
        return tuple(map(int, re.search(r"m(\d+)n(\d+)k(\d+)", self.instruction).groups()))

    @cached_property
    def types(self):
        return dict(zip("cab", (word for word in self.instruction.split(".") if word in BITS), strict=False))

    @property
    def is_wgmma(self):
        return self.instruction.startswith("wgmma")

    @property
    def threads(self):
        return 2 * self.shape[0]

    @property
    def chunk(self):
        """The elements along k that one nibble of metadata describes."""
        return {32: 2, 4: 8}.get(BITS[self.types["a"]], 4)

    @property
    def selectors(self):
        return 16 // (self.shape[2] // self.chunk)

    def registers(self, operand):
        m, n, k = self.shape
        return {"a": m * k // 2, "b": n * k, "c": m * n}[operand] * BITS[self.types[operand]] // (32 * self.threads)


def _types(wgmma):
    """(k, the types and qualifiers) of each instruction."""
    for depth in (32,) if wgmma else (16, 32):
        yield from ((depth, "", c, a, a) for c, a in (("f32", "f16"), ("f16", "f16"), ("f32", "bf16")))
        yield depth // 2, "", "f32", "tf32", "tf32"
        for overflow, a, b in product(("", "satfinite."), ("s", "u"), ("s", "u")):
            yield 2 * depth, overflow, "s32", f"{a}8", f"{b}8"
            yield from [(4 * depth, overflow, "s32", f"{a}4", f"{b}4")] * (not wgmma)
    for c, a, b in product(("f32", "f16") if wgmma else ("f32",), ("e4m3", "e5m2"), ("e4m3", "e5m2")):
        yield 64, "", c, a, b


def _cases():
    for k, overflow, c, a, b in _types(wgmma=False):
        rest = f"sync.aligned.m16n8k{k}.row.col.{overflow}{c}.{a}.{b}.{c}"
        ordered, unordered = ("tf32", "tf32") if a == "tf32" else ("ordered", "unordered")
        for selector in range(Case(f"mma.sp.{rest}").selectors):
            yield Case(f"mma.sp::ordered_metadata.{rest}", selector, ordered)
        yield from (Case(f"mma.sp.{rest}", 0, metadata) for metadata in (unordered, "undefined"))
    for k, overflow, c, a, b in _types(wgmma=True):
        narrow, wide = (f"wgmma.mma_async.sp.sync.aligned.m64n{n}k{k}.{overflow}{c}.{a}.{b}" for n in (8, 64))
        ordered, unordered = ("tf32", "tf32") if a == "tf32" else ("ordered", "unordered")
        for selector, a_in_shared in product(range(Case(narrow).selectors), (False, True)):
            yield Case(narrow, selector, unordered if a_in_shared else ordered, a_in_shared)
        yield Case(narrow, 0, "undefined")
        if a == b and (c, a) in {("f32", "f16"), ("f32", "tf32"), ("f32", "e4m3"), ("s32", "s8")} and not overflow:
            for swizzle, transposed in product((0, 32, 64, 128), (False, True)[: 1 + (a == "f16")]):
                yield Case(wide, 0, ordered, True, swizzle, transposed)


CASES = list(_cases())


class Draws:
    """Whole numbers from PCG64's raw stream, which no release of NumPy changes."""

    def __init__(self, *seed):
        self.stream = np.random.PCG64(zlib.crc32(repr(seed).encode()))

    def below(self, limit, shape):
        return (self.stream.random_raw(shape) >> 16).astype(np.int64) % limit

    def one_in(self, count, shape):
        return self.below(count, shape) == 0

    def choice(self, values, shape):
        return np.array(values)[self.below(len(values), shape)]

    def floats(self, kind, shape, lowest, highest, fraction=True):
        """With exponents from `lowest` to `highest`, as far as the type has them."""
        exponent_bits, fraction_bits = FLOATS[kind]
        field = lowest + self.below(highest - lowest + 1, shape) + (1 << (exponent_bits - 1)) - 1
        head = (self.below(2, shape) << exponent_bits) | field.clip(0, (1 << exponent_bits) - 2)
        return (head << fraction_bits) | self.below(1 << fraction_bits if fraction else 1, shape)


def _one(kind):
    return ((1 << (FLOATS[kind][0] - 1)) - 1) << FLOATS[kind][1] if kind in FLOATS else 1


def _float_operand(draws, family, name, types, shape):
    kind, sign = types[name], 1 << (BITS[types[name]] - 1)
    factors = 2 if name == "c" else 1
    reach = min((1 << (FLOATS[types["c"]][0] - 2)), 1 << (FLOATS[types["a"]][0] - 1))
    spread = min(reach - 1, 12)
    low, high = {
        "wide": (-spread, spread // 2),
        "few_terms": (-spread, spread),
        "cancelling": (0, 0),
        "tiny": (-reach - 12, -reach + 1),
        "huge": (reach - 4, reach - 1),
    }.get(family, (-3, 1))
    bits = draws.floats(kind, shape, factors * low, factors * high, fraction=family != "few_terms")
    infinity = ((1 << FLOATS[kind][0]) - 1) << FLOATS[kind][1]
    if family == "special":
        specials = [infinity, infinity | sign, sign - 1, infinity + 1, 0, sign]
        return np.where(draws.one_in(24, shape), draws.choice(specials, shape), bits)
    if family == "cancelling" and name != "c":
        small = draws.floats(kind, shape, -spread, -spread // 2)
        return np.where(draws.one_in(3, shape), small, (bits & sign) | _one(kind))
    sparse = family == "zeros" or (family in ("few_terms", "tiny", "cancelling") and name != "b")
    return np.where(draws.one_in(4, shape), bits, bits & sign) if sparse else bits


def _operand(draws, family, name, types, shape):
    bits = BITS[types[name]]
    if family == "one_hot" and name != "b":
        return (np.arange(shape[1]) == draws.below(shape[1], (shape[0], 1))) * _one(types[name]) * (name == "a")
    if types[name] in FLOATS and family != "random_bits":
        return _float_operand(draws, family, name, types, shape)
    if name == "c" and family in ("wide", "huge", "special", "cancelling"):  # near the limits, where sums clamp
        reach = 1 << (2 * BITS[types["a"]])
        return (1 << 31) - reach + draws.below(2 * reach, shape)
    return draws.below(1 << bits, shape)


def operands(case, trials):
    """Bit patterns, as [trial, row, column]: the kept half of A, B, C, and a nibble of `e` for each chunk of A."""
    (m, n, k), found = case.shape, []
    for trial in trials:
        draws, family = Draws(str(case), trial), FAMILIES[trial % len(FAMILIES)]
        shapes = {"a": (m, k // 2), "b": (k, n), "c": (m, n)}
        found.append({name: _operand(draws, family, name, case.types, shape) for name, shape in shapes.items()})
        found[-1]["e"] = draws.choice(METADATA[case.metadata], (m, k // case.chunk))
    return {name: np.stack([trial[name] for trial in found]) for name in "abce"}


def _places(case, operand):
    """The row and the column of [thread, value]. A's are in its kept half, and B's are (k, n)."""
    run = 2 if operand == "c" else 32 // BITS[case.types[operand]]
    thread, value = np.indices((case.threads, case.registers(operand) * 32 // BITS[case.types[operand]]))
    group, along = thread % 32 // 4, thread % 4 * run + value % run
    if operand == "b":
        return along + value // run * 4 * run, group
    return 16 * (thread // 32) + group + value // run % 2 * 8, along + value // (2 * run) * 4 * run


def _metadata_places(case):
    """The row and the chunk of [thread, nibble], and the selector under which each thread is read."""
    thread, nibble = np.indices((case.threads, 8))
    rank, selector = thread % (4 // case.selectors), thread[:, 0] % 4 // (4 // case.selectors)
    row = 16 * (thread // 32) + thread % 32 // 4
    if BITS[case.types["a"]] >= 16:
        return row + nibble // 4 * 8, 4 * rank + nibble % 4, selector
    return row + rank % 2 * 8, rank // 2 * 8 + nibble, selector


def _packed(values, bits):
    words = values.reshape(*values.shape[:-1], -1, 32 // bits) << np.arange(0, 32, bits)
    return words.sum(axis=-1).astype(np.uint32)


def _in_registers(case, given):
    """[trial, thread, register]: C, A, the metadata and B. Threads that are not selected get other metadata."""
    rows, chunks, selector = _metadata_places(case)
    metadata = _packed(given["e"][:, rows, chunks], 4)
    metadata[:, selector != case.selector] ^= 0x5A5A5A5A
    c, a, *b = (_packed(given[x][:, *_places(case, x)], BITS[case.types[x]]) for x in "cab"[: 3 - case.is_wgmma])
    return np.ascontiguousarray(np.concatenate([c, a, metadata, *b], axis=-1))


def _shared_layout(case, operand):
    """The descriptor less the tile's address, and the byte at which each element of (m or n, k) lies."""
    (m, n, k), size, width = case.shape, BITS[case.types[operand]] // 8, max(case.swizzle, 16)
    x, depth = np.indices((m, k // 2) if operand == "a" else (n, k))
    along, down = (x * size, depth) if case.transposed else (depth * size, x)
    between_rows, between_columns, start = 8 * width, (down.max() + 1) * width, B_START * (operand == "b")
    offset = along // width * between_columns + along % width + down // 8 * between_rows + down % 8 * width
    leading, stride = between_columns, between_rows
    if case.transposed and not case.swizzle:
        leading, stride = stride, leading
    mode = (0, 128, 64, 32).index(case.swizzle)
    descriptor = (start // 16) | ((int(leading) // 16) << 16) | ((int(stride) // 16) << 32) | (mode << 62)
    return descriptor, start + (offset ^ (((offset >> 7) % (width // 16)) << 4))


def _in_shared(case, given):
    size = BITS[case.types["a"]] // 8
    junk = Draws("junk").below(0x40, TILE_BYTES).astype(np.uint8).view(f"u{size}")
    tiles = np.tile(junk, (len(given["a"]), 1))
    tiles[:, _shared_layout(case, "a")[1] // size] = given["a"]
    tiles[:, _shared_layout(case, "b")[1].T // size] = given["b"]
    return tiles.view(np.uint32)


def _vector(first, count):
    return "{" + ", ".join(f"%x{first + n}" for n in range(count)) + "}"


def statement(case, first_c=0, first_a=None, sparse=True):
    """The instruction on the registers %x, which hold C, A, the metadata and B in that order."""
    c, a = case.registers("c"), case.registers("a")
    first_a = c if first_a is None else first_a
    sums, left = _vector(first_c, c), "%a" if case.a_in_shared else _vector(first_a, a)
    metadata = f"%x{first_a + a}, {case.selector}"
    if not case.is_wgmma:
        right = _vector(first_a + a + 1, case.registers("b"))
        return f"{case.instruction} {sums}, {left}, {right}, {sums}, {metadata};"
    options = ", 1, 1" * (case.types["a"] in FLOATS)
    options += f", {case.transposed:d}" * (1 + case.a_in_shared) * (BITS[case.types["a"]] == 16)
    return f"{case.instruction} {sums}, {left}, %b, {metadata}, 1{options};"


def _frame(case, threads, registers, body, results):
    """A kernel that fills its `registers`, and `tile` for a wgmma, runs `body`, and stores the first `results`."""
    a, b = (_shared_layout(case, name)[0] for name in "ab") if case.is_wgmma else (0, 0)
    fill = f"""ld.param.u64 %from, [tiles]; mad.wide.u32 %from, %block, {TILE_BYTES}, %from; mov.u32 %start, tile;
        shl.b32 %at, %thread, 2;
        FILL: mad.wide.u32 %to, %at, 1, %from; ld.global.u32 %word, [%to];
        add.u32 %place, %start, %at; st.shared.u32 [%place], %word;
        mad.lo.u32 %at, %threads, 4, %at; setp.lt.u32 %more, %at, {TILE_BYTES}; @%more bra FILL;
        fence.proxy.async; bar.sync 0; shr.u32 %start, %start, 4; cvt.u64.u32 %a, %start;
        add.u64 %b, %a, {b:#x}; add.u64 %a, %a, {a:#x};"""
    loads = "\n".join(f"ld.global.u32 %x{n}, [%from+{4 * n}];" for n in range(registers))
    stores = "\n".join(f"st.global.u32 [%to+{4 * n}], %x{n};" for n in range(results))
    return f""".version 8.7
        .target sm_90a
        .address_size 64
        .visible .entry apply(.param .u64 fragments, .param .u64 tiles, .param .u32 trips, .param .u64 results)
        .maxntid {threads} {{
        .reg .b32 %x<{registers}>, %thread, %threads, %block, %index, %start, %at, %place, %word, %left;
        .reg .b64 %from, %to, %a, %b; .reg .pred %more; .shared .align 1024 .b8 tile[{TILE_BYTES}];
        mov.u32 %thread, %tid.x; mov.u32 %threads, %ntid.x; mov.u32 %block, %ctaid.x;
        mad.lo.u32 %index, %block, %threads, %thread;
        {fill * case.is_wgmma}
        ld.param.u64 %from, [fragments]; mad.wide.u32 %from, %index, {4 * registers}, %from;
        {loads}
        {body}
        ld.param.u64 %to, [results]; mad.wide.u32 %to, %index, {4 * results}, %to;
        {stores}
        ret;
        }}"""


def _batch(case, statements, pending=0):
    fence, wait = "wgmma.fence.sync.aligned;", f"wgmma.wait_group.sync.aligned {pending};"
    return "\n".join([fence, *statements, "wgmma.commit_group.sync.aligned;", wait] if case.is_wgmma else statements)


def results(launch, case, given):
    """The bits of D, as [trial, row, column]. `launch` is that of benchmarks/on_gpu/run_ptx.py, or its like."""
    fragments, count, bits = _in_registers(case, given), case.registers("c"), BITS[case.types["c"]]
    tiles = _in_shared(case, given) if case.is_wgmma else np.zeros(1, np.uint32)
    words = np.zeros((len(fragments), case.threads, count), np.uint32)
    ptx = _frame(case, case.threads, fragments.shape[-1], _batch(case, [statement(case)]), count)
    launch(ptx, len(fragments), case.threads, [fragments, tiles, np.uint32(0), words])
    d = np.empty(given["c"].shape, f"u{bits // 8}")
    d[:, *_places(case, "c")] = words.view(d.dtype)
    return d


def digest(d):
    return hashlib.sha256(d.tobytes()).hexdigest()[:12]


UNROLLED = 16


@dataclass(frozen=True)
class Stream:
    """A loop of one instruction, on `chains` independent accumulators in each of a scheduler's `warps`."""

    case: Case
    chains: int
    warps: int

    def __str__(self):
        return f"{self.case} chains{self.chains} warps{self.warps}"

    def launch(self, launch, trips):
        """The cycles that the loop took in the slowest thread, by the SM's clock."""
        case, threads = self.case, 128 * self.warps
        sums = self.chains * case.registers("c")
        registers = sums + case.registers("a") + 1 + (0 if case.is_wgmma else case.registers("b"))
        lines = [statement(case, n % self.chains * case.registers("c"), sums) for n in range(self.unrolled)]
        body = f"""ld.param.u32 %left, [trips]; bar.sync 0; mov.u32 %start, %clock;
            LOOP: {_batch(case, lines, pending=self.warps - 1)}
            sub.u32 %left, %left, 1; setp.ne.u32 %more, %left, 0; @%more bra LOOP;
            {"wgmma.wait_group.sync.aligned 0;" * case.is_wgmma}
            mov.u32 %at, %clock; sub.u32 %x{sums}, %at, %start;"""
        fragments, words = np.zeros((threads, registers), np.uint32), np.zeros((threads, sums + 1), np.uint32)
        fragments[:, sums + case.registers("a")] = 0x4E4E4E4E
        arguments = [fragments, np.zeros(TILE_BYTES, np.uint8), np.uint32(trips), words]
        launch(_frame(case, threads, registers, body, sums + 1), 1, threads, arguments)
        return int(words[:, sums].max())

    @property
    def unrolled(self):
        """A lone warpgroup waits for each wgmma, which gives its latency."""
        return 1 if self.case.is_wgmma and self.warps == 1 else UNROLLED


def _streams():
    for k, overflow, c, a, b in _types(wgmma=False):
        if a == b and not overflow and a not in ("u8", "u4", "e5m2"):
            case = Case(f"mma.sp::ordered_metadata.sync.aligned.m16n8k{k}.row.col.{c}.{a}.{b}.{c}")
            yield from (Stream(case, chains, warps) for chains, warps in ((1, 1), (8, 1), (8, 2)))
    for k, types in (32, "f32.f16.f16"), (16, "f32.tf32.tf32"), (64, "f32.e4m3.e4m3"), (64, "s32.s8.s8"):
        for n, a_in_shared, warps in product((16, 32, 64, 128, 256), (False, True), (1, 2)):
            case = Case(f"wgmma.mma_async.sp.sync.aligned.m64n{n}k{k}.{types}", a_in_shared=a_in_shared, swizzle=64)
            yield Stream(case, 1, warps)


STREAMS = list(_streams())
