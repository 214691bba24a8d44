"""YAML documents as people write them: read safely, validated, and blamed by file, line and key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from warpsim.errors import WarpsimError, suggestion

MAX_FILE_BYTES = 1 << 18
MAX_DEPTH = 16
MAX_NODES = 100_000  # counted with aliases expanded

Key = tuple[str, ...]


class Section(BaseModel):
    """A mapping in a document. Its keys may be in any letter case, and an unknown one is a mistake."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="wrap")
    @classmethod
    def _suggest_keys(cls, data: Any, validate: Any) -> Any:
        try:
            return validate(data)
        except ValidationError as error:
            details = [cls._with_cure(detail) for detail in error.errors()]
            raise ValidationError.from_exception_data(cls.__name__, details) from None

    @classmethod
    def _with_cure(cls, detail: ErrorDetails) -> InitErrorDetails:
        if detail["type"] == "extra_forbidden":
            cure = "unknown key; " + suggestion(str(detail["loc"][-1]), cls.model_fields)
        elif detail["type"] == "missing":
            cure = "this key is required"
        elif detail["type"] == "model_type":
            cure = f"expected keys and values, not {detail['input']!r:.60}"
        elif detail["type"] in ("value_error", "mistake"):
            cure = detail["msg"].removeprefix("Value error, ")
        else:
            cure = f"{detail['msg'].replace('Input should', 'should')}, not {detail['input']!r:.60}"
        error = PydanticCustomError("mistake", "{cure}", {"cure": cure})
        return InitErrorDetails(type=error, loc=detail["loc"], input=detail["input"])


Schema = TypeVar("Schema", bound=Section)


@dataclass(frozen=True)
class Document:
    """Nested keys and values, and where each key was written."""

    data: dict[str, Any]
    path: Path | None = None
    lines: Mapping[Key, int] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            with path.open("rb") as file:
                text = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise WarpsimError(f"cannot read {path}: {error.strerror}") from error
        if len(text) > MAX_FILE_BYTES:
            raise WarpsimError(f"{path} is larger than the limit of {MAX_FILE_BYTES} bytes")
        data, lines = parse(text, str(path))
        if not isinstance(data, dict):
            raise WarpsimError(f"{path}: expected lines of the form 'key: value'")
        return cls(lower_keys(data), path, lines)

    def validate(self, schema: type[Schema]) -> Schema:
        """The document as `schema`, or one error that lists all of its mistakes."""
        try:
            return schema.model_validate(self.data)
        except ValidationError as error:
            mistakes = [self.blame(tuple(map(str, detail["loc"])), detail["msg"]) for detail in error.errors()]
            raise WarpsimError("\n".join(mistakes)) from None

    def blame(self, key: Key, message: str) -> str:
        line = next((self.lines[key[:n]] for n in range(len(key), 0, -1) if key[:n] in self.lines), None)
        place = f"{self.path}:{line}" if line else self.path
        return ": ".join(str(part) for part in (place, ".".join(key), message) if part)


def parse(text: str | bytes, name: str) -> tuple[Any, dict[Key, int]]:
    """The value of some YAML, and the line of each key."""
    try:
        root = YAML(typ="safe", pure=True).compose(text)
        lines = _key_lines(root, name)
        return YAML(typ="safe", pure=True).load(text), lines
    except RecursionError:
        raise WarpsimError(f"{name} nests deeper than the limit of {MAX_DEPTH} levels") from None
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{name}:{mark.line + 1}" if mark else name
        raise WarpsimError(f"{place}: not valid YAML: {getattr(error, 'problem', None) or error}") from None


def _key_lines(root: Node, name: str) -> dict[Key, int]:
    lines: dict[Key, int] = {}
    nodes: list[tuple[Key, Node]] = [((), root)]
    for key, node in nodes:
        if len(key) > MAX_DEPTH or len(nodes) > MAX_NODES:
            raise WarpsimError(f"{name} is past the limit of {MAX_DEPTH} levels or {MAX_NODES} values")
        if isinstance(node, SequenceNode):
            nodes += [((*key, str(index)), item) for index, item in enumerate(node.value)]
        elif isinstance(node, MappingNode):
            for label, value in node.value:
                inner, line = (*key, str(label.value).lower()), label.start_mark.line + 1
                if inner in lines:
                    raise WarpsimError(f"{name}:{line}: {'.'.join(inner)}: already set on line {lines[inner]}")
                lines[inner] = line
                nodes.append((inner, value))
    return lines


def lower_keys(data: Mapping[Any, Any]) -> dict[str, Any]:
    lowered = {str(key).lower(): lower_keys(v) if isinstance(v, Mapping) else v for key, v in data.items()}
    if len(lowered) < len(data):
        raise WarpsimError(f"a key is repeated in another letter case, among {', '.join(map(str, data))}")
    return lowered


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, mapping by mapping."""
    result = dict(base)
    for key, change in changes.items():
        nested = isinstance(change, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], change) if nested else change
    return result
