"""A scenario from a file, a mapping or another scenario, with some keys changed."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from warpsim.documents import Document, lower_keys, merged
from warpsim.errors import WarpsimError
from warpsim.scenario.schema import Scenario

ScenarioLike = Scenario | Document | Mapping[str, Any] | str | os.PathLike[str]


def load_scenario(source: ScenarioLike, changes: Mapping[str, Any] | None = None) -> Scenario:
    """`changes` has dotted keys, such as "kernel.stages"."""
    if isinstance(source, Scenario) and not changes:
        return source
    document = scenario_document(source, changes)
    scenario = document.validate(Scenario)
    scenario._origin = document
    return scenario


def scenario_document(source: ScenarioLike, changes: Mapping[str, Any] | None = None) -> Document:
    """The keys before they are validated. A sweep may yet supply some of them."""
    document = _document(source)
    for key, value in (changes or {}).items():
        document = _changed(document, tuple(key.strip().lower().split(".")), value)
    return document


def _document(source: ScenarioLike) -> Document:
    if isinstance(source, Document):
        return source
    if isinstance(source, Scenario):
        return replace(source._origin, data=source.model_dump(exclude_unset=True) | {"gpu": source.gpu})
    if isinstance(source, Mapping):
        document = Document(lower_keys(source))
    elif isinstance(source, str | os.PathLike):
        document = Document.read(Path(source))
    else:
        raise WarpsimError(f"a scenario is a mapping, a path or a warpsim.Scenario, not {type(source).__name__}")
    return replace(
        document,
        data={key: {} if value is None and key in _SECTIONS else value for key, value in document.data.items()},
    )


_SECTIONS = {name for name, field in Scenario.model_fields.items() if hasattr(field.default, "model_dump")}
"""The keys under which everything may be commented out."""


def _changed(document: Document, key: tuple[str, ...], value: Any) -> Document:
    data = document.data
    if key[0] == "gpu" and len(key) > 1 and not isinstance(data.get("gpu"), Mapping):
        data = data | {"gpu": {"base": data.get("gpu")}}
    if key[0] == "kernel" and isinstance(data.get("kernel"), str):
        data = data | {"kernel": {"name": data["kernel"]}}
    if key == ("kernel",) and isinstance(value, str):
        key = ("kernel", "name")
    for part in reversed(key):
        value = {part: value}
    lines = {written: line for written, line in document.lines.items() if written != key[: len(written)]}
    return Document(merged(data, lower_keys(value)), document.path, lines)
