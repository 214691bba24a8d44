"""`warpsim show`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

import warpsim
from warpsim.cli import options
from warpsim.cli.options import Changes, Out, TimingChoice, chosen, parse_numbers
from warpsim.cli.output import present
from warpsim.cli.sources import result_of, run_or_profile
from warpsim.errors import WarpsimError
from warpsim.files import checked_suffix

show = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Draw a layout, or look into a run.")

Source = Annotated[Path, typer.Argument(help="A scenario file, an example's name, or what `run --out` wrote.")]
_INDEX = typer.Argument(metavar="ROW,COLUMN", help="An element of D. With a batch, BATCH,ROW,COLUMN.")


@show.command()
def atom(
    name: Annotated[str, typer.Argument(help="Its PTX or CuTe name, such as SM80_16x8x16_F32F16F16F32_TN.")],
    gpu: options.GpuName = None,
    out: Out = None,
) -> None:
    """Which lane holds each element of a matrix instruction's operands."""
    present(warpsim.show(warpsim.atom(name, gpu=gpu)), out)


@show.command()
def epilogue(
    kind: Annotated[
        str, typer.Argument(help="volta, wmma or tensor_op. Or a scenario, to show its kernel's epilogue.")
    ],
    warp: Annotated[str | None, typer.Option(metavar="MxNxK", help="The warp's tile: 64x64x32 by default.")] = None,
    element: Annotated[str | None, typer.Option(metavar="TYPE", help="The accumulators' type: f32 by default.")] = None,
    instruction: Annotated[str | None, typer.Option(metavar="MxNxK", help="The instruction's shape.")] = None,
    changes: Changes = None,
    out: Out = None,
) -> None:
    """How accumulators leave their registers, iteration by iteration."""
    from warpsim.scenario.loading import example_named

    is_scenario = Path(kind).exists() or Path(kind).suffix or example_named(Path(kind))
    if (warp or element or instruction) if is_scenario else changes:
        raise WarpsimError(
            "--set is for a scenario, and --warp, --element and --instruction are for a kind of epilogue"
        )
    if is_scenario:
        present(warpsim.show(result_of(Path(kind), changes, values=None, timing=None)), out)
    else:
        iterator = warpsim.fragment_iterator(
            kind, warp=warp or "64x64x32", element=element or "f32", instruction=instruction
        )
        present(warpsim.show(iterator), out)


@show.command()
def element(
    source: Source,
    index: Annotated[str | None, _INDEX] = None,
    block: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="The accumulator's block.")] = None,
    warp: Annotated[int | None, typer.Option(help="Its warp in that block.")] = None,
    lane: Annotated[int | None, typer.Option(help="Its lane in that warp.")] = None,
    accumulator: Annotated[int | None, typer.Option(help="Its number in that lane.")] = None,
    turn: Annotated[int | None, typer.Option(help="Which of a persistent block's tiles.")] = None,
    changes: Changes = None,
    out: Out = None,
) -> None:
    """Follow an element of D to its lane, register and bank, or an accumulator to D.

    Give either ROW,COLUMN or the options that name an accumulator. Each of those options is 0 by default.
    """
    path = result_of(source, changes, values=None, timing=None).follow(
        *(parse_numbers(index, "the element") if index else ()),
        block=parse_numbers(block, "--block") if block else None,
        warp=warp,
        lane=lane,
        accumulator=accumulator,
        turn=turn,
    )
    present(path, out)


@show.command()
def conflicts(source: Source, changes: Changes = None, out: Out = None) -> None:
    """Which lanes collide in shared memory's banks, and what removes it."""
    result = result_of(source, changes, values=None, timing=None)
    if result.scenario.ptx:  # its addresses are known only by running it
        result = result_of(source, changes, values=None, timing="fast")
    present(result.bank_conflicts(), out)


@show.command()
def numerics(source: Source, changes: Changes = None, out: Out = None) -> None:
    """D's error against a higher-precision product."""
    present(result_of(source, changes, timing=None).numerics(), out)


@show.command("sum")
def sum_(source: Source, index: Annotated[str, _INDEX], changes: Changes = None, out: Out = None) -> None:
    """One element's sum step by step, with what each step dropped."""
    numbers = parse_numbers(index, "the element")
    present(result_of(source, changes, timing=None).sum_steps(*numbers), out)


@show.command()
def report(
    source: Source,
    changes: Changes = None,
    timing: options.Timing = TimingChoice.DETAILED,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write it as .html, or .json.gz for Perfetto.")
    ] = None,
) -> None:
    """A run's report, without computing values, or a stored profile's."""
    from warpsim.api.exports import check_exportable
    from warpsim.api.result import Result

    if out:
        checked_suffix(out, Result._suffixes)
        check_exportable(out, inputs=[source])
    present(run_or_profile(source, changes, values=None, timing=chosen(timing)), out)


@show.command()
def listing(source: Source, changes: Changes = None, timing: options.Timing = TimingChoice.DETAILED) -> None:
    """The warp program, with each instruction's executions, stalls, wavefronts and sectors."""
    print(result_of(source, changes, values=None, timing=chosen(timing)).listing)


@show.command()
def plot(
    source: Source,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .png, .svg or .pdf to write.")],
    kind: Annotated[
        str, typer.Argument(help="timeline, blocks, occupancy, stalls, roofline, warps, instructions or pipes.")
    ] = "timeline",
    sm: Annotated[int | None, typer.Option(help="The SM that warps, instructions or pipes shows.")] = None,
    window: Annotated[str | None, typer.Option(metavar="FROM,TO", help="The cycles of that SM's close-up.")] = None,
    changes: Changes = None,
    timing: options.Timing = TimingChoice.DETAILED,
) -> None:
    """Draw a run's trace."""
    from warpsim.api.display import PICTURE_SUFFIXES
    from warpsim.api.exports import check_exportable, exported

    suffix = checked_suffix(out, PICTURE_SUFFIXES)
    cycles = parse_numbers(window, "--window") if window else None
    check_exportable(out)
    figure = result_of(source, changes, values=None, timing=chosen(timing)).plot(kind, sm=sm, window=cycles)
    with exported(out) as draft:
        figure.savefig(draft, format=suffix[1:])
    logging.getLogger("warpsim").info("Wrote %s", out)
