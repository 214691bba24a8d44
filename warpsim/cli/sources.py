"""The run that an argument names: a stored one, or a scenario to run now."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from warpsim.cli import options
from warpsim.errors import WarpsimError
from warpsim.files import as_path

if TYPE_CHECKING:
    from warpsim.api.profile import Profile
    from warpsim.api.result import Result


def result_of(source: Path, changes: list[str] | None, **how: Any) -> "Result":
    from warpsim.api.loading import one_run

    return one_run(run_or_profile(source, changes, **how), source)


def run_or_profile(source: Path, changes: list[str] | None, **how: Any) -> "Result | Profile":
    """A stored one as it is, or else a new run. Changes to a stored run make a new one."""
    from warpsim.api.loading import holds_result, load_stored
    from warpsim.api.profile import Profile
    from warpsim.api.rerun import rerun
    from warpsim.api.running import run_with_notes
    from warpsim.scenario.loading import load_scenario

    if not holds_result(source := as_path(source)):
        return run_with_notes(load_scenario(source, options.parse_changes(changes)), **how)
    stored = load_stored(source)
    if not changes:
        return stored
    if isinstance(stored, Profile):
        raise WarpsimError("a stored profile cannot be run again: give --set to warpsim profile, and compare the two")
    return rerun(stored, options.parse_changes(changes), **how)
