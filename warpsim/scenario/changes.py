"""Changing one key of a scenario, as a flag, `--set` or a sweep's point does. The other keys stay as they are."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from warpsim.documents import Document, flattened, lower_keys, merged
from warpsim.scenario.schema import written_out


def changed(document: Document, dotted: str, value: Any) -> Document:
    """A short form, such as problem=512x512x512, sets only the keys that it stands for."""
    key = _key(dotted)
    change = _nested(key, value)
    data = merged(_making_way(written_out(document.data), key, value), change)
    lines = {written: line for written, line in document.lines.items() if written != key[: len(written)]}
    result = replace(document, data=data, lines=lines, overridden={**document.overridden, **flattened(change)})
    return _with_figures_again(result) if key == ("gpu",) and not isinstance(value, Mapping) else result


def keys_set(dotted: str, value: Any) -> dict[str, Any]:
    """The change as the innermost dotted keys that it sets."""
    return flattened(_nested(_key(dotted), value))


def _with_figures_again(document: Document) -> Document:
    """Another GPU takes the place of the scenario's own, but not of the changes that were made to its figures."""
    for dotted, figure in document.overridden.items():
        if dotted.startswith("gpu.") and dotted != "gpu.base":
            document = changed(document, dotted, figure)
    return document


def _key(dotted: str) -> tuple[str, ...]:
    return tuple(dotted.strip().lower().split("."))


def _nested(key: tuple[str, ...], value: Any) -> dict[str, Any]:
    for part in reversed(key):
        value = {part: value}
    return written_out(lower_keys(value))


def _making_way(data: dict[str, Any], key: tuple[str, ...], value: Any) -> dict[str, Any]:
    """Readies `data` for the change.

    Before gpu.sm.count is set, `gpu: h100` becomes `gpu: {base: h100}`. Before types=bf16, B's own type is dropped, so
    that it follows A's.
    """
    if key[0] == "gpu" and len(key) > 1 and not isinstance(data.get("gpu"), Mapping):
        return data | {"gpu": {"base": data.get("gpu")}}
    if key == ("types",) and not isinstance(value, Mapping) and isinstance(data.get("types"), Mapping):
        return data | {"types": {name: kind for name, kind in data["types"].items() if name != "b"}}
    return data
