"""Programs as users build them, and those that can't run."""

import re
import shutil
import subprocess

import pytest

from tests.hosts.cuda.running import built, needs_nvcc, profiled
from warpsim.errors import WarpsimError

pytestmark = needs_nvcc
HELLO = """
extern "C" int printf(const char*, ...);
#include "beside.h"
namespace { template <int N> __global__ void hello(int n) { printf("%d\\n", N * n); } }
int main(int count, char**) { hello<FACTOR><<<1, 1>>>(count); return cudaDeviceSynchronize(); }
"""
CHILD = "__global__ void child() {} __global__ void parent() { child<<<1, 1>>>(); } int main() { parent<<<1, 1>>>(); }"


@pytest.fixture
def hello(tmp_path):
    (tmp_path / "beside.h").write_text("#define FACTOR 7")
    (tmp_path / "hello.cu").write_text(HELLO)
    return tmp_path / "hello.cu"


def test_a_file_with_any_name_is_built_and_gets_its_arguments(hello, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    odd = hello.rename(tmp_path / 'my $(touch x) "é"; \\.cu')
    profile, status = profiled(odd.name, "a b", "c", flags=["-arch=native"])

    assert (status, capfd.readouterr().out) == (0, "21\n")
    assert list(profile.launches["kernel"]) == ["hello<7>"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["beside.h", odd.name]


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        "-Xlinker --disable-new-dtags,-rpath,{toolkit} --default-stream per-thread --compress-mode=speed",
        "-G -no-compress -arch=sm_80",
    ],
)
def test_builds_that_run(hello, flags, capfd):
    toolkit = subprocess.run(
        "nvcc --dryrun x.cu 2>&1 | sed -n 's/^#$ TOP=//p'", shell=True, capture_output=True, text=True
    )
    program = built(
        hello, hello.parent, "-cudart", "shared", *flags.format(toolkit=toolkit.stdout.strip() + "/lib64").split()
    )
    capfd.readouterr()
    assert (profiled(program).status, capfd.readouterr().out) == (0, "7\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "gpu", "words"),
    [
        ("", "h100", "hello has NVIDIA's CUDA runtime linked into it.*-cudart shared"),
        ("-cudart shared -arch=compute_90 -code=sm_90", "h100", "machine code only.*-arch=sm_90a"),
        ("-cudart shared", "a100", "PTX only for sm_90 and sm_90a, which a100 can't run.*-arch=sm_80"),
    ],
)
def test_builds_that_are_refused(hello, flags, gpu, words):
    profile, status = profiled(built(hello, hello.parent, *flags.split()), gpu=gpu)
    assert (status, len(profile.faults)) == (2, 1)
    assert re.search(words, profile.faults[0])


@pytest.mark.slow
def test_dynamic_parallelism_is_refused(tmp_path):
    (tmp_path / "nested.cu").write_text(CHILD)
    profile, status = profiled(tmp_path / "nested.cu", flags=["-rdc=true"])
    assert (status, ["no dynamic parallelism" in fault for fault in profile.faults]) == (2, [True])


def test_cublas_is_refused_before_the_program_starts(tmp_path):
    (tmp_path / "library.c").write_text("int cublasCreate_v2(void) { return 0; }")
    (tmp_path / "main.c").write_text("int cublasCreate_v2(void); int main(void) { return cublasCreate_v2(); }")
    for arguments in "-shared -fPIC library.c -o libcublas.so.13", "main.c -L. -l:libcublas.so.13 -o main":
        subprocess.run([shutil.which("cc"), *arguments.split()], cwd=tmp_path, check=True)
    with pytest.raises(WarpsimError, match="main uses cuBLAS"):
        profiled(tmp_path / "main")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b'#error "not yet"', r"(?s)could not build.*wrong\.cu:1.*not yet"),
        ("int main() {}".encode("utf-16"), "not UTF-8"),
        pytest.param(b"__global__ void alone() {}", "no main function", marks=pytest.mark.slow),
        pytest.param(b"int other(); int main() { return other(); }", "go in --nvcc", marks=pytest.mark.slow),
    ],
)
def test_a_file_that_cannot_be_built(tmp_path, text, words):
    (tmp_path / "wrong.cu").write_bytes(text)
    with pytest.raises(WarpsimError, match=words):
        profiled(tmp_path / "wrong.cu")
