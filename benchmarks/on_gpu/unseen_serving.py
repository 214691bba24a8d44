"""Builds a recorder for random wgmma kernels with fused epilogues, narrow weights, groups or splits.

python -m benchmarks.on_gpu.unseen_serving CUTLASS FOLDER --gpu h100 --seed 1
python FOLDER/record.py > tests/data/gemm/unseen_serving.jsonl
"""

from collections.abc import Callable, Iterator
from random import Random

from benchmarks.on_gpu.build import Keys, build_drawn
from benchmarks.on_gpu.fused_cases import ALPHA_AND_BETA
from benchmarks.on_gpu.unseen import LAYERS
from warpsim.explore.legality import launchable, settled
from warpsim.scenario.loading import load_scenario

KERNELS_OF_A_KIND = 2
TILES = [(128, 256), (256, 128), (128, 128), (128, 64), (64, 256), (64, 128), (64, 64)]
THIN_TILES = [(64, 8), (64, 16), (64, 32), (128, 16), (128, 32)]
CLUSTERS = [(1, 1), (2, 1), (1, 2)]
TOKENS = {False: (256, 3072), True: (8, 64)}
"""The range of m, by whether the tile is thin."""
CHECKED = {"m": 200, "n": 272, "k": 1536}


def base(random: Random, a: str = "", tiles: list[tuple[int, int]] = TILES, depth: int = 128, **kernel: object) -> Keys:
    """`depth` is in bytes."""
    a = a or random.choice(["f16", "bf16"])
    tile = *random.choice(tiles), depth // (1 if a == "e4m3" else 2)
    keys = {"op": "wgmma", "threadblock": tile, "cluster": random.choice(CLUSTERS)} | kernel
    return {"types": {"a": a, "c": "bf16" if a == "e4m3" else a}, "kernel": keys}


def fused(random: Random) -> Keys:
    activation = random.choice(["relu", "gelu", "gelu_tanh", "silu"])
    return base(random) | {"epilogue": {"bias": random.choice(["per_col", "per_row"]), "activation": activation}}


def narrow(random: Random, tiles: list[tuple[int, int]]) -> Keys:
    keys = base(random, tiles=tiles)
    quantization = {"group_size": random.choice([64, 128, 256]), "zeros": random.random() < 0.5}
    return keys | {"types": keys["types"] | {"b": random.choice(["s4", "u4", "s8"])}, "quantization": quantization}


KINDS: dict[str, Callable[[Random], Keys]] = {
    "bias and activation": fused,
    "tensor or row scales": lambda random: base(random, "e4m3") | {"scales": random.choice(["tensorwise", "rowwise"])},
    "block scales": lambda random: base(random, "e4m3") | {"scales": random.choice(["1x128", "blockwise"])},
    "sparse": lambda random: base(random, depth=random.choice([128, 256])) | {"sparsity": "2:4"},
    "narrow weights": lambda random: narrow(random, TILES),
    "narrow weights, few rows": lambda random: narrow(random, THIN_TILES),
    "groups": lambda random: base(random) | {"groups": random.choice([4, 8, 32])},
    "stream-K": lambda random: base(random, split_k_mode="stream_k"),
    "fp8 stream-K": lambda random: base(random, "e4m3", split_k_mode="stream_k"),
    "parallel split-K": lambda random: base(random, split_k_mode="parallel", split_k=random.choice([2, 4])),
    "swapped operands": lambda random: base(random, tiles=THIN_TILES, swap_ab=True),
    "192 rows": lambda random: base(random, tiles=[(192, 96), (192, 128), (192, 160), (192, 192)]),
}


def completed(keys: Keys, problem: Keys, random: Random) -> Keys | None:
    """None unless it launches without spilling. Groups get rows at random."""
    if count := keys.get("groups"):
        ends = sorted(random.randrange(problem["m"]) for _ in range(count - 1))
        keys = keys | {"groups": [end - start for start, end in zip([0, *ends], [*ends, problem["m"]], strict=True)]}
    kernel = launchable(settled(load_scenario(keys | {"problem": problem})), keys["kernel"])
    if not kernel or kernel.notes:
        return None
    sections = kernel.scenario.model_dump(mode="json", exclude_none=True, exclude={"gpu", "l2", "data", "trace"})
    return {"gpu": keys["gpu"]} | sections


def cases(gpu: str, random: Random) -> Iterator[Keys]:
    """Each kernel has three problems for its time, and one with NaNs and infinities for its bits."""
    for seed, kind in enumerate(KERNELS_OF_A_KIND * list(KINDS)):
        while not (checked := completed(keys := {"gpu": gpu} | KINDS[kind](random), CHECKED, random)):
            pass
        checked["epilogue"] |= ALPHA_AND_BETA
        yield {"kind": kind, "scenario": checked, "seed": seed, "specials": True}
        least, most = TOKENS[checked["kernel"]["threadblock"][:2] in map(list, THIN_TILES)]
        for n, k in random.sample(LAYERS, 3):
            problem = {"m": random.randrange(least, most + 1, 8), "n": n, "k": k}
            if scenario := completed(keys | {"kernel": checked["kernel"]}, problem, random):
                yield {"kind": kind, "scenario": scenario}


if __name__ == "__main__":
    build_drawn(__doc__, cases)
