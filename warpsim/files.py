"""Files that ship with warpsim, and files that it writes."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from warpsim.errors import WarpsimError


def bundled(folder: str) -> Path:
    """`models` or `scenarios`: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def as_path(path: str | os.PathLike[str]) -> Path:
    """`~` is the home folder. A shell doesn't expand it in `--out=~/run`, nor does Python."""
    if not isinstance(path, str | os.PathLike):
        raise WarpsimError(f"expected a path, not {type(path).__name__}")
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own raises for a name such as ~draft.yaml


def checked_suffix(path: Path, choices: tuple[str, ...]) -> str:
    if path.suffix.lower() not in choices:
        raise WarpsimError(f"{path}: the name should end in {'one of ' * (len(choices) > 1)}{', '.join(choices)}")
    return path.suffix.lower()


def check_writable(folder: Path) -> None:
    """Refuses before a long run what `written_whole` would refuse after it."""
    try:
        existing = next(place for place in (as_path(folder), *as_path(folder).absolute().parents) if place.exists())
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise WarpsimError(f"cannot write in {folder}: {error.strerror}") from error


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which then takes the place of `path`. A failure leaves `path` as it was."""
    try:
        target = Path(os.path.realpath(as_path(path)))  # a link stays a link
        if target.exists() and not target.is_file():
            raise WarpsimError(f"cannot write {path}: it is a folder or a device, not a file")
        draft = target.with_name(f".{uuid.uuid4().hex}{path.suffix}")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise WarpsimError(f"cannot write {path}: {error.strerror or error}") from error
