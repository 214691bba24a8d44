"""`warpsim.profile` changes Triton and PyTorch only while it lasts."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import warpsim


def attributes(torch, triton):
    owners = [module for name, module in sys.modules.items() if name.startswith(("torch.cuda", "torch.accelerator"))]
    owners += [torch, torch.version, torch.autograd, torch.Tensor, threading.Thread, triton.testing]
    owners += [triton.runtime.driver, triton.runtime.Autotuner, triton.compiler.CompiledKernel]
    found = {(id(owner), name): value for owner in owners for name, value in vars(owner).items()}
    return found | {"code": triton.testing.do_bench.__code__, "modes": torch._C._len_torch_function_stack()}


def test_all_is_put_back_after_an_error(torch, triton, kernels):
    with warpsim.profile():
        pass
    before = attributes(torch, triton)
    with pytest.raises(ZeroDivisionError), warpsim.profile(timing=None):
        torch.set_default_device("cuda")
        x = torch.zeros(16)
        compiled = kernels.increment[(1,)](x, x, 16)
        raise ZeroDivisionError
    after = attributes(torch, triton)
    assert [key for key in before if after[key] is not before[key]] == []
    assert (x.is_cuda, torch.zeros(1).is_cuda, compiled.module) == (False, False, None)
    with warpsim.profile():
        assert x.is_cuda


def test_each_gpu_gets_its_own_code_and_the_innermost_profile_the_launch(torch, triton, kernels):
    def launch():
        limits = triton.compiler.compiler.max_shared_mem(triton.runtime.driver.active.get_current_device())
        return kernels.increment[(1,)](x, x, 16).metadata.target.arch, torch.cuda.get_device_capability(), limits

    x = torch.zeros(16)
    with warpsim.profile("h100", timing=None) as outer:
        assert launch() == (90, (9, 0), 227 << 10)
        with warpsim.profile("a100", timing=None) as inner:
            assert launch() == (80, (8, 0), 163 << 10)
        assert launch() == (90, (9, 0), 227 << 10)
    assert (len(outer), len(inner)) == (2, 1)


def test_threads_share_a_profile_or_have_their_own(torch, kernels):
    def launch(times):
        x = torch.zeros(16, device="cuda")
        for _ in range(times):
            kernels.increment[(1,)](x, x, 16)
        return x[0].item()

    def alone(times):
        with warpsim.profile(timing=None) as own:
            together.wait(60)
            launch(times)
            together.wait(60)
        return len(own)

    with warpsim.profile(timing=None) as profile, ThreadPoolExecutor(2) as pool:
        assert list(pool.map(launch, [3, 4])) == [3, 4]
    assert len(profile) == 7
    together = threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(alone, [1, 2])) == [1, 2]


def test_an_old_triton_is_refused_and_nothing_stays_patched(torch, triton, monkeypatch):
    monkeypatch.setattr(triton, "__version__", "3.5.1")
    is_available = torch.cuda.is_available
    with (
        pytest.raises(warpsim.WarpsimError, match=r"needs Triton 3\.6 or later, and this is 3\.5\.1"),
        warpsim.profile(),
    ):
        pass
    assert torch.cuda.is_available is is_available


def test_the_interpreter_is_off(triton, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    with warpsim.profile():
        assert not triton.knobs.runtime.interpret
    assert triton.knobs.runtime.interpret
