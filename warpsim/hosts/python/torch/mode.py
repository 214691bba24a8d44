"""Every call of PyTorch passes through here. It runs on the CPU, and its result is placed where a GPU would have it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils._device import DeviceContext, _device_constructors

from warpsim.hosts.python import session
from warpsim.hosts.python.torch import custom_ops, precision, random
from warpsim.hosts.python.torch.placement import (
    CPU,
    GPU,
    holder,
    is_pinned,
    names_the_gpu,
    on_gpu,
    pinned,
    place_on_gpu,
    tensors_in,
)

Function = Callable[..., Any]
_HANDLERS: dict[Function, Function] = {}
_ON_THE_GPU = {
    Tensor.device.__get__: GPU,
    Tensor.is_cuda.__get__: True,
    Tensor.is_cpu.__get__: False,
    Tensor.get_device: 0,
    torch.get_device: 0,
}
_FROM_DATA = (torch.tensor, torch.as_tensor, torch.asarray)
"""They take a list of tensors for its numbers, and may share the memory of an array."""


class SimulatedGpu(TorchFunctionMode):
    def __torch_function__(self, func: Function, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if not session.is_open():  # in a thread that has outlived its profile
            return func(*args, **kwargs or {})
        if func in _ON_THE_GPU and on_gpu(args[0]):
            return _ON_THE_GPU[func]
        return _HANDLERS.get(func, _run)(func, *args, **kwargs or {})


@contextmanager
def in_this_thread() -> Iterator[None]:
    """PyTorch keeps modes for each thread, and takes one off while it handles a call."""
    is_on = any(isinstance(mode, SimulatedGpu) for mode in _get_current_function_mode_stack())
    with nullcontext() if is_on else SimulatedGpu():
        yield


def _run(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    """With no `device`, results are on the GPU if any input is. Those that share an input's memory are where it is."""
    given = [*args, *kwargs.values()]
    inputs = [thing for thing in given if isinstance(thing, Tensor)] if func in _FROM_DATA else [*tensors_in(given)]
    device = kwargs.get("device")
    if device is None and func in _device_constructors():
        device = _default_device()
    to_gpu = any(map(on_gpu, inputs)) if device is None else names_the_gpu(device)
    if device is not None:
        kwargs["device"] = CPU if to_gpu else device
    pins = kwargs.pop("pin_memory", False)
    result = _on_the_gpu(func, args, kwargs) if to_gpu else func(*args, **kwargs)
    if device is not None and isinstance(result, Tensor):
        result = _moved(result, inputs, to_gpu, borrows=func in _FROM_DATA and not inputs)
    if to_gpu:
        _place(result, inputs)
    return pinned(result) if pins else result


def _on_the_gpu(func: Function, args: tuple, kwargs: dict) -> Any:
    if isinstance(func, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        custom_ops.use_cuda_kernels(func, in_this_thread)
    if random.draws(func) and kwargs.get("generator") is None:
        with random.from_the_gpus_generator():
            return precision.call(func, args, kwargs)
    return precision.call(func, args, kwargs)


def _default_device() -> torch.device | None:
    """PyTorch's own mode for it lies under this one, so it would add the device too late."""
    return next((mode.device for mode in _get_current_function_mode_stack() if isinstance(mode, DeviceContext)), None)


def _moved(result: Tensor, inputs: list[Tensor], to_gpu: bool, borrows: bool = False) -> Tensor:
    """What crosses between the host and the GPU is a copy, and so is its gradient."""
    crosses = any(holder(source) is holder(result) and on_gpu(source) != to_gpu for source in inputs)
    if not (crosses or (borrows and to_gpu)):
        return result
    if (copy := result.clone()).grad_fn:
        copy.grad_fn.register_hook(lambda grads, _: tuple(None if grad is None else _unplaced(grad) for grad in grads))
    return copy


def _unplaced(tensor: Tensor) -> Tensor:
    with torch._C.DisableTorchFunction():
        return tensor.clone()


def _place(result: Any, inputs: list[Tensor]) -> None:
    if outputs := list(tensors_in(result)):
        session.current().count_torch_operation()
        shared = {id(holder(source)) for source in inputs}
        for output in outputs:
            if id(holder(output)) not in shared:
                place_on_gpu(output)


def _handles(*functions: Function) -> Callable[[Function], Function]:
    def register(handler: Function) -> Function:
        _HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


@_handles(Tensor.to)
def _to(func: Function, tensor: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
    first = args[0] if args else None
    if isinstance(first, Tensor):
        args = (GPU if on_gpu(first) else first.device, first.dtype, *args[1:])
    elif not isinstance(first, str | int | torch.device):
        return _run(func, tensor, *args, **kwargs)
    named = dict(zip(("device", "dtype", "non_blocking", "copy"), args, strict=False))
    return _run(func, tensor, **named, **kwargs)


@_handles(Tensor.cuda)
def _cuda(func: Function, tensor: Tensor, /, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Tensor:
    return _run(Tensor.to, tensor, device=GPU if device is None else device, **kwargs)


@_handles(Tensor.cpu)
def _cpu(func: Function, tensor: Tensor, /, **kwargs: Any) -> Tensor:
    return _run(Tensor.to, tensor, device=CPU, **kwargs)


@_handles(Tensor.type_as)
def _type_as(func: Function, tensor: Tensor, /, other: Tensor) -> Tensor:
    return _to(Tensor.to, tensor, other)


@_handles(Tensor.type)
def _type(func: Function, tensor: Tensor, /, dtype: Any = None, non_blocking: bool = False) -> Any:
    """The old names of types say where a tensor is, as `torch.cuda.HalfTensor` does."""
    if dtype is None:
        return func(tensor).replace("torch.", "torch.cuda.") if on_gpu(tensor) else func(tensor)
    if isinstance(dtype, torch.dtype):
        return _run(func, tensor, dtype)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    return _run(Tensor.to, _run(func, tensor, name.replace(".cuda", "")), device=GPU if ".cuda" in name else CPU)


@_handles(torch.histc, Tensor.histc)
def _histc(func: Function, /, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Only the GPU's takes integers."""
    if on_gpu(input) and not input.is_floating_point():
        return _run(lambda tensor: func(tensor.double(), *args, **kwargs).to(tensor.dtype), input)
    return _run(func, input, *args, **kwargs)


@_handles(Tensor.pin_memory)
def _pin_memory(func: Function, tensor: Tensor, /, device: Any = None) -> Tensor:
    return tensor if is_pinned(tensor) else pinned(tensor.clone())


@_handles(Tensor.is_pinned)
def _is_pinned(func: Function, tensor: Tensor, /, device: Any = None) -> bool:
    return is_pinned(tensor)


@_handles(Tensor.record_stream)
def _record_stream(func: Function, tensor: Tensor, /, stream: Any) -> None:
    """Work is done by the time that it is queued."""


@_handles(Tensor.register_hook)
def _register_hook(func: Function, tensor: Tensor, /, hook: Function) -> Any:
    def placing(gradient: Tensor | None) -> Any:
        if gradient is not None:
            place_on_gpu(gradient)
        return hook(gradient)

    return func(tensor, placing if on_gpu(tensor) else hook)


@_handles(Tensor.data_ptr)
def _data_ptr(func: Function, tensor: Tensor, /) -> int:
    session.current().storages.expose(tensor)
    return func(tensor)


@_handles(Tensor.__repr__)
def _repr(func: Function, tensor: Tensor, /, **kwargs: Any) -> str:
    with in_this_thread():
        return torch._tensor_str._str(tensor, **kwargs)


@_handles(torch.device, torch._C._nn._parse_to)
def _name_a_device(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    """A bare index would mean the accelerator that PyTorch was built for."""
    if args and isinstance(args[0], int):
        args = (f"cuda:{int(args[0])}", *args[1:])
    elif args and isinstance(args[0], Tensor) and on_gpu(args[0]):
        args = (GPU, args[0].dtype, *args[1:])
    elif isinstance(kwargs.get("device"), int):
        kwargs["device"] = f"cuda:{int(kwargs['device'])}"
    return func(*args, **kwargs)
