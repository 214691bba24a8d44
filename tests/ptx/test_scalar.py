"""Every scalar instruction that ptxas takes for an H100, against that GPU's bits."""

import functools
import random
import re
from collections import defaultdict

import pytest

import warpsim
from tests.recorded_scalar import FEW_ROWS, MANY_ROWS, batches, cases, results, short_digest

launch = functools.partial(warpsim.launch, timing=None, registers=32)
MOST_QUICK_SPELLINGS = 128
BY_INSTRUCTION = defaultdict(list)
for case in cases():
    BY_INSTRUCTION[case.partition(".")[0]].append(case)


def differing(chosen, rows=FEW_ROWS, respelt=str):
    return [
        case
        for batch in batches(chosen)
        for case, bits in zip(batch, results(launch, list(map(respelt, batch)), rows), strict=True)
        if short_digest(bits) != cases()[case][rows == MANY_ROWS]
    ]


@pytest.mark.parametrize("instruction", BY_INSTRUCTION)
def test_an_instruction_gives_the_h100s_bits(instruction):
    spellings = BY_INSTRUCTION[instruction]
    assert differing(random.Random(0).sample(spellings, min(len(spellings), MOST_QUICK_SPELLINGS))) == []


@pytest.mark.slow
@pytest.mark.parametrize("instruction", BY_INSTRUCTION)
def test_it_does_so_in_every_spelling_and_on_many_more_operands(instruction):
    assert differing(BY_INSTRUCTION[instruction], MANY_ROWS) == []


def with_modifiers_last_and_backwards(case):
    """ptxas takes these few as parts of the name."""

    def respelt(opcode):
        words = opcode[2].split(".")[1:]
        types = [word for word in words if re.fullmatch(r"[bsuf]\d.*|bf16.*|tf32|e\dm\dx2", word) and word[-1] != "e"]
        return ".".join([opcode[1], *types, *(word for word in reversed(words) if word not in types)])

    return re.sub(r"^(\w+(?:\.(?:pack|lo|hi|wide|l|r)\b)?)(\S*)", respelt, case)


def test_modifiers_may_come_in_any_order():
    assert with_modifiers_last_and_backwards("cvt.rn.ftz.f32.f64 d, a") == "cvt.f32.f64.ftz.rn d, a"
    chosen = [case for spellings in BY_INSTRUCTION.values() for case in spellings[:: len(spellings) // 12 + 1]]
    chosen += [case for case in BY_INSTRUCTION["cvt"] if ".pack" in case]
    assert differing(chosen, respelt=with_modifiers_last_and_backwards) == []


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("fma.rz.bf16 d16, a_bf16, b_bf16, c_bf16", "only with .rn"),
        ("lg2.approx.f64 d64, a_f64", "only with .f32"),
        ("rcp.approx.f64 d64, a_f64", "only with .ftz"),
        ("sin.rn.f32 d32, a_f32", "only with .approx"),
        ("div.f32 d32, a_f32, b_f32", "only with .rn"),
        ("add.ftz.f64 d64, a_f64, b_f64", "with .ftz"),
        ("min.xorsign.f32 d32, a_f32, b_f32", "only with .abs"),
        ("cvt.s32.f32 d32, a_f32", "only with .rni"),
        ("cvt.rn.e4m3x2.f32 d16, a_f32, b_f32", "only with .satfinite"),
        ("cvt.rn.f16x2.s32 d32, a_b32, b_b32", "only with .f32"),
        ("max.f32 d32, a_f32, b_f32, c_f32", "needs sm_100"),
        ("add.f32x2 d64, a_b64, b_b64", "needs sm_100"),
        ("add.f32.f16 d32, a_f16, b_f32", "needs sm_100"),
    ],
)
def test_a_form_that_the_gpu_lacks_is_refused(case, cause):
    with pytest.raises(warpsim.WarpsimError, match=cause):
        results(launch, [case], FEW_ROWS)


def on_sm_100(ptx, *geometry_and_args):
    gpu = {"base": "h100", "compute_capability": 100}
    launch(ptx.replace("sm_90a", "sm_100"), *geometry_and_args, gpu=gpu)


def in_both_words(instruction, places):
    operands = ", ".join(f"{place}_f32" for place in places)
    pairs = "".join(f"mov.b64 {place}_b64, {{{place}_f32, e_f32}}; " for place in places)
    packed = f"{pairs}{instruction}x2 d64, {operands.replace('f32', 'b64')}"
    low, high = f"{instruction} a_f32, {operands}", f"{instruction} {', '.join(['e_f32'] * (len(places) + 1))}"
    return packed, f"{low}; {high}; mov.b64 d64, {{a_f32, e_f32}}"


@pytest.mark.parametrize(
    ("new", "definition"),
    [
        ("max.f32 d32, a_f32, b_f32, c_f32", "max.f32 d32, b_f32, c_f32; max.f32 d32, d32, a_f32"),
        (
            "min.NaN.abs.f32 d32, a_f32, b_f32, c_f32",
            "min.NaN.xorsign.abs.f32 d32, b_f32, c_f32; min.NaN.xorsign.abs.f32 d32, d32, a_f32; abs.f32 d32, d32",
        ),
        ("sub.rz.f32.bf16 d32, a_bf16, b_f32", "cvt.f32.bf16 d32, a_bf16; sub.rz.f32 d32, d32, b_f32"),
        (
            "fma.rn.sat.f32.f16 d32, a_f16, b_f16, c_f32",
            "cvt.f32.f16 a_f32, a_f16; cvt.f32.f16 b_f32, b_f16; fma.rn.sat.f32 d32, a_f32, b_f32, c_f32",
        ),
        in_both_words("add.rn.f32", "ab"),
        in_both_words("mul.rp.ftz.f32", "ab"),
        in_both_words("fma.rn.f32", "abc"),
    ],
)
def test_a_form_of_sm_100_is_what_the_manual_defines(new, definition):
    got, expected = results(on_sm_100, [new, definition], FEW_ROWS)
    assert (got == expected).all()
