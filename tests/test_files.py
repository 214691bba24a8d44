import errno
import os

import pytest

from warpsim import WarpsimError
from warpsim.files import check_writable, written_whole


@pytest.fixture
def old(tmp_path):
    (tmp_path / "file.txt").write_text("old")
    return tmp_path / "file.txt"


@pytest.mark.parametrize(
    ("failure", "raised", "message"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), WarpsimError, "cannot write .*file.txt: No space left"),
        (KeyboardInterrupt(), KeyboardInterrupt, None),
    ],
)
def test_a_write_that_stops_halfway_leaves_the_old_file_alone(old, failure, raised, message):
    with pytest.raises(raised, match=message), written_whole(old) as draft:
        draft.write_text("half of the n")
        raise failure
    assert [(path, path.read_text()) for path in old.parent.iterdir()] == [(old, "old")]


def test_a_link_is_written_through(old):
    link = old.with_name("link.txt")
    link.symlink_to(old)
    with written_whole(link) as draft:
        draft.write_text("new")
    assert (link.is_symlink(), old.read_text()) == (True, "new")


def test_only_a_file_is_replaced(tmp_path):
    with pytest.raises(WarpsimError, match="not a file"), written_whole(tmp_path):
        pass


def test_checking_a_folder_makes_nothing(old):
    check_writable(old.parent / "new/folder")
    assert list(old.parent.iterdir()) == [old]
    with pytest.raises(WarpsimError, match="cannot write in"):
        check_writable(old / "folder")
