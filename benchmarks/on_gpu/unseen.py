"""Builds a recorder for random problems, on random kernels that tests/data/gemm has no timing of yet.

python -m benchmarks.on_gpu.unseen CUTLASS FOLDER --gpu h200 --seed 3
python FOLDER/record.py > unseen_h200.jsonl

Only CUTLASS decides which kernels are legal. Those that don't compile, or that spill, are left out.
"""

import itertools
import json
import math
from collections.abc import Callable, Iterator
from random import Random

from benchmarks.on_gpu.build import Keys, build_drawn
from tests import recorded
from warpsim.isa.formats import FORMATS

RECORDED = "timings", "drawn_h100", "unseen_h100"
MOST_DRAWS = 2000  # for one family, which may have few kernels left
NO_SPILLS = "-Xptxas=-warn-spills,-Werror"
PIPELINE_BYTES = 192 << 10
MOST_MACS = 1 << 36  # of 16 bits on tensor cores: about 500,000 cycles
MAC_COSTS = {"simt": 8, "dp4a": 4, "f64": 8, "tf32": 2}  # in those, by the op or else by A's type
K_STEP_BYTES = 32  # of a row of A, in one mma or wgmma
ORDERS = ("row", "col")
# A block's m and n, and a warp's.
TILES = [
    (256, 128, 64, 64), (128, 256, 64, 64), (256, 64, 64, 64), (64, 256, 64, 64), (128, 128, 64, 64),
    (128, 128, 32, 64), (128, 64, 64, 32), (64, 128, 32, 64), (64, 64, 32, 32),
]  # fmt: skip
SIMT_TILES = [
    (128, 128, 32, 64), (128, 64, 64, 32), (64, 128, 32, 64), (64, 64, 32, 64), (128, 32, 64, 32), (32, 128, 32, 64),
]  # fmt: skip
LAYERS = [(768, 3072), (3072, 768), (4096, 4096), (5120, 2560), (11008, 4096), (4096, 14336), (2048, 8192)]  # n, k


def universal(random: Random, op: str, types: str, instruction: tuple, tile: tuple, depth: int, **keys: int) -> Keys:
    a, c, accumulator = types.split()
    orders = ORDERS if a == "s8" else random.choices(ORDERS, k=2)
    shapes = {"instruction": list(instruction), "threadblock": [*tile[:2], depth], "warp": [*tile[2:], depth]}
    return {
        "types": {"a": a, "b": a, "c": c, "accumulator": accumulator},
        "layouts": dict(zip("ab", orders, strict=True)),
        "kernel": {"op": op, **shapes, **keys, "raster": random.choice([1, 1, 2, 4, 8])},
    }


def multistage(random: Random) -> Keys:
    halves = ["f16 f16 f32", "f16 f32 f32", "bf16 bf16 f32", "bf16 f32 f32"]
    types = random.choice([*halves, *halves, "f16 f16 f16", "tf32 f32 f32", "s8 s32 s32", "f64 f64 f64"])
    size = FORMATS[types.split()[0]].bytes
    tile = random.choice(TILES)
    row_bytes = random.choice([64, 128])
    instruction = 16, 8, K_STEP_BYTES // size
    alignment = random.choice([16] * 6 + [8, 4]) // size
    if size == 8:
        instruction = 8, 8, 4
        alignment = 1
        tile = random.choice(TILES[5:])
        row_bytes = 128
    stages = random.randint(3, min(6, PIPELINE_BYTES // (sum(tile[:2]) * row_bytes)))
    return universal(random, "mma", types, instruction, tile, row_bytes // size, stages=stages, alignment=alignment)


def two_stage(random: Random) -> Keys:
    types = random.choice(["f16 f16 f32", "f16 f32 f32", "f16 f16 f16"])
    return universal(random, "mma", types, (16, 8, 8), random.choice(TILES), 32, stages=2, alignment=8)


def wmma(random: Random) -> Keys:
    types = random.choice(["f16 f16 f32", "f16 f32 f32", "f16 f16 f16"])
    instruction = random.choice([(16, 16, 16), (16, 16, 16), (32, 8, 16), (8, 32, 16)])
    return universal(random, "wmma", types, instruction, random.choice(TILES[4:]), 32, stages=2, alignment=8)


def dp4a(random: Random) -> Keys:
    tile, depth = random.choice(SIMT_TILES), random.choice([16, 32])
    return universal(random, "dp4a", "s8 s32 s32", (1, 1, 4), tile, depth, stages=2, alignment=4)


def simt(random: Random) -> Keys:
    return universal(random, "simt", "f32 f32 f32", (1, 1, 1), random.choice(SIMT_TILES), 8, stages=2, alignment=1)


def wgmma(random: Random) -> Keys:
    a, c = random.choice(["f16 f16", "bf16 bf16", "f16 f32", "bf16 bf16", "tf32 f32", "e4m3 bf16"]).split()
    m, n = random.choice([(128, 256), (256, 128), (128, 128), (128, 64), (64, 256), (64, 128), (64, 64)])
    size = FORMATS[a].bytes
    kernel = {
        "op": "wgmma",
        "instruction": [64, n, K_STEP_BYTES // size],
        "threadblock": [m, n, 128 // size],
        "stages": random.randint(3, min(7, PIPELINE_BYTES // ((m + n) * 128))),
        "alignment": 16 // size,
        "schedule": "pingpong" if m == 64 else "cooperative",
        "cluster": random.choice([[1, 1], [2, 1], [1, 2]]),
    }
    promotion = {"promote_every": 4 if random.random() < 0.5 else 0} if size == 1 else {}
    return {
        "types": {"a": a, "b": a, "c": c, "accumulator": "f32"},
        "layouts": {"a": "row", "b": random.choice(ORDERS) if size == 2 else "col"},
        "kernel": kernel | promotion,
    }


FAMILIES: dict[str, tuple[Callable[[Random], Keys], int]] = {
    "mma_multistage": (multistage, 17),
    "mma_two_stage": (two_stage, 4),
    "wmma": (wmma, 4),
    "dp4a": (dp4a, 3),
    "simt": (simt, 3),
    "wgmma": (wgmma, 9),
}
"""How each family's kernels are drawn, and how many."""


def identity(keys: Keys) -> str:
    """Another raster or split doesn't make another kernel."""
    kernel = {key: value for key, value in keys["kernel"].items() if key not in ("raster", "split_k")}
    return json.dumps([keys["types"], keys["layouts"], kernel], sort_keys=True)


def kernels(random: Random) -> Iterator[tuple[str, Keys]]:
    seen = {identity(case["scenario"]) for name in RECORDED for case in recorded.cases(name)}
    for family, (draw, count) in FAMILIES.items():
        wanted = len(seen) + count
        for _ in range(MOST_DRAWS):
            if len(seen) < wanted and identity(keys := draw(random)) not in seen:
                seen.add(identity(keys))
                yield family, keys


def sizes(random: Random, tile: list[int]) -> dict[str, tuple[int, ...]]:
    """One m, n, k and perhaps batch of each kind. The common ones are the same for all kernels, to rank them."""
    pick = random.choice
    return {
        "common_layer": (1024, 2304, 1024),
        "common_thin": (48, 6144, 3072),
        "one_block": (*tile[:2], pick([2048, 4096, 8192])),
        "small": (pick([256, 384, 512, 640, 768, 1024]),) * 3,
        "large": (pick([2048, 2560, 3072, 3584, 4096]),) * 3,
        "decode": (pick([16, 32, 64, 128]), *pick(LAYERS)),
        "prefill": (pick([256, 512, 1024, 2048]), *pick(LAYERS)),
        "ragged": tuple(random.randrange(320, 4000, 16) for _ in "mnk"),
        "shallow": (1024 * random.randint(2, 5), 1024 * random.randint(2, 5), pick([64, 128, 256])),
        "batched": (pick([128, 256, 512]), pick([128, 256, 512]), pick([64, 128, 512]), pick([12, 32, 96])),
        "split_k": (pick([128, 256, 512]), pick([128, 256, 512]), pick([4096, 8192])),
    }


def scenarios(random: Random, keys: Keys) -> Iterator[tuple[str, Keys]]:
    kernel = keys["kernel"]
    cost = MAC_COSTS.get(kernel["op"]) or MAC_COSTS.get(keys["types"]["a"], 1)
    for kind in sizes(random, kernel["threadblock"]):
        draws = (sizes(random, kernel["threadblock"])[kind] for _ in itertools.count())
        m, n, k, *batch = next(draw for draw in draws if math.prod(draw) * cost <= MOST_MACS)
        if kind == "split_k" and kernel["op"] == "wgmma":
            continue
        split = {"split_k": random.choice([2, 4, 8])} if kind == "split_k" else {}
        epilogue = {"alpha": 1, "beta": random.choice([0, 0, 1]) if kind == "shallow" else 0}
        problem = {"m": m, "n": n, "k": k, "batch": math.prod(batch)}
        yield kind, {"problem": problem, **keys, "kernel": kernel | split, "epilogue": epilogue}


def cases(gpu: str, random: Random) -> Iterator[Keys]:
    """A case with a seed records its output, and the others their time."""
    for seed, (family, keys) in enumerate(list(kernels(random))):
        for kind, scenario in scenarios(random, keys):
            yield {"family": family, "kind": kind, "scenario": {"gpu": gpu, **scenario}}
        problem = {side: random.randrange(144, 400, 16) for side in "mnk"}
        scenario = {"gpu": gpu, "problem": problem, **keys, "epilogue": {"alpha": 3, "beta": -2}}
        yield {"family": family, "kind": "ragged", "scenario": scenario, "seed": seed}


if __name__ == "__main__":
    build_drawn(__doc__, cases, NO_SPILLS)
