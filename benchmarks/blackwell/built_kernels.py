"""Compiles the CUTLASS types that warpsim prints for its sm100 and sm120 kernels, runs them under `warpsim profile`,
and compares their D with the built kernels' on both value paths. Each takes about a minute to build.

    python -m benchmarks.blackwell.built_kernels CUTLASS_FOLDER BUILD_FOLDER [CASE ...]
"""

import subprocess
from pathlib import Path

import numpy as np

import warpsim
from benchmarks.blackwell.cutlass_gemms import SHAPE, SOURCE, compare_all, in_chunks, packed, profile
from warpsim.explore.cutlass.source import cutlass_type
from warpsim.isa.formats import FORMATS
from warpsim.scenario.broadcasts import broadcast_format, broadcast_shapes

WITH_C, WITHOUT_C = {"epilogue": {"alpha": 0.7, "beta": 1.3}}, {"epilogue": {"alpha": -0.7}}
F32_OUT = {"a": "bf16", "c": "f32"}
NVFP4 = {"types": {"a": "e2m1", "c": "f32"}, "scales": "nvfp4"}
MXFP8 = {"types": {"a": "e4m3", "c": "f32"}, "scales": "mx"}
SMALL = {"kernel": {"threadblock": "128x128x128", "cta_group": 1}}


def fused(beta: float, activation: str, bias: str | bool = False) -> dict[str, object]:
    """Alpha brings the sums to where the activations bend."""
    return {"epilogue": {"alpha": 0.007, "beta": beta, "activation": activation, "bias": bias}}


CASES = {
    "plain": {"types": F32_OUT, "kernel": {"threadblock": "128x128x64", "cta_group": 1}} | WITH_C,
    "paired": {"kernel": {"threadblock": "128x256x64", "cta_group": 2}, "layouts": "ntn"} | WITH_C,
    "direct": {"types": F32_OUT, "kernel": {"threadblock": "128x128x64", "cta_group": 1, "stages": 7}} | WITH_C,
    "nvfp4": NVFP4 | {"kernel": {"threadblock": "128x256x256", "cta_group": 2}} | WITHOUT_C,
    "sm120_nvfp4": NVFP4 | {"gpu": "rtx5090"} | WITH_C,
    "sm120_mxfp4": {"gpu": "rtx5090", "types": {"a": "e2m1", "c": "bf16"}, "scales": "mx"} | WITHOUT_C,
    "mxfp8_relu": MXFP8 | {"kernel": {"threadblock": "128x192x128", "cta_group": 2}} | fused(0.013, "relu"),
    "bias_gelu": {"types": F32_OUT} | SMALL | fused(0.013, "gelu", "per_col"),
    "bias_silu": {"types": F32_OUT} | SMALL | fused(0, "silu", "per_row"),
    "rowwise": MXFP8 | {"scales": "rowwise"} | SMALL | fused(0.013, "identity", "per_col"),
    "sm120_mxfp8": MXFP8 | {"gpu": "rtx5090"} | fused(0.013, "gelu_tanh", "per_col"),
}


def build(scenario: warpsim.Scenario, cutlass: Path, target: Path) -> None:
    header = target.with_suffix(".h")
    target_gpu = "compute_100a" if scenario.gpu == "b200" else "compute_120a"
    header.write_text(cutlass_type(scenario))
    scales = scenario.scales
    macros = {"PRINTED": f'"{header}"', "IS_SPARSE": 0, "HAS_BIAS": int(scenario.epilogue.bias_beside_c)}
    macros |= {"IS_SCALED": int(bool(scales and scales.depth)), "IS_ROWWISE": int(bool(scales and not scales.depth))}
    macros |= {"ALPHA": f"{scenario.epilogue.alpha}f", "BETA": f"{scenario.epilogue.beta}f"}
    options = ["-c", "-std=c++17", "-O1", "-DNDEBUG", "--expt-relaxed-constexpr", f"-arch={target_gpu}"]
    options += [f"-code={target_gpu}", f"-I{cutlass}/include", f"-I{cutlass}/tools/util/include"]
    options += [f"-D{name}={value}" for name, value in macros.items()]
    subprocess.run(["nvcc", *options, str(SOURCE), "-o", str(target)], check=True)


def operands(scenario: warpsim.Scenario) -> dict[str, np.ndarray]:
    m, n, k = SHAPE
    random = np.random.default_rng(0)
    given = {}
    for name, shape in {"a": (m, k), "b": (k, n), "c": (m, n)}.items():
        spread = 100 if name == "c" else 2
        given[name] = (spread * random.standard_normal(shape)).astype(FORMATS[getattr(scenario.types, name)].dtype)
    for name, shape in broadcast_shapes(scenario).items():
        given[name] = np.exp2(random.uniform(-2, 2, shape)).astype(broadcast_format(scenario, name).dtype)
    given["a"][0] = 0  # which shows the sign of a zero
    return given


def differences(name: str, cutlass: Path, folder: Path) -> int:
    asked = {"gpu": "b200", "problem": "x".join(map(str, SHAPE))} | CASES[name]
    scenario = warpsim.run(asked, values=None, timing=None).scenario
    program = folder / f"{name}.o"
    if not program.exists():
        build(scenario, cutlass, program)
    for operand, x in (given := operands(scenario)).items():
        rows = x if getattr(scenario.layouts, operand, "row" if operand == "scale_a" else "col") == "row" else x.T
        if x.dtype == np.float32:
            data = rows.tobytes()
        else:
            data = in_chunks(rows) if "scale" in operand else packed(rows, FORMATS[getattr(scenario.types, operand)])
        (folder / operand).write_bytes(data)
    profile(program, scenario.gpu)
    bits = f"u{given['c'].itemsize}"
    d = np.fromfile(folder / "d", bits).reshape(SHAPE[:2], order="C" if scenario.layouts.c == "row" else "F")
    built = [warpsim.run(asked, values=values, timing=None, **given).output for values in ("matrix", "lanes")]
    return np.count_nonzero(np.any([d != output.view(bits) for output in built], axis=0))


if __name__ == "__main__":
    compare_all(__doc__, list(CASES), differences)
