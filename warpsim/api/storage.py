"""A result as a folder of files. docs/results.md describes the format."""

import json
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from warpsim.analysis.run_data import RunData
from warpsim.files import written_whole

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
SUMMARY, OUTPUT, TRACE, TIMELINE = "result.json", "d.npy", "trace.npz", "timeline.png"


def save(run: RunData, summary: dict[str, Any], timeline: "Figure | None", folder: Path) -> list[Path]:
    """The summary goes last and lists the other files, so that an earlier run's leftovers play no part."""
    paths = []
    if run.output is not None:
        paths.append(folder / OUTPUT)
        with written_whole(paths[-1]) as draft:
            np.save(draft, run.output)
    if run.trace:
        paths.append(folder / TRACE)
        with written_whole(paths[-1]) as draft:
            np.savez_compressed(draft, **{part.name: getattr(run.trace, part.name) for part in fields(run.trace)})
    if timeline:
        paths.append(folder / TIMELINE)
        with written_whole(paths[-1]) as draft:
            timeline.savefig(draft, dpi=110)
    details = {"family": run.family, "values": run.values, "timing": run.timing, "gpu": run.gpu.model_dump(mode="json")}
    with written_whole(folder / SUMMARY) as draft:
        header = {"format_version": FORMAT_VERSION, "files": [path.name for path in paths]}
        draft.write_text(json.dumps(header | summary | details, indent=1), encoding="utf-8")
    return [*paths, folder / SUMMARY]
