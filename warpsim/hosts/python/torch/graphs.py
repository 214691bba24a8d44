"""CUDA graphs: kernels and PyTorch's operations are recorded, and run again on the same memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from warpsim.errors import WarpsimError
from warpsim.hosts.python.patches import Patches
from warpsim.hosts.python.session import current
from warpsim.hosts.python.torch.placement import holder, on_gpu, tensors_in
from warpsim.hosts.python.torch.streams import Stream


class Recorder(TorchDispatchMode):
    """Capturing does no work on a GPU. Here an operation must run to give its result, so what it writes is put back."""

    def __init__(self, steps: list[Callable[[], None]]) -> None:
        super().__init__()
        self.steps = steps
        self.before = dict[torch.UntypedStorage, torch.UntypedStorage]()

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        if torch.Tag.data_dependent_output in func.tags and any(map(on_gpu, tensors_in(args))):
            raise WarpsimError(f"{func} waits for the GPU, which is not permitted while a CUDA graph is captured")
        given = dict(zip((argument.name for argument in func._schema.arguments), args, strict=False)) | kwargs
        for tensor in tensors_in([given.get(a.name) for a in func._schema.arguments if a.is_write]):
            if holder(tensor) not in self.before:
                self.before[holder(tensor)] = holder(tensor).clone()
        queued = len(self.steps)
        result = func(*args, **kwargs)
        del self.steps[queued:]  # a custom operator's kernels, which it will launch again
        self.steps.append(partial(_repeat, func, *tree_map_only(torch.Tensor, torch.detach, (args, kwargs, result))))
        return result

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        for storage, contents in self.before.items():
            if storage.nbytes() == contents.nbytes():
                storage.copy_(contents)


def _repeat(func: Any, args: tuple, kwargs: dict, result: Any) -> None:
    """Each replay draws new random numbers, as on a GPU."""
    with torch.inference_mode():
        again = func(*args, **kwargs)
        for old, new in zip(tensors_in(result), tensors_in(again), strict=True):
            if holder(old) is not holder(new):
                old.copy_(new)


class CUDAGraph:
    def __init__(self, keep_graph: bool = False) -> None:
        self._steps: list[Callable[[], None]] | None = None

    def capture_begin(self, *pool: Any, **options: Any) -> None:
        current().capture = self._steps = []
        self._recorder = Recorder(self._steps)
        self._recorder.__enter__()

    def capture_end(self) -> None:
        current().capture = None
        self._recorder.__exit__(None, None, None)

    def replay(self) -> None:
        if self._steps is None:
            raise WarpsimError("a CUDA graph can't be replayed before it is captured")
        for step in self._steps:
            step()

    def reset(self) -> None:
        self._steps = None

    def instantiate(self) -> None:
        pass

    def pool(self) -> tuple[int, int]:
        return 0, 0


@contextmanager
def graph(cuda_graph: CUDAGraph, pool: Any = None, stream: Stream | None = None, *_: Any, **__: Any) -> Iterator[None]:
    with stream or Stream():
        cuda_graph.capture_begin()
        try:
            yield
        finally:
            cuda_graph.capture_end()


def install(patches: Patches) -> None:
    for module in (torch.cuda, torch.cuda.graphs):
        patches.set(
            module,
            CUDAGraph=CUDAGraph,
            graph=graph,
            graph_pool_handle=lambda: (0, 0),
            is_current_stream_capturing=lambda: current().capture is not None,
        )
