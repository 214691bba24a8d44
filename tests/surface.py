"""All that users can write programs against. `python -m tests.surface > tests/data/surface.txt` records it."""

import dataclasses
import functools
import inspect

import typer

import warpsim
from warpsim.cli import app
from warpsim.hardware.model import Gpu
from warpsim.scenario.ptx_keys import Array, Number

INTERNAL = ("_", "model_", "blame(", "folder", "timed", "with_kernel_keys(")
"""How the members that are not for users begin."""


def dotted_keys(schema):
    sections = schema.sections()
    inner = [f"{name}.{key}" for name, section in sections.items() for key in dotted_keys(section)]
    return [*schema.model_fields, *inner]


def commands(group=None):
    """Each subcommand's flags, by a name such as `run` or `show atom`."""
    found = {}
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            found |= {f"{name} {inner}": flags for inner, flags in commands(command).items()}
        else:
            found[name] = [flag for parameter in command.params for flag in parameter.opts if flag.startswith("-")]
    return found


def signature(function):
    """Names, order and defaults, without the annotations."""
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature([p for p in parameters if p.name not in ("self", "cls")]))


def members(kind):
    """What warpsim's own code gives a class."""
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    own = {n: m for base in kind.__mro__[::-1] if base.__module__.startswith("warpsim") for n, m in vars(base).items()}
    properties = [name for name, member in own.items() if isinstance(member, property | functools.cached_property)]
    methods = [name + signature(member) for name, member in own.items() if inspect.isfunction(member)]
    names = {*fields, *getattr(kind, "_fields", ()), *getattr(kind, "__members__", ()), *properties, *methods}
    return sorted(name for name in names if not name.startswith(INTERNAL))


def surface():
    for name in warpsim.__all__:
        thing = getattr(warpsim, name)
        yield f"warpsim.{name}{'' if inspect.isclass(thing) else signature(thing)}"
        yield from (f"warpsim.{name}.{member}" for member in (members(thing) if inspect.isclass(thing) else ()))
    yield from (" ".join(["warpsim", name, *flags]) for name, flags in commands().items())
    yield from (f"scenario {key}" for key in sorted(dotted_keys(warpsim.Scenario)))
    yield from (f"scenario args.NAME.{key}" for key in sorted({*Array.model_fields, *Number.model_fields}))
    yield from (f"model {key}" for key in sorted(dotted_keys(Gpu)))


if __name__ == "__main__":
    print("\n".join(surface()))
