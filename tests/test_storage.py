import time
from pathlib import Path

import pytest

from music_transformer.storage import remove_partials, write_atomically


@pytest.fixture
def refusals(monkeypatch):
    """Windows's answers to a replace while a scanner holds the file."""
    left, replace = [], Path.replace

    def held(source, target):
        if left:
            raise left.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", held)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    return left


def test_a_replace_that_is_refused_for_a_while_is_tried_again(tmp_path, refusals):
    refusals += [PermissionError(13, "Access is denied")] * 3
    write_atomically(tmp_path / "a", [b"n", b"ew"])
    assert (tmp_path / "a").read_bytes() == b"new" and not refusals


def test_one_that_is_always_refused_names_the_file_and_leaves_it_whole(tmp_path, refusals):
    (tmp_path / "a").write_bytes(b"old")
    refusals += [PermissionError(13, "Access is denied")] * 100
    with pytest.raises(PermissionError) as failure:
        write_atomically(tmp_path / "a", b"new")
    assert failure.value.filename == str(tmp_path / "a")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    (tmp_path / "a").touch(0o600)
    (tmp_path / "link").symlink_to("a")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "a").read_bytes() == b"new" and (tmp_path / "link").is_symlink()
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


def test_only_our_own_partial_files_are_removed(tmp_path):
    for name in (f".{'0a' * 16}.partial", ".download.partial"):
        (tmp_path / name).touch()
    remove_partials(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [".download.partial"]
