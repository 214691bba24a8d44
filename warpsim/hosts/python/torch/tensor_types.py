"""PyTorch's old types of tensors on a GPU, such as `torch.cuda.FloatTensor`."""

from typing import Any

import torch

from warpsim.hosts.python.patches import Patches

_ELEMENTS = ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")


class TensorType(type):
    """Each stands on the CPU's type of the same name."""

    dtype: torch.dtype
    is_cuda = True

    def __call__(cls, *args: Any, device: Any = None) -> torch.Tensor:
        return getattr(torch, cls.__name__)(*args).cuda(device)

    def __instancecheck__(cls, thing: Any) -> bool:
        return isinstance(thing, torch.Tensor) and thing.is_cuda and thing.dtype == cls.dtype


def install(patches: Patches) -> None:
    for name in (f"{element}Tensor" for element in _ELEMENTS):
        attributes = {"__module__": "torch.cuda", "dtype": getattr(torch, name).dtype}
        patches.set(torch.cuda, **{name: TensorType(name, (), attributes)})
