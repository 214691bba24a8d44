"""YAML text to plain values, within limits and with each key's line."""

import os
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from warpsim.errors import WarpsimError, printable

MAX_DEPTH = 16
MAX_VALUES = 200_000  # counted with aliases expanded

_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in "map seq merge str int float bool null timestamp".split()}  # noqa: SIM905
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()  # as in text copied from a web page
_CURES = {
    "character '\\t'": "indent with spaces, not tabs",
    "character '`'": "if it was copied from Markdown, remove the ``` lines",
    "escape": "a backslash starts an escape in double quotes, so use single ones",
    "mapping values are not allowed": "check the indentation, and that a space follows each colon",
    "another document": "a file holds one scenario or model, so split it at the ---",
    "expected <block end>": "check the indentation",
    "expected ',' or": "check for a missing comma or bracket, here or above",
}

Key = tuple[str, ...]


class Parsed(NamedTuple):
    value: Any
    lines: dict[Key, int]
    repeats: tuple[str, ...]
    """A message for each key that was written again. `value` has the first."""


def parse(text: bytes, name: str) -> Parsed:
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    try:
        root = yaml.compose(text.replace(_NO_BREAK_SPACE, b" "))
        if root is None:
            return Parsed(None, {}, ())
        lines, repeats = _survey(root, name)
        return Parsed(yaml.constructor.construct_document(root), lines, tuple(repeats))
    except MaxDepthExceededError:
        raise WarpsimError(f"{name} nests deeper than the limit of {MAX_DEPTH} levels") from None
    except ReaderError as error:
        raise WarpsimError(f"{name} is not UTF-8 text: {error.reason}, at position {error.position}") from None
    except MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        cure = next((f"; {cure}" for symptom, cure in _CURES.items() if symptom in str(error.problem)), "")
        raise WarpsimError(f"{name}{line}: not valid YAML: {error.problem}{cure}") from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:  # such as the date 2024-13-45
        raise WarpsimError(f"{name}: not valid YAML: {error}") from None


def parse_value(text: str, name: str) -> Any:
    """A value from the command line."""
    value, _, repeats = parse(os.fsencode(text), name)
    if repeats:
        raise WarpsimError("\n".join(repeats))
    return value


def _survey(root: Node, name: str) -> tuple[dict[Key, int], list[str]]:
    """Checks every node before any is constructed, and takes out the repeated keys."""
    lines: dict[Key, int] = {}
    repeats: list[str] = []
    nodes: list[tuple[Key, Node]] = [((), root)]
    for key, node in nodes:
        if len(key) > MAX_DEPTH or len(nodes) > MAX_VALUES:
            raise WarpsimError(f"{name} is past the limit of {MAX_DEPTH} levels or {MAX_VALUES} values, with aliases")
        _check_plain(node, name)
        if isinstance(node, SequenceNode):
            nodes += [((*key, str(index)), item) for index, item in enumerate(node.value)]
        elif isinstance(node, MappingNode):
            kept = []
            for label, value in node.value:
                _check_plain(label, name, is_key=True)
                inner, line = (*key, label.value.lower()), label.start_mark.line + 1
                if inner in lines:
                    repeats.append(f"{name}:{line}: {'.'.join(inner)}: already set on line {lines[inner]}; keep one")
                else:
                    lines[inner] = line
                    kept.append((label, value))
                    nodes.append((inner, value))
            node.value = kept
    return lines, repeats


def _check_plain(node: Node, name: str, is_key: bool = False) -> None:
    if node.tag not in _PLAIN_TAGS:
        problem = f"YAML tags such as {node.tag} are not read; write a plain value"
    elif is_key and not isinstance(node, ScalarNode):
        problem = "a key should be a word, not a list or a mapping"
    elif isinstance(node, ScalarNode) and printable(node.value) != node.value:
        problem = f"{node.value!r:.60} has a control character; {_CURES['escape']}"
    else:
        return
    raise WarpsimError(f"{name}:{node.start_mark.line + 1}: {problem}")
