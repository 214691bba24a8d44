"""Floats of a byte or less on Blackwell: conversions, sm_120's mma.sync, and the accesses that go with them."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import warpsim
from tests.ptx.kernels import kernel
from warpsim.isa.formats import FORMATS, U8
from warpsim.program.tensor_map import DataType, TensorMap
from warpsim.runtime import arguments

WORDS = 24


def run(body, words, gpu="rtx5090", extra=None, **options):
    """Each lane has a row of `words` in %w0 and up, and what it leaves there comes back."""
    rows = np.zeros((len(words), WORDS), np.uint32)
    rows[:, : words.shape[1]] = words
    start = f"mov.u32 %r2, %ctaid.x; mad.lo.u32 %r2, %r2, 32, %r0; mad.wide.u32 %rd0, %r2, {4 * WORDS}, %rd0;"
    loads = " ".join(f"ld.global.u32 %w{n}, [%rd0+{4 * n}];" for n in range(WORDS))
    stores = " ".join(f"st.global.u32 [%rd0+{4 * n}], %w{n};" for n in range(WORDS))
    text = kernel(f".reg .b32 %w<{WORDS}>; .reg .b8 %b; {start} {loads}\n{body}\n{stores}")
    text = text.replace("sm_90a", {"rtx5090": "sm_120a", "b200": "sm_100f", "h100": "sm_90"}[gpu])
    warpsim.launch(text, len(rows) // 32, 32, [rows, extra], gpu=gpu, **{"timing": None, "registers": 64} | options)
    return rows


@pytest.mark.parametrize("name", ["e2m1", "e2m3", "e3m2"])
def test_conversions_are_ml_dtypes(name):
    element, pair = FORMATS[name], "%b" if name == "e2m1" else "%h0"
    values = np.float32([np.arange(-512, 512) / 16, np.resize([np.inf, -np.inf, np.nan, -0.0, 1e-40, 0.26], 1024)]).T
    body = f"cvt.rn.satfinite.{name}x2.f32 {pair}, %w1, %w0; cvt.rn.f16x2.{name}x2 %w2, {pair};"
    rows = run(f"{body} cvt.u32.u{2 * element.slot_bits} %w3, {pair};", values.copy().view(np.uint32))
    largest = float(ml_dtypes.finfo(element.dtype).max)
    expected = np.nan_to_num(values, nan=largest).clip(-largest, largest).astype(element.dtype)
    np.testing.assert_array_equal(rows[:, 3], expected.view(np.uint8) @ [1, 1 << element.slot_bits])
    np.testing.assert_array_equal(rows[:, 2:3], expected.astype(np.float16, order="C").view(np.uint32))


@pytest.mark.parametrize(
    ("qualifiers", "expected"),
    [
        ("rz", [127, 127, 128, 0, 0, 254, 255, 255]),
        ("rp", [127, 128, 128, 0, 1, 255, 255, 255]),
        ("rp.satfinite", [127, 128, 128, 0, 1, 254, 254, 255]),
    ],
)
def test_scales_round_to_a_power_of_two(qualifiers, expected):
    values = np.resize(np.float32([1, 1.01, -2, 0, 1.5 * 2.0**-127, 3e38, np.inf, np.nan]), (32, 1))
    body = f"cvt.{qualifiers}.ue8m0x2.f32 %h0, 0f40800000, %w0; cvt.u32.u16 %w1, %h0; cvt.rn.bf16x2.ue8m0x2 %w2, %h0;"
    rows = run(body, values.view(np.uint32))[:8]
    assert rows[:, 1].tolist() == [(129 << 8) | bits for bits in expected]
    assert rows[:, 2].tolist() == [(0x4080 << 16) | {0: 0x40, 255: 0x7FFF}.get(bits, bits << 7) for bits in expected]


def test_hopper_has_no_fp4():
    with pytest.raises(warpsim.WarpsimError, match="needs sm_100, and h100 is sm_90"):
        run("cvt.rn.satfinite.e2m1x2.f32 %b, %w1, %w0;", np.zeros((32, 1)), "h100")


def fragment(atom, name, matrix, bits):
    held = atom.format(name).to_bits(matrix)[*atom.coordinates(name).transpose(2, 0, 1)].astype(np.uint32)
    held = held << 2 if bits == 2 * atom.format(name).bits else held
    return (held.reshape(32, -1, 32 // bits) << np.arange(0, 32, bits, dtype=np.uint32)).sum(axis=-1, dtype=np.uint32)


@pytest.mark.parametrize(
    "name",
    [
        "kind::f8f6f4.m16n8k32.f16.e2m1.e3m2.f16",
        "kind::mxf8f6f4.m16n8k32.f32.e2m3.e5m2.f32.ue8m0",
        "kind::mxf4.m16n8k64.f32.e2m1.e2m1.f32.ue8m0",
        "sp::ordered_metadata.kind::f8f6f4.m16n8k64.f32.e2m1.e4m3.f32",
        "sp::ordered_metadata.kind::mxf4nvf4.scale_vec::4X.m16n8k128.f32.e2m1.e2m1.f32.ue4m3",
    ],
)
def test_a_kernels_mma_is_that_of_warpsim_mma(name):
    atom, random = warpsim.atom(f"mma.{name}"), np.random.default_rng(0)
    (m, n, k), bits = atom.shape, 256 // atom.depth
    a, b, c = (2 * random.standard_normal(shape) for shape in ((m, atom.depth), (n, k), (m, n)))
    given = {"a": a.astype(atom.a.dtype), "b": b.astype(atom.b.dtype).T, "c": c.astype(atom.c.dtype)}
    parts = [fragment(atom, "c", given["c"], atom.c.bits), fragment(atom, "a", given["a"], bits)]
    parts, after = [*parts, fragment(atom, "b", given["b"].T, bits)], []
    if atom.sparsity:
        given["metadata"] = random.choice([4, 8, 9, 12, 13, 14], (m, 16)).astype(np.uint8)
        parts, after = [*parts, fragment(atom, "e", given["metadata"], 4)], ["0"]
    if atom.scaling:  # every thread has its own, and the last threads and bytes are selected
        count, scales = (
            atom.scaling.per_row,
            np.exp2(random.uniform(-3, 3, (2, 8, 4, 4))).astype(atom.scaling.format.dtype),
        )
        given["scale_a"] = scales[0, :, 2:, -count:].swapaxes(0, 1).reshape(m, count)
        given["scale_b"] = scales[1, :, 3, -count:].T
        parts, after = (
            [*parts, *scales.view(np.uint32).reshape(2, 32, 1)],
            [*after, f"{{{4 - count}, 1}}", f"{{{4 - count}, 3}}"],
        )
    names = iter(f"%w{n}" for n in range(WORDS))
    d, left, right, *others = ("{" + ", ".join(next(names) for _ in part.T) + "}" for part in parts)
    operands = [d, left, right, d, *(f"{one}, {selector}" for one, selector in zip(others, after, strict=True))]
    rows = run(f"{atom.ptx} {', '.join(operands)};", np.hstack(parts), timing="detailed")
    np.testing.assert_array_equal(
        rows[:, : parts[0].shape[1]], fragment(atom, "d", warpsim.mma(atom, **given), atom.d.bits)
    )


ROWS = "mov.u32 %r3, tile; mad.lo.u32 %r3, %r0, 16, %r3;"
STORE_ROWS = f"{ROWS} st.shared.v4.u32 [%r3], {{%w0, %w1, %w2, %w3}}; bar.sync 0;"
G, T, REGISTER, BYTE = np.indices((8, 4, 4, 4))


@pytest.mark.parametrize(
    ("form", "bits", "row", "column"),
    [
        ("m8n16.x4.shared.b8x16.b4x16_p64", 4, 8 * REGISTER + G, 4 * T + BYTE),
        ("m8n16.x4.shared.b8x16.b6x16_p32", 6, 8 * REGISTER + G, 4 * T + BYTE),
        ("m16n16.x2.trans.shared.b8", 8, 16 * (REGISTER // 2) + 4 * T + BYTE, G + 8 * (REGISTER % 2)),
    ],
)
def test_ldmatrix_of_bytes(form, bits, row, column):
    elements = np.random.default_rng(0).integers(1 << bits, size=(32, 16), dtype=np.uint8)
    digits = np.unpackbits(elements[..., None], axis=-1, count=bits, bitorder="little").reshape(32, -1)
    rows = np.packbits(np.pad(digits, [(0, 0), (0, 128 - 16 * bits)], constant_values=1), axis=-1, bitorder="little")
    body = f"{STORE_ROWS} ldmatrix.sync.aligned.{form} {{%w0, %w1, %w2, %w3}}, [%r3];"
    loaded = run(body, rows.view(np.uint32), timing="detailed")
    np.testing.assert_array_equal(loaded.view(np.uint8)[:, :16], elements[row, column].reshape(32, 16))


def test_stmatrix_of_bytes():
    held = np.random.default_rng(0).integers(256, size=(32, 16), dtype=np.uint8)
    body = f"{ROWS} stmatrix.sync.aligned.m16n8.x4.trans.shared.b8 [%r3], {{%w0, %w1, %w2, %w3}}; bar.sync 0;"
    rows = run(body + "ld.shared.v4.u32 {%w4, %w5, %w6, %w7}, [%r3];", held.view(np.uint32), "b200").view(np.uint8)
    np.testing.assert_array_equal(rows[8 * REGISTER + 2 * T + BYTE % 2, 16 + G + 8 * (BYTE // 2)].reshape(32, 16), held)
    np.testing.assert_array_equal(rows[:, :16], held)


@pytest.mark.parametrize(("packing", "piece", "room"), [("B4X16", 8, 8), ("B4X16_P64", 8, 16), ("B6X16_P32", 12, 16)])
def test_tma_unpacks_each_16_elements(packing, piece, room, monkeypatch):
    """Only a program can make such a map, so one is slipped in. The mbarrier counts the packed bytes."""
    tensor = np.random.default_rng(0).integers(256, size=(4, 16, piece), dtype=np.uint8)
    packed = TensorMap(U8, 0, (256, 4), (16 * piece,), (128, 4), packing=DataType[packing])
    monkeypatch.setattr(arguments, "described", lambda _, address: replace(packed, address=address))
    body = f"""setp.eq.u32 %p0, %r0, 0; @%p0 mbarrier.init.shared.b64 [tile+2048], 1;
    @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [tile+2048], {32 * piece};
    @%p0 cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes
        [tile], [%rd1, {{128, 0}}], [tile+2048];
    bar.sync 0; mbarrier.try_wait.parity.shared.b64 %p1, [tile+2048], 0;
    mov.u32 %r3, tile; mad.lo.u32 %r3, %r0, {room}, %r3;"""
    body += " ".join(f"ld.shared.u32 %w{n}, [%r3+{4 * n}];" for n in range(piece // 4))
    rows = run(body, np.zeros((32, 1)), extra=warpsim.TensorMap(tensor.reshape(4, -1), (4, 16)), timing="detailed")
    np.testing.assert_array_equal(rows.view(np.uint8)[:, :piece], tensor[:, 8:].reshape(32, piece))


@pytest.mark.parametrize(("form", "expected"), [("max", 3), ("min", -5), ("max.abs", 5), ("min.NaN", np.nan)])
def test_redux_of_floats(form, expected):
    values = np.resize(np.float32([np.nan, 3, -5, 0]), (32, 1))
    rows = run(f"redux.sync.{form}.f32 %w0, %w0, -1;", values.view(np.uint32), "b200")
    np.testing.assert_array_equal(rows[:, 0].view(np.float32), np.float32([expected] * 32))


def test_accesses_of_32_bytes():
    words, names = np.arange(32 * 8).reshape(32, 8), ", ".join(f"%w{n}" for n in range(15, 7, -1))
    body = f"ld.global.v8.b32 {{{names}}}, [%rd0];"
    np.testing.assert_array_equal(run(body, words, "b200", timing="detailed")[:, 8:16], words[:, ::-1])
    with pytest.raises(warpsim.WarpsimError, match="limited to 16 bytes"):
        run(body, words, "h100")
