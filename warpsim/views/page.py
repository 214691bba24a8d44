"""What a view says, before it is laid out for a terminal or a browser. All of its text is plain text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Heading(NamedTuple):
    text: str


class Paragraph(NamedTuple):
    text: str
    tone: str = "plain"
    """Or "strong", or "quiet"."""


class Facts(NamedTuple):
    """(label, text) pairs. An empty label carries on the one above."""

    rows: Sequence[tuple[str, str]]


class Table(NamedTuple):
    header: Sequence[str]
    align: str
    """For each column, "<" or ">"."""
    rows: Sequence[Sequence[str]]
    title: str = ""
    """A browser shows only this until it is clicked."""


@dataclass(frozen=True)
class Picture:
    """Drawn only for a browser or a file."""

    name: str
    draw: Callable[[], "Figure"]

    @cached_property
    def png(self) -> bytes:
        from warpsim.views.plots.style import png

        return png(self.draw())


Block = Heading | Paragraph | Facts | Table | Picture
Page = list[Block]


def listed(label: str, texts: Sequence[str]) -> list[tuple[str, str]]:
    """Rows for `Facts` that share one label."""
    return [("" if number else label, text) for number, text in enumerate(texts)]
