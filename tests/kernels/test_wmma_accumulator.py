"""The grid of wmma_accumulator.h: on arrays, and as the code of a kernel."""

import numpy as np
import pytest

import warpsim
from tests import recorded_instructions as recorded
from warpsim import WmmaAccumulator
from warpsim.kernels.families import kernel_for
from warpsim.kernels.universal.warp_mma import Fragments


def operands(m, n, k):
    random = np.random.default_rng(0)
    return (random.standard_normal(shape).astype(np.float16) for shape in [(m, k), (k, n)])


@pytest.mark.parametrize("name", [name for name in recorded.INSTRUCTIONS if name.startswith("wmma")])
def test_a_fragment_has_the_bits_that_an_h100_gave(name):
    atom = warpsim.atom(name)
    a, b, c = (recorded.values(name, x, atom.format(x))[0] for x in "abc")
    grid = WmmaAccumulator(atom.shape, instruction=name)
    grid._blocks[0, 0] = c
    grid.multiply_accumulate(a, b)
    assert np.array_equal(atom.d.to_bits(grid.tile), recorded.bits(name, "d")[0])


@pytest.mark.parametrize(("gpu", "element"), [("v100", "f32"), ("v100", "f16"), ("h100", "f32")])
@pytest.mark.parametrize("instruction", ["16x16x16", "32x8x16", "8x32x16"])
def test_the_sums_and_their_epilogue_give_a_kernels_output(gpu, element, instruction):
    a, b = operands(64, 32, 64)
    grid = WmmaAccumulator("64x32x16", element, instruction, gpu=gpu)
    grid.multiply_accumulate(a[:, :16], b[:16])
    grid.multiply_accumulate(a[:, 16:], b[16:])
    staged = [iteration.store(iteration.load(grid.accumulators)) for iteration in grid.fragment_iterator()]
    kernel = {"op": "wmma", "instruction": instruction}
    scenario = {"gpu": gpu, "types": {"accumulator": element, "c": element}, "kernel": kernel}
    output = warpsim.run(scenario, a, b, timing=None).output
    assert np.array_equal(grid.tile, output)
    assert np.array_equal(np.vstack(staged), output)


def test_integers_are_exact_and_init_clears_them():
    a, b = np.arange(32 * 16).reshape(32, 16) % 251 - 128, np.arange(16 * 48).reshape(16, 48) % 241 - 128
    grid = WmmaAccumulator("32x48x16", operands="int8")
    grid.multiply_accumulate(a, b)
    before = grid.tile
    grid.init()
    assert np.array_equal(before, a @ b)
    assert grid.accumulators.shape == (6, 8, 32)
    assert not grid.tile.any()


def test_the_code_multiplies_a_column_at_a_time():
    grid = WmmaAccumulator("32x48x16", gpu="v100")
    a, b, accumulators = list(range(100, 108)), list(range(200, 212)), list(range(48))
    products = grid.multiply_accumulate_code(Fragments(a, b), accumulators)
    assert (grid.blocks_x, grid.blocks_y) == (3, 2)
    assert [(i.src[0], i.dst[0]) for i in products] == [(100, 0), (104, 24), (100, 8), (104, 32), (100, 16), (104, 40)]
    assert [register for i in grid.init_code(accumulators, zero=99) for register in i.dst] == accumulators


def test_kernels_are_built_from_the_public_classes():
    def kernel(op):
        scenario = {"gpu": "v100", "problem": "128x128x64", "kernel": {"op": op}}
        return kernel_for(warpsim.run(scenario, values=None, timing=None).scenario)

    wmma, volta = kernel("wmma"), kernel("mma")
    assert type(wmma.core.mma(wmma.config.warp)) is WmmaAccumulator
    assert type(wmma.epilogue.iterator) is warpsim.FragmentIteratorWmmaTensorOp
    assert volta.epilogue.iterator.policy == warpsim.VoltaTensorOpPolicy(volta.config.warp, "f32")


def test_it_shows_its_grid():
    grid = WmmaAccumulator("32x48x16")
    assert "2 down and 3 across, of 16x16x16 on f16" in repr(grid)
    assert str(warpsim.show(grid)).splitlines()[-3].split() == ["3", "1", "1", "4", "16-31", "16-31"]
    assert "fragment 1\ninstruction 2" in [text.get_text() for text in warpsim.show(grid).plot().axes[0].texts]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"warp": "40x32x16"}, "multiples of 16 and 16, not 40 and 32"),
        ({"instruction": "16x8x16"}, "16x16x16, 32x8x16, 8x32x16, not 16x8x16"),
        ({"instruction": "mma.m16n8k16.f32.f16.f16.f32"}, "should be a wmma.mma"),
        ({"instruction": "wmma.mma.m16n16k16.f32.f16"}, "C and D have one type"),
        ({"instruction": "wmma.mma.m16n16k16.f32.f32", "element": "f16"}, "accumulates in f32, not f16"),
        ({"instruction": "wmma.mma.m16n16k16.f32.f32", "operands": "s8"}, "multiplies f16, not s8"),
        ({"operands": "bf16", "gpu": "v100"}, "v100 has no wmma instruction that multiplies bf16"),
        ({"element": "flaot"}, "element: 'flaot' is not known"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        WmmaAccumulator(**{"warp": "32x32x16"} | arguments)


@pytest.mark.parametrize("shape", [(32, 48, 8), (48, 32, 16), (32, 32, 16)])
def test_operands_of_the_wrong_shape_are_refused(shape):
    with pytest.raises(warpsim.WarpsimError, match=r"\(32, k\) and \(k, 48\), where k is a multiple of 16"):
        WmmaAccumulator("32x48x16").multiply_accumulate(*operands(*shape))
