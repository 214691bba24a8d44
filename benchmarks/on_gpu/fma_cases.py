"""Random products and sums, as cases of tests/recorded_scalar.py. Their bits show which of them ptxas fuses."""

import itertools
import random

PRODUCTS = [
    "mul.f32 {}, a_f32, b_f32",
    "mul.f32 {}, c_f32, e_f32",
    "mul.f32 {}, a_f32, c_f32",
    "mul.f32 {}, b_f32, 0.3",
    "mul.f32 {0}, e_f32, e_f32; abs.f32 {0}, {0}",
    "mul.f32 {0}, b_f32, e_f32; neg.f32 {0}, {0}",
    "div.full.f32 {}, c_f32, b_f32",
    "div.full.f32 {}, a_f32, 1200.0",
]
KEEP = "mad.lo.u32 d32, d32, 33, {}"
BETWEEN = [
    f"div.rn.f32 other, a_f32, e_f32; {KEEP.format('other')}",
    f"sqrt.rn.f32 other, b_f32; {KEEP.format('other')}",
    f"div.u32 other, a_f32, 7; {KEEP.format('other')}",
    f"@odd {KEEP.format(1)}",
    "st.global.b32 [global_cell], d32",
    "@odd st.global.b32 [global_cell], d32",
    "mov.pred always, -1; @always st.shared.b32 [shared_cell], d32",
    f"@odd bra past; {KEEP.format(2)}; past: {KEEP.format(3)}",
    f"bra.uni next; next: {KEEP.format(4)}",
    KEEP.format("v0"),
    "max.f32 unused, v1, a_f32",
]


def fma_cases(count: int) -> list[str]:
    return [_case(random.Random(seed)) for seed in range(count)]


def _case(choose: random.Random) -> str:
    products = choose.sample(PRODUCTS, choose.randint(2, 4))
    names = [f"v{number}" for number in range(len(products))]
    pairs = [*itertools.combinations(names, 2), *itertools.product(names, ("a_f32", "c_f32"))]
    steps = [
        f"{choose.choice(('add', 'sub'))}.f32 sum, {', '.join(choose.sample(pair, 2))}; {KEEP.format('sum')}"
        for pair in choose.sample(pairs, choose.randint(1, 5))
    ]
    steps += choose.sample(BETWEEN, choose.randint(0, 2))
    choose.shuffle(steps)
    body = "; ".join([*map(str.format, products, names), *steps])
    return f"mov.b32 d32, 0; {{ .reg .b32 v<4>, sum, other, unused; .reg .pred always; {body}; }} not.b32 d32, d32"
