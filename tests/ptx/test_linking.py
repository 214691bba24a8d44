"""PTX from several files, joined; and whose code an instruction is."""

import numpy as np
import pytest

import warpsim
from warpsim.ptx.linking import link
from warpsim.ptx.resources import without_other_kernels
from warpsim.ptx.syntax import parse

START = ".version 8.0\n.target sm_80\n.address_size 64\n"
CALLER = """
.extern .func (.param .b32 y) scaled();
.extern .global .u32 shared_value;
.global .u32 own = 1;  // { a brace in a comment
.weak .global .u32 either = 20;
.visible .entry sum(.param .u64 out) {
  .reg .b32 %r<4>; .reg .b64 %p;
  .loc 1 7 0
  { .param .b32 y; call (y), scaled, (); ld.param.b32 %r0, [y]; }
  ld.global.u32 %r1, [own]; ld.global.u32 %r2, [either]; ld.global.u32 %r3, [shared_value];
  add.u32 %r0, %r0, %r1; add.u32 %r0, %r0, %r2; add.u32 %r0, %r0, %r3;
  ld.param.u64 %p, [out]; st.global.u32 [%p], %r0;
  ret;
}
.file 1 "own/caller.cu"
"""
CALLEE = """
.visible .global .u32 shared_value = 4000, other;
.global .u32 own[2] = {300, 0};
.visible .global .u32 either = 50;
.visible .func (.param .b32 y) scaled() {
  .reg .b32 %r;
  .loc 1 9 0
  ld.global.u32 %r, [own]; st.param.b32 [y], %r; ret;
}
.file 1 "own/d\\303\\251.cu"
"""
PADDING = """
.entry {name}(.param .u64 out) {{
  .shared .u32 tile[4]; .reg .b32 %r; .reg .b64 %p;
  .loc 1 3 0
  ld.shared.u32 %r, [tile];
  ld.param.u64 %p, [out]; st.global.u32 [%p], %r; st.global.u32 [%p+4], 9; ret;
}}
.file 1 "{file}"
"""


def test_private_names_stay_apart_and_a_strong_definition_wins():
    text, out = link([START + CALLER, START + CALLEE]), np.zeros(1, np.uint32)
    warpsim.launch(text, 1, 1, [out], timing=None)

    assert out[0] == 300 + 1 + 50 + 4000
    assert sorted(parse(text).files.values()) == ["own/caller.cu", "own/dé.cu"]


def test_ptxas_gets_one_kernel_with_its_lines_unmoved():
    text = START + "".join(PADDING.format(name=name, file="") for name in "abc")
    kept = without_other_kernels(text, parse(text), "b")
    assert (kept.count("ld.shared"), kept.count("\n")) == (1, text.count("\n"))
    assert parse(kept).functions["b"].body.line == parse(text).functions["b"].body.line


@pytest.mark.parametrize(
    ("name", "file"), [("_ZN7cutlass6KernelEv", "main.cu"), ("mine", "/cuda/include/cccl/cub/block/block_load.cuh")]
)
def test_a_template_library_may_read_padding(name, file):
    warpsim.launch(START + PADDING.format(name=name, file=file), 1, 1, [out := np.zeros(2, np.uint32)], timing=None)
    assert out[1] == 9


def test_the_users_own_code_may_not():
    with pytest.raises(warpsim.WarpsimError, match="uninitialised read"):
        warpsim.launch(START + PADDING.format(name="mine", file="/me/cub/main.cu"), 1, 1, [np.zeros(2, np.uint32)])
