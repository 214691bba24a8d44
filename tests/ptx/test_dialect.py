"""Spellings, special registers and directives, and what each GPU lacks."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import warpsim
from tests import recorded_scalar
from tests.ptx.kernels import each_thread, kernel, launch
from warpsim.ptx.lowering.capabilities import capability_of

OPCODE = re.compile(r"(?:^|; )(?:@\S+ )?([a-z][\w.:]+)")
LATER = [
    "nanosleep.u32 1;",
    "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r2}, [%r1];",
    "cp.async.ca.shared.global [%r1], [%rd0], 4;",
    "cp.async.commit_group;",
    "cp.async.mbarrier.arrive.shared.b64 [%r1];",
    "redux.sync.add.u32 %r2, %r0, -1;",
    "ld.global.L2::128B.u32 %r2, [%rd0];",
    "ld.global.L2::256B.u32 %r2, [%rd0];",
    "ld.global.L1::evict_last.u32 %r2, [%rd0];",
    "ld.relaxed.cluster.global.u32 %r2, [%rd0];",
    "createpolicy.fractional.L2::evict_last.b64 %rd2;",
    "prefetch.global.L2::evict_last [%rd0];",
    "red.global.add.noftz.f16 [%rd0], %h0;",
    "red.global.add.noftz.bf16 [%rd0], %h0;",
    "red.global.add.v2.f32 [%rd0], {%r2, %r3};",
    "mbarrier.init.shared.b64 [%r1], 1;",
    "mbarrier.test_wait.parity.shared.b64 %p0, [%r1], 1;",
    "mbarrier.try_wait.parity.shared.b64 %p0, [%r1], 1;",
    "mbarrier.arrive.expect_tx.shared.b64 _, [%r1], 1;",
    "stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r1], {%r2};",
    "elect.sync %r2|%p0, -1;",
    "fence.proxy.async;",
    "fence.proxy.alias;",
    "fence.acq_rel.gpu;",
    "barrier.cluster.arrive;",
    "griddepcontrol.wait;",
    "mapa.u64 %rd2, %rd0, 0;",
    "cp.async.bulk.commit_group;",
]


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs ptxas")
@pytest.mark.parametrize("capability", [75, 80, 86, 89])
@pytest.mark.parametrize("scalar", [False, True])
def test_an_instruction_needs_the_capability_that_ptxas_asks_for(tmp_path, capability, scalar):
    cases = list(recorded_scalar.cases())
    text = recorded_scalar.kernel(cases, recorded_scalar.FEW_ROWS)[0] if scalar else kernel("\n".join(LATER))
    (tmp_path / "k.ptx").write_text(text.replace("sm_90a", f"sm_{capability}"))
    said = subprocess.run(["ptxas", f"-arch=sm_{capability}", "k.ptx"], cwd=tmp_path, capture_output=True, text=True)
    lines = text.split("\n")
    refused = {lines[int(number) - 1] for number in re.findall(r"line (\d+); error", said.stderr)}
    assert refused == {line for line in lines if any(capability_of(op) > capability for op in OPCODE.findall(line))}


@pytest.mark.parametrize(
    ("gpu", "line", "message"),
    [
        ("v100", "cp.async.wait_all;", "cp.async.wait_all needs sm_80, and v100 is sm_70"),
        ("gtx1080ti", "match.any.sync.b32 %r2, %r0, -1;", "needs sm_70"),
        ("a100", "mov.u32 %r2, %cluster_ctarank;", "%cluster_ctarank needs sm_90"),
        ("a100", ".shared .b8 more[46000]; st.shared.u8 [more], 0;", "static shared memory.*49152"),
        ("a100", ".const .b8 table[70000]; ld.const.u8 %r2, [table];", "65536 bytes for constant"),
    ],
)
def test_what_the_gpu_lacks_is_refused(gpu, line, message):
    with pytest.raises(warpsim.WarpsimError, match=message):
        warpsim.launch(kernel(line).replace("sm_90a", "sm_61"), 1, 1, [None, None], gpu=gpu, timing=None)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("shfl.b32.bfly.sync %r9, %r0, 1, 31, -1;", lambda t: t ^ 1),
        ("setp.lt.u32 %p0, %r0, 3; vote.ballot.sync.b32 %r9, %p0, -1;", lambda t: 7),
        ("redux.add.sync.u32 %r9, %r0, -1;", lambda t: 496),
        ("cvt.pack.u8.s32.b32.sat %r9, 300, %r0, 0;", lambda t: 0xFF00 + t),
        ("mad .lo .u32 %r9, %r0, (1 << 4) | 3, ~0 & 6 / 2;", lambda t: 19 * t + 3),
        (".global .u32 rows[2][3] = {{1}, {4, 5}}; ld.global.u32 %r9, [rows+16];", lambda t: 5),
        (".local .u32 own; cvta.local.u64 %rd3, own; isspacep.local %p0, %rd3; isspacep.global %p1, %rd3;"
         "selp.u32 %r9, 1, 0, %p0; @%p1 mov.u32 %r9, 2;", lambda t: 1),
        (".reg .b128 wide, copy; cvt.u64.u32 %rd3, %r0; mov.b128 wide, {%rd0, %rd3}; mad.lo.u32 %r1, %r0, 12, %r1;"
         "st.shared.b128 [%r1], wide; ld.shared.b128 copy, [%r1]; mov.b128 {%rd3, %rd4}, copy; cvt.u32.u64 %r9, %rd4;",
         lambda t: t),
        ("mov.u32 %r2, %reserved_smem_offset_1; ld.shared.u32 %r9, [%r2+284]; pmevent 1;", lambda t: 0),
        (".reg .b128 old, new, seen; mov.b128 old, {0, 0}; mov.b128 new, {0, 5};"
         "atom.global.cas.b128 seen, [%rd0+1024], old, new; mov.b128 new, {9, 9};"
         "atom.global.cas.b128 seen, [%rd0+1024], old, new; mov.b128 {%rd3, %rd4}, seen;"
         "add.u64 %rd3, %rd3, %rd4; cvt.u32.u64 %r9, %rd3;", lambda t: 5),
        ("griddepcontrol.launch_dependents; griddepcontrol.wait; mov.u32 %r9, %smid;", lambda t: 0),
    ],
)  # fmt: skip
def test_a_spelling_that_ptxas_takes_has_its_meaning(body, expected):
    assert each_thread(body).tolist() == list(map(expected, range(32)))


@pytest.mark.parametrize(("clock", "per_cycle"), [("%clock64", 1), ("%globaltimer", 1 / 1.98)])
@pytest.mark.parametrize("test", ["sub.u64 %rd3, %rd3, %rd2; setp.lt.u64 %p0, %rd3, {}", "setp.lt.u64 %p0, %rd3, %rd4"])
def test_a_loop_that_waits_for_the_clock_takes_about_that_long(clock, per_cycle, test):
    def cycles(wait):
        ticks = round(wait * per_cycle)
        body = f"""mov.u64 %rd2, {clock}; add.u64 %rd4, %rd2, {ticks};
            POLL: mov.u64 %rd3, {clock}; {test.format(ticks)}; @%p0 bra POLL;"""
        return launch(body, timing="detailed").cycles

    assert 20_000 <= cycles(21_000) - cycles(1000) <= 50_000


def test_a_grid_may_count_clusters():
    directives = ".blocksareclusters .reqntid 32, 1, 1 .reqnctapercluster 2, 1, 1 {"
    body = "mov.u32 %r2, %ctaid.x; mad.wide.u32 %rd2, %r2, 4, %rd1; mov.u32 %r3, %nctaid.x; st.global.u32 [%rd2], %r3;"
    y = np.zeros(8, np.uint32)
    result = warpsim.launch(kernel(body).replace("{", directives, 1), 3, 32, [None, y], registers=16)
    assert (y.tolist(), result.launch.blocks) == ([6] * 6 + [0] * 2, 6)


def test_inline_asm_is_charged_to_the_line_that_holds_it():
    body = ".loc 1 14 3\n// begin inline asm\n.loc 1 15 3\nld.global.u32 %r2, [%rd0];\n// end inline asm\n"
    lines = launch(body + "st.global.u32 [%rd1], %r2;", timing="detailed").source_lines
    assert lines["sectors"].to_dict() == {"example.cu:14": 2}
