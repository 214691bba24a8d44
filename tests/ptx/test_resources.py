"""Registers, spills and shared memory, as ptxas and Nsight Compute report them."""

import sys

import numpy as np
import pytest

import warpsim

PTX = """
.version 9.4
.target sm_80
.address_size 64
.visible .entry pick(.param .u64 x) {
    .reg .b32 %t, %v;  .reg .b64 %at, %mine;
    .shared .u32 tile[96];
    .local .u32 table[8];
    ld.param.u64 %at, [x];
    mov.u32 %t, %tid.x;
    mad.wide.u32 %at, %t, 4, %at;
    ld.global.u32 %v, [%at];
    st.local.u32 [table], %v;
    ld.local.u32 %v, [table];
    st.volatile.shared.u32 [tile], 1;
    st.global.u32 [%at], %v;
    ret;
}
"""
OLD_PTXAS = """
if grep -q '.version 9.4' kernel.ptx; then
    echo "ptxas kernel.ptx, line 2; fatal   : Unsupported .version 9.4; current version is '9.0'" >&2; exit 255
fi
echo "    40 bytes stack frame, 36 bytes spill stores, 44 bytes spill loads"
echo "ptxas info    : Used 24 registers, used 0 barriers"
"""


def launch(tag, **options):
    return warpsim.launch(PTX + f"// {tag}", 1, 32, [np.zeros(32, np.uint32)], **options)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a script in the place of every ptxas, in a package's folder."""
    monkeypatch.setattr("shutil.which", lambda name: None)
    monkeypatch.delenv("TRITON_PTXAS_PATH", raising=False)
    launch("imports", registers=32, timing=None)
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site-packages"), *(p for p in sys.path if "-packages" not in p)])

    def install(place, script):
        path = tmp_path / "site-packages" / place / "ptxas"
        path.parent.mkdir(parents=True)
        path.write_text(f"#!/bin/sh\n{script}")
        path.chmod(0o755)

    return install


def test_an_older_ptxas_is_asked_with_its_own_version_and_its_spills_are_reported(install):
    install("nvidia/cu13/bin", OLD_PTXAS)
    result = launch("old", timing=None)
    assert (result.launch.registers, result.launch.spill_bytes) == (24, 36)
    assert "36 bytes of spill stores and 44 of spill loads" in result.notes[0]


def test_a_debug_builds_other_kernels_and_functions_are_not_counted(install):
    report = """Compiling entry function 'other'\n8 bytes spill stores, 8 bytes spill loads\nUsed 70 registers
        Compiling entry function 'pick'\n4 bytes spill stores, 4 bytes spill loads\nUsed 24 registers
        Function properties for helper\n56 bytes spill stores, 56 bytes spill loads"""
    install("nvidia/cu13/bin", f'echo "{report}"')
    result = launch("debug", timing=None)
    assert (result.launch.registers, result.launch.spill_bytes) == (24, 4)


def test_tritons_ptxas_answers_where_the_other_is_too_old(install):
    install("nvidia/cu13/bin", OLD_PTXAS)
    install("triton/backends/nvidia/bin", "echo 'Used 18 registers'")
    result = launch("triton", timing=None)
    assert (result.launch.registers, result.notes) == (18, ())


def test_a_refusal_is_quoted_and_not_taken_for_a_missing_ptxas(install):
    install("nvidia/cu13/bin", "echo 'ptxas fatal   : Unknown modifier'; exit 255")
    assert "ptxas refuses the PTX (Unknown modifier)" in launch("refused", timing=None).notes[0]


def test_static_and_dynamic_shared_memory_and_local_sectors_are_counted_apart():
    metrics = launch("counts", registers=32, shared_bytes=1000).metrics
    assert [metrics[f"launch__shared_mem_per_block_{kind}"] for kind in ("static", "dynamic")] == [384, 1000]
    for space in "global", "local":
        assert [metrics[f"l1tex__t_sectors_pipe_lsu_mem_{space}_op_{op}.sum"] for op in ("ld", "st")] == [4, 4]


def test_wgmmas_that_ptxas_serialises_are_reported(install):
    serial = "wgmma.mma_async instructions are serialized due to insufficient register resources in the function 'k'"
    install("nvidia/cu13/bin", f'echo "{serial}"; echo "Used 24 registers"')
    assert "one before it, due to insufficient register resources." in launch("serial", timing=None).notes[0]
