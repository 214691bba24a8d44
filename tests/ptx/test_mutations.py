"""Whatever the PTX, a launch ends with a result or a WarpsimError. CI runs this with bounds checks on too."""

import random
import re
from contextlib import suppress

import pytest

import warpsim
from tests.recorded_ptx import launch, member, small_case

SMALL = ["saxpy", "reduce_tree", "scan_block", "histogram_shared", "transpose_shared", "dp4a_gemm"]
LARGE = ["wmma_global", "wmma_shared_f16", "triton_matmul_s8_sm80", "triton_matmul_bf16_sm90", "softmax_rows"]
NUMBERS = ["0", "1", "-1", "3", "31", "255", "65536", "2147483647", "-2147483648", "0xFFFFFFFFFFFFFFFF", "1.5"]
KINDS_OF_TOKEN = [r"%\w+", r"\.[a-z]\w*", r"\$L\w+", r"(?<=\t)[a-z]+(?=\.)", r"(?<![\w%.$])\d+\b"]


def mutated(text, draw):
    """Drops or moves a line, or puts another token of its kind in a token's place."""
    lines = [line for line in text.partition(".section")[0].split("\n") if not re.match(r"\s*(//|\.loc|$)", line)]
    for _ in range(draw.randint(1, 2)):
        number, pattern = draw.randrange(len(lines)), draw.choice(KINDS_OF_TOKEN)
        if tokens := list(re.finditer(pattern, lines[number])):
            token, choices = (
                draw.choice(tokens),
                NUMBERS if pattern == KINDS_OF_TOKEN[-1] else re.findall(pattern, text),
            )
            lines[number] = lines[number][: token.start()] + draw.choice(choices) + lines[number][token.end() :]
        else:
            line = lines.pop(number)
            lines.insert(draw.randrange(len(lines)), line * draw.randint(0, 1))
    return "\n".join(lines)


def survivors(kernel, seeds):
    case, count = small_case(kernel), 0
    for seed in seeds:
        text = mutated(member(case["ptx"]).decode(), random.Random(seed))
        with suppress(warpsim.WarpsimError):
            mode = {"values": None} if seed % 2 else {"timing": None}
            count += bool(launch(case, text=text, max_instructions=100_000, **mode))
    return count


@pytest.mark.parametrize("kernel", SMALL)
def test_mutated_ptx_runs_or_is_refused(kernel):
    assert 0 < survivors(kernel, range(12)) < 12


@pytest.mark.slow
@pytest.mark.parametrize("kernel", SMALL + LARGE)
def test_more_mutated_ptx_runs_or_is_refused(kernel):
    assert 0 < survivors(kernel, range(100, 130)) < 30
