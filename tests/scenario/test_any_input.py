"""Whatever a scenario, a model or a kernel's name says, it runs or raises a WarpsimError."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import warpsim
from tests.surface import dotted_keys
from warpsim import WarpsimError
from warpsim.files import bundled
from warpsim.hardware.catalogue import gpu_names, load_gpu
from warpsim.hardware.model import Gpu
from warpsim.isa.formats import FORMATS
from warpsim.scenario.loading import load_scenario

SMALL = {"gpu": "h100", "problem": {"m": 136, "n": 72, "k": 200}}
NAMES = [
    "cutlass_tensorop_s16816gemm_f16_256x128_32x3_nt_align8",
    "cutlass_80_tensorop_i16832gemm_s8_128x128_64x4_tn_align16",
    "cutlass_simt_sgemm_128x128_8x2_nn_align1",
    "cutlass3x_sm90_tensorop_s64x128x16gemm_f16_f16_f32_f16_f16_128x128x64_2x1x1_0_tnn_align8_warpspecialized_pingpong",
]

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
junk = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=4), inner), max_leaves=4)
sides = st.sampled_from([1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 256])
tiles = st.tuples(sides, sides, sides)
PLAUSIBLE = {
    "gpu": st.sampled_from(gpu_names()),
    **{f"problem.{side}": st.integers(1, 300) for side in "mnk"},
    "problem.batch": st.integers(1, 3),
    **{f"types.{name}": st.sampled_from(list(FORMATS)) for name in ("a", "b", "c", "accumulator")},
    **{f"layouts.{name}": st.sampled_from(["row", "col"]) for name in "abc"},
    "kernel.op": st.sampled_from(["simt", "dp4a", "dp2a", "wmma", "mma", "wgmma"]),
    **{f"kernel.{tile}": tiles for tile in ("instruction", "threadblock", "warp")},
    **{f"kernel.{key}": st.integers(1, 9) for key in ("stages", "alignment", "raster", "split_k", "epilogue_padding")},
    "kernel.registers": st.integers(16, 255),
    "kernel.shared_layout": st.sampled_from(["padded", "plain"]),
    "kernel.schedule": st.sampled_from(["cooperative", "pingpong"]),
    "kernel.cluster": st.tuples(st.integers(1, 4), st.integers(1, 4)),
    **{f"epilogue.{scalar}": st.floats() for scalar in ("alpha", "beta")},
    "l2": st.just("warm"),
    "clock_mhz": st.floats(100, 10_000),
    "trace.sms": st.lists(st.integers(0, 200), max_size=3),
    "trace.window": st.tuples(st.integers(0, 9999), st.integers(0, 9999)),
    "trace.max_instructions": st.integers(0, 3),
}


def some_of(strategies, most):
    keys = st.lists(st.sampled_from(list(strategies)), min_size=1, max_size=most, unique=True)
    return keys.flatmap(lambda chosen: st.fixed_dictionaries({key: strategies[key] for key in chosen}))


@st.composite
def mutated(draw, texts, fragments):
    text = draw(st.sampled_from(texts))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(st.sampled_from(fragments)) + text[start + draw(st.integers(0, 6)) :]
    return text


def attempt(scenario, changes=None, values=None, timing=None):
    with suppress(WarpsimError):
        warpsim.run(load_scenario(scenario, changes), values=values, timing=timing).to_dict()


@settings(max_examples=200)
@given(some_of(dict.fromkeys(dotted_keys(warpsim.Scenario), junk), 2))
def test_any_value_under_any_key(changes):
    attempt(SMALL, changes)


@settings(max_examples=30)
@given(some_of(PLAUSIBLE, 5), st.sampled_from(["matrix", "lanes"]), st.sampled_from(["detailed", "fast"]))
def test_any_plausible_scenario(changes, values, timing):
    attempt(SMALL, changes, values, timing)


@settings(max_examples=150)
@given(mutated(NAMES, ["", "_", "x", "0", "7", "999999999999", "f16", "_s8", "\N{SUPERSCRIPT TWO}", "gemm"]))
def test_any_kernel_name(name):
    attempt(SMALL, {"kernel": name})


@settings(max_examples=100)
@given(
    mutated(
        [path.read_text(encoding="utf-8") for path in sorted(bundled("scenarios").glob("*.yaml"))],
        [
            "",
            "\n",
            " ",
            "- ",
            ": ",
            "? ",
            "[",
            "}",
            "'",
            '"',
            "&a ",
            "*a",
            "<<: ",
            "!!int ",
            "!!bool ",
            "---",
            "%",
            "0",
        ],
    )
)
def test_any_damage_to_a_file(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "damaged.yaml"
    path.write_text(text, encoding="utf-8")
    attempt(path)


@settings(max_examples=60)
@given(some_of(dict.fromkeys(dotted_keys(Gpu), junk), 2))
def test_any_value_in_a_model(changes):
    attempt(SMALL, {f"gpu.{key}": value for key, value in changes.items()})


@pytest.mark.slow
@pytest.mark.parametrize("factor", [0, 1 / 16, 16])
@pytest.mark.parametrize("key", sorted(load_gpu("h100").sources))
def test_any_number_in_a_model_far_from_the_real_one(key, factor):
    value = load_gpu("h100").model_dump()
    for part in key.split("."):
        value = value[part]
    if isinstance(value, int | float):
        attempt(SMALL, {f"gpu.{key}": type(value)(value * factor)}, "matrix", "detailed")
