"""What `tests/data/scripts/placement.py`, which was run on a GPU, leaves out."""

import pytest

import warpsim


@pytest.fixture
def profile(torch):
    with warpsim.profile(timing=None) as profile:
        yield profile


def test_there_is_one_gpu(torch, profile):
    with pytest.raises(warpsim.WarpsimError, match="no cuda:1"):
        torch.zeros(1, device="cuda:1")


def test_the_summary_of_memory_and_pytorchs_profiler_work(torch, profile, capfd):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as recorded:
        x = torch.ones(1 << 20, device="cuda")
    assert "aten::ones" in recorded.key_averages().table()
    assert "Failed" not in capfd.readouterr().err
    assert torch.get_device_module().memory_allocated() >= x.nbytes
    assert "Allocated memory" in torch.cuda.memory_summary()


def test_what_scripts_call_for_nsight_does_nothing(torch, profile):
    with torch.autograd.profiler.emit_nvtx():
        assert torch.cuda.cudart().cudaProfilerStart() == torch.cuda.cudart().cudaProfilerStop() == 0
    with torch.cuda.Stream() as stream:
        assert torch._C._cuda_getCurrentRawStream(0) == stream.cuda_stream


def test_the_properties_are_those_that_an_h100_gives_cuda(torch, profile):
    found = torch.cuda.get_device_properties(0)
    assert (found.multi_processor_count, found.memory_clock_rate, len(str(found.uuid))) == (132, 2_619_000, 36)


def test_the_old_types_make_tensors_on_the_gpu(torch, profile):
    x = torch.cuda.LongTensor([1, 2])
    assert (x.is_cuda, x.dtype, x.tolist(), torch.cuda.FloatTensor(2, 3).shape) == (True, torch.int64, [1, 2], (2, 3))
    assert isinstance(x.cpu().type(torch.cuda.HalfTensor), torch.cuda.HalfTensor)
    assert not isinstance(x.cpu(), torch.cuda.LongTensor)


def test_integers_have_a_histogram_and_data_parallel_has_one_gpu(torch, profile):
    counts = torch.histc(torch.tensor([0, 2, 2], device="cuda"), bins=3, min=0, max=2)
    assert (counts.is_cuda, counts.dtype, counts.tolist()) == (True, torch.int64, [1, 0, 2])
    doubled = torch.nn.DataParallel(torch.nn.Identity())(torch.ones(2)) * 2
    assert (doubled.is_cuda, doubled.tolist()) == (True, [2, 2])


def test_a_gradient_is_where_its_tensor_is(torch, profile):
    host, seen = torch.ones(3, requires_grad=True), []
    moved = host.cuda()
    moved.register_hook(lambda gradient: seen.append(gradient.device.type))
    (moved * moved).sum().backward()
    assert (seen, host.grad.device.type, host.grad.tolist()) == (["cuda"], "cpu", [2, 2, 2])
    x = torch.ones(2, 3, device="cuda")
    assert torch.func.vmap(torch.func.grad(lambda row: row.square().sum()))(x).tolist() == [[2] * 3] * 2
    assert x.to_sparse().to_dense().is_cuda


def test_a_product_of_halves_has_a_gradient_and_may_be_widened(torch, profile):
    a, b = torch.full((8, 4096), 1.0, dtype=torch.half, device="cuda"), torch.ones(4096, 8, device="cuda").half()
    a[:, 0] = 2
    (a.requires_grad_() @ b).sum().backward()
    assert a.grad.unique().tolist() == [8]
    assert torch.mm(a.detach(), b, out_dtype=torch.float32).unique().tolist() == [4097]


def test_attention_runs_with_a_back_end_that_the_cpu_lacks(torch, profile):
    from torch.nn.attention import SDPBackend, sdpa_kernel

    x = torch.ones(1, 1, 4, 8, device="cuda")
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        torch.testing.assert_close(torch.nn.functional.scaled_dot_product_attention(x, x, x), x)


def test_a_graph_draws_new_numbers_and_refuses_to_wait_for_the_gpu(torch, profile):
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        noise = torch.rand(4, device="cuda")
    draws = [graph.replay() or noise.tolist() for _ in range(2)]
    assert draws[0] != draws[1]
    with pytest.raises(warpsim.WarpsimError, match="not permitted"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        noise.sum().item()


@pytest.mark.slow
def test_torch_compile_is_off_only_inside_and_says_so(torch, kernels):
    def twice(x):
        kernels.increment[(1,)](x, x, 16)
        return x + 1

    graphs = []
    with warpsim.profile(timing=None) as profile:
        assert torch.compile(twice, fullgraph=True)(torch.zeros(16, device="cuda")).tolist() == [2] * 16
    assert len(profile) == 1
    assert any("torch.compile" in note for note in profile.notes)
    torch.compile(lambda x: x + 1, backend=lambda graph, inputs: graphs.append(graph) or graph)(torch.zeros(1))
    assert len(graphs) == 1
