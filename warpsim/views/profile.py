"""A whole program's report: where its time went, kernel by kernel."""

from collections.abc import Mapping
from functools import partial

from warpsim.analysis.launches import KernelTotal, ProfileData
from warpsim.analysis.wording import counted, microseconds
from warpsim.views.gallery import deferred
from warpsim.views.page import Facts, Page, Paragraph, Picture, Table, listed

LONGEST_NAME = 56
MOST_LISTED_LAUNCHES = 1000
UNKNOWN = "-"


def title(profile: ProfileData) -> str:
    launches = f"{len(profile.rows):,} launch{'es' * (len(profile.rows) != 1)}"
    return f"{profile.gpu}: {launches} of {counted(len(profile.names), 'kernel')}"


def summary(profile: ProfileData, bounds: Mapping[str, str | None]) -> Page:
    """`bounds` has each kernel's verdict in a word or two."""
    facts = [*listed("Fault", [fault.partition("\n")[0] for fault in profile.faults]), *listed("Note", profile.notes)]
    if not profile.rows:
        return [Paragraph(f"{profile.gpu}: no launches.", "strong"), *([Facts(facts)] if facts else [])]
    seconds = profile.seconds
    rows = [_kernel_row(total, seconds, bounds[total.name]) for total in profile.totals]
    table = Table(("Kernel", "Calls", "Time", "Share", "Bound by", "Registers", "Spills"), "<>>><>>", rows)
    if not seconds:
        return [Paragraph(f"{title(profile)}, not timed.", "strong"), table, *([Facts(facts)] if facts else [])]
    return [
        Paragraph(f"{title(profile)}, in {microseconds(seconds)}.", "strong"),
        table,
        Facts([*facts, ("Basis", profile.basis), ("Accuracy", profile.accuracy)]),
        Picture("timeline", partial(deferred("program", "plot_program"), profile)),
    ]


def launch_table(profile: ProfileData) -> Table:
    names, rows = profile.names, profile.rows[:MOST_LISTED_LAUNCHES]
    cells = [
        [str(number), shortened(names[row.kernel, row.code]), str(row.grid), str(row.block), time_of(row.seconds)]
        for number, row in enumerate(rows)
    ]
    heading = f"{'All' if len(rows) == len(profile.rows) else 'The first'} {len(rows):,} launches"
    return Table(("Launch", "Kernel", "Grid", "Block", "Time"), "><<<>", cells, title=heading)


def shortened(name: str, length: int = LONGEST_NAME) -> str:
    """The end stays, since that is where kernels of one name differ."""
    return name if len(name) <= length else f"{name[: length - 13]}...{name[-10:]}"


def time_of(seconds: float | None) -> str:
    return microseconds(seconds) if seconds else UNKNOWN


def _kernel_row(total: KernelTotal, seconds: float | None, bound: str | None) -> list[str]:
    share = f"{total.seconds / seconds:.1%}" if total.seconds and seconds else UNKNOWN
    resources = [str(total.slowest.registers), f"{total.slowest.spill_bytes} B"]
    return [shortened(total.name), f"{total.calls:,}", time_of(total.seconds), share, bound or UNKNOWN, *resources]
