"""Where PyTorch says that tensors are, and what it says about the GPU."""

import copy
import io
import threading

import numpy as np
import torch


def show(label, *things):
    print("ok", label, *(thing.device if isinstance(thing, torch.Tensor) else thing for thing in things))


host = torch.arange(6.0).view(2, 3)
x = host.cuda()
show(
    "moves",
    host,
    x,
    x.cpu(),
    host.to(0),
    host.to("cuda", torch.half),
    x.to(host),
    host.to(x),
    host.type_as(x),
    x.half(),
)
show("queries", x.is_cuda, x.is_cpu, host.is_cuda, x.get_device(), host.get_device(), x.type(), host.type(x.type()))
show("same or a copy", x.cuda() is x, x.to("cuda:0") is x, host.cpu() is host, x.cpu().data_ptr() == x.data_ptr())
x += 1
x.cpu().zero_()
show("apart", host.sum().item(), x.sum().item(), repr(x), f"{x[0, 1]:.2f}", x.cpu().numpy().tolist())
show("results", x + 1, x.T, x[0], x.max(1).values, torch.cat([x, x]), x * torch.tensor(2.0), x.split(1)[1], x.data)
show("like", torch.ones_like(x), torch.ones_like(x, device="cpu"), torch.ones_like(host, device=0), x.new_zeros(1))
show("copy_", host.clone().copy_(x), x.clone().copy_(host), copy.deepcopy(x), torch.add(x, 1, out=torch.empty_like(x)))
array = np.ones(3)
borrowed = torch.as_tensor(array, device="cuda")
borrowed += 1
show(
    "arrays", borrowed, array.tolist(), torch.tensor(array, device="cuda"), torch.as_tensor(x), torch.tensor([x[0, 0]])
)
show("pinned", host.is_pinned(), host.pin_memory().is_pinned(), torch.empty(2, pin_memory=True).is_pinned())
show(
    "devices", torch.device(0), torch.device("cuda"), torch.accelerator.current_accelerator(), torch.cuda.device_count()
)

with torch.device("cuda"):
    show(
        "within", torch.zeros(1), torch.zeros(1, device="cpu"), torch.nn.Linear(2, 2).weight, torch.get_default_device()
    )
torch.set_default_device("cuda")
show("default", torch.randn(1), torch.tensor([1]), torch.from_numpy(array), host + 1, repr(torch.ones(1)))
torch.set_default_device(None)

layer = torch.nn.Linear(3, 3).cuda()
layer(x).sum().backward()
show("module", layer.weight, layer.weight.grad, layer.state_dict()["bias"], copy.deepcopy(layer).cpu().weight)
with torch.autocast("cuda"):
    y = layer(x)
    show("autocast", y.dtype, y.softmax(0).dtype, y.sum().dtype, y.exp().dtype, (y + y).dtype, (host @ host.T).dtype)
torch.save([x, host], file := io.BytesIO())
for place in None, "cpu", "cuda":
    file.seek(0)
    show(f"loaded to {place}", *torch.load(file, map_location=place))

torch.manual_seed(1)
first = torch.randn(4, device="cuda")
show("the host's numbers", torch.randint(100, (4,)).tolist())
torch.cuda.manual_seed(1)
generator = torch.Generator("cuda").manual_seed(1)
draws = [torch.randn(4, device="cuda", generator=source) for source in (None, generator, generator)]
show("seeds", *map(first.equal, draws), generator.device.type, generator.initial_seed(), torch.Generator().device)

before = torch.cuda.memory_allocated()
torch.cuda.reset_peak_memory_stats()
torch.empty(1000, device="cuda")
show("memory", torch.cuda.max_memory_allocated() - before, torch.cuda.memory_allocated() - before)
gpu = torch.cuda.get_device_properties(x.device)
show("GPU", "NVIDIA H" in torch.cuda.get_device_name(), torch.cuda.get_device_capability(), gpu.multi_processor_count)
show("limits", gpu.max_threads_per_multi_processor, gpu.regs_per_multiprocessor, gpu.shared_memory_per_block_optin)
thread = threading.Thread(target=lambda: show("thread", torch.ones(1, device="cuda"), x))
thread.start()
thread.join()
