"""The keys that a kernel's name stands for, and how they combine with those that the scenario gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass
class NamedKernel:
    """What a name states, by dotted key, and what has to be assumed beside it."""

    stated: dict[str, Any]
    assumed: dict[str, Any] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    def under(self, data: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """A scenario's keys with the name's laid beneath them, and notes on what was assumed."""
        given = data["kernel"] if isinstance(data["kernel"], Mapping) else {}
        merged = {**data, "kernel": {key: value for key, value in given.items() if key != "name"}}
        streams = "stream" in str(given.get("split_k_mode")).lower()
        outdated, used = {"warp": "threadblock" in given, "raster": streams}, []
        for dotted, value in (self.stated | self.assumed).items():
            section, key = dotted.split(".")
            own = merged.get(section) or {}
            if isinstance(own, Mapping) and key not in own and not outdated.get(key):
                merged[section] = {**own, key: value}
                if dotted in self.assumed:
                    used.append(f"{dotted} {'x'.join(map(str, value)) if isinstance(value, list) else value}")
        assumptions = [f"Assumed, since the kernel's name doesn't say: {', '.join(used)}."] if used else []
        return merged, assumptions + self.remarks

    def take_c(self) -> bool:
        """Varies a kernel whose C is void, for a beta that isn't 0. Returns whether it was one."""
        if was_void := self.stated.pop("kernel.void_c", False):
            self.remarks.append("The name's C is void, but beta is not 0. Here C has D's type.")
        return was_void

    def check_agrees(self, sections: Mapping[str, Mapping[str, Any] | None]) -> None:
        """The `kernel` keys may vary a named kernel, but other types, layouts or scales are more likely a mistake."""
        for section, keys in sections.items():
            for key, value in (keys or {}).items():
                if (stated := self.stated.get(f"{section}.{key}", value)) != value:
                    raise ValueError(f"{section}.{key}: the kernel's name says {stated}, not {value}; leave one out")
