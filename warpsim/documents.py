"""YAML documents as people write them: read safely, validated, and blamed by file, line and key."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator, model_validator
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from warpsim.errors import WarpsimError, printable, suggestion
from warpsim.yaml_text import MAX_DEPTH, Key, parse

MAX_FILE_BYTES = 1 << 18
MAX_MISTAKES = 40  # in one message

_NUMBER = r"\s*[-+]?\d(_?\d){0,30}(\.\d*)?([eE][-+]?\d\d?)?\s*"


def whole_number(value: Any) -> Any:
    """Readies "1e3" and NumPy's scalars for pydantic, and refuses the `true` that it would take for 1."""
    if isinstance(value, bool):
        raise ValueError(f"should be a whole number, not {value}")
    if isinstance(value, str) and re.fullmatch(r"\s*\d+(\.\d*)?[eE]\+?\d\d?\s*", value):
        return float(value)
    return value.item() if getattr(value, "shape", None) == () else value


def unquoted(value: Any) -> Any:
    """The number that text such as "4_096" or "0.5" spells. Anything else stays as it is."""
    if isinstance(value, str) and re.fullmatch(_NUMBER, value):
        return float(value) if re.search("[.eE]", value) else int(value)
    return value


def as_word(text: str) -> str:
    """`Row-Major` and `row major` are both `row_major`."""
    return re.sub(r"[- ]", "_", text.strip().lower())


class Section(BaseModel):
    """A mapping in a document. An unknown key is a mistake, and each mistake's message has its cure."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[str(info.field_name)].annotation
        if kind is int:
            return whole_number(value)
        if kind is float and isinstance(value, bool):
            raise ValueError(f"should be a number, not {value}")
        if isinstance(value, str) and get_origin(kind) is Literal:
            return as_word(value)
        return printable(value) if kind is str and isinstance(value, str) else value

    @model_validator(mode="wrap")
    @classmethod
    def _add_cures(cls, data: Any, validate: Any) -> Any:
        try:
            return validate(data)
        except ValidationError as error:
            details = [cls._with_cure(detail) for detail in error.errors()]
            raise ValidationError.from_exception_data(cls.__name__, details) from None

    @classmethod
    def _with_cure(cls, detail: ErrorDetails) -> InitErrorDetails:
        if detail["type"] == "extra_forbidden":
            cure = f"unknown key; {cls._cure_for_key(str(detail['loc'][-1]))}"
        elif detail["type"] == "missing":
            cure = "this key is required"
        elif detail["input"] is None and detail["type"] != "mistake":
            cure = "it has no value: write one after the colon, or leave the key out"
        elif detail["type"] in ("model_type", "dict_type"):
            cure = f"expected keys and values, not {detail['input']!r:.60}"
        elif detail["type"] in ("value_error", "mistake"):
            cure = detail["msg"].removeprefix("Value error, ")
        else:
            cure = f"{detail['msg'].removeprefix('Input ').split(', unable')[0]}, not {detail['input']!r:.60}"
        error = PydanticCustomError("mistake", "{cure}", {"cure": cure})
        return InitErrorDetails(type=error, loc=detail["loc"], input=detail["input"])

    @classmethod
    def _cure_for_key(cls, key: str) -> str:
        if key.isdigit():
            return "a comma ends a value here, so write 4096 or 4_096, not 4,096"
        if re.search("[:=]", key):
            return "write a colon and a space between a key and its value"
        inner = key.rpartition(".")[2]
        homes = [name for name, section in cls.sections().items() if inner in section.model_fields]
        return f"write {inner} under {' or '.join(homes)}" if homes else suggestion(key, cls.model_fields)

    @classmethod
    def sections(cls) -> dict[str, type["Section"]]:
        """The keys that have keys of their own."""
        return {
            name: kind
            for name, info in cls.model_fields.items()
            for kind in (info.annotation, *get_args(info.annotation))
            if isinstance(kind, type) and not get_args(kind) and issubclass(kind, Section)
        }


Schema = TypeVar("Schema", bound=Section)


@dataclass(frozen=True)
class Document:
    """Nested keys and values, and where each key was written."""

    data: dict[str, Any]
    path: Path | None = None
    lines: Mapping[Key, int] = field(default_factory=dict)
    mistakes: tuple[str, ...] = ()
    """Those found in reading it. `validate` reports them with the rest."""
    prefix: Key = ()
    """The key that it stands under, if it is part of a larger document."""
    overridden: Mapping[str, Any] = field(default_factory=dict)
    """What was set after it was read, by dotted key."""

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            with path.open("rb") as file:
                text = file.read(MAX_FILE_BYTES + 1)
        except (OSError, ValueError) as error:
            raise WarpsimError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from error
        if len(text) > MAX_FILE_BYTES:
            raise WarpsimError(f"{path} is larger than the limit of {MAX_FILE_BYTES} bytes for a scenario or a model")
        data, lines, repeats = parse(text, str(path))
        if not isinstance(data, dict):
            raise WarpsimError(f"{path}: expected lines of the form 'key: value'")
        return cls(lower_keys(data), path, lines, repeats)

    @property
    def folder(self) -> Path:
        """What its paths are relative to."""
        return self.path.parent if self.path else Path()

    def part(self, key: str, data: Mapping[str, Any]) -> "Document":
        """`data`, blamed on what is written under `key`."""
        return replace(self, data=lower_keys(data), mistakes=(), prefix=(*self.prefix, key))

    def validate(self, schema: type[Schema]) -> Schema:
        """The document as `schema`, or one error that lists all of its mistakes."""
        try:
            section = schema.model_validate(self.data, context=self)
        except ValidationError as error:
            raise self.refusal(error) from None
        if self.mistakes:
            raise self.refusal()
        return section

    def refusal(self, error: ValidationError | None = None) -> WarpsimError:
        details = error.errors() if error else []
        found = (self.blame(tuple(map(str, d["loc"])), d["msg"].removeprefix("Value error, ")) for d in details)
        mistakes = [*self.mistakes, *found]
        more = [f"and {len(mistakes) - MAX_MISTAKES} more"] if len(mistakes) > MAX_MISTAKES else []
        return WarpsimError("\n".join(sorted(mistakes, key=_line_number)[:MAX_MISTAKES] + more))

    def blame(self, key: Key, message: str) -> str:
        key = (*self.prefix, *key)
        line = next((self.lines[key[:n]] for n in range(len(key), 0, -1) if key[:n] in self.lines), None)
        place = f"{self.path}:{line}" if line else self.path
        return ": ".join(str(part) for part in (place, f"{'.'.join(key):.200}", message) if part)


def _line_number(mistake: str) -> int:
    found = re.search(r":(\d{1,9}): ", mistake)
    return int(found[1]) if found else 0


def lower_keys(data: Mapping[Any, Any], depth: int = 0) -> dict[str, Any]:
    if depth > MAX_DEPTH:
        raise WarpsimError(f"keys nest deeper than the limit of {MAX_DEPTH} levels")
    lowered = {str(key).lower(): lower_keys(v, depth + 1) if isinstance(v, Mapping) else v for key, v in data.items()}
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


def flattened(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The innermost values, by their dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat
