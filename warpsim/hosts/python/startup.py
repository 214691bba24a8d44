"""Makes any Python that `warpsim profile` starts, however indirectly, launch its kernels on the simulated GPU."""

import os
from collections.abc import Mapping
from pathlib import Path

SITE = Path(__file__).with_name("site")


def python_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """Its `sitecustomize` comes first on the path, and then runs the user's own."""
    return {**environment, "PYTHONPATH": os.pathsep.join(filter(None, [str(SITE), environment.get("PYTHONPATH")]))}
