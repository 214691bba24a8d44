"""tcgen05 in values, in faults and in time."""

import numpy as np
import pytest

import warpsim
from tests.ptx.tensor_memory import (
    B_START,
    COLUMNS,
    IMAGE_BYTES,
    PARTS,
    ROW,
    as_bytes,
    launch,
    matrix_descriptor,
    mma_text,
    put_matrix,
)

F16 = warpsim.atom("tcgen05.mma.m128n32k16.f32.f16.f16")
NUMBERED = np.arange(128 * COLUMNS, dtype=np.uint32).reshape(1, 128, COLUMNS)


class Product:
    """Random operands of an atom, and the memories of its blocks with those in them."""

    def __init__(self, atom):
        self.atom, self.blocks, random = atom, 1 + atom.has("cta_group::2"), np.random.default_rng(0)
        (m, n, k), self.bits = atom.shape, 256 // atom.depth
        self.given = {
            name: (random.standard_normal(shape) * (2 if atom.d.is_float else 50)).astype(atom.format(name).dtype)
            for name, shape in {"a": (m, atom.depth), "b": (k, n), "c": (m, n)}.items()
        }
        if atom.saturate:
            self.given["c"] += 2**31 - 1000
        self.images = np.zeros((self.blocks, IMAGE_BYTES), np.uint8)
        self.cells = np.zeros((self.blocks * 128, COLUMNS), np.uint32)
        for image, a, b in zip(
            self.images, *(np.split(x, self.blocks) for x in (self.given["a"], self.given["b"].T)), strict=True
        ):
            put_matrix(image, 0, as_bytes(a, atom.a, self.bits))
            put_matrix(image, B_START, as_bytes(b, atom.b, self.bits))
        self.lanes, self.places = atom.lanes.table()[:, 0], tuple(atom.coordinates("d").transpose(2, 0, 1))
        self.cells[self.lanes, : self.places[0].shape[1]] = atom.d.to_bits(self.given["c"])[self.places]
        if atom.sparsity:
            self._add_metadata(random)
        if atom.scaling:
            self._add_scales(random)

    def _add_metadata(self, random):
        (m, _, k), choices = self.atom.shape, [4, 14] if self.bits == 32 else [4, 6, 8, 9, 12, 13, 14]
        nibbles = self.given["metadata"] = random.choice(choices, (m, k // self.atom.sparsity.chunk)).astype(np.uint8)
        if self.bits >= 16:  # rows r and r + 8 swap halves
            nibbles = nibbles.reshape(-1, 2, 8, 2, 4).swapaxes(1, 3).reshape(m, 8)
        words = (nibbles[:, ::2] | (nibbles[:, 1::2] << 4)).view(np.uint32)
        self.cells[self.lanes, 40 : 40 + words.shape[1]] = words

    def _add_scales(self, random):
        (m, n, _), (element, count) = self.atom.shape, self.atom.scaling
        a, b = (np.exp2(random.uniform(-4, 4, (rows, 4))).astype(element.dtype) for rows in (m, n))
        self.given |= {"scale_a": a[:, 4 - count :], "scale_b": b[:, :count].T}
        self.cells[np.arange(m), 48 + np.arange(m) % 128 // 32] = a.view(np.uint32)[:, 0]
        self.cells[:, 56] = np.tile(b.view(np.uint32)[:, 0], 4 * self.blocks)

    def run(self, **options):
        bits = (4 - self.atom.scaling.per_row) << 29 if self.atom.scaling else 0
        body = mma_text(self.atom, **{"extra_bits": bits} | options)
        launch(self.images, self.cells.reshape(self.blocks, 128, -1), self.blocks, body=body)
        d = np.empty(self.atom.shape[:2], f"u{self.atom.d.bytes}")
        d[self.places] = self.cells[self.lanes, : self.places[0].shape[1]]
        return d

    def expected(self, **changes):
        return self.atom.d.to_bits(warpsim.mma(self.atom, **self.given | changes))


@pytest.mark.parametrize(
    "name",
    [
        "m128n32k16.f32.bf16.bf16",
        "m64n24k16.f16.f16.f16",
        "m64n8k8.f32.tf32.tf32",
        "m128n16k32.s32.s8.u8",
        "m128n16k32.satfinite.s32.s8.s8",
        "m128n32k32.f32.e3m2.e2m1",
        "m256n32k16.f32.f16.f16",
        "cta_group::2.m128n48k32.f16.e2m3.e5m2",
        "m128n32k32.f32.e2m1.e4m3.ue8m0",
        "m128n32k64.f32.e2m1.e2m1.ue8m0",
        "m256n32k64.f32.e2m1.e2m1.ue4m3",
        "sp.m128n16k32.f32.f16.f16",
        "sp.m64n16k16.f32.tf32.tf32",
        "sp.cta_group::2.m128n32k64.s32.s8.s8",
        "sp.m128n32k128.f32.e2m1.e2m1.ue4m3",
    ],
)
def test_a_kernels_mma_is_that_of_warpsim_mma(name):
    product = Product(warpsim.atom(f"tcgen05.mma.{name}"))
    np.testing.assert_array_equal(product.run(), product.expected())


@pytest.mark.parametrize("name", ["m128n32k16.f32.f16.f16", "m64n8k32.f32.e2m1.e4m3"])
def test_a_from_tensor_memory(name):
    product = Product(warpsim.atom(f"tcgen05.mma.{name}"))
    a = product.atom.a.to_bits(product.given["a"])
    product.cells[product.lanes, 32:40] = (a << 2 if product.atom.a.bits == 4 else a).view(np.uint32)
    product.images[:, :B_START] = 0
    np.testing.assert_array_equal(product.run(a="[%base+32]"), product.expected())


def test_d_can_be_left_out_scaled_or_masked_and_a_negated():
    given, expected = Product(F16).given, Product(F16).expected
    np.testing.assert_array_equal(Product(F16).run(tail="0"), expected(c=0))
    np.testing.assert_array_equal(Product(F16).run(tail="1, 3"), expected(c=given["c"] / 8))
    np.testing.assert_array_equal(Product(F16).run(extra_bits=1 << 13), expected(a=-given["a"]))
    changed = (Product(F16).run(tail="{0, 5, 0, 0}, 1") != given["c"].view(np.uint32)).any(axis=1)
    assert np.flatnonzero(~changed).tolist() == [32, 34]


@pytest.mark.parametrize(
    ("shape", "split", "place"),
    [
        ("32x32b.x8", "", lambda t, r: (t, r)),
        ("16x64b.x8", "", lambda t, r: (t // 4 + 8 * (t % 2), t // 2 % 2 + 2 * r)),
        ("16x128b.x4", "", lambda t, r: (t // 4 + 8 * (r % 2), t % 4 + 4 * (r // 2))),
        ("16x256b.x2", "", lambda t, r: (t // 4 + 8 * (r // 2 % 2), 2 * (t % 4) + r % 2 + 8 * (r // 4))),
        ("16x32bx2.x8", ", 20", lambda t, r: (t % 16, r + 20 * (t // 16))),
    ],
)
def test_each_shape_of_access_has_cutes_layout(shape, split, place):
    registers, (thread, register) = f"{{{ROW.partition(', %c8')[0]}}}", np.indices((128, 8))
    lane, column = place(thread % 32, register)
    lane, loaded, stored = lane + thread // 32 * 32, NUMBERED.copy(), NUMBERED.copy()
    launch(cells=loaded, read=f"tcgen05.ld.sync.aligned.{shape}.b32 {registers}, [%quarter+3]{split};")
    np.testing.assert_array_equal(loaded[0, :, :8], NUMBERED[0, lane, column + 3])
    launch(
        cells=stored,
        body=f"tcgen05.st.sync.aligned.{shape}.b32 [%quarter+3]{split}, {registers}; {PARTS['await_fill']}",
    )
    np.testing.assert_array_equal(stored[0, lane, column + 3], NUMBERED[0, :, :8])


def test_halves_are_packed_from_neighbouring_columns():
    cells = NUMBERED + np.uint32(0x70000)
    unpack = f"tcgen05.st.sync.aligned.32x32b.x1.unpack::16b.b32 [%quarter+4], {{%c0}}; {PARTS['await_fill']}"
    launch(cells=cells, body=unpack, read="tcgen05.ld.sync.aligned.32x32b.x2.pack::16b.b32 {%c1, %c2}, [%quarter+4];")
    np.testing.assert_array_equal(cells[..., 1], cells[..., 0])
    np.testing.assert_array_equal(cells[..., 2], NUMBERED[..., 6] | (NUMBERED[..., 7] << 16))


@pytest.mark.parametrize(
    ("shape", "quarters", "words"),
    [
        ("128x256b", (0, 1, 2, 3), 8),
        ("64x128b.warpx2::02_13", (0, 1, 0, 1), 4),
        ("64x128b.warpx2::01_23", (0, 0, 1, 1), 4),
        ("32x128b.warpx4", (0, 0, 0, 0), 4),
    ],
)
def test_a_copy_deals_rows_out_to_quarters(shape, quarters, words):
    rows, images, cells = NUMBERED[0, :, :8].copy(), np.zeros((1, IMAGE_BYTES), np.uint8), np.zeros_like(NUMBERED)
    put_matrix(images[0], 0, rows.view(np.uint8))
    launch(images, cells, body=f"@%leader tcgen05.cp.cta_group::1.{shape} [%base+8], {matrix_descriptor(0)};")
    np.testing.assert_array_equal(
        cells[0, :, 8 : 8 + words], rows.reshape(4, 32, 8)[[*quarters]].reshape(128, 8)[:, :words]
    )
    assert not cells[0, :, 8 + words :].any()


def test_cells_may_be_freed_after_a_wait_for_only_the_first_load():
    later = "tcgen05.ld.sync.aligned.32x32b.x1.b32 {%c0}, [%quarter+20];"
    launch(cells=(cells := NUMBERED.copy()), await_read=PARTS["await_read"] + later)
    np.testing.assert_array_equal(cells[0, :, 0], NUMBERED[0, :, 20])


MMA = mma_text(F16)
OVERWRITE = "bar.sync 0; st.shared.u32 [image], 7;"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"wait": "bar.sync 0;"}, "missing wait: warp 0's tcgen05.mma .* may still use lane .*, column 0"),
        ({"await_fill": ""}, "missing tcgen05.wait::st: warp 0's store to lane 0, column 0"),
        ({"await_read": ""}, "missing tcgen05.wait::ld: warp .'s load"),
        ({"part": ""}, "missing wait|missing tcgen05.wait::ld|tensor-memory race|is not allocated"),
        ({"fence": ""}, "missing fence.proxy.async"),
        ({"body": MMA + OVERWRITE}, "shared-memory race: it writes .* which warp 0's tcgen05.mma .* read"),
        ({"fill": ""}, "uninitialised read: nothing has written lane 0, column 0"),
        (
            {"read": PARTS["read"].replace("%quarter", "%base")},
            r"(?s)lane 0, .* outside the warp's quarter.*\(warp [123]\)",
        ),
        ({"read": PARTS["read"].replace("%quarter", "%quarter+96")}, "column 128 of tensor memory is not allocated"),
        ({"free": ""}, "(?s)never freed: the block exits with 128 columns.*tcgen05.alloc"),
        ({"free": PARTS["free"] * 2}, "is not allocated"),
        ({"allocate": PARTS["allocate"].replace("128", "96")}, "powers of two from 32 to 512 columns, not 96"),
        ({"allocate": "tcgen05.relinquish_alloc_permit.GROUP.sync.aligned;" + PARTS["allocate"]}, "relinquished"),
        (
            {"allocate": PARTS["allocate"] + PARTS["allocate"].replace("128", "512")},
            "(?s)deadlock.*warp 0 waits.*alloc",
        ),
        ({"commit": ""}, "(?s)deadlock.*lacks 1 of 1 arrivals"),
        ({"body": mma_text(F16, extra_bits=1 << 24)}, "bad instruction descriptor"),
        ({"body": mma_text(F16, d=16 << 16)}, "can't start at lane 16"),
        ({"body": MMA.replace("cta_group::1", "cta_group::2")}, "needs clusters with an even number of blocks"),
        ({"body": MMA.replace(".kind", ".ws.kind")}, "doesn't have tcgen05.mma with .ws"),
    ],
)
def test_faults(changes, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        launch(**{"body": MMA} | changes)


def test_a_pairs_mma_is_checked_in_the_other_block_too():
    pair = mma_text(warpsim.atom("tcgen05.mma.m256n32k16.f32.f16.f16"))
    in_odd_block = (
        "barrier.cluster.arrive; barrier.cluster.wait; setp.eq.u32 %p2, %r1, 1; @%p2 st.shared.u32 [image], 7;"
    )
    with pytest.raises(warpsim.WarpsimError, match=r"(?s)shared-memory race.*block \(1, 0, 0\)"):
        launch(blocks=2, body=pair + in_odd_block)


def test_clearing_bit_24_of_an_address_reaches_the_even_block():
    cells = np.zeros((2, 128, COLUMNS), np.uint32)
    store = "st.shared.u32 [%r4+8], %r1;"
    load = "and.b32 %r5, %r4, 0xFEFFFFFF; xor.b32 %r6, %r4, 0x1000000; ld.shared::cluster.u32 %c0, [%r5+8];"
    meet = PARTS["meet"]
    launch(cells=cells, blocks=2, read=f"{store} {meet} {load} ld.shared::cluster.u32 %c1, [%r6+8];")
    assert cells[:, 0, :2].tolist() == [[0, 1], [0, 0]]


@pytest.mark.parametrize(
    ("gpu", "message"),
    [
        ("rtx5090", "is for sm_100a"),
        ({"base": "h100", "compute_capability": 100}, "tcgen05, which the model of h100 lacks"),
    ],
)
def test_other_gpus_refuse_it(gpu, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        launch(options={"gpu": gpu})


def cycles(body, blocks=1, **changes):
    big = {name: PARTS[name].replace("128", "512") for name in ("allocate", "free")}
    options = {"timing": "detailed", "values": None}
    return launch(blocks=blocks, options=options, body=body, **big | changes).cycles


@pytest.mark.parametrize(
    ("name", "a", "interval"),
    [
        ("m128n64k16.f32.f16.f16", None, 48),
        ("m128n64k16.f32.f16.f16", "[%base+256]", 32),
        ("m128n256k32.f32.e4m3.e4m3", None, 128),
        ("m64n128k16.f32.f16.f16", None, 64),
        ("m128n128k64.f32.e2m1.e2m1.ue4m3", None, 64),
        ("m256n128k16.f32.f16.f16", None, 64),
        ("cta_group::2.m128n256k16.f32.f16.f16", None, 64),
    ],
)
def test_an_mma_takes_as_long_as_its_arithmetic_or_its_operands(name, a, interval):
    """As SemiAnalysis measured on a B200."""
    atom = warpsim.atom(f"tcgen05.mma.{name}")
    short, long = (cycles(mma_text(atom, a=a) * count, 1 + atom.has("cta_group::2")) for count in (20, 60))
    assert (long - short) / 40 == pytest.approx(interval, abs=1)


def test_electing_a_lane_for_each_mma_as_cutlass_does_takes_no_time():
    """ptxas leaves out the election and the branch."""
    mma = mma_text(warpsim.atom("tcgen05.mma.m128n64k16.f32.f16.f16"), a="[%base+256]").replace("@%leader", "")
    elect = "mov.b32 %r5, 0; elect.sync _|%p2, -1; @%p2 mov.b32 %r5, 1; setp.eq.u32 %p3, %r5, 0;"
    step = f"{{ {elect} @%p3 bra NEXT; {mma} NEXT: }}"
    short, long = (cycles(f"@!%first_warp bra OVER; {step * count} OVER: bar.sync 0;") for count in (20, 60))
    assert (long - short) / 40 == pytest.approx(32, abs=1)


def test_an_mma_with_its_commit_and_wait_takes_what_was_measured():
    atom = warpsim.atom("tcgen05.mma.m128n256k16.f32.f16.f16")
    trip = [mma_text(atom) + PARTS["commit"] + PARTS["wait"].replace("], 0", f"], {parity}") for parity in (0, 1)]
    short, long = (cycles(f"@!%leader bra OVER; {''.join(trip) * count} OVER: bar.sync 0;") for count in (2, 10))
    assert (long - short) / 16 == pytest.approx(264, abs=4)


def test_blocks_of_an_sm_wait_for_its_columns():
    def time(columns):
        sizes = {name: PARTS[name].replace("128", str(columns)) for name in ("allocate", "free")}
        gpu = {"base": "b200", "sm": {"count": 1}}
        return launch(grid=2, options={"timing": "detailed", "gpu": gpu}, body=MMA, **sizes).cycles

    assert time(256) == time(128) < time(512)


def test_fast_timing_samples_the_blocks_of_a_kernel_that_uses_tensor_memory():
    options = {"values": None, "gpu": {"base": "b200", "sm": {"count": 1}}}
    detailed, fast = (
        launch(grid=40, body=mma_text(F16), options=options | {"timing": timing}) for timing in ("detailed", "fast")
    )

    assert fast.trace.sampled
    assert fast.cycles == pytest.approx(detailed.cycles, rel=0.03)
