import pytest

import warpsim
from warpsim.scenario.loading import gpu_of, load_scenario

SMALL = {"gpu": "a100", "problem": "64x64x64"}


@pytest.mark.parametrize(
    ("section", "before", "short", "after"),
    [
        ("problem", {"m": 1, "n": 1, "k": 1, "batch": 8}, "2x3x4", {"m": 2, "n": 3, "k": 4, "batch": 8}),
        ("layouts", {"c": "col"}, "nt", {"a": "col", "b": "row", "c": "col"}),
        ("data", {"seed": 7}, "uniform", {"seed": 7, "distribution": "uniform"}),
        ("types", {"a": "f16", "b": "f16", "c": "f32"}, "bf16", {"a": "bf16", "c": "f32"}),
    ],
)
def test_a_short_form_sets_only_the_keys_that_it_stands_for(section, before, short, after):
    assert load_scenario(SMALL | {section: before}, {section: short}).to_dict()[section] == after


@pytest.mark.parametrize("order", [list, reversed])
def test_a_changed_figure_holds_whether_the_gpu_is_named_before_or_after(order):
    gpu = gpu_of(load_scenario(SMALL, dict(order([("gpu", "h100"), ("gpu.sm.count", 20)]))))
    assert (gpu.compute_capability, gpu.sm.count) == (90, 20)


@pytest.mark.parametrize(("key", "sms"), [("gpu", 132), ("gpu.base", 20)])
def test_only_another_base_keeps_the_scenarios_own_figures(key, sms):
    gpu = gpu_of(load_scenario(SMALL | {"gpu": {"base": "a100", "sm": {"count": 20}}}, {key: "h100"}))
    assert (gpu.compute_capability, gpu.sm.count) == (90, sms)


def test_suggested_changes_can_be_laid_over_a_mapping():
    scenario = SMALL | {"kernel": {"threadblock": "128x256x64", "stages": 4}}
    cured = warpsim.check(scenario | warpsim.check(scenario).nearest[0].changes)
    assert cured.launch.shared_bytes == 3 * (128 + 256) * 64 * 2
    assert scenario["kernel"]["stages"] == 4
