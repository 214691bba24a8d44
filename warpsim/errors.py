"""The errors that a user's input can cause."""

import difflib
import json
import re
import shlex
from collections.abc import Iterable

USER_ERROR, INTERRUPTED = 2, 130
"""The command's exit statuses."""

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class WarpsimError(Exception):
    """The base of every error that a user's input can cause."""

    from_command = False
    """Whether the command shows it, so that a hint is spelt as an option and not as a keyword."""

    def __str__(self) -> str:
        return printable(super().__str__())


class LaunchError(WarpsimError):
    """The kernel doesn't exist, or doesn't fit the GPU or the problem."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key
        """The scenario's dotted key, if one alone is to blame."""


class KernelFaultError(WarpsimError):
    """The running program did something undefined: a race, a wild access, a deadlock."""

    acceptable: int | str | None = None
    """The line that `accept_races` would name to go on past it."""

    def __str__(self) -> str:
        if self.acceptable is None:
            return super().__str__()
        hint = f"accept_races={[self.acceptable]}"
        if self.from_command:
            hint = "--set " + shlex.quote(f"accept_races={json.dumps([self.acceptable])}")
        return f"{super().__str__()}\n  If that is harmless, {hint} goes on past it."


def printable(text: str) -> str:
    """`text` with what a terminal would obey spelled out, as in `\\x1b`. Tabs and new lines stay."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The cure for an unknown word: the nearest choice, or else all of them."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(choices)}"
