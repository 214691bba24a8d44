"""Changes to other packages, which can be undone."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any
from unittest import mock


class Patches(ExitStack):
    """Closing it puts everything back."""

    def set(self, owner: Any, **attributes: Any) -> None:
        for name, value in attributes.items():
            self.enter_context(mock.patch.object(owner, name, value, create=True))

    def wrap(self, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
        """`wrapper` gets the original function, and then its arguments."""
        original = getattr(owner, name)
        self.set(owner, **{name: wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs))})
