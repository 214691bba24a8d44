"""Matrix products of 16-bit floats, summed as the GPU's tensor cores sum them.

Tests hold a kernel to `torch.matmul` within less than a unit in the last place, and pass on a GPU since both add alike.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from warpsim.errors import WarpsimError
from warpsim.hosts.python.session import current
from warpsim.hosts.python.torch.placement import tensors_in
from warpsim.progress import quiet

HALVES = (torch.float16, torch.bfloat16)
MAX_EXACT_TERMS = 1 << 33
"""Multiply-adds. A larger product is summed in float32, which is quicker."""

_LINEAR = torch.nn.functional.linear
_PLAIN = {getattr(owner, name) for owner in (torch, Tensor) for name in ("matmul", "mm", "bmm")} | {Tensor.__matmul__}
PRODUCTS = _PLAIN | {_LINEAR, torch.addmm, torch.baddbmm, torch.einsum}


def call(func: Callable[..., Any], args: tuple, kwargs: dict) -> Any:
    """The product in float32 is there for autograd and for the shape, and is far quicker than the CPU's in halves."""
    types = {tensor.dtype for tensor in tensors_in(args)} if func in PRODUCTS else set()
    if len(types) != 1 or (half := types.pop()) not in HALVES:
        return func(*args, **kwargs)
    kwargs = dict(kwargs)
    out, dtype = kwargs.pop("out", None), kwargs.pop("out_dtype", half)
    wide_args, wide_kwargs = converted((args, kwargs), HALVES, torch.float32)
    result = func(*wide_args, **wide_kwargs).to(dtype)
    operands = [*tensors_in([*args, *kwargs.values()])]
    if (func in _PLAIN or func is _LINEAR) and len(operands) == 2 and dtype == half:
        _sum_as_the_gpu(result, operands[0], operands[1].t() if func is _LINEAR else operands[1])
    return result if out is None else out.resize_(result.shape).copy_(result)


def converted(things: Any, types: tuple[torch.dtype, ...], to: torch.dtype) -> Any:
    return tree_map_only(Tensor, lambda tensor: tensor.to(to) if tensor.dtype in types else tensor, things)


def _sum_as_the_gpu(result: Tensor, a: Tensor, b: Tensor) -> None:
    """The float32 sums stay where that GPU has no such kernel, or the operands are not plain memory."""
    from warpsim.api.running import matmul

    session = current()
    if 0 < result.numel() * a.shape[-1] <= MAX_EXACT_TERMS and session.capture is None:
        with suppress(WarpsimError), quiet(), session.lock:
            exact = matmul(a.detach(), b.detach(), gpu=session.profiler.scenario.gpu)
            result.data.copy_(torch.tensor(exact.view("int16")).view(result.dtype))
