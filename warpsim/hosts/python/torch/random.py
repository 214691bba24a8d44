"""Random numbers on the GPU. They come from a CPU generator of their own, so the host's stay as beside a real GPU."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._C import Generator as HostGenerator

from warpsim.hosts.python.patches import Patches
from warpsim.hosts.python.session import current
from warpsim.hosts.python.torch.placement import GPU, names_the_gpu

OTHER_NUMBERS = "PyTorch's random numbers came from the CPU's algorithm, so a GPU gives others for the same seed."
SEED_MASK = 0x9E3779B9
"""Keeps one seed from giving the host and the GPU the same numbers."""
_IN_PYTHON = (
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "gumbel_softmax",
    "kaiming_uniform_",
    "multi_head_attention_forward",
)


class _Generators(type(HostGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, thing: Any) -> bool:
        return isinstance(thing, HostGenerator)


class Generator(HostGenerator, metaclass=_Generators):
    """It stands in for `torch.Generator`."""

    device, _seed = GPU, 0

    def __new__(cls, device: Any = "cpu") -> Any:
        return HostGenerator.__new__(cls) if names_the_gpu(device) else HostGenerator(device)

    def manual_seed(self, seed: int) -> Any:
        self._seed = seed
        return super().manual_seed(seed ^ SEED_MASK)

    def initial_seed(self) -> int:
        return self._seed


_lock = threading.RLock()


@functools.cache
def _default() -> Generator:
    """It follows from the host's state, for a program that set its seed before the profile."""
    return Generator(GPU).manual_seed(hash(tuple(torch.default_generator.get_state().tolist())) % (1 << 32))


@functools.lru_cache(maxsize=4096)
def _name_draws(name: str) -> bool:
    packet = getattr(torch.ops.aten, name, None)
    overloads = packet.overloads() if isinstance(packet, torch._ops.OpOverloadPacket) else ()
    return name in _IN_PYTHON or any(torch.Tag.nondeterministic_seeded in getattr(packet, o).tags for o in overloads)


def draws(func: Callable[..., Any]) -> bool:
    return _name_draws(getattr(func, "__name__", "").partition(".")[0])


@contextmanager
def from_the_gpus_generator() -> Iterator[None]:
    with _lock:
        hosts, before = torch.default_generator.get_state(), _default().get_state()
        torch.default_generator.set_state(before)
        try:
            yield
        finally:
            _default().set_state(after := torch.default_generator.get_state())
            torch.default_generator.set_state(hosts)
    if not after.equal(before):
        current().note(OTHER_NUMBERS)


def install(patches: Patches) -> None:
    def manual_seed(seed: int) -> None:
        _default().manual_seed(int(seed))

    def seed() -> None:
        manual_seed(HostGenerator().seed())

    _default.cache_clear()
    patches.set(torch, Generator=Generator)
    for module in (torch.cuda, torch.cuda.random):
        patches.set(
            module,
            manual_seed=manual_seed,
            manual_seed_all=manual_seed,
            seed=seed,
            seed_all=seed,
            initial_seed=lambda: _default().initial_seed(),
            get_rng_state=lambda device="cuda": _default().get_state(),
            set_rng_state=lambda new_state, device="cuda": _default().set_state(new_state),
        )
    patches.set(torch.cuda, default_generators=(_default(),))
    patches.set(torch.cuda.random, device_count=lambda: 1)
