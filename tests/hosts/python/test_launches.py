"""What a kernel sees of the program's memory, and what its faults say."""

import gc
import linecache
import runpy
import weakref
from types import ModuleType

import numpy as np
import pytest

import warpsim


def test_a_launch_on_cpu_tensors_is_timed_by_source_line(torch, kernels):
    x, y = torch.arange(1000.0), torch.zeros(1000)
    with warpsim.profile() as profile:
        compiled = kernels.increment[(8,)](x, y, 1000)
    assert y.equal(x + 1)
    assert profile.launches[["kernel", "grid", "registers"]].values.tolist() == [
        ["increment", (8, 1, 1), compiled.n_regs]
    ]
    assert "kernels.py:11" in profile[-1].source_lines.index


def test_a_view_reaches_all_its_storage_and_no_further(torch, kernels):
    x, y = torch.arange(256.0), torch.zeros(256)
    with warpsim.profile(timing=None) as profile:
        kernels.increment[(2,)](x[:4], y, 256)
        assert y.equal(x + 1)
        with pytest.raises(warpsim.WarpsimError, match=r"(?s)byte 1024 of argument source, .*kernels\.py:11"):
            kernels.increment[(2,)](x[4:], y, 256)
    assert len(profile.faults) == 1


@pytest.mark.parametrize("l2", ["cold", "warm"])
def test_a_fault_names_the_argument_of_this_launch(torch, kernels, l2):
    small, large = torch.zeros(16), torch.zeros(128)
    with warpsim.profile(timing=None, l2=l2):
        kernels.increment[(1,)](small, large, 16)
        with pytest.raises(warpsim.WarpsimError, match="argument target, which has 64"):
            kernels.increment[(1,)](large, small, 128)


@pytest.mark.parametrize("l2", ["cold", "warm"])
def test_storages_may_overlap_be_resized_and_die(torch, kernels, l2):
    array = np.zeros(256, np.float32)
    whole, tail, y = torch.from_numpy(array), torch.from_numpy(array[128:]), torch.zeros(16)
    with warpsim.profile(timing=None, l2=l2):
        kernels.increment[(1,)](tail, y, 16)
        kernels.increment[(1,)](whole, tail, 128)
        kernels.increment[(2,)](whole, y.resize_(256), 256)
        assert y.tolist() == [1] * 128 + [2] * 128
        storage = weakref.ref(y.untyped_storage())
        del y
        gc.collect()
        assert storage() is None
        kernels.increment[(2,)](whole, whole, 256)
    assert array.tolist() == [1] * 128 + [2] * 128


def test_a_warm_l2_holds_a_tensor_and_a_cold_one_repeats_exactly(torch, kernels):
    cycles = {}
    for l2 in "cold", "warm":
        with warpsim.profile(l2=l2) as profile:
            x = torch.zeros(4096)
            for _ in range(2):
                kernels.increment[(32,)](x, torch.empty(4096), 4096)
        cycles[l2] = profile.launches.cycles.tolist()
    assert cycles["cold"][0] == cycles["cold"][1] > cycles["warm"][1]


def test_a_table_may_be_older_than_the_profile_but_not_outlive_its_tensors(torch, kernels):
    early, y = torch.tensor([3.0, 4.0]), torch.zeros(2)
    table = torch.tensor([early[1:].data_ptr(), 0])
    with warpsim.profile(timing=None):
        kernels.through_table[(1,)](table, y)
        late = torch.full((1 << 24,), 5.0)
        table[1] = late.data_ptr()
        kernels.through_table[(2,)](table, y)
        assert y.tolist() == [4, 5]
        del late
        with pytest.raises(warpsim.WarpsimError, match="out-of-range"):
            kernels.through_table[(2,)](table, y)


@pytest.mark.parametrize("gpu", ["h100", "a100"])
def test_a_descriptor_pads_with_or_without_tma(torch, kernels, gpu):
    from triton.tools.tensor_descriptor import TensorDescriptor

    x, y = torch.arange(96.0).view(8, 12), torch.zeros(16, 16)
    with warpsim.profile(gpu, timing=None):
        kernels.first_tile[(1,)](TensorDescriptor.from_tensor(x, [16, 16], padding="nan"), y)
    assert y[:8, :12].equal(x)
    assert y.isnan().sum() == 256 - 96


def test_a_race_between_blocks_is_a_fault_unless_accepted(torch, kernels):
    y = torch.zeros(1, dtype=torch.int32)
    with (
        warpsim.profile(timing=None),
        pytest.raises(warpsim.WarpsimError, match=r"global-memory race.*argument target"),
    ):
        kernels.last_wins[(4,)](y)
    with warpsim.profile(timing=None, accept_races=["kernels.py:27"]):
        kernels.last_wins[(4,)](y)
    assert y.item() == 3


def test_gluons_shared_memory_is_the_users_to_order(torch, kernels):
    with warpsim.profile(timing=None), pytest.raises(warpsim.WarpsimError, match=r"missing cp\.async wait"):
        kernels.never_waits[(1,)](torch.zeros(128), torch.zeros(128))


def test_a_failed_assertion_gives_its_words(kernels):
    with warpsim.profile(timing=None), pytest.raises(warpsim.WarpsimError, match="n must be positive"):
        kernels.positive[(1,)](-2)


def test_a_cooperative_grid_must_fit_at_once(torch, kernels):
    with warpsim.profile(timing=None), pytest.raises(warpsim.WarpsimError, match="it has 5000, and 2112 fit"):
        kernels.increment[(5000,)](torch.zeros(16), torch.zeros(16), 16, launch_cooperative_grid=True)


@pytest.mark.parametrize("is_saved", [True, False], ids=["file", "cell"])
def test_a_report_quotes_the_kernels_lines(torch, triton, is_saved, tmp_path, monkeypatch):
    """IPython gives a cell a file's name, and puts its text in Python's cache of lines."""
    text, path = "@triton.jit\ndef fill(x):\n    tl.store(x, 7.0)\n", tmp_path / "123.py"
    if is_saved:
        path.write_text(text)
    else:
        monkeypatch.setitem(linecache.cache, str(path), (len(text), None, text.splitlines(True), str(path)))
    exec(compile(text, path, "exec"), names := {"triton": triton, "tl": triton.language, "__name__": "__main__"})
    with warpsim.profile() as profile:
        names["fill"][(1,)](torch.zeros(1))
    assert profile[-1].source_lines.text["123.py:3"] == "tl.store(x, 7.0)"


FILL = "import triton, triton.language as tl\n@triton.jit\ndef fill(x):\n    tl.store(x + 1, 7.0)\n"


def fault_of(kernel, torch):
    with warpsim.profile(timing=None), pytest.raises(warpsim.WarpsimError) as fault:
        kernel[(1,)](torch.zeros(1))
    return str(fault.value)


def test_a_kernel_that_was_copied_to_another_file_is_reported_there(torch, triton, tmp_path):
    for name in ("add.py", "double.py"):
        (tmp_path / name).write_text(FILL)
        assert f"({name}:4)" in fault_of(runpy.run_path(tmp_path / name)["fill"], torch)


def test_so_is_a_function_that_it_calls(torch, triton, tmp_path):
    (path := tmp_path / "main.py").write_text("import triton\n@triton.jit\ndef outer(x):\n    helpers.fill(x)\n")
    for name in ("add.py", "double.py"):
        (tmp_path / name).write_text(FILL.replace("jit", "jit(noinline=True)"))
        vars(helpers := ModuleType("helpers")).update(runpy.run_path(tmp_path / name))
        with warpsim.profile(timing=None):
            compiled = runpy.run_path(path, {"helpers": helpers})["outer"][(1,)](torch.zeros(2))
        assert str(tmp_path / name) in compiled.asm["ptx"]


def test_a_cell_is_named_as_in_ipythons_tracebacks(triton, python, tmp_path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cell = f"{FILL}with warpsim.profile() as profile: fill[(1,)](torch.zeros(2))"
    cells = ["import torch, warpsim", cell, "print(profile[-1].source_lines.text.to_dict())"]
    shell = "import IPython; shell = IPython.InteractiveShell.instance()"
    done = python("-c", f"{shell}\nfor cell in {cells}: shell.run_cell(cell, store_history=True)")
    assert "'Cell In[2]:4': 'tl.store(x + 1, 7.0)'" in done.stdout
