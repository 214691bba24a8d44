"""What a kernel would gain from each resource being twice as fast, found by simulating it so."""

import math
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple, Protocol

from warpsim.analysis.resources import DRAM, ISSUE, L2, SHARED, TENSOR, Usage, pipe_title
from warpsim.errors import WarpsimError
from warpsim.hardware.catalogue import load_gpu
from warpsim.hardware.model import Gpu
from warpsim.hardware.tensor_cores import datapath_key
from warpsim.isa.atoms import Atom
from warpsim.program.instructions import Instruction, Label, Phase
from warpsim.program.opcodes import Op, Unit
from warpsim.program.program import Program

MEMORY_LATENCY, EPILOGUE = "memory latency", "epilogue"
ALSO_BUSY = 0.5
"""A math pipe other than the busiest is tried if it is this busy."""
LIKELY = 0.65
"""A resource that is busier than this may well be the one that gains most."""
LONG_EPILOGUE = 0.1  # of the warps' time
MOST_SAVED = 0.6
"""The most of a resource's busy time that doubling it can save: a half, and a little more for its queues."""
_PLAIN_PIPES = ("alu", "fma", "fp16", "fp64", "xu", "uniform")
_EPILOGUE_WORK = (Unit.ARITHMETIC, Unit.MEMORY)

Variant = tuple[Gpu, Callable[[Program], Program] | None]
"""A GPU, and perhaps an edit to the program."""


class Replay(Protocol):
    @property
    def atoms(self) -> list[Atom]: ...

    def shares_of_time(self, variants: Sequence[Variant]) -> list[float]: ...


class Experiment(NamedTuple):
    resource: str
    changes: dict[str, Any]
    """By a scenario's dotted keys."""
    most_saved: float
    """The largest fraction of the run's time that it could save."""


class Experiments:
    """A run's experiments, one for each resource. Each is simulated once, when its gain is first asked for."""

    def __init__(self, usage: Usage, replay: Replay) -> None:
        self.usage, self.replay, self.gpu = usage, replay, usage.run.gpu
        self.planned = {experiment.resource: experiment for experiment in self._planned()}
        self._gains: dict[str, float] = {}

    def gain(self, resource: str) -> float:
        """The run's time, over its time with `resource` twice as fast."""
        self._try([resource])
        return self._gains[resource]

    def all_gains(self) -> dict[str, float]:
        """The largest first."""
        self._try(self.planned)
        return dict(sorted(((name, self._gains[name]) for name in self.planned), key=lambda pair: -pair[1]))

    def best(self, least: float, among: Container[str] | None = None) -> str | None:
        """The resource that gains most from being doubled, if any gains more than `least`.

        An experiment is skipped if its ceiling is below the best gain so far. The busy resources are tried one by one.
        The rest are first doubled all at once, which gives each a ceiling, since none gains more alone.
        """
        busy = {name: self.usage.busy.get(name, LIKELY) for name in self.planned if among is None or name in among}
        ceilings = {name: self._gains.get(name, 1 / (1 - self.planned[name].most_saved)) for name in busy}
        best, pooled = None, False
        for name in sorted(busy, key=lambda name: -busy[name]):
            if busy[name] <= LIKELY and not pooled:
                rest = [other for other in busy if other not in (*self._gains, EPILOGUE) and ceilings[other] > least]
                together = self._gains_from([rest])[0] if rest[1:] else math.inf
                pooled = True
                ceilings |= {other: min(ceilings[other], together) for other in rest}
            if ceilings[name] > least and self.gain(name) > least:
                best, least = name, self.gain(name)
        return best

    def _try(self, resources: Iterable[str]) -> None:
        if untried := [name for name in resources if name not in self._gains]:
            self._gains |= zip(untried, self._gains_from([[name] for name in untried]), strict=True)

    def _gains_from(self, groups: list[list[str]]) -> list[float]:
        """The gain from doubling each group of resources. An epilogue at twice the speed is halfway to having none."""
        variants, overhead = list(map(self._variant, groups)), self.usage.overhead
        to_run = list(filter(None, variants))
        timed = iter(self.replay.shares_of_time(to_run) if to_run else ())
        shares = [next(timed) if variant else 1.0 for variant in variants]
        shares = [
            (1 + share) / 2 if group == [EPILOGUE] else share for group, share in zip(groups, shares, strict=True)
        ]
        return [float(1 / (overhead + (1 - overhead) * share)) for share in shares]

    def _variant(self, resources: list[str]) -> Variant | None:
        """None if nothing would change."""
        if resources == [EPILOGUE]:
            return self.gpu, _without_epilogue
        changed = reduce(_changed, (self.planned[name].changes for name in resources), self.gpu)
        return None if changed is self.gpu else (changed, None)

    def _planned(self) -> Iterator[Experiment]:
        usage, gpu = self.usage, self.gpu
        pipes = sorted((TENSOR, *map(pipe_title, _PLAIN_PIPES)), key=lambda pipe: -usage.busy[pipe])
        for pipe in [pipes[0], *(pipe for pipe in pipes[1:] if usage.busy_at_most[pipe] >= ALSO_BUSY)]:
            yield self._experiment(pipe, self._faster_pipe(pipe))
        yield self._experiment(ISSUE, {"sm.issue_width": 2 * gpu.sm.issue_width})
        yield self._experiment(SHARED, {"lsu.wavefront_cycles": gpu.lsu.wavefront_cycles / 2})
        yield self._experiment(L2, {"l2.gb_per_s": 2 * gpu.l2.gb_per_s, "l2.link_gb_per_s": 2 * gpu.l2.link_gb_per_s})
        yield self._experiment(DRAM, {"dram.peak_gb_per_s": 2 * gpu.dram.peak_gb_per_s})
        yield self._experiment(MEMORY_LATENCY, {"l2.latency_scale": gpu.l2.latency_scale / 2})
        if usage.run.workload.has_phases and usage.phases[EPILOGUE] >= LONG_EPILOGUE:
            yield Experiment(EPILOGUE, {}, min(0.5, MOST_SAVED * usage.phases[EPILOGUE]))

    def _experiment(self, resource: str, changes: dict[str, Any]) -> Experiment:
        """The run cannot get shorter than the time for which another resource is busy."""
        busy = self.usage.busy
        room = 1 - max(share for other, share in busy.items() if other != resource and other != ISSUE)
        own = MOST_SAVED * self.usage.busy_at_most[resource] if resource in busy and resource != L2 else 0.5
        return Experiment(resource, {f"gpu.{key}": value for key, value in changes.items()}, min(room, own, 0.5))

    def _faster_pipe(self, pipe: str) -> dict[str, Any]:
        gpu = self.gpu
        if pipe != TENSOR:
            name = next(name for name in _PLAIN_PIPES if pipe_title(name) == pipe)
            return {f"pipes.{name}.interval_cycles": getattr(gpu.pipes, name).interval_cycles // 2}
        atoms = [atom for atom in self.replay.atoms if atom.threads > 1]
        paths = {f"tensor.{'wgmma' if a.op == 'wgmma' else 'mma'}.{datapath_key(gpu, a)}.macs_per_cycle" for a in atoms}
        paths |= {f"tensor.tcgen05.{kind}.macs_per_cycle" for kind, path in gpu.tensor.tcgen05 or () if path}
        return {path: 2 * reduce(getattr, path.split("."), gpu) for path in sorted(paths)}  # type: ignore[operator]


def _changed(gpu: Gpu, changes: dict[str, Any]) -> Gpu:
    """As `--set` would change it. A figure that is at its limit cannot be doubled, and the GPU then stays as it is."""
    changed = gpu
    try:
        for dotted, value in changes.items():
            keys = dotted.removeprefix("gpu.").split(".")
            nested = reduce(lambda inner, key: {key: inner}, reversed(keys), value)
            changed = load_gpu({"base": changed} | nested)
    except WarpsimError:
        return gpu
    return changed


def _without_epilogue(program: Program) -> Program:
    """Drops the epilogue's arithmetic and memory accesses. Its barriers and branches stay, so that it still ends."""
    labels, kept, places = dict[Label, Label](), list[Instruction](), []
    for i in program.instructions:
        places.append(len(kept))
        if i.phase != Phase.EPILOGUE or not (i.unit in _EPILOGUE_WORK or i.op == Op.TENSOR_STORE):
            kept.append(replace(i, target=labels.setdefault(i.target, Label())) if i.target else i)
    for old, new in labels.items():
        new.pc = places[old.pc]
    return replace(program, instructions=kept)
