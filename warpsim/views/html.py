"""A page as HTML that needs no other file and runs no script."""

import base64
from collections.abc import Sequence
from html import escape

from warpsim.views.page import Block, Facts, Heading, Page, Paragraph, Picture, Table

STYLE = """
.warpsim { max-width: 1000px; line-height: 1.45 }
.warpsim h2 { font-size: 1.15em; margin: 1.6em 0 .5em; border-bottom: 1px solid #8885 }
.warpsim .strong { font-size: 1.15em; font-weight: 600; border-left: 4px solid #2a7f62; padding-left: .6em }
.warpsim .quiet { opacity: .7; font-size: .9em }
.warpsim dl { display: grid; grid-template-columns: 7em 1fr; gap: .2em 1em; margin: 1em 0 }
.warpsim dl > * { float: none; width: auto; margin: 0; padding: 0; overflow-wrap: anywhere }
.warpsim dt { font-weight: 600 }
.warpsim .table { overflow-x: auto; margin: 1em 0 }
.warpsim table { border-collapse: collapse; margin: 0; font: 12.5px/1.35 ui-monospace, "DejaVu Sans Mono", monospace }
.warpsim th, .warpsim td { padding: .1em .7em; text-align: left; white-space: pre; max-width: none }
.warpsim .right { text-align: right }
.warpsim tbody tr:nth-child(odd) { background: #8881 }
.warpsim summary { cursor: pointer; margin: .5em 0 }
.warpsim img { display: block; max-width: 100%; margin: 1em 0 }
"""
DOCUMENT = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
</head>
<body style="font: 15px system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em">
<h1 style="font-size: 1.4em">{title}</h1>
{body}
</body>
</html>
"""


def as_document(title: str, page: Page) -> bytes:
    return DOCUMENT.format(title=escape(title), body=as_fragment(page)).encode(errors="replace")


def as_fragment(page: Page) -> str:
    """For Jupyter. The classes stop it from reading text between dollar signs as mathematics."""
    body = "\n".join(map(_element, page))
    return f'<style>{STYLE}</style>\n<div class="warpsim tex2jax_ignore mathjax_ignore">\n{body}\n</div>'


def _element(block: Block) -> str:
    match block:
        case Heading(text):
            return f"<h2>{escape(text)}</h2>"
        case Paragraph(text, tone):
            return f'<p class="{tone}">{escape(text)}</p>'
        case Facts(rows):
            return f"<dl>{''.join(f'<dt>{escape(label)}</dt><dd>{escape(text)}</dd>' for label, text in rows)}</dl>"
        case Table(header, align, rows, title):
            head = _row("th", header, align)
            body = "\n".join(_row("td", row, align) for row in rows)
            table = f'<div class="table"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'
            return f"<details><summary>{escape(title)}</summary>{table}</details>" if title else table
        case Picture():
            return _image(block)


def _row(tag: str, cells: Sequence[str], align: str) -> str:
    starts = {"<": f"<{tag}>", ">": f'<{tag} class="right">'}
    parts = (f"{starts[side]}{escape(cell)}</{tag}>" for cell, side in zip(cells, align, strict=True))
    return f"<tr>{''.join(parts)}</tr>"


def _image(picture: Picture) -> str:
    return f'<img alt="{escape(picture.name)}" src="data:image/png;base64,{base64.b64encode(picture.png).decode()}">'
