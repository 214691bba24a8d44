"""D's errors, and one element's sum step by step."""

import numpy as np

from warpsim.analysis.numerics import ULP_EDGES, Errors, ulp
from warpsim.analysis.sum_steps import SUM, Step, SumSteps
from warpsim.analysis.wording import counted, element_name
from warpsim.isa.summation import Method, Summation
from warpsim.views.gallery import deferred
from warpsim.views.page import Facts, Page, Paragraph, Picture, Table

BAR_WIDTH = 40
SURPRISING_ULPS = 16
FIRST_STEPS, LAST_STEPS = 16, 8


def errors_page(errors: Errors) -> Page:
    sample = f", on one row in {errors.row_step}" if errors.row_step > 1 else ""
    left_out = f"; {errors.not_finite:,} more are not finite" if errors.not_finite else ""
    rows = [
        ("Compared", f"{counted(errors.count, 'element')} with a {errors.reference} product{sample}{left_out}"),
        ("Relative", f"{errors.relative:.2e}: the norm of the error over the norm of the product"),
    ]
    if errors.max_ulps:
        cancelling = ". Where products cancel, an ULP is small" if errors.max_ulps > SURPRISING_ULPS else ""
        rows += [
            ("Worst", f"{errors.max_ulps:,.2f} ULPs, at {element_name(errors.worst)}{cancelling}"),
            ("Bias", f"{errors.toward_zero:.1%} of the errors are toward zero; unbiased rounding gives 50%"),
        ]
    return [
        Paragraph(f"{errors.correctly_rounded:.2%} of D is within half an ULP of the exact product.", "strong"),
        Facts(rows),
        _histogram(errors),
        Picture("errors", deferred("numerics", "plot_errors", errors)),
    ]


def _histogram(errors: Errors) -> Table:
    counts = np.trim_zeros(errors.ulp_counts, "b")
    rows = [
        [f"{edge:,.7g}", f"{count:,}", "#" * round(BAR_WIDTH * count / counts.max())]
        for edge, count in zip(ULP_EDGES[1:], counts, strict=False)
    ]
    return Table(("ULPs, up to", "Elements", ""), ">><", rows)


def steps_page(sums: SumSteps, every_step: bool) -> Page:
    error = (sums.value - sums.exact) / float(ulp(sums.exact, sums._output))
    headline = f"{element_name(sums.index)} is {sums.value!r} in {sums._output}. The exact value is {sums.exact!r}"
    sliced = sums.steps[-1].slice > 0
    rows = [_step_row(step, sliced) for step in sums.steps]
    if not every_step and (hidden := len(rows) - FIRST_STEPS - LAST_STEPS) > 1:
        rows[FIRST_STEPS:-LAST_STEPS] = [[f"({hidden:,} more steps)", "", "", "", ""]]
    return [
        Paragraph(
            f"{headline}, so the error is {error:+.3g} ULPs." if np.isfinite(error) else f"{headline}.", "strong"
        ),
        Paragraph(_rule(sums._rule)),
        Table(("Step", "k", "Result", "Dropped", "In ULPs"), "<>>>>", rows),
        Picture("steps", deferred("numerics", "plot_steps", sums)),
    ]


def _step_row(step: Step, sliced: bool) -> list[str]:
    name = f"instruction {step.instruction}" if step.kind == SUM else step.kind
    if sliced:
        name = f"slice {step.slice}, {name}"
    k = f"{step.first_k}..{step.last_k}" if step.last_k > step.first_k else str(step.last_k)
    dropped = [f"{step.dropped:+.3e}", f"{step.ulps:+.3f}"] if step.dropped else ["0", "0"]
    return [name, k, repr(step.value), *dropped]


def _rule(rule: Summation) -> str:
    products = counted(rule.products, "product")
    if rule.method == Method.FUSED:
        rounding = "to nearest" if rule.nearest else "toward zero"
        if rule.group > 1:
            products = f"the exact sums of {products}, {rule.group} at a time,"
        return (
            f"Each step aligns {products} and the accumulator to the largest of them, cuts each to "
            f"{rule.fraction_bits} fraction bits, adds them, and rounds {rounding} to {rule.result_bits}."
        )
    how = {
        Method.FMA_CHAIN: ", with one fused multiply-add for each, rounded to nearest",
        Method.WRAPPING: " exactly, and wraps at 32 bits",
        Method.SATURATING: " exactly, and clamps to 32 bits",
    }
    return f"Each step adds {products} to the accumulator{how.get(rule.method, ', after summing them from zero')}."
