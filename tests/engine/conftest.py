import pytest

import warpsim

KERNEL = {"op": "mma", "threadblock": [128, 128, 32], "warp": [64, 64, 32], "stages": 4}


@pytest.fixture
def scenario():
    def make(m=256, n=256, k=256, gpu="h100", kernel=None, **keys):
        return {"gpu": gpu, "problem": {"m": m, "n": n, "k": k}, "kernel": KERNEL | (kernel or {}), **keys}

    return make


@pytest.fixture
def timed(scenario):
    def run(*sizes, timing="detailed", **keys):
        return warpsim.run(scenario(*sizes, **keys), values=None, timing=timing)

    return run
