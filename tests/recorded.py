"""The GEMMs recorded on an H100 or an H200, and the operands behind them. See data/README.md."""

import functools
import hashlib
import json
from pathlib import Path

import ml_dtypes
import numpy as np

DTYPES = {
    "f64": np.float64, "f32": np.float32, "tf32": np.float32, "f16": np.float16,
    "bf16": ml_dtypes.bfloat16, "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2,
    "s4": np.int8, "u4": np.uint8, "s8": np.int8, "s32": np.int32,
}  # fmt: skip


def hashes(seed: int, count: int) -> np.ndarray:
    x = (np.arange(count, dtype=np.uint64) + np.uint64(seed << 32)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return x ^ (x >> np.uint64(31))


def matrix(seed: int, shape: tuple[int, ...], type_name: str) -> np.ndarray:
    """Integers of up to 8 bits, or floats in (-2, 2) spread over several binades."""
    bits = hashes(seed, int(np.prod(shape))).reshape(shape)
    if type_name in ("s4", "u4"):
        return ((bits >> np.uint64(60)).astype(np.int32) - 8 * (type_name == "s4")).astype(DTYPES[type_name])
    if type_name in ("s8", "s32"):
        return ((bits >> np.uint64(56)).astype(np.int32) - 128).astype(DTYPES[type_name])
    unit = (bits >> np.uint64(11)).astype(np.float64) / 2.0**52 - 1.0
    values = np.ldexp(unit, 1 - (bits & np.uint64(3)).astype(np.int32))
    if type_name == "f64":
        return values
    single = values.astype(np.float32)
    if type_name == "tf32":
        return (single.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)
    return single.astype(DTYPES[type_name])


def operands(scenario: dict, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Logical A (m, k), B (k, n) and C (m, n), with a leading batch axis when batch > 1. B has one for groups."""
    problem, types = scenario["problem"], scenario["types"]
    m, n, k = problem["m"], problem["n"], problem["k"]
    batch = (problem["batch"],) if problem.get("batch", 1) > 1 else ()
    groups = (len(scenario["groups"]),) if "groups" in scenario else ()
    return (
        matrix(3 * seed, (*batch, m, k), types["a"]),
        matrix(3 * seed + 1, (*batch, *groups, k, n), types["b"]),
        matrix(3 * seed + 2, (*batch, m, n), types["c"]),
    )


def fused_operands(scenario: dict, seed: int, specials: bool = False) -> dict[str, np.ndarray]:
    """With the scenario's bias and scales, and a sparse A pruned, by the names that `warpsim.run` gives them."""
    found = dict(zip("abc", operands(scenario, seed), strict=True))
    found["a"] = (found["a"].astype(np.float32) / 4).astype(found["a"].dtype)  # so that activations don't saturate
    found |= broadcasts(scenario, seed)
    for number, array in enumerate(found.values() if specials else ()):
        if array.size > 1 and array.dtype.kind not in "iu":
            places = hashes(100 + number, 6) % np.uint64(array.size)
            array.flat[places] = np.array([np.nan, np.inf, -np.inf, -0.0, 448, -448], np.float32).astype(array.dtype)
    if "sparsity" in scenario:
        prune(found["a"], scenario["sparsity"])
    return found


def scaled_mm_operands(scenario: dict, seed: int) -> dict[str, np.ndarray]:
    """Scales are positive and finite, as quantisers make them. With an odd seed, the other operands have NaNs."""
    found = fused_operands(scenario, seed, specials=bool(seed % 2))
    del found["c"]
    return found | {name: abs(x) for name, x in broadcasts(scenario, seed).items() if name != "bias"}


def broadcasts(scenario: dict, seed: int) -> dict[str, np.ndarray]:
    (m, n, k), found = (scenario["problem"][side] for side in "mnk"), {}
    if element := scenario["types"].get("bias"):
        found["bias"] = matrix(seed + 50, (1, n) if scenario["epilogue"]["bias"] == "per_col" else (m, 1), element)
    for number, (name, kind) in enumerate(scenario.get("scales", {}).items()):
        rows, blocks = (m if name == "a" else n), -(-k // 128)
        shapes = {"tensorwise": (1, 1), "rowwise": (rows, 1), "1x128": (rows, blocks)}
        scales = matrix(seed + 60 + number, shapes.get(kind, (-(-rows // 128), blocks)), "f32")
        found[f"scale_{name}"] = scales if name == "a" else np.ascontiguousarray(scales.T)
    if given := scenario.get("quantization"):
        for number, name in enumerate(["scale_b", "zero_b"][: 1 + given["zeros"]]):
            found[name] = matrix(seed + 70 + number, (-(-k // given["group_size"]), n), scenario["types"]["a"])
    return found


def prune(a: np.ndarray, pattern: str) -> None:
    """In place. Most chunks keep all that they may, and some keep less or nothing."""
    masks = (
        [0b0011, 0b0101, 0b1001, 0b0110, 0b1010, 0b1100] * 3 + [0, 1, 2, 4, 8] if pattern == "2:4" else [1, 2, 1, 2, 0]
    )
    chunks = a.reshape(-1, int(pattern[-1]))
    chosen = np.resize(np.array(masks)[hashes(7, 100_003) % np.uint64(len(masks))], len(chunks))
    chunks[((chosen[:, None] >> np.arange(chunks.shape[1])) & 1) == 0] = 0


def digest(d: np.ndarray) -> str:
    """SHA-256 of the output's bytes in row-major order."""
    return hashlib.sha256(np.ascontiguousarray(d).tobytes()).hexdigest()


DATA = Path(__file__).parent / "data"


def json_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@functools.cache
def cases(name):
    """The lines of gemm/NAME.jsonl."""
    return json_lines(DATA / "gemm" / f"{name}.jsonl")


@functools.cache
def cutlass_table(name):
    return json.loads((DATA / "cutlass" / f"{name}.json").read_text())


def _kernel(case):
    scenario = case["scenario"]
    return json.dumps([scenario["types"], scenario["layouts"], scenario["kernel"] | {"split_k": 1}], sort_keys=True)


@functools.cache
def _held_out_kernels():
    return list(dict.fromkeys(map(_kernel, cases("timings"))))[3::4]


def held_out(case):
    """Every fourth kernel of timings.jsonl. No parameter or schedule is fitted to these."""
    return _kernel(case) in _held_out_kernels()
