"""A whole program's report: where its time went, kernel by kernel."""

from collections.abc import Mapping

from warpsim.analysis.launches import KernelTotal, ProfileData
from warpsim.analysis.resources import LOAD_STORE, SHARED
from warpsim.analysis.wording import counted, microseconds
from warpsim.views.gallery import deferred
from warpsim.views.page import Facts, Heading, Page, Paragraph, Picture, Table, listed

LONGEST_NAME = 56
MOST_LISTED_LAUNCHES = 1000
UNKNOWN = "-"


def title(profile: ProfileData) -> str:
    return f"{profile.gpu}: {launches(len(profile.rows))} of {counted(len(profile.names), 'kernel')}"


def launches(count: int) -> str:
    return f"{count:,} launch{'es' if count != 1 else ''}"


def headline(profile: ProfileData) -> Paragraph:
    if not profile.rows:
        nothing = "a fault came before any launch was profiled" if profile.faults else "no launches were profiled"
        return Paragraph(f"{profile.gpu}: {nothing}.", "strong")
    time = f"in {microseconds(profile.seconds)}" if profile.seconds else "not timed"
    return Paragraph(f"{title(profile)}, {time}.", "strong")


def summary(profile: ProfileData, bounds: Mapping[str, str | None]) -> Page:
    """`bounds` has each kernel's verdict in a word or two."""
    facts = [row for fault in profile.faults for row in listed("Fault", list(map(str.strip, fault.splitlines())))]
    facts += listed("Note", profile.notes)
    if not profile.rows:
        return [headline(profile), *([Facts(facts)] if facts else [])]
    seconds = profile.seconds
    rows = [_kernel_row(total, seconds, bounds[total.name]) for total in profile.totals]
    table = Table(("Kernel", "Calls", "Time", "Share", "Bound by", "Registers", "Spills"), "<>>><>>", rows)
    if not seconds:
        return [headline(profile), table, *([Facts(facts)] if facts else [])]
    return [
        headline(profile),
        table,
        Facts([*facts, ("Basis", profile.basis), ("Accuracy", profile.accuracy)]),
        Picture("timeline", deferred("program", "plot_program", profile)),
    ]


def kernel_section(page: Page, profile: ProfileData) -> Page:
    """A kernel's own page, without its headings and without what the summary has said for all kernels."""
    said = ("GPU", profile.gpu), ("Basis", profile.basis), ("Accuracy", profile.accuracy)
    return [
        Facts([row for row in block.rows if row not in said]) if isinstance(block, Facts) else block
        for block in page
        if not isinstance(block, Heading)
    ]


def launch_table(profile: ProfileData) -> Table:
    names, rows = profile.names, profile.rows[:MOST_LISTED_LAUNCHES]
    cells = [
        [str(number), shortened(names[row.kernel, row.code]), str(row.grid), str(row.block), time_of(row.seconds)]
        for number, row in enumerate(rows)
    ]
    heading = "Every launch" if len(rows) == len(profile.rows) else f"The first {launches(len(rows))}"
    return Table(("Launch", "Kernel", "Grid", "Block", "Time"), "><<<>", cells, title=heading)


def shortened(name: str, length: int = LONGEST_NAME) -> str:
    """The end stays, since that is where kernels of one name differ, unless it was cut off before."""
    end = name[-10:].rpartition("...")[2]
    return name if len(name) <= length else f"{name[: length - 3 - len(end)]}...{end}"


def time_of(seconds: float | None) -> str:
    return microseconds(seconds) if seconds else UNKNOWN


def _kernel_row(total: KernelTotal, seconds: float | None, bound: str | None) -> list[str]:
    share = f"{total.seconds / seconds:.1%}" if total.seconds and seconds else UNKNOWN
    bound = LOAD_STORE if bound == SHARED and not total.slowest.shared_bytes else bound
    resources = [str(total.slowest.registers), f"{total.slowest.spill_bytes} B"]
    return [shortened(total.name), f"{total.calls:,}", time_of(total.seconds), share, bound or UNKNOWN, *resources]
