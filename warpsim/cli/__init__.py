"""The `warpsim` command. Each subcommand has its own module, and imports what it needs only when it runs."""

import io
import logging
import sys
from typing import Annotated

import typer

import warpsim
from warpsim.cli.calibrate import calibrate
from warpsim.cli.check import check
from warpsim.cli.compare import compare
from warpsim.cli.examples import examples
from warpsim.cli.gpus import gpus
from warpsim.cli.identify import identify
from warpsim.cli.interrupt import prompt_interrupts
from warpsim.cli.profile import profile
from warpsim.cli.run import run
from warpsim.cli.show import show
from warpsim.cli.sweep import sweep
from warpsim.cli.tune import tune
from warpsim.errors import USER_ERROR, WarpsimError, printable

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(run)
app.command()(profile)
app.command()(check)
app.command()(sweep)
app.command()(tune)
app.command()(compare)
app.command()(identify)
app.add_typer(show, name="show")
app.command()(gpus)
app.command()(examples)
app.command()(calibrate)

for command in (*app.registered_commands, *show.registered_commands):
    # The first line is wrapped in the list of commands, where Typer would cut it.
    command.short_help = str(command.callback.__doc__).partition("\n")[0]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"warpsim {warpsim.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Simulate a GPU kernel with no GPU: its exact bits, its time, and why."""


class _PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter())
    handler.addFilter(lambda record: not record.exc_info)  # Dask's tracebacks, of what an error then explains
    logging.basicConfig(handlers=[handler])
    logging.getLogger("warpsim").setLevel(logging.INFO)
    try:
        with prompt_interrupts():
            app(prog_name="warpsim")
    except WarpsimError as error:
        error.from_command = True
        _fail(str(error))
    except OSError as error:  # such as a full disk behind standard output
        _fail(printable(str(error)))
    except MemoryError:
        _fail("this machine has too little memory for the run: use --values none, --timing fast or a smaller problem")


def _fail(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(USER_ERROR)
