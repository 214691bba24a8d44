"""The versions of the stored formats, and the way from an earlier one to today's. See docs/internals/formats.md."""

from pathlib import Path
from typing import Any

from warpsim.errors import WarpsimError
from warpsim.hardware.migration import with_units
from warpsim.scenario.migration import with_stored_meaning
from warpsim.scenario.ptx_arguments import sizes_in
from warpsim.scenario.schema import Scenario

RESULT_VERSION = 2
"""Of a result, of its trace and of a profile."""
SWEEP_VERSION = 2


def is_readable(version: object, latest: int) -> bool:
    return version in range(1, latest + 1)


def check_version(version: object, latest: int, path: Path) -> None:
    if not is_readable(version, latest):
        raise WarpsimError(
            f"{path} has format version {version!r:.20}, and this warpsim reads 1 to {latest}: upgrade warpsim"
        )


def migrated(summary: dict[str, Any]) -> dict[str, Any]:
    """A result's summary in today's keys. Its figures stay as they were stored."""
    if summary["format_version"] > 1:
        return summary
    scenario = with_stored_meaning(summary["scenario"])
    launch = summary["launch"]
    if summary["family"] == "ptx":
        launch = launch | {"static_shared_bytes": launch["shared_bytes"] - _dynamic_bytes(scenario)}
    gpu = {"mbarrier": None} | with_units(summary["gpu"])
    return summary | {"scenario": scenario, "launch": launch, "gpu": gpu}


def _dynamic_bytes(stored: dict[str, Any]) -> int:
    scenario = Scenario.model_validate(stored)
    return sizes_in(scenario, "shared_bytes", [scenario.shared_bytes or 0], least=0)[0]
