import numpy as np
import pytest

import warpsim
from tests.ptx.kernels import FIRST_LINE, launch
from tests.recorded_ptx import launch as launch_recorded
from tests.recorded_ptx import member, small_case

OWN_WORD = "mad.wide.u32 %rd2, %r0, 4, %rd0;"
STORE = "st.shared.u32 [%r1], %r0;"
COPY = OWN_WORD + "cp.async.ca.shared.global [%r1], [%rd2], 4; cp.async.commit_group;"
FAULTS = [
    (OWN_WORD, "ld.global.u32 %r9, [%rd2+3936];", "out-of-range.*byte 4096 of argument 0", 40),
    (OWN_WORD, "st.global.u32 [%rd2+-4], %r0;", "out-of-range.*byte -4 of argument 0", 0),
    ("", "st.global.u32 [0], %r0;", "out-of-range.*null", 0),
    ("", "st.shared.u32 [%r1+4000], %r0;", "out-of-range.*4096 bytes", 24),
    (".local .b8 frame[16];", "st.local.u32 [frame+16], %r0;", "out-of-range.*16 bytes of local", 0),
    (OWN_WORD, "ld.global.v2.u32 {%r8, %r9}, [%rd2];", "misaligned.*byte 4 of argument 0 is not a multiple of 8", 1),
    (STORE, "ld.shared.u32 %r9, [%r1+2];", "misaligned", 0),
    (STORE + "bar.sync 0;", "ld.shared.u32 %r9, [%r1+8];", "uninitialised.*barrier or a wait is missing", 62),
    (STORE + "and.b32 %r1, %r1, 127;", "ld.shared.u32 %r9, [%r1];", "race.*warp 0 wrote", 32),
    (STORE + "bar.sync 0; ld.shared.u32 %r9, [tile];", "st.shared.u32 [%r1], 1;", "race.*warp 1 read", 0),
    (STORE + "xor.b32 %r1, %r1, 4;", "ld.shared.u32 %r9, [%r1];", "race.*lane 1 of its warp", 0),
    ("", "st.shared.u32 [tile+64], %r0;", "race.*different values", 1),
    (COPY + "bar.sync 0;", "ld.shared.u32 %r9, [%r1];", "missing cp.async wait", 32),
    ("setp.gt.u32 %p0, %r0, 9; @%p0 bra PAST;", "bar.sync 0;\nPAST: " + STORE, "divergent barrier", 10),
    ("setp.gt.u32 %p0, %r0, 31; @%p0 bra PAST;", "bar.sync 0;\nPAST: " + STORE, "divergent barrier", 32),
    ("setp.eq.u32 %p0, %r0, 33;", "@%p0 trap;", "trap", 33),
    ("", "AGAIN: bra.uni AGAIN;", "endless loop.*limit of 100000", 0),
]


@pytest.mark.parametrize(("setup", "culprit", "cause", "thread"), FAULTS, ids=[fault[2] for fault in FAULTS])
def test_a_fault_names_its_cause_thread_and_lines(setup, culprit, cause, thread):
    with pytest.raises(warpsim.WarpsimError, match=cause) as raised:
        launch(f"{setup}\n{culprit}", threads=64, max_instructions=100_000)
    assert f"thread {thread} " in str(raised.value)
    assert f"PTX line {FIRST_LINE + 1} (example.cu:7)" in str(raised.value)


@pytest.mark.parametrize("timing", [None, "detailed"])
def test_a_barrier_that_too_few_reach_is_a_deadlock(timing):
    with pytest.raises(warpsim.WarpsimError, match=rf"(?s)deadlock.*warp 1 waits.*line {FIRST_LINE}\b"):
        launch("bar.sync 1, 128;", threads=64, values=None if timing else "lanes", timing=timing)


@pytest.mark.parametrize(
    "body",
    [
        STORE + "bar.warp.sync -1; xor.b32 %r1, %r1, 4; ld.shared.u32 %r9, [%r1];",
        "st.shared.u32 [tile], 5; bar.sync 0; ld.shared.u32 %r9, [tile];",
        STORE + "bar.sync 0; red.shared.add.u32 [tile], 1;",
        COPY + "cp.async.wait_group 0; ld.shared.u32 %r9, [%r1];",
    ],
)
def test_what_is_ordered_or_harmless_raises_no_alarm(body):
    assert launch(body, threads=64).outputs == {}


@pytest.mark.parametrize(
    ("kernel", "removed", "cause"),
    [("sgemm_tiled", "bar.sync", "race|uninitialised"), ("mma_pipelined", "cp.async.wait_group", "cp.async wait")],
)
def test_a_recorded_kernel_needs_its_synchronisation(kernel, removed, cause):
    text = member(f"{kernel}.ptx").decode().replace(removed, "//")
    with pytest.raises(warpsim.WarpsimError, match=rf"(?s)({cause}).*{kernel}.cu:\d+"):
        launch_recorded(small_case(kernel), text=text, timing=None)


def test_a_fault_leaves_the_arrays_as_they_were():
    x = np.zeros(32, np.uint32)
    with pytest.raises(warpsim.WarpsimError):
        launch(OWN_WORD + "st.global.u32 [%rd2], 1; trap;", x)
    assert not x.any()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("tex.1d.v4.f32.s32 {%r2, %r3, %r4, %r5}, [%rd0, {%r0}];", "doesn't have the instruction tex"),
        ("add.s32.wobble %r2, %r0, 1;", r"with \.wobble"),
        ("add.s32 %r2, %r0;", "2 operands"),
        ("add.s32 %r32, %r0, 1;", "%r32 is not a declared register"),
        ("mov.u32 %r2, %pm0;", "%pm0"),
        ("bra NOWHERE;", "NOWHERE is not a label"),
        ("call.uni vprintf, ();", "vprintf"),
        ("add.s32 %r2 %r0, 1;", "syntax error"),
    ],
)
def test_what_warpsim_lacks_is_refused_with_its_line_though_it_never_runs(line, cause):
    with pytest.raises(warpsim.WarpsimError, match=f"PTX line {FIRST_LINE + 1}.*{cause}"):
        launch(f"ret;\n{line}")
