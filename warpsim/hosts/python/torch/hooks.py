"""All that is changed in PyTorch."""

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
import torch.nn.attention
from torch.autograd.function import BackwardCFunction
from torch.utils import checkpoint
from torch.utils._pytree import tree_map_only

from warpsim.hosts.python.patches import Patches
from warpsim.hosts.python.session import current, is_open
from warpsim.hosts.python.torch import custom_ops, graphs, queries, random, streams, tensor_types
from warpsim.hosts.python.torch.mode import in_this_thread
from warpsim.hosts.python.torch.placement import names_the_gpu, on_gpu, place_on_gpu, tensors_in

NOT_COMPILED = (
    "torch.compile was off, so its functions ran eagerly: their own Triton kernels are simulated, "
    "but not the kernels that it would have generated."
)

Function = Callable[..., Any]


def install(patches: Patches) -> None:
    for part in (queries, streams, graphs, random, custom_ops, tensor_types):
        part.install(patches)
    patches.wrap(threading.Thread, "_bootstrap_inner", _simulating)
    patches.wrap(torch.autograd, "_engine_run_backward", _run_backward)
    for name in {"apply", "apply_boxed"} & vars(BackwardCFunction).keys():
        patches.wrap(BackwardCFunction, name, _custom_backward)
    patches.wrap(torch.nn.attention, "_sdpa_kernel", _any_attention)
    patches.enter_context(mock.patch.dict(checkpoint._allowed_determinism_checks_to_fns, default=_saved_tensor))
    patches.wrap(torch.autograd.profiler.profile, "__init__", _profile_the_cpu)
    patches.wrap(torch.storage, "_to", _storage_to)
    patches.wrap(torch.serialization, "location_tag", _location)
    patches.set(torch.nn.DataParallel, scatter=_to_the_one_gpu)
    _keep_eager(patches)
    patches.callback(_restore_default_device, torch.get_default_device())


def _simulating(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    with in_this_thread():
        return original(*args, **kwargs)


_backward = threading.local()


def _run_backward(original: Function, outputs: tuple, /, *args: Any, **kwargs: Any) -> Any:
    """The GPU's autocast, which the mode may have turned into the CPU's, is not for a backward pass."""
    outer = getattr(_backward, "on_gpu", False)
    _backward.on_gpu = any(map(on_gpu, tensors_in(outputs)))
    try:
        with in_this_thread(), torch.autocast("cpu", enabled=False):
            return original(outputs, *args, **kwargs)
    finally:
        _backward.on_gpu = outer


def _custom_backward(original: Function, node: Any, /, *gradients: Any) -> Any:
    """The engine makes gradients where no mode sees it."""
    if getattr(_backward, "on_gpu", False):
        for gradient in tensors_in(gradients):
            place_on_gpu(gradient)
    return original(node, *gradients)


def _saved_tensor(tensor: torch.Tensor) -> dict[str, Any]:
    """What a checkpoint compares. It would also compare the device, once from within an operation and once not."""
    return {"shape": tensor.shape, "dtype": tensor.dtype}


def _any_attention(original: Function, backends: Any, /, *args: Any, **kwargs: Any) -> None:
    """The CPU lacks some of the GPU's kernels for attention, so the plain one stands in."""
    original([*backends, torch.nn.attention.SDPBackend.MATH], *args, **kwargs)


def _profile_the_cpu(original: Function, /, *args: Any, **kwargs: Any) -> None:
    original(*args, **kwargs | {"use_device": None, "use_cpu": True})


def _storage_to(original: Function, storage: Any, device: Any, non_blocking: bool = False) -> Any:
    """This is how `torch.load` restores a tensor to the GPU."""
    if not names_the_gpu(device):
        return original(storage, device, non_blocking)
    place_on_gpu(copy := storage.clone())
    return copy


def _location(original: Function, storage: Any) -> str:
    return "cuda:0" if hasattr(storage, "_warpsim_allocation") else original(storage)


def _to_the_one_gpu(module: Any, inputs: tuple, kwargs: dict | None, devices: Any) -> Any:
    return tree_map_only(torch.Tensor, torch.Tensor.cuda, ([inputs], [kwargs or {}]))


def _keep_eager(patches: Patches) -> None:
    """Inductor would see CPU tensors, and compile for the CPU."""

    @functools.cache
    def turn_off() -> None:
        patches.enter_context(torch.compiler.set_stance("force_eager"))

    def compile_nothing(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if is_open():
            current().note(NOT_COMPILED)
            turn_off()
        return original(*args, **kwargs)

    patches.wrap(torch, "compile", compile_nothing)
    if "torch._dynamo" in sys.modules:
        turn_off()


def _restore_default_device(device: torch.device) -> None:
    chosen = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)
    if chosen and chosen.device.type == "cuda" != device.type:
        torch.set_default_device(None)
