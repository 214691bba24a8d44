"""Compiles the kernels of a folder that build.py made: `python FOLDER/nvcc.py CUTLASS`. It needs only nvcc."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FLAGS = "-std=c++17 -O3 -DNDEBUG --expt-relaxed-constexpr -gencode=arch=compute_90a,code=sm_90a -shared"
SEPARATE_STATICS = "-Xcompiler=-fPIC,-fno-gnu-unique"
MORE_FLAGS = "flags.txt"


def compile_source(source: Path, cutlass: Path) -> None:
    includes = [f"-I{cutlass / 'include'}", f"-I{cutlass / 'tools/util/include'}"]
    flags = [*FLAGS.split(), SEPARATE_STATICS, *includes, *source.with_name(MORE_FLAGS).read_text().splitlines()]
    subprocess.run(["nvcc", *flags, source, "-o", source.with_suffix(".so")], check=False)


def compile_folder(folder: Path, cutlass: Path) -> None:
    """nvcc says why a kernel doesn't compile, and record.py then leaves its cases out."""
    sources = [source for source in folder.glob("*.cu") if not source.with_suffix(".so").exists()]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(compile_source, sources, [cutlass] * len(sources)))


if __name__ == "__main__":
    compile_folder(Path(__file__).parent, Path(sys.argv[1]))
