"""The 2.x programs and their resources, against what nvcc 13.0 made of the recorded kernels."""

import numpy as np
import pytest

import warpsim
from tests.recorded import cases
from warpsim.kernels.families import kernel_for
from warpsim.program.instructions import Phase
from warpsim.scenario.loading import load_scenario

SQUARES = [case for case in cases("timings") if case["kind"] == "common_square" and case["family"] != "wgmma"]
TWO_STAGE = [case for case in SQUARES if case["scenario"]["kernel"]["stages"] == 2]


def test_launches():
    errors = []
    for case in SQUARES:
        launch, real = warpsim.run(case["scenario"], values=None, timing=None).launch, case["launch"]
        ours = launch.threads, launch.shared_bytes, launch.blocks_per_sm
        assert ours == (real["threads"], real["shared_bytes"], real["blocks_per_sm"]), case["scenario"]
        errors.append(abs(launch.registers / real["registers"] - 1))
    assert np.mean(errors) < 0.04
    assert max(errors) < 0.15


@pytest.mark.parametrize("case", TWO_STAGE, ids=lambda case: case["family"])
def test_instruction_counts(case):
    kernel = kernel_for(load_scenario(case["scenario"]))
    in_loop = np.array([instruction.phase == Phase.MAIN_LOOP for instruction in kernel.program.instructions])
    trips = kernel.gemm.shape.tiles(kernel.config.threadblock).k
    executed = np.where(in_loop, trips, 1).sum() * kernel.launch.blocks * kernel.launch.warps
    assert executed == pytest.approx(case["counters"]["smsp__inst_executed.sum"], rel=0.08)


def test_the_estimated_registers_give_the_occupancy_of_the_drawn_kernels():
    for case in cases("drawn_h100"):
        if case["kind"] == "one_block" and case["family"] != "wgmma":
            scenario, registers = case["scenario"], case["kernels"][0]["registers"]
            told = scenario | {"kernel": scenario["kernel"] | {"registers": registers}}
            estimated, real = (warpsim.run(each, values=None, timing=None).launch for each in (scenario, told))

            assert estimated.blocks_per_sm == real.blocks_per_sm, scenario
