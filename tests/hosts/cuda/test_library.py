"""The stand-in libraries, driven through ctypes, which needs no nvcc."""

import re
import signal
import sys

import pytest

from tests.hosts.cuda.running import needs_cc, profiled
from warpsim.errors import WarpsimError
from warpsim.execute.sanitizer.kinds import Fault
from warpsim.hosts.cuda import libraries
from warpsim.hosts.cuda.status import ERRORS, Status
from warpsim.runtime.memory import GlobalMemory

pytestmark = needs_cc
START = '''
from ctypes import *
runtime, old, driver = CDLL("libcudart.so.13"), CDLL("libcudart.so.12"), CDLL("libcuda.so.1")
PTX = b""".version 8.0
.target sm_80
.address_size 64
.entry double(.param .u64 x) {
  .reg .b32 %r; .reg .b64 %p;
  ld.param.u64 %p, [x]; ld.global.u32 %r, [%p]; add.u32 %r, %r, %r; st.global.u32 [%p], %r; ret;
}"""
def made(call, *arguments):
    assert call(byref(handle := c_void_p()), *arguments) == 0
    return handle
def launch(pointer, threads=1, ptx=PTX):
    kernel = made(driver.cuModuleGetFunction, made(driver.cuModuleLoadData, ptx), b"double")
    return driver.cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, None, (c_void_p * 1)(addressof(pointer)), None)
'''


def script(text, **options):
    return profiled(sys.executable, "-u", "-c", START + text, **options)


def test_pinned_memory_is_the_kernels_and_events_read_simulated_time(capfd):
    profile, status = script(
        """
x, start, end = made(runtime.cudaMallocHost, 4), made(runtime.cudaEventCreate), made(old.cudaEventCreate)
c_int.from_address(x.value).value = 21
runtime.cudaEventRecord(start, None), launch(x), runtime.cudaEventRecord(end, None)
runtime.cudaEventElapsedTime(byref(milliseconds := c_float()), start, end)
print(c_int.from_address(x.value).value, milliseconds.value)
""",
        timing="detailed",
    )
    value, milliseconds = capfd.readouterr().out.split()

    assert (status, value) == (0, "42")
    assert float(milliseconds) == pytest.approx(1e3 * profile.launches["seconds"].iloc[0])


def test_the_host_crashes_on_device_memory_and_keeps_its_launches():
    profile, status = script("""
x = made(runtime.cudaMalloc, 4)
runtime.cudaMemset(x, 0, 4), launch(x)
c_int.from_address(x.value).value
""")
    assert (status, len(profile)) == (128 + signal.SIGSEGV, 1)
    assert "crashed on a device pointer, to byte 0 of allocation 1 (cudaMalloc)" in profile.notes[1]


@pytest.mark.parametrize("crash", ["c_int.from_address(8).value", "import os; os.kill(os.getpid(), 11); input()"])
def test_another_crash_is_not_blamed_on_device_memory(crash):
    profile, status = script(f"made(runtime.cudaMalloc, 4)\n{crash}")
    assert status == 128 + signal.SIGSEGV
    assert "device pointer" not in " ".join(profile.notes)


@pytest.mark.parametrize(
    ("before", "fault", "error"),
    [
        ("", "uninitialised read.*allocation 1 .cudaMalloc.", 719),
        ("runtime.cudaMemcpy(x, made(runtime.cudaMalloc, 4), 4, 3)", "uninitialised read", 719),
        ("runtime.cudaFree(x)", "the address is in allocation 1 .cudaMalloc., which the program has freed\n", 700),
        ("x = c_void_p(made(runtime.cudaMalloc, 8).value + 1)", "misaligned", 716),
        ("x = c_void_p(addressof(own := c_int()))", "the address is in the host's ordinary memory", 700),
    ],
)
def test_memory_that_a_kernel_may_not_read(before, fault, error, capfd):
    profile, status = script(f"x = made(runtime.cudaMalloc, 4)\n{before}\nprint(launch(x), driver.cuCtxSynchronize())")

    assert (status, capfd.readouterr().out) == (2, f"0 {error}\n")
    assert len(profile.faults) == 1
    assert re.search(fault, profile.faults[0])


def test_a_faults_status_does_not_depend_on_its_words(capfd, monkeypatch):
    monkeypatch.setattr(Fault.OUT_OF_RANGE, "cause", "reworded")
    profile, _ = script("runtime.cudaFree(None), launch(c_void_p()), print(driver.cuCtxSynchronize())")

    assert "reworded" in profile.faults[0]
    assert capfd.readouterr().out == "700\n"


@pytest.mark.parametrize(
    ("call", "why"),
    [
        ("cudaMemcpy(host, x, 8, 2)", "its source needs 8 bytes of allocation 1 (cudaMalloc), which has 4"),
        ("cudaMemset(x, 0, 5)", "its destination needs 5 bytes of allocation 1 (cudaMalloc), which has 4"),
        (
            "cudaMemcpy(host, x, 4, 1)",
            "its destination must be on the device, but points to the host's ordinary memory",
        ),
        ("cudaMemcpy(host, None, 4, 2)", "its source must be on the device, but points to no allocation"),
        ("cudaFree(c_void_p(x.value + 2))", "it cannot free a pointer to byte 2 of allocation 1 (cudaMalloc)"),
    ],
)
def test_a_call_with_a_bad_pointer_says_what_is_wrong(call, why):
    profile, _ = script(f"x, host = made(runtime.cudaMalloc, 4), create_string_buffer(8)\nruntime.{call}")
    assert profile.notes == [f"{call.partition('(')[0]} failed with cudaErrorInvalidValue: {why}."]


def test_each_call_that_fails_gets_one_note():
    profile, status = script("""
x = made(runtime.cudaMalloc, 4)
launch(x, 2048), launch(x, 4096), runtime.cudaFree(x), runtime.cudaFree(x)
""")
    assert status == 0
    assert profile.notes == [
        "cuLaunchKernel failed with CUDA_ERROR_INVALID_VALUE: double<<<(1, 1, 1), (2048, 1, 1), 0>>> did not run, "
        "since it needs 1 to 1024 threads in a block.",
        "cudaFree failed with cudaErrorInvalidValue: it cannot free a pointer to allocation 1 (cudaMalloc), "
        "which the program has freed.",
    ]


def test_every_status_has_a_name():
    assert [status for status in Status if not ERRORS[status].runtime] == []


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("runtime.cudaCreateTextureObject()", "cudaCreateTextureObject, which warpsim doesn't have: textures"),
        ("driver.cuMemcpyAtoD_v2_ptds()", "cuMemcpyAtoD_v2, which warpsim doesn't have"),
        ("made(driver.cuModuleLoadData, b'\\x7fELF\\x02')", "nvcc -arch=sm_90a"),
        ("launch(c_void_p(), ptx=PTX.replace(b'add.u32', b'wobble'))", "cannot run double: PTX line 6"),
        ("launch(c_void_p(), ptx=PTX.replace(b'sm_80', b'sm_100'))", "the PTX is for sm_100"),
    ],
)
def test_what_is_refused_stops_the_program_with_one_message(call, words, capfd):
    profile, status = script(f"runtime.cudaFree(None); print('before'); {call}; print('after')")

    assert (status, *capfd.readouterr()) == (2, "before\n", "")
    assert [words in fault for fault in profile.faults] == [True]


def test_each_runtime_has_its_own_struct_and_each_gpu_its_own_figures(capfd):
    """By offsetof, multiProcessorCount is at 388 in CUDA 12's cudaDeviceProp and at 384 in 13's."""
    script(
        """
for call, offset in (old.cudaGetDeviceProperties_v2, 388), (runtime.cudaGetDeviceProperties, 384):
    call(properties := create_string_buffer(1100), 0)
    print(properties.value.decode(), c_int.from_buffer(properties, offset).value)
print(runtime.cudaMalloc(byref(c_void_p()), c_size_t(17 << 30)))
""",
        gpu="t4",
    )
    assert capfd.readouterr().out == "NVIDIA T4 40\nNVIDIA T4 40\n2\n"


def test_a_script_may_start_several_programs_with_its_own_library_path(tmp_path):
    (tmp_path / "one.py").write_text(START + "launch(made(runtime.cudaMallocManaged, 4, 1))")
    profile, status = profiled(
        "sh", "-c", 'export LD_LIBRARY_PATH=; "$0" "$1" & "$0" "$1"; wait', sys.executable, tmp_path / "one.py"
    )
    assert (status, len(profile)) == (0, 2)


def test_other_programs_need_no_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", "absent")
    monkeypatch.setattr(libraries.store, "folder", lambda: tmp_path / "compiled")

    assert profiled("true").status == 0
    with pytest.raises(WarpsimError, match="needs a C compiler"):
        profiled("program.cu")


def test_an_allocation_beyond_this_computer_is_refused(monkeypatch):
    def exhausted(*_, **__):
        raise MemoryError

    monkeypatch.setattr(GlobalMemory, "attach", exhausted)
    profile, status = script("made(runtime.cudaMalloc, 4)")
    assert (status, ["too little memory" in fault for fault in profile.faults]) == (2, [True])
