"""`warpsim.check`: whether a kernel launches, and otherwise the nearest kernels that do. Nothing is compiled."""

import heapq
import itertools
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from warpsim.analysis.wording import counted, setting
from warpsim.errors import LaunchError
from warpsim.explore.legality import KernelKeys, keys_of, launchable, settled
from warpsim.hardware.occupancy import Launch
from warpsim.kernels.families import kernel_for
from warpsim.scenario.loading import ScenarioLike, load_scenario
from warpsim.scenario.schema import Scenario

NEAREST = 4
MAX_TRIALS = 300
RESOURCES = {"shared_mem": "shared memory", "warps": "warp slots", "blocks": "block slots"}

# How far each kind of change takes a kernel from the one that was asked for.
STAGE, DEFAULT, RESHAPE = 1.0, 1.25, 1.5


@dataclass(frozen=True)
class Alternative:
    changes: dict[str, Any]
    """The dotted keys that make the scenario launch."""
    launch: Launch

    def __str__(self) -> str:
        changes = " ".join(f"--set {key}={setting(key, value)}" for key, value in self.changes.items())
        return f"{changes}\n    {_resources(self.launch)}; {_occupancy(self.launch)}"


@dataclass(frozen=True, repr=False)
class Check:
    """True if the kernel launches."""

    launch: Launch | None
    error: str | None = None
    nearest: tuple[Alternative, ...] = ()
    notes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.launch is not None

    def to_dict(self) -> dict[str, Any]:
        """What `warpsim check --json` prints."""
        return {"launches": bool(self), **asdict(self)}

    def __repr__(self) -> str:
        if launch := self.launch:
            limits = ", ".join(f"{RESOURCES.get(name, name)} {blocks}" for name, blocks in launch.limits.items())
            lines = [
                f"The kernel launches: {counted(launch.blocks, 'block')} of {_resources(launch)}.",
                f"Occupancy: {_occupancy(launch)}.",
                f"Blocks per SM that each resource allows: {limits}.",
            ]
        else:
            reasons = re.sub(r"^(kernel: it|the kernel) (?=needs.*$)", "it ", str(self.error)).splitlines()
            lines = [("\n  " if reasons[1:] else " ").join(["The kernel cannot launch:", *reasons])]
            if self.nearest:
                lines += ["The nearest kernels that do:", *(f"  {near}" for near in self.nearest)]
        return "\n".join([*lines, *self.notes])


def check(scenario: ScenarioLike) -> Check:
    """Whether the scenario's kernel launches, with its occupancy, or else why not and the nearest kernels that do."""
    loaded = load_scenario(scenario)
    try:
        return _check_ptx(loaded) if loaded.ptx else _check_gemm(loaded)
    except LaunchError as error:
        return Check(None, str(error), tuple(itertools.islice(_nearest(loaded), NEAREST)), loaded.notes)


def _check_gemm(scenario: Scenario) -> Check:
    kernel = kernel_for(settled(scenario))
    return Check(kernel.launch, notes=(*scenario.notes, *kernel.notes))


def _check_ptx(scenario: Scenario) -> Check:
    from warpsim.api.running import run  # slow to import

    result = run(scenario, values=None, timing=None)
    return Check(result.launch, notes=result.notes)


def _nearest(scenario: Scenario) -> Iterator[Alternative]:
    """Searches outwards, one change at a time. A kernel that changes all that a nearer one did is left out."""
    if not (asked := keys_of(scenario)):
        return
    scenario, order = settled(scenario), itertools.count()
    frontier, seen = [(0.0, next(order), asked)], set[str]()
    cures: list[set[str]] = []
    while frontier and len(seen) < MAX_TRIALS:
        distance, _, keys = heapq.heappop(frontier)
        differences = _differences(asked, keys)
        if (mark := repr(sorted(keys.items()))) in seen or any(cure <= differences for cure in cures):
            continue
        seen.add(mark)
        if kernel := launchable(scenario, keys):
            cures.append(differences)
            chosen = dict.fromkeys(asked) | keys_of(kernel.scenario)
            yield Alternative({f"kernel.{k}": chosen[k] for k in asked if chosen[k] != asked[k]}, kernel.launch)
        if not kernel:
            for step, neighbour in _neighbours(keys):
                heapq.heappush(frontier, (distance + step, next(order), neighbour))


def _differences(asked: KernelKeys, keys: KernelKeys) -> set[str]:
    """The keys that differ. Each side of the threadblock counts as a key of its own."""
    changed = {key for key in asked if keys.get(key) != asked[key]}
    if "threadblock" in changed:
        pairs = zip("mnk", asked["threadblock"], keys["threadblock"], strict=True)
        return (changed - {"threadblock"}) | {side for side, old, new in pairs if old != new}
    return changed


def _neighbours(keys: KernelKeys) -> Iterator[tuple[float, KernelKeys]]:
    if "stages" in keys:
        for stages in range(keys["stages"] - 1, 1, -1):
            yield STAGE + 1 - stages / keys["stages"], keys | {"stages": stages}
    for name in keys:
        if name != "threadblock":
            yield DEFAULT + (name == "stages"), _without(keys, name)
    if "threadblock" in keys:
        for axis, side in reversed(list(enumerate(keys["threadblock"]))):
            for power_of_two in _powers_of_two_around(side):
                tile = tuple(power_of_two if index == axis else old for index, old in enumerate(keys["threadblock"]))
                distance = RESHAPE + DEFAULT if "warp" in keys else RESHAPE
                yield distance, _without(keys, "warp") | {"threadblock": tile}


def _powers_of_two_around(side: int) -> tuple[int, int]:
    return (1 << (side - 1).bit_length()) >> 1, 1 << side.bit_length()


def _without(keys: KernelKeys, name: str) -> KernelKeys:
    return {key: value for key, value in keys.items() if key != name}


def _resources(launch: Launch) -> str:
    warps = counted(launch.warps, "warp")
    return f"{warps}, {launch.registers} registers a thread, {launch.shared_bytes} bytes of shared memory"


def _occupancy(launch: Launch) -> str:
    blocks = f"{counted(launch.blocks_per_sm, 'block')} per SM"
    return f"{launch.occupancy:.1%}, {blocks}, limited by {RESOURCES.get(launch.limited_by, launch.limited_by)}"
