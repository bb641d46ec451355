import sys

import pytest

from music_transformer.datasets.files import files_under


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no path this long")
def test_a_file_is_found_under_more_folders_than_python_can_recurse_into(tmp_path):
    folders = [tmp_path.joinpath(*"a" * depth) for depth in range(1, 1101)]
    for folder in folders:
        folder.mkdir()
    (song := folders[-1] / "song.mid").write_bytes(b"notes")
    try:
        assert [file.read() for file in files_under(tmp_path)] == [b"notes"]
    finally:  # pytest's own tidying recurses
        song.unlink()
        for folder in reversed(folders):
            folder.rmdir()
