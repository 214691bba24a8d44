"""Two programs side by side, kernel by kernel."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from warpsim.analysis.launches import KernelTotal
from warpsim.analysis.resources import Usage
from warpsim.analysis.time_difference import causes
from warpsim.api.display import Displayable
from warpsim.api.profile import Profile
from warpsim.views.comparison import speed_sentence
from warpsim.views.page import Facts, Page, Paragraph, Table, listed
from warpsim.views.profile import UNKNOWN, shortened, time_of, title

if TYPE_CHECKING:
    import pandas as pd

Pair = tuple[KernelTotal | None, KernelTotal | None]


@dataclass(frozen=True, repr=False, eq=False)
class ProfileComparison(Displayable):
    """Kernels pair off by name. For all that moved in one, compare `one["name"]` with `other["name"]`."""

    one: Profile
    other: Profile
    _suffixes = (".html",)

    @property
    def speedup(self) -> float | None:
        """One's time over the other's."""
        return _ratio(self.one.seconds, self.other.seconds)

    @property
    def kernels(self) -> "pd.DataFrame":
        """Each one's calls and seconds in both, with the largest difference in time first."""
        import pandas as pd

        return pd.DataFrame(self._rows()).set_index("kernel") if self._pairs else pd.DataFrame()

    @property
    def causes(self) -> list[str]:
        """Of the kernels whose launches differ, the one that moved most, and then why."""
        for name, (one, other) in self._pairs.items():
            results = one and self.one._result(one.slowest.run), other and self.other._result(other.slowest.run)
            if len(usages := [Usage(result) for result in results if result and result.trace]) == 2:
                slow, fast = sorted(usages, key=lambda usage: -usage.seconds)
                if slow.seconds == fast.seconds:
                    continue
                side = "first" if slow is usages[0] else "second"
                return [f"The slowest launch of {shortened(name)} takes longer in the {side}.", *causes(slow, fast)]
        return []

    def to_dict(self) -> dict[str, Any]:
        """What `warpsim compare --json` prints."""
        return {"speedup": self.speedup, "causes": self.causes, "kernels": self._rows()}

    @property
    def _pairs(self) -> dict[str, Pair]:
        ours, theirs = ({total.name: total for total in side.totals} for side in (self.one, self.other))
        pairs = {name: (ours.get(name), theirs.get(name)) for name in ours | theirs}

        def change(name: str) -> float:
            first, second = ((total and total.seconds) or 0 for total in pairs[name])
            return abs(first - second)

        return {name: pairs[name] for name in sorted(pairs, key=change, reverse=True)}

    def _rows(self) -> list[dict[str, Any]]:
        rows = []
        for name, pair in self._pairs.items():
            row: dict[str, Any] = {"kernel": name}
            for side, total in zip(("first", "second"), pair, strict=True):
                row |= {f"{side}_calls": total.calls if total else 0, f"{side}_seconds": total and total.seconds}
            rows.append(row | {"speedup": _ratio(row["first_seconds"], row["second_seconds"])})
        return rows

    def _title(self) -> str:
        return "Two programs"

    def _page(self) -> Page:
        sides = [
            (label, f"{title(side)}, {time_of(side.seconds) if side.seconds else 'not timed'}")
            for label, side in (("First", self.one), ("Second", self.other))
        ]
        rows = [
            [
                shortened(row["kernel"]),
                *(f"{row['first_calls']:,}", time_of(row["first_seconds"])),
                *(f"{row['second_calls']:,}", time_of(row["second_seconds"])),
                f"{1 / row['speedup']:.2f}x" if row["speedup"] else UNKNOWN,
            ]
            for row in self._rows()
        ]
        return [
            Paragraph(speed_sentence(self.speedup) if self.speedup else "One of the two has no time.", "strong"),
            Facts([*sides, *listed("Why", self.causes)]),
            Table(("Kernel", "Calls", "First", "Calls", "Second", "Ratio"), "<>>>>>", rows),
        ]


def _ratio(one: float | None, other: float | None) -> float | None:
    return one / other if one and other else None
