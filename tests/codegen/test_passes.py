"""The timed program has what ptxas 13 makes of the same PTX for sm_90, as counted in its listings."""

import pytest

from tests.ptx.kernels import kernel, launch
from warpsim.codegen.spilling import Spills, spill
from warpsim.hardware.catalogue import load_gpu
from warpsim.program.flow import Block
from warpsim.program.instructions import Instruction, Register
from warpsim.program.opcodes import Op
from warpsim.ptx.lowering.emitter import Geometry
from warpsim.runtime.module import load_module

OWN_WORD = "mad.wide.u32 %rd2, %r0, 4, %rd0; mad.wide.u32 %rd3, %r0, 4, %rd1;"
STORE = "st.global.u32 [%rd3], %r9;"


def listing(body, **options):
    return launch(f"{OWN_WORD} {body} {STORE}", timing="detailed", **options).trace.listing


def count(body, text, **options):
    return listing(body, **options)["instruction"].str.contains(text).sum()


def test_a_repeated_shared_load_is_made_once_unless_a_store_may_come_between():
    body = "st.shared.u32 [%r1], %r0; bar.sync 0; ld.shared.u32 %r2, [%r1]; {} ld.shared.u32 %r3, [%r1];"
    body += "mul.lo.u32 %r9, %r2, %r3;"
    assert count(body.format(""), "ld.shared") == 1
    assert count(body.format("bar.sync 0; st.shared.u32 [tile], %r2; bar.sync 0;"), "ld.shared", accept_races=True) == 2


def test_neighbouring_shared_loads_merge_though_each_has_its_own_address():
    loads = "".join(f"add.u32 %r{10 + n}, %r2, {4 * n}; ld.shared.u32 %r{20 + n}, [%r{10 + n}];" for n in range(4))
    body = f"""mov.u32 %r2, tile; mad.lo.u32 %r2, %r0, 16, %r2; st.shared.v4.u32 [%r2], {{%r0, %r0, %r0, %r0}};
        bar.sync 0; {loads} xor.b32 %r3, %r20, %r21; xor.b32 %r4, %r22, %r23; add.u32 %r9, %r3, %r4;"""
    assert (count(body, "ld.shared"), count(body, "ld.shared.b128")) == (1, 1)


def test_one_instruction_gives_both_words_of_a_product():
    body = "ld.global.u32 %r2, [%rd2]; mul.lo.u32 %r3, %r2, %r0; mul.hi.u32 %r4, %r2, %r0; xor.b32 %r9, %r3, %r4;"
    assert count(body, "^mul") == 1


def test_a_doubles_literal_takes_two_moves_unless_its_low_word_is_zero():
    body = "ld.global.f64 %rd4, [%rd0]; mul.f64 %rd5, %rd4, 0d{}; cvt.u32.u64 %r9, %rd5;"
    assert count(body.format("3FB999999999999A"), "^mov") == count(body.format("4008000000000000"), "^mov") + 2


def order(body, *texts, **options):
    """The first letters of those texts, as the listing has them."""
    lines = listing(body, **options)["instruction"]
    return "".join(text[0] for line in lines for text in texts if text in line)


@pytest.mark.parametrize(("division", "expected"), [("div.rn", "lfl"), ("div.approx.ftz", "llf")])
def test_no_load_moves_up_past_a_quotient_with_a_slow_path(division, expected):
    body = f"""ld.global.f32 %r2, [%rd2]; {division}.f32 %r3, %r0, %r2; sin.approx.f32 %r6, %r3;
        ld.global.f32 %r4, [%rd2+128]; add.f32 %r9, %r6, %r4;"""
    assert order(body, "ld.global", "function")[:3] == expected


def test_loads_move_up_past_atomics_in_shared_memory():
    step = "ld.global.u32 %r2, [%rd2+{}]; and.b32 %r2, %r2, 252; add.u32 %r2, %r2, %r1; red.shared.add.u32 [%r2], 1;"
    body = "st.shared.u32 [%r1], 0; bar.sync 0; mov.u32 %r9, 0;" + "".join(step.format(128 * n) for n in range(3))
    assert order(body, "ld.global", "atomic") == "lllaaa"


@pytest.mark.parametrize(("registers", "most_in_flight"), [(128, 8), (24, 5)])
def test_loads_that_would_overfill_the_registers_wait_for_earlier_ones(registers, most_in_flight):
    loads = "".join(f"ld.global.v4.f32 {{a{n}, b{n}, c{n}, d{n}}}, [%rd0+{16 * n}];" for n in range(8))
    sums = "".join(f"add.f32 %r9, %r9, {letter}{n};" for n in range(8) for letter in "abcd")
    body = f".reg .f32 a<8>, b<8>, c<8>, d<8>; mov.f32 %r9, 0f3F800000; {loads} {sums}"
    first_loads = order(body, "ld.global", "add.f32", registers=registers).index("a")
    assert most_in_flight - 1 <= first_loads <= most_in_flight


def test_a_loop_compares_again_for_predicates_that_it_cannot_keep():
    def compares(predicates):
        tests = "".join(f"setp.gt.u32 q{n}, %r0, {n};" for n in range(predicates))
        sums = "".join(f"selp.u32 %r4, %r9, {n}, q{n}; add.u32 %r9, %r9, %r4;" for n in range(predicates))
        body = f""".reg .pred q<12>; {tests} mov.u32 %r9, 0; mov.u32 %r2, 0;
            again: .pragma "nounroll"; {sums} add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, 100; @%p0 bra again;"""
        rows = listing(body).query("executions == 100")
        return rows["instruction"].str.contains("compare").sum()

    assert compares(4) == 1
    assert compares(12) >= 1 + 12 - 7


def test_rounding_before_a_conversion_to_an_integer_is_free():
    body = "ld.global.f32 %r2, [%rd2]; cvt.rzi.f32.f32 %r3, %r2; cvt.rzi.s32.f32 %r9, %r3;"
    assert count(body, "^cvt") == 1


def test_spills_take_about_the_stack_that_ptxas_reports():
    """For a 7x7 inverse in 40 registers, it stores 1,204 bytes, loads as many, and has a frame of 408."""
    blocks = [Block([Instruction(Op.FMA, (Register(0),), (Register(1),)) for _ in range(800)])]
    outline = load_module(kernel(""), load_gpu("h100")).kernel("example", Geometry((32, 1, 1)), (1, 1, 1)).timed
    assert spill(blocks, [20], Spills(1204, 1204), outline).local_bytes == pytest.approx(408, rel=0.1)


@pytest.mark.parametrize(("sides", "products", "branches"), [(1, 0, 1), (2, 16, 0), (2, 22, 2)])
def test_a_conditional_load_is_predicated_if_it_can_then_start_with_another(sides, products, branches):
    side = "setp.lt.u32 %p0, %r0, {0}; @%p0 bra past{0}; ld.global.u32 %r2, [%rd2+{0}]; add.u32 %r9, %r9, %r2;"
    side += "mad.lo.u32 %r9, %r9, %r9, %r0;" * products + "past{0}:"
    assert count("mov.u32 %r9, 0;" + "".join(side.format(4 * n + 4) for n in range(sides)), "branch") == branches
