import errno
import os

import pytest

from npusim import FileError, UsageError
from npusim.files import read_text, refuse_overwriting, replacing, write_text


def test_text_loses_its_byte_order_mark(tmp_path):
    (tmp_path / "x").write_bytes("\ufeffé\r\n".encode())
    assert read_text(tmp_path / "x") == "é\n"


@pytest.mark.parametrize(("name", "cause"), [("absent", "does not exist"), (".", "folder"), ("old", "UTF-8")])
def test_unreadable_text_gets_its_cause(tmp_path, name, cause):
    (tmp_path / "old").write_bytes(b"caf\xe9")
    with pytest.raises(FileError, match=cause):
        read_text(tmp_path / name)


@pytest.mark.parametrize(
    ("raised", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space left on device"), FileError)],
)
def test_a_failed_write_leaves_the_old_file(tmp_path, raised, seen):
    write_text(path := tmp_path / "x", "old")
    with pytest.raises(seen), replacing(path) as temporary:
        temporary.write_text("half")
        raise raised
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


@pytest.mark.parametrize(("name", "cause"), [("no/x", "does not exist"), (".", "a folder"), ("pipe", "pipe\\. ")])
def test_an_impossible_target_gets_its_cause(tmp_path, name, cause):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FileError, match=cause):
        write_text(tmp_path / name, "")


def test_permissions_and_links_are_as_after_a_plain_write(tmp_path):
    (tmp_path / "plain").write_text("")
    write_text(path := tmp_path / "x", "old")
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    path.chmod(0o600)
    (tmp_path / "link").symlink_to(path)
    write_text(tmp_path / "link", "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_an_output_is_no_input_and_no_other_output(tmp_path):
    (source := tmp_path / "in").write_text("")
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    refuse_overwriting([source], [None, tmp_path / "a", None, tmp_path / "b"])
    for name in ("in", "soft", "hard"):
        with pytest.raises(UsageError, match="would replace the input"):
            refuse_overwriting([source], [tmp_path / name])
    with pytest.raises(UsageError, match="other output"):
        refuse_overwriting([], [tmp_path / "a", f"{tmp_path}/./a"])
