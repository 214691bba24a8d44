"""A key either changes the kernel, or is refused as one that doesn't apply."""

import functools

import pytest

from warpsim import WarpsimError
from warpsim.kernels.families import kernel_for, launches_of
from warpsim.program.listing import listing
from warpsim.scenario.loading import load_scenario
from warpsim.scenario.schema import Kernel

TYPES = {"simt": "f32", "dp4a": "s8", "wmma": "f16", "mma": "f16", "wgmma": "f16"}
UNUSUAL = {
    "instruction": "16x8x8",
    "threadblock": "64x64x64",
    "warp": "32x16x32",
    "stages": 5,
    "alignment": 2,
    "raster": 2,
    "split_k": 3,
    "split_k_mode": "stream_k",
    "workspace": "f16",
    "registers": 127,
    "shared_layout": "plain",
    "tf32_rounding": "truncate",
    "epilogue_padding": 24,
    "schedule": "pingpong",
    "cluster": "1x2",
    "swap_ab": True,
    "void_c": True,
    "cta_group": 2,
    "promote_every": 8,
    "k_order": "interleaved",
}


@functools.cache
def built(op, **keys):
    scenario = {"gpu": "h100", "problem": "4096x4096x512", "types": {"a": TYPES[op]}, "kernel": {"op": op} | keys}
    launches = launches_of(kernel_for(load_scenario(scenario)))
    return [(launch, listing(program), [p.columns.tolist() for p in program.patterns]) for program, launch in launches]


@pytest.mark.parametrize("key", [key for key in Kernel.model_fields if key != "op"])
@pytest.mark.parametrize("op", TYPES)
def test_a_kernel_key(op, key):
    try:
        changed = built(op, **{key: UNUSUAL[key]})
    except WarpsimError as error:
        assert str(error).startswith("kernel")
    else:
        assert changed != built(op)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"seed": 1}, "data: seed and distribution don't apply"),
        ({"distribution": "ones"}, "data: seed and distribution don't apply"),
    ],
)
def test_a_data_key(data, message):
    with pytest.raises(WarpsimError, match=message):
        load_scenario({"gpu": "h100", "data": {"a": "a.npy", "b": "b.npy"} | data})
