"""The precision in which a GPU would run an operation, where the CPU's own choice differs."""

from collections.abc import Callable
from typing import Any

import torch

from warpsim.hosts.python.torch import products

_AUTOCAST_TO_F32 = frozenset(
    """__pow__ __rdiv__ __rpow__ __rtruediv__ acos asin cosh cosine_similarity cumprod cumsum dist erfinv exp expm1
    group_norm layer_norm log log10 log1p log2 log_softmax logsumexp norm normalize pdist pow prod reciprocal renorm
    rms_norm rsqrt sinh softmax softmin softplus sum tan""".split()  # noqa: SIM905
)
"""Those that CUDA's autocast runs in float32 and the CPU's doesn't, from PyTorch's manual of torch.amp."""


def call(func: Callable[..., Any], args: tuple, kwargs: dict) -> Any:
    """The GPU's autocast applies to it, and the CPU's doesn't."""
    casts = torch.is_autocast_enabled("cuda")
    if not casts and not torch.is_autocast_enabled("cpu"):
        return products.call(func, args, kwargs)
    if casts and getattr(func, "__name__", "") in _AUTOCAST_TO_F32 and not (kwargs.get("dtype") or "out" in kwargs):
        args, kwargs = products.converted((args, kwargs), products.HALVES, torch.float32)
    if casts and func in products.PRODUCTS and "out" not in kwargs:
        args, kwargs = products.converted(
            (args, kwargs), (torch.float32, *products.HALVES), torch.get_autocast_dtype("cuda")
        )
        with torch.autocast("cpu", enabled=False):
            return products.call(func, args, kwargs)
    with torch.autocast("cpu", torch.get_autocast_dtype("cuda"), enabled=casts):
        return func(*args, **kwargs)
