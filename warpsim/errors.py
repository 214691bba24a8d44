"""The errors that a user's input can cause."""

import difflib
from collections.abc import Iterable


class WarpsimError(Exception):
    """The base of every error that a user's input can cause."""


class LaunchError(WarpsimError):
    """The kernel doesn't exist, or doesn't fit the GPU or the problem."""


class KernelFaultError(WarpsimError):
    """The running program did something undefined: a race, a wild access, a deadlock."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The cure for an unknown word: the nearest choice, or else all of them."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(choices)}"
