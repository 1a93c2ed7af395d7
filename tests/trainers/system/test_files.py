import errno
import os

import pytest

from trainers.errors import PlayCoachError
from trainers.system.files import safe_file_name, write_atomically


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("3DBall v1.2", "3DBall v1.2"),
        ("Käfer", "Käfer"),
        ("../x", "%2E.%2Fx"),
        ("C:\\a", "C%3A%5Ca"),
        ("nul", "%6Eul"),
        ("run_logs", "%72un_logs"),
        ("", "%"),
    ],
)
def test_a_name_becomes_one_safe_path_component(name, expected):
    assert safe_file_name(name) == expected


def test_a_full_disk_leaves_the_old_file_and_says_so(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_atomically(tmp_path / "f", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(PlayCoachError, match="No space left"):
        write_atomically(tmp_path / "f", "new")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("f", b"old")]
