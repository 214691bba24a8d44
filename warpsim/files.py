"""Files that ship with warpsim, and files that it writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from warpsim.errors import WarpsimError


def bundled(folder: str) -> Path:
    """`models` or `scenarios`: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which then takes the place of `path`. A failure leaves `path` as it was."""
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise WarpsimError(f"cannot write {path}: {error.strerror or error}") from error
