"""Files that ship with warpsim, and files that it writes."""

import hashlib
import itertools
import os
import shutil
import stat
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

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
        raise WarpsimError(
            f"{path}: the name should end in {'one of ' if len(choices) > 1 else ''}{', '.join(choices)}"
        )
    return path.suffix.lower()


def check_writable(folder: Path) -> None:
    """Refuses before a long run what `written_whole` would refuse after it."""
    try:
        existing = next(place for place in (as_path(folder), *as_path(folder).absolute().parents) if place.exists())
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise WarpsimError(f"cannot write in {folder}: {error.strerror}") from error


def check_unprotected(path: Path) -> None:
    """Refuses a read-only file. The system would not, since a rename needs only the folder's permission."""
    if not path.is_file():
        raise WarpsimError(f"cannot write {path}: it is a folder or a device, not a file")
    if not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise WarpsimError(f"cannot write {path}: it is read-only")


def check_no_input(path: Path, inputs: Iterable[Path]) -> None:
    if os.path.realpath(path) in (os.path.realpath(as_path(source)) for source in inputs):
        raise WarpsimError(f"{path} is this run's own input, which writing there would destroy: write elsewhere")


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def revision(path: Path) -> tuple[int, ...]:
    """What changes whenever the file does."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def unused_name(path: Path) -> Path:
    """`path`, or else the first of NAME-2, NAME-3 and so on that is free."""
    names = itertools.chain([path], (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2)))
    return next(name for name in names if not os.path.lexists(name))


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Reports a failure, such as a full disk, as one to write `path`."""
    try:
        yield
    except OSError as error:
        raise WarpsimError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which then takes the place of `path`. A failure leaves `path` as it was.

    It replaces whatever is at `path`. `api.exports.exported` also checks that the file is warpsim's own.
    """
    with writing(path):
        target = Path(os.path.realpath(as_path(path)))  # a link stays a link
        if target.exists():
            check_unprotected(as_path(path))
        draft = target.with_name(f".{uuid.uuid4().hex}{path.suffix}")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, *, wait: bool) -> Iterator[None]:
    """Keeps warpsim's other processes from writing `path`. A process that is killed lets go."""
    target = Path(os.path.realpath(path))
    lock = target.with_name(f".{target.name}.lock")
    with writing(path):
        lock.parent.mkdir(parents=True, exist_ok=True)
        try:
            file = _acquired(lock, wait)
        except BlockingIOError:
            raise WarpsimError(f"another run is writing {path}: wait for it to end, or choose another name") from None
    with file:
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()


def _acquired(lock: Path, wait: bool) -> BinaryIO:
    """Each holder removes the file as it lets go, so whoever waited for that one starts again with a new one."""
    while True:
        with ExitStack() as stack:
            file = stack.enter_context(lock.open("ab"))
            _flock(file, wait)
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(file.fileno()), lock.stat()):
                    stack.pop_all()
                    return file


def _flock(file: BinaryIO, wait: bool) -> None:
    """Does nothing where there are no such locks, as on Windows and on some clusters' file systems."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise
        except OSError:
            pass
