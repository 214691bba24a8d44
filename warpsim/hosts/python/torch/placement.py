"""Which tensors count as being on the GPU. That is a mark on the storage, so views share it."""

from collections.abc import Iterator
from typing import Any

import torch

from warpsim.hosts.python.properties import check_index

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
BLOCK_BYTES = 512
"""PyTorch rounds each allocation on a GPU up to these."""


class Allocation:
    """The mark on a storage that is on the GPU. The class counts the memory in use."""

    in_use = peak = 0

    def __init__(self, size: int) -> None:
        self.size = size + -size % BLOCK_BYTES
        Allocation.in_use += self.size
        Allocation.peak = max(Allocation.peak, Allocation.in_use)

    def __del__(self) -> None:
        type(self).in_use -= self.size


def holder(tensor: torch.Tensor) -> Any:
    """What bears the marks. A sparse tensor has no storage."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() if torch._C._has_storage(tensor) else tensor


def on_gpu(tensor: torch.Tensor) -> bool:
    return hasattr(holder(tensor), "_warpsim_allocation")


def place_on_gpu(thing: torch.Tensor | torch.UntypedStorage) -> None:
    bearer = holder(thing) if isinstance(thing, torch.Tensor) else thing
    if not hasattr(bearer, "_warpsim_allocation") and bearer.device.type != "meta":
        bearer._warpsim_allocation = Allocation(bearer.nbytes() if isinstance(bearer, torch.UntypedStorage) else 0)


def is_pinned(tensor: torch.Tensor) -> bool:
    return hasattr(holder(tensor), "_warpsim_pinned")


def pinned(tensor: torch.Tensor) -> torch.Tensor:
    holder(tensor)._warpsim_pinned = True
    return tensor


def names_the_gpu(device: Any) -> bool:
    """`device` is a string, a `torch.device` or an index."""
    with torch._C.DisableTorchFunction():
        device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type == "cuda":
        check_index(device.index)
    return device.type == "cuda"


def tensors_in(thing: Any) -> Iterator[torch.Tensor]:
    if isinstance(thing, torch.Tensor):
        yield thing
    elif isinstance(thing, tuple | list):
        for member in thing:
            if isinstance(member, torch.Tensor | tuple | list):
                yield from tensors_in(member)
