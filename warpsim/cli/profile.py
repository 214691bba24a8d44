"""`warpsim profile`."""

import logging
import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpsim.cli.options import Timing, TimingChoice, chosen, parse_changes
from warpsim.errors import WarpsimError, printable
from warpsim.files import as_path, checked_suffix

if TYPE_CHECKING:
    from warpsim.api.profile import Profile


class L2Choice(StrEnum):
    COLD = "cold"
    WARM = "warm"


def profile(
    command: Annotated[
        list[str], typer.Argument(metavar="[FILE.cu] -- COMMAND...", help="A program and its arguments, or a .cu file.")
    ],
    gpu: Annotated[str, typer.Option(metavar="NAME", help="A GPU's name, or a path to its model.")] = "h100",
    timing: Timing = TimingChoice.DETAILED,
    l2: Annotated[
        L2Choice, typer.Option(case_sensitive=False, help="Whether L2 is emptied before each launch, or kept.")
    ] = L2Choice.COLD,
    kernel: Annotated[
        str | None,
        typer.Option("--kernel", "--kernel-name", "-k", metavar="REGEX", help="Profile only the kernels that match."),
    ] = None,
    launch_skip: Annotated[
        int, typer.Option("--launch-skip", "-s", min=0, metavar="N", help="Start after N matching launches.")
    ] = 0,
    launch_count: Annotated[
        int | None, typer.Option("--launch-count", "-c", min=0, metavar="N", help="Profile only N launches.")
    ] = None,
    details: Annotated[bool, typer.Option("--details", help="Print each kernel's report, as --kernel does.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep each kernel's result, report.html and the timeline.")
    ] = None,
    as_json: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Write every launch's figures.")
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Set a key, such as gpu.sm.count=66 or accept_races=true."),
    ] = None,
    nvcc: Annotated[str, typer.Option(metavar="FLAGS", help="More flags for building a .cu file.")] = "",
) -> None:
    """Run a Triton or CUDA program on a simulated GPU: check every launch, and say where the time went."""
    from warpsim.api.exports import check_exportable, exported
    from warpsim.api.profile import write_json
    from warpsim.api.storage import PERFETTO, REPORT, check_room
    from warpsim.hosts.cuda.nvcc import is_source
    from warpsim.hosts.options import Options
    from warpsim.hosts.programs import profile_program

    if not is_source(command[0]):
        _check_whose_options(command, sys.argv)
    options = Options(
        gpu, chosen(timing), chosen(l2), kernel, launch_skip, launch_count, changes=parse_changes(changes)
    )
    if out:
        check_room(as_path(out), [REPORT, PERFETTO, "timeline.png"])
    if as_json:
        checked_suffix(as_json, (".json",))
        check_exportable(as_json)
    details |= kernel is not None
    try:
        flags = shlex.split(nvcc)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--nvcc") from None
    found, status = profile_program(command, options, "all" if out else "slowest" if details else None, flags)
    _print(found, details, hint=not (out or details))
    if as_json:
        with exported(as_json) as draft:
            write_json(found, draft)
    if out:
        found.save(out)
        logging.getLogger("warpsim").info("Wrote %s: open %s", out, out / REPORT)
    raise typer.Exit(status)


def _check_whose_options(command: list[str], typed: list[str]) -> None:
    """The parser takes its own from anywhere before `--`, though a program may have options of the same names."""
    if "--" not in typed and command[0] in typed and typed[-len(command) :] != command:
        raise WarpsimError(
            f"the options after {command[0]} may be its own or warpsim's: write warpsim's first, then --, "
            "and then the program with its own"
        )


def _print(found: "Profile", details: bool, hint: bool) -> None:
    """Faults come last, where they are seen."""
    from dataclasses import replace

    from rich.console import Console

    from warpsim.views.page import Paragraph
    from warpsim.views.profile import headline, kernel_section
    from warpsim.views.terminal import as_text

    console = Console(stderr=True)
    page = [headline(found), *replace(found, faults=[])._page()[1:]]
    if details:
        for heading, result in found._reports():
            page += [heading, *kernel_section(result._page(), found)]
    if hint and found.seconds:
        page.append(Paragraph("For the reasons, line by line, add --details or --out DIR.", "quiet"))
    console.print("\n", as_text(page, console.width), sep="", soft_wrap=True)
    for fault in found.faults:
        print(f"\nerror: {printable(fault)}", file=sys.stderr)
