"""mma.sp and wgmma.sp in PTX: the kernels that were recorded on a GPU, run as they are."""

import json

import numpy as np
import pytest

import warpsim
from tests import recorded_sparse as recorded
from tests.ptx.kernels import launch
from tests.recorded import DATA

RECORDED = json.loads((DATA / "sparse_h200.json").read_text())
K32 = "mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32"
FRAGMENTS = "{%r4, %r5, %r6, %r7}, {%r2, %r2, %r2, %r2}, {%r2, %r2, %r2, %r2}, {%r4, %r5, %r6, %r7}"
SAME_SIGNS = [case for case in recorded.CASES if case.types["a"] == case.types["b"]]
MODELLED = [case for case in SAME_SIGNS if (case.metadata, case.types["a"]) != ("undefined", "tf32")]
TRIALS = range(len(recorded.FAMILIES))


def launcher(**options):
    return lambda ptx, blocks, threads, args: warpsim.launch(ptx, blocks, threads, args, registers=128, **options)


@pytest.mark.parametrize("case", MODELLED, ids=str)
def test_bits_are_the_gpus(case):
    run = launcher(timing=None, accept_races=case.metadata == "undefined")
    assert (
        recorded.digest(recorded.results(run, case, recorded.operands(case, TRIALS)))
        == RECORDED["digests"][str(case)][0]
    )


@pytest.mark.parametrize(
    "case",
    [
        recorded.Case(K32, 1, "unordered"),
        recorded.Case("mma.sp.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", 3, "ordered"),
        recorded.Case("wgmma.mma_async.sp.sync.aligned.m64n8k64.s32.s8.s8", 0, "undefined"),
    ],
    ids=str,
)
def test_undefined_metadata_is_a_fault_unless_its_values_are_zeros(case):
    given = recorded.operands(case, [1])
    with pytest.raises(
        warpsim.WarpsimError, match=r"undefined sparsity metadata: this thread has the nibble 0b[01]{4}"
    ):
        recorded.results(launcher(timing=None), case, given)
    given["a"][:] = 0
    np.testing.assert_array_equal(recorded.results(launcher(timing=None), case, given), given["c"])


@pytest.mark.parametrize(
    ("statement", "gpu", "message"),
    [
        (f"{K32} {FRAGMENTS}, %r3, 2;", "h100", "0 to 1"),
        (f"{K32} {FRAGMENTS};", "h100", "wrong number of operands"),
        (f"{K32} {FRAGMENTS}, %r3, 0, 0;", "h100", "wrong number of operands"),
    ],
)
def test_mistakes_are_refused(statement, gpu, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        launch(statement, gpu=gpu)


def is_modelled(stream):
    """In f16, but for a lone wgmma's round trip and the floor under the narrowest, which are as for dense ones."""
    wide_and_queued = stream.warps > 1 and stream.case.shape[1] >= 64
    return stream.case.types["a"] == "f16" and (wide_and_queued or not stream.case.is_wgmma)


def simulated_cycles(stream):
    cycles = []

    def run(ptx, blocks, threads, args):
        cycles.append(warpsim.launch(ptx, blocks, threads, args, values=None, registers=192).cycles)

    for trips in 100, 150:
        stream.launch(run, trips)
    return (cycles[1] - cycles[0]) / 50 / (stream.unrolled * stream.warps)


@pytest.mark.parametrize("stream", list(filter(is_modelled, recorded.STREAMS)), ids=str)
def test_latencies_and_rates_are_the_gpus(stream):
    assert simulated_cycles(stream) == pytest.approx(RECORDED["cycles"][str(stream)], rel=0.07)
