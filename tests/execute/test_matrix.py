"""The whole-matrix path gives what a chain of single instructions gives, whichever routine a tile takes."""

import gc
import signal
import threading
import tracemalloc

import numpy as np
import pytest

import warpsim
from warpsim.execute.matrix import multiply as matrix
from warpsim.execute.matrix import sums as matrix_sums
from warpsim.hardware.catalogue import load_gpu
from warpsim.hardware.tensor_cores import summation
from warpsim.isa.formats import F64, to_tf32
from warpsim.program.recipe import PADDING, LinearCombination, Pass, Recipe

NEAREST = {"base": "h100", "tensor": {"mma": {"f16": {"sum": {"rounding_f32": "nearest_even", "products": 2}}}}}
WIDE = {"base": "h100", "tensor": {"mma": {"f16": {"sum": {"fraction_bits": 30}}}}}
CASES = [
    ("h100", "fma.rn.f32"),
    ("h100", "fma.rn.f16"),
    ("h100", "dp4a.u32.u32"),
    ("h100", "dp2a.lo.s32.s32"),
    ("v100", "mma.m8n8k4.f32.f16.f16.f32"),
    ("v100", "mma.m8n8k4.f16.f16.f16.f16"),
    ("a100", "mma.m8n8k4.f16.f16.f16.f16"),
    ("a100", "mma.m16n8k16.f32.bf16.bf16.f32"),
    ("h100", "mma.m16n8k16.f32.f16.f16.f32"),
    ("h100", "mma.m16n8k16.f16.f16.f16.f16"),
    ("h100", "wmma.m16n16k8.f32.tf32.tf32.f32"),
    ("h100", "mma.m8n8k4.f64.f64.f64.f64"),
    ("h100", "mma.m16n8k32.satfinite.s32.s8.u8.s32"),
    ("h100", "mma.m16n8k32.f32.e4m3.e5m2.f32"),
    ("h100", "mma.m16n8k32.f16.e4m3.e4m3.f16"),
    ("rtx4090", "mma.m16n8k32.f32.e4m3.e4m3.f32"),
    ("h100", "wgmma.m64n8k32.f32.e5m2.e4m3"),
    (NEAREST, "mma.m16n8k16.f32.f16.f16.f32"),
    (WIDE, "mma.m16n8k16.f32.f16.f16.f32"),
]


def draw(random, kind, shape, element):
    if not element.is_float or kind == "random bits":
        return random.integers(256, size=(*shape[:2], shape[2] * element.bytes), dtype=np.uint8).view(element.dtype)
    half_range = min(1 << (element.exponent_bits - 1), 52)
    values = {
        "normal": lambda: random.standard_normal(shape),
        "nearly two": lambda: np.full(shape, 2 - 2.0**-element.fraction_bits),
        "sparse and tiny": lambda: random.uniform(-9, 9, shape) * (random.random(shape) < 0.3) * 2.0**-half_range,
        "wide": lambda: np.ldexp(
            random.choice([-1.5, 1.25], shape), random.integers(4 - half_range, half_range - 4, shape)
        ),
    }[kind]()
    if kind == "normal":
        values.flat[random.integers(values.size, size=3)] = np.inf, -np.inf, np.nan
    return values.astype(element.dtype)


def recipe_for(atom, gpu, k, **options):
    """The accumulators, unchanged: alpha is 1."""
    one = int(atom.d.to_bits(np.ones(1, atom.d.dtype))[0])
    order = np.pad(np.arange(k), (0, -k % atom.shape.k), constant_values=PADDING)
    identity = LinearCombination(atom.d.type, atom.d.type, atom.d.type, one, 0, False, False, False)
    return Recipe(atom.a, atom.b, atom.d, summation(load_gpu(gpu), atom), [Pass(order, identity)], **options)


def product(recipe, a, b):
    return matrix.multiply(recipe, a, b, np.zeros((*a.shape[:2], b.shape[2]), recipe.output.dtype))


def chained(atom, gpu, a, b):
    (m, n, k), (batch, rows, depth), columns = atom.shape, a.shape, b.shape[2]
    a = np.pad(a, ((0, 0), (0, -rows % m), (0, -depth % k))).reshape(batch, -1, 1, m, depth + -depth % k)
    b = np.pad(b, ((0, 0), (0, -depth % k), (0, -columns % n))).reshape(batch, 1, a.shape[-1], -1, n).swapaxes(2, 3)
    d = 0
    for first in range(0, depth, k):
        d = warpsim.mma(atom, a[..., first : first + k], b[..., first : first + k, :], d, gpu=gpu)
    return d.swapaxes(2, 3).reshape(batch, a.shape[1] * m, -1)[:, :rows, :columns]


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(matrix, "REGION_SIDE", 64)
    monkeypatch.setattr(matrix, "EPILOGUE_ELEMENTS", 1000)
    monkeypatch.setattr(matrix_sums, "MAX_DEPTH", 64)


@pytest.mark.usefixtures("small_steps")
@pytest.mark.parametrize(("gpu", "instruction"), CASES)
def test_equals_a_chain_of_instructions(gpu, instruction):
    atom, gpu, random = warpsim.atom(instruction), load_gpu(gpu), np.random.default_rng(0)
    m, k = (5, 70) if atom.threads == 1 else (35, 90)
    kinds = ["normal", "nearly two", "sparse and tiny", "wide", "random bits"]
    a = np.concatenate([draw(random, kind, (1, m, k), atom.a) for kind in kinds])
    b = np.concatenate([draw(random, kind, (1, k, 70), atom.b) for kind in kinds])
    found, expected = product(recipe_for(atom, gpu, k), a, b), chained(atom, gpu, a, b)
    np.testing.assert_array_equal(atom.d.to_bits(found), atom.d.to_bits(expected))


@pytest.mark.usefixtures("small_steps")
@pytest.mark.parametrize("depth", [32, 96, 128, 320])
def test_promotion_adds_runs_that_start_from_zero(depth):
    atom, random = warpsim.atom("wgmma.m64n8k32.f32.e4m3.e4m3"), np.random.default_rng(1)
    a, b = (random.standard_normal(shape).astype(atom.a.dtype) for shape in ((1, 9, 300), (1, 300, 9)))
    expected = sum(chained(atom, "h100", a[..., k : k + depth], b[:, k : k + depth]) for k in range(0, 300, depth))
    np.testing.assert_array_equal(product(recipe_for(atom, "h100", 300, promotion_depth=depth), a, b), expected)


@pytest.mark.parametrize(
    ("overflow", "expected"), [("satfinite.", 2**31 - 1 - 32 * 128 * 127), ("", -(2**31) + 528384)]
)
def test_a_long_integer_sum_clamps_on_the_way_or_wraps(overflow, expected):
    """2^17 + 64 products of 2^14, and then 32 negative ones."""
    atom, k = warpsim.atom(f"mma.m16n8k32.{overflow}s32.s8.s8.s32"), 2**17 + 96
    a, b = np.full((1, 1, k), -128, np.int8), np.full((1, k, 1), -128, np.int8)
    b[0, -32:] = 127
    assert product(recipe_for(atom, "h100", k), a, b).item() == expected


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [
        ("truncate", [0x3F800000, 0x3F802000, 0x7F7FE000]),
        ("half_ulp", [0x3F802000, 0x3F804000, 0x7F800000]),
        ("nearest_even", [0x3F800000, 0x3F804000, 0x7F800000]),
    ],
)
def test_tf32_rounding_of_ties_and_of_the_largest_float(rounding, expected):
    assert to_tf32(np.array([0x3F801000, 0x3F803000, 0x7F7FFFFF], np.uint32), rounding).tolist() == expected


def test_a_long_dot_product_takes_little_memory():
    atom, k = warpsim.atom("mma.m8n8k4.f64.f64.f64.f64"), 1 << 18
    a, recipe = np.ones((1, 1, k), F64.dtype), recipe_for(atom, "h100", k)
    product(recipe_for(atom, "h100", 4), a, a.mT)
    tracemalloc.start()
    try:
        assert product(recipe, a, a.mT).item() == k
        assert tracemalloc.get_traced_memory()[1] < 16 * a.nbytes
    finally:
        tracemalloc.stop()


def test_ctrl_c_drops_the_waiting_tiles(monkeypatch, request):
    gc.disable()  # Hypothesis's callback in a collection would swallow the interrupt
    request.addfinalizer(gc.enable)
    calls = []

    def interrupt(*arguments):
        calls.append(arguments)
        if len(calls) == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        threading.Event().wait(0.01)

    monkeypatch.setattr(matrix_sums, "fma_tiles", interrupt)
    a, threads = np.ones((1, 1, 1), np.float32), threading.active_count()
    a = np.broadcast_to(a, (1, 4096, 4096))
    with pytest.raises(KeyboardInterrupt):
        product(recipe_for(warpsim.atom("fma.rn.f32"), "h100", 4096), a, a)
    assert len(calls) < 4096**3 // matrix_sums.TASK_MACS // 8
    assert threading.active_count() == threads
