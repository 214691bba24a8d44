"""Builds a recorder for random wgmma kernels with a void C, the nonpersistent schedule or both, on random problems.

python -m benchmarks.on_gpu.unseen_lean CUTLASS FOLDER --gpu h100 --seed 1
python FOLDER/record.py > tests/data/gemm/unseen_lean.jsonl
"""

from collections.abc import Callable, Iterator
from itertools import count
from random import Random

from benchmarks.on_gpu.build import Keys, build_drawn
from benchmarks.on_gpu.fused_cases import ALPHA_AND_BETA
from benchmarks.on_gpu.unseen import LAYERS
from benchmarks.on_gpu.unseen_serving import CHECKED, KINDS, THIN_TILES, TOKENS, base, completed

VOID, NONPERSISTENT = {"void_c": True}, {"schedule": "nonpersistent"}
VARIANTS = {"void C": VOID, "nonpersistent": NONPERSISTENT, "both": VOID | NONPERSISTENT}
DRAWS: dict[str, Callable[[Random], Keys]] = KINDS | {
    "plain": base,
    "fp8": lambda random: base(random, "e4m3"),
    "row scales": lambda random: base(random, "e4m3") | {"scales": "rowwise", "epilogue": {"bias": "per_col"}},
    "few stages": lambda random: base(random, tiles=[(64, 64), (64, 128)], stages=random.choice([3, 4])),
}
KERNELS = {
    "void C": ["plain", "tensor or row scales", "block scales", "groups", "stream-K", "192 rows"],
    "nonpersistent": ["few stages", "fp8", "bias and activation"],
    "both": [
        "few stages",
        "bias and activation",
        "swapped operands",
        "parallel split-K",
        "sparse",
        "narrow weights",
        "row scales",
    ],
}
ONE_WAVE = 120  # tiles, at most
DEPTHS = (768, 1024, 2048, 4096)


def problems(tile: list[int], is_swapped: bool, random: Random) -> Iterator[Keys]:
    """Two of a network's layers, and one of a single wave."""
    least, most = TOKENS[tuple(tile[:2]) in THIN_TILES]
    for n, k in random.sample(LAYERS, 2):
        yield {"m": random.randrange(least, most + 1, 8), "n": n, "k": k}
    down = random.choice([4, 6, 10, 12])
    sides = down * tile[0], ONE_WAVE // down * tile[1]
    yield dict(zip("nm" if is_swapped else "mn", sides, strict=True)) | {"k": random.choice(DEPTHS)}


def cases(gpu: str, random: Random) -> Iterator[Keys]:
    """The bits are taken twice. An alpha of 0 shows whether a zero keeps its sign."""
    seeds = count()
    for variant, kind in ((variant, kind) for variant, kinds in KERNELS.items() for kind in kinds):
        checked = None
        while not checked:
            keys = {"gpu": gpu} | DRAWS[kind](random)
            checked = completed(keys | {"kernel": keys["kernel"] | VARIANTS[variant]}, CHECKED, random)
        kernel, labels = checked["kernel"], {"kind": kind, "variant": variant}
        for scalars in (
            ALPHA_AND_BETA | {"beta": 0} if kernel.get("void_c") else ALPHA_AND_BETA,
            {"alpha": 0, "beta": 0},
        ):
            scenario = checked | {"epilogue": checked["epilogue"] | scalars}
            yield labels | {"scenario": scenario, "seed": next(seeds), "specials": True}
        for problem in problems(kernel["threadblock"], kernel.get("swap_ab", False), random):
            epilogue = keys.get("epilogue", {}) | {"beta": 0 if kernel.get("void_c") else random.choice([0, 1])}
            if scenario := completed(keys | {"kernel": kernel, "epilogue": epilogue}, problem, random):
                yield labels | {"scenario": scenario}


if __name__ == "__main__":
    build_drawn(__doc__, cases)
