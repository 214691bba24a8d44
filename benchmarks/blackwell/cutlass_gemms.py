"""Runs CUTLASS's own sm100 and sm120 GEMMs under `warpsim profile`, and compares D with a chain of `warpsim.mma`.

That holds warpsim's reading of descriptors, swizzles and tensor memory to NVIDIA's code. Each takes a minute to build.

    python -m benchmarks.blackwell.cutlass_gemms CUTLASS_FOLDER BUILD_FOLDER [CASE ...]
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import warpsim
from warpsim.isa.atoms import Atom
from warpsim.isa.formats import TF32, Format, to_tf32

SOURCE = Path(__file__).with_name("gemm.cu")
SHAPE = (512, 384, 1024)
FEW_SMS = "base: {}\nsm: {{count: 4}}\n"
"""So that blocks take further tiles by cluster launch control."""
ELEMENTS = {"f16": "half_t", "bf16": "bfloat16_t", "tf32": "tfloat32_t"}


class Case(NamedTuple):
    instruction: str
    tile: tuple[int, int, int]
    cluster: tuple[int, int] = (1, 1)
    schedule: str = "collective::KernelScheduleAuto"
    epilogue: str = "collective::EpilogueScheduleAuto"
    layouts: tuple[str, str, str] = ("Row", "Column", "Row")


TRANSPOSED = ("Column", "Row", "Column")
SPARSE_SCALED = "mma.sp::ordered_metadata.kind::mxf4nvf4.scale_vec::4X.m16n8k128.f32.e2m1.e2m1.f32.ue4m3"
CASES = {
    "paired_nvfp4": Case("tcgen05.mma.m256n128k64.f32.e2m1.e2m1.ue4m3", (256, 128, 256), (2, 2)),
    "transposed_f16": Case(
        "tcgen05.mma.m128n128k16.f32.f16.f16", (128, 128, 64), (2, 2), "KernelTmaWarpSpecialized1SmSm100",
        layouts=TRANSPOSED,
    ),
    "paired_bf16": Case(
        "tcgen05.mma.cta_group::2.m128n128k16.f32.bf16.bf16", (128, 128, 64), (2, 1),
        "KernelTmaWarpSpecialized2SmSm100", "TmaWarpSpecialized2Sm",
    ),
    "transposed_tf32": Case("tcgen05.mma.m64n64k8.f32.tf32.tf32", (64, 64, 32), layouts=TRANSPOSED),
    "mxfp6_mxfp4": Case("tcgen05.mma.m128n192k32.f32.e3m2.e2m1.ue8m0", (128, 192, 128)),
    "sparse_f16": Case(
        "tcgen05.mma.sp.m128n128k32.f32.f16.f16", (128, 128, 64), (1, 1), "KernelSparseTmaWarpSpecialized1SmSm100",
        "TmaWarpSpecialized1Sm",
    ),
    "sparse_paired_nvfp4": Case(
        "tcgen05.mma.sp.m256n128k128.f32.e2m1.e2m1.ue4m3", (256, 128, 256), (2, 1),
        "KernelSparseTmaWarpSpecialized2SmNvf4Sm100", "TmaWarpSpecialized2SmNvf4",
    ),
    "sm120_fp6_fp4": Case("mma.kind::f8f6f4.m16n8k32.f32.e2m3.e2m1.f32", (128, 64, 128)),
    "sm120_nvfp4": Case("mma.kind::mxf4nvf4.scale_vec::4X.m16n8k64.f32.e2m1.e2m1.f32.ue4m3", (128, 128, 128)),
    "sm120_sparse_nvfp4": Case(
        SPARSE_SCALED, (128, 128, 256), (1, 1), "KernelSparseTmaWarpSpecializedNvf4Sm120",
        "SparseTmaWarpSpecializedCooperativeSm120",
    ),
}  # fmt: skip


def macros(case: Case, atom: Atom) -> dict[str, object]:
    def element(kind: Format) -> str:
        name = ELEMENTS.get(kind.name, f"float_{kind}_t")
        family = "nv" if atom.scaling and atom.scaling.format.name == "ue4m3" else "mx"
        return f"{family}_float{kind.bits}_t<{name}>" if atom.scaling else name

    def alignment(kind: Format) -> int:
        return 128 if atom.container_bits > kind.bits else 128 // kind.bits

    return {
        "ARCH_TAG": f"Sm{atom.since}",
        "OP_CLASS": f"OpClass{'BlockScaled' if atom.scaling else ''}{'Sparse' if atom.sparsity else ''}TensorOp",
        **dict(zip(("TILE_M", "TILE_N", "TILE_K", "CLUSTER_M", "CLUSTER_N"), case.tile + case.cluster, strict=True)),
        **dict(zip(("LAYOUT_A", "LAYOUT_B", "LAYOUT_D"), case.layouts, strict=True)),
        "ELEMENT_A": element(atom.a),
        "ELEMENT_B": element(atom.b),
        "ALIGNMENT_A": alignment(atom.a) * (2 if atom.sparsity else 1),
        "ALIGNMENT_B": alignment(atom.b),
        "SCHEDULE": case.schedule,
        "EPILOGUE": case.epilogue,
        "IS_SCALED": int(bool(atom.scaling)),
        "IS_SPARSE": int(bool(atom.sparsity)),
    }


def build(case: Case, atom: Atom, cutlass: Path, target: Path) -> None:
    options = ["-c", "-std=c++17", "-O1", "-DNDEBUG", "--expt-relaxed-constexpr", f"-arch=compute_{atom.since}a"]
    options += [f"-code=compute_{atom.since}a", f"-I{cutlass}/include", f"-I{cutlass}/tools/util/include"]
    options += [f"-D{name}={value}" for name, value in macros(case, atom).items()]
    subprocess.run(["nvcc", *options, str(SOURCE), "-o", str(target)], check=True)


def operands(atom: Atom) -> dict[str, np.ndarray]:
    m, n, k = SHAPE
    random = np.random.default_rng(0)
    given = {"a": 2 * random.standard_normal((m, k)), "b": 2 * random.standard_normal((k, n))}
    if atom.sparsity:
        atom.sparsity.prune(given["a"])
    given = {"a": given["a"].astype(atom.a.dtype), "b": given["b"].astype(atom.b.dtype)}
    if atom.a == TF32:  # TMA would round them
        given = {name: to_tf32(x.view(np.uint32), "truncate").view(x.dtype) for name, x in given.items()}
    if atom.scaling:
        count = k // atom.shape.k * atom.scaling.per_row
        for name, shape in {"scale_a": (m, count), "scale_b": (count, n)}.items():
            given[name] = np.exp2(random.uniform(-4, 4, shape)).astype(atom.scaling.format.dtype)
    return given


def packed(matrix: np.ndarray, element: Format) -> bytes:
    bits = np.unpackbits(np.ascontiguousarray(matrix).view(np.uint8), bitorder="little")
    return np.packbits(bits.reshape(matrix.size, -1)[:, : element.bits], bitorder="little").tobytes()


def in_chunks(scales: np.ndarray) -> bytes:
    """Sm1xxBlockScaledConfig: 512 bytes hold four scales of each of 128 rows."""
    return scales.reshape(len(scales) // 128, 4, 32, -1, 4).transpose(0, 3, 2, 1, 4).tobytes()


def expected(atom: Atom, gpu: str, given: dict[str, np.ndarray]) -> np.ndarray:
    m, n, k = atom.shape
    steps = SHAPE[2] // atom.shape.k
    tiles = {
        name: x.reshape(len(x) // m, 1, m, steps, -1).transpose(3, 0, 1, 2, 4)
        if name.endswith("a")
        else x.reshape(steps, -1, x.shape[1] // n, n).swapaxes(1, 2)
        for name, x in given.items()
    }
    d = np.zeros((m, n), np.float32)
    for step in range(SHAPE[2] // k):
        d = warpsim.mma(atom, c=d, gpu=gpu, **{name: x[step] for name, x in tiles.items()})
    return d.swapaxes(1, 2).reshape(SHAPE[:2])


def profile(program: Path, gpu: str, *options: str) -> None:
    """On the operands in its folder."""
    folder = program.parent
    (folder / "gpu.yaml").write_text(FEW_SMS.format(gpu))
    (folder / "empty.cu").write_text("")
    command = [sys.executable, "-m", "warpsim", "profile", "--gpu", "gpu.yaml", "--nvcc", program.name, "empty.cu"]
    subprocess.run([*command, *options, "--", *map(str, SHAPE), "."], cwd=folder, check=True)


def differences(name: str, cutlass: Path, folder: Path) -> int:
    case, atom = CASES[name], warpsim.atom(CASES[name].instruction)
    gpu = "b200" if atom.op == "tcgen05" else "rtx5090"
    given = operands(atom)
    program = folder / f"{name}.o"
    if not program.exists():
        build(case, atom, cutlass, program)
    for (operand, x), layout in zip(given.items(), (*case.layouts[:2], "Row", "Column"), strict=False):
        rows = x if layout == "Row" else x.T
        (folder / operand).write_bytes(in_chunks(rows) if "scale" in operand else packed(rows, getattr(atom, operand)))
    profile(program, gpu)
    d = np.fromfile(folder / "d", np.uint32).reshape(SHAPE[:2], order="C" if case.layouts[2] == "Row" else "F")
    return np.count_nonzero(d != expected(atom, gpu, given).view(np.uint32))


def compare_all(description: str | None, cases: list[str], differences: Callable[[str, Path, Path], int]) -> None:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cutlass", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=cases)
    args = parser.parse_args()
    args.folder.mkdir(exist_ok=True)
    wrong = {name: differences(name, args.cutlass, args.folder.absolute()) for name in args.cases}
    for name, count in wrong.items():
        print(f"{name}: {count} of {SHAPE[0] * SHAPE[1]} elements differ")
    sys.exit(any(wrong.values()))


if __name__ == "__main__":
    compare_all(__doc__, list(CASES), differences)
