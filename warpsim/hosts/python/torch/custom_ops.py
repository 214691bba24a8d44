"""An operator that was defined in Python, as by `torch.library.custom_op`, runs the kernel that it has for CUDA."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch

from warpsim.hosts.python.patches import Patches
from warpsim.hosts.python.torch.placement import on_gpu, tensors_in

_KEYS = ("CUDA", "CompositeExplicitAutograd")
_SELECT = torch.DispatchKey.BackendSelect
"""Every call passes this key, below autograd and just before a device's kernel is chosen."""
_rerouted: dict[Any, torch.library.Library | None] = {}


def use_cuda_kernels(called: Any, simulating: Callable[[], AbstractContextManager]) -> None:
    is_packet = isinstance(called, torch._ops.OpOverloadPacket)
    for operator in [getattr(called, name) for name in called.overloads()] if is_packet else [called]:
        if operator not in _rerouted:
            _rerouted[operator] = _reroute(operator, simulating) if _is_python(operator) else None


def _is_python(operator: Any) -> bool:
    path = operator.name().replace("::", "/")
    in_python = any(f"{path}/{key}" in torch.library._impls for key in _KEYS)
    return in_python and operator.namespace != "aten" and not operator.has_kernel_for_dispatch_key(_SELECT)


def _reroute(operator: Any, simulating: Callable[[], AbstractContextManager]) -> torch.library.Library:
    def select(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not any(map(on_gpu, tensors_in([*args, *kwargs.values()]))):
            return operator.redispatch(keys.remove(_SELECT), *args, **kwargs)
        with simulating():
            return torch.library.get_kernel(operator, "CUDA").call_boxed(keys.remove(_SELECT), *args, **kwargs)

    library = torch.library.Library(operator.namespace, "FRAGMENT")
    library.impl(operator, select, "BackendSelect", with_keyset=True)
    return library


def install(patches: Patches) -> None:
    def undo() -> None:
        while _rerouted:
            if library := _rerouted.popitem()[1]:
                library._destroy()

    patches.callback(undo)
