"""Running a stored result again with some keys changed. Its choices and its operands stay, as far as they fit."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from warpsim.analysis.reference import Operands
from warpsim.api.result import Result
from warpsim.api.running import run
from warpsim.documents import flattened
from warpsim.errors import WarpsimError
from warpsim.isa.formats import FORMATS
from warpsim.kernels.families import kernel_for
from warpsim.scenario.broadcasts import broadcast_format, broadcast_shapes, recut
from warpsim.scenario.changes import keys_set
from warpsim.scenario.groups import Groups
from warpsim.scenario.loading import load_scenario
from warpsim.scenario.operands import NAMES, Arrays, described_by, is_bias, shape_of
from warpsim.scenario.random_data import generated
from warpsim.scenario.schema import Scenario

FILLED_IN = ("problem", "types", "kernel", "epilogue")
"""The sections in which a run fills in defaults."""
LEADING = ("kernel.op", "kernel.threadblock")
"""The choices from which the others follow."""
DEPENDENT = ("types.bias", "epilogue.bias_fma")
"""Keys that apply only beside a bias, and must go if the change takes it away."""

Keys = Mapping[str, Any]
"""A scenario's values by their dotted keys."""

log = logging.getLogger("warpsim")


def rerun(stored: Result, changes: Keys, **how: Any) -> Result:
    if stored.scenario.ptx:
        return run(load_scenario(stored.scenario, changes), **how)
    changed = _changed(stored.scenario, changes)
    if stored._operands:
        how |= _kept_operands(stored.scenario, stored._operands, changed)
    return run(changed, **how)


def _changed(stored: Scenario, changes: Keys) -> Scenario:
    """A stored scenario has every default filled in. Those that the changes rule out are chosen anew."""
    named = {key for change in changes.items() for key in keys_set(*change)}
    sections = stored.to_dict()
    keys = flattened({name: sections.pop(name) for name in FILLED_IN}) | sections
    if stored.epilogue.beta == float(stored.epilogue.bias_as_c):
        del keys["epilogue.beta"]
    if "problem.m" in named and stored.groups and _are_even(keys["groups"]):
        keys["groups"] = len(keys["groups"])
    if _completed(keys, changes):
        return load_scenario(keys, changes)
    kept = _choices_that_fit(keys, changes)
    freed = [key for key in keys if key not in kept and key not in named]
    if freed and _completed(kept, changes):
        log.warning("The stored run's %s didn't fit the change, and went back to the default.", ", ".join(freed))
    return load_scenario(kept, changes)


def _are_even(rows: list[int]) -> bool:
    return tuple(rows) == Groups.even(len(rows), sum(rows)).rows


def _choices_that_fit(keys: Keys, changes: Keys) -> Keys:
    """The stored keys, less those that the changes rule out.

    A key that the defaults would give back is first taken out, since the user may never have asked for it. Each is
    then put back if the changed scenario still launches with it.
    """
    others = (key for key in keys if key.startswith(("types.", "kernel.")) and key not in LEADING)
    choices = ["problem.m", *LEADING, *others]
    whole, kept = _completed(keys, {}), keys
    for key in reversed(choices if "groups" in changes else choices[1:]):
        kept = fewer if whole and _completed(fewer := _without(kept, key), {}) == whole else kept
    kept = _without(kept, *DEPENDENT)
    for key in filter(keys.__contains__, [*choices, *DEPENDENT]):
        more = {**kept, key: keys[key]}
        kept = more if _completed(more, changes) else kept
    return kept


def _without(keys: Keys, *unwanted: str) -> Keys:
    return {key: value for key, value in keys.items() if key not in unwanted}


def _completed(keys: Keys, changes: Keys) -> Scenario | None:
    """None if it cannot launch."""
    try:
        return kernel_for(described_by(load_scenario(keys, changes), {})).scenario
    except WarpsimError:
        return None


def _kept_operands(stored: Scenario, operands: Operands, changed: Scenario) -> Arrays:
    """The stored operands that still fit. They may have come from Python, so the scenario can't make them again."""
    is_redrawn = (stored.data.seed, stored.data.distribution) != (changed.data.seed, changed.data.distribution)
    if is_redrawn or not changed.problem:
        return {}
    arrays = {"a": operands.a, "b": operands.b}
    if stored.epilogue.beta and changed.epilogue.beta:
        arrays["c"] = operands.c[0, 0] if stored.epilogue.bias_as_c else operands.c
    arrays |= {name: array for name, array in operands.broadcasts.items() if name in broadcast_shapes(changed)}
    kept = {}
    for name, array in arrays.items():
        if getattr(stored.data, name) != getattr(changed.data, name):
            continue
        if (fitted := _fitted(name, array, stored, changed)) is not None:
            kept[name] = fitted
        elif not getattr(changed.data, name):
            _allow_drawing(name, array, stored, changed)
    return kept


def _fitted(name: str, array: np.ndarray, stored: Scenario, changed: Scenario) -> np.ndarray | None:
    if name not in NAMES:
        return recut(array, name, stored, changed)
    if name == "a" and changed.sparsity and not stored.sparsity and _was_drawn(name, array, stored):
        return None  # it is pruned as it is drawn
    shape = shape_of(changed, name)
    return array if array.shape in ([shape[-1:]] if is_bias(changed, name) else [shape, (1, *shape)]) else None


def _allow_drawing(name: str, array: np.ndarray, stored: Scenario, changed: Scenario) -> None:
    """On the same problem, random numbers must not stand in for the user's own."""
    if (stored.problem, stored.groups) == (changed.problem, changed.groups) and not _was_drawn(name, array, stored):
        cure = f"give another with --set data.{name}=FILE"
        raise WarpsimError(f"the stored run was given its {name}, which doesn't fit the change: {cure}")
    log.warning("The stored run's %s doesn't fit the change, so another is drawn.", name)


def _was_drawn(name: str, array: np.ndarray, stored: Scenario) -> bool:
    element = FORMATS[getattr(stored.types, name)] if name in NAMES else broadcast_format(stored, name)
    return generated(stored.data, name, array.shape, element).tobytes() == array.tobytes()
