"""What the user asks of a profile."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from warpsim.api.modes import Timing, check_choice
from warpsim.errors import WarpsimError
from warpsim.hardware.catalogue import GpuSpec
from warpsim.scenario.loading import load_scenario
from warpsim.scenario.paths import TEXT
from warpsim.scenario.schema import Scenario

SETTABLE = ("gpu", "l2", "clock_mhz", "trace", "accept_races", "max_instructions")
"""The keys of a scenario that are not about one kernel."""


@dataclass(frozen=True)
class Options:
    gpu: GpuSpec = "h100"
    timing: Timing | None = "detailed"
    l2: Literal["cold", "warm"] = "cold"
    kernel: str | None = None
    """A regular expression for the names of the kernels to time and list. The others still run."""
    launch_skip: int = 0
    launch_count: int | None = None
    """Both count only the launches that `kernel` matches."""
    accept_races: bool | Sequence[int | str] = False
    max_instructions: int | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    """By a scenario's dotted keys, as from `--set`."""

    def __post_init__(self) -> None:
        check_choice("timing", self.timing, Timing)
        for name, count in ("launch_skip", self.launch_skip), ("launch_count", self.launch_count or 0):
            if not isinstance(count, int) or count < 0:
                raise WarpsimError(f"{name} is a number of launches, not {count!r}")
        if foreign := [key for key in self.changes if key.partition(".")[0] not in SETTABLE]:
            raise WarpsimError(f"a program chooses its own {foreign[0]}: what can be set is {', '.join(SETTABLE)}")
        try:
            self.matches("")
        except (re.error, AttributeError) as error:
            raise WarpsimError(f"the kernel {self.kernel!r} is not a regular expression: {error}") from None

    def matches(self, name: str) -> bool:
        """Nsight Compute's prefix may be left out."""
        return self.kernel is None or bool(re.search(self.kernel.removeprefix("regex:"), name))

    def selects(self, number: int) -> bool:
        """Whether to profile the launch that has so many matching ones before it."""
        return self.launch_skip <= number and (
            self.launch_count is None or number < self.launch_skip + self.launch_count
        )

    def scenario(self) -> Scenario:
        """The keys that the scenarios of all launches share."""
        keys = {"gpu": self.gpu, "ptx": TEXT, "l2": self.l2, "max_instructions": self.max_instructions}
        return load_scenario(keys | {"accept_races": self.accept_races or None}, self.changes)
