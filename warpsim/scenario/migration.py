"""Reading a stored result's scenario as the release that wrote it meant it."""

from typing import Any


def with_stored_meaning(scenario: dict[str, Any]) -> dict[str, Any]:
    """The first release left out the keys for fast accumulation and for truncation, which were its defaults."""
    operands = scenario.get("types", {}).get("a")
    implied = {"e4m3": {"promote_every": 0}, "e5m2": {"promote_every": 0}, "tf32": {"tf32_rounding": "truncate"}}
    return scenario | {"kernel": implied[operands] | scenario["kernel"]} if operands in implied else scenario
