import hashlib
import io
import json
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from music_transformer import MusicTransformerError
from music_transformer.datasets.downloads import DOWNLOADS, Download, fetch
from music_transformer.datasets.sources import list_pieces

CHORALES = json.dumps(dict.fromkeys(["train", "valid", "test"], [[[72, 67, 64, 48]]])).encode()


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "chorales.json").write_bytes(CHORALES)
    served = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=served.serve_forever, args=[0.01]).start()
    address = f"http://127.0.0.1:{served.server_port}/chorales.json"
    monkeypatch.setitem(DOWNLOADS, "jsb", Download(address, hashlib.sha256(CHORALES).hexdigest()))
    monkeypatch.setenv("MUSIC_TRANSFORMER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield served
    stop(served)


def stop(server):
    server.shutdown()
    server.server_close()


def test_a_set_is_downloaded_once(server):
    assert [entry.split for entry in list_pieces("jsb", None)] == ["train", "validation"]
    stop(server)
    assert fetch("jsb").read_bytes() == CHORALES


def test_a_wrong_download_is_not_kept(server, tmp_path):
    (tmp_path / "chorales.json").write_text("a login page")
    with pytest.raises(MusicTransformerError, match="wrong checksum"):
        fetch("jsb")
    assert not list((tmp_path / "cache" / "downloads").iterdir())


def test_with_no_network_it_says_what_to_put_where_and_then_takes_that(server, tmp_path):
    stop(server)
    folder = tmp_path / "cache" / "downloads"
    with pytest.raises(MusicTransformerError, match=f"fetch http.*json and put it in {folder}"):
        fetch("jsb")
    (folder / "chorales.json").write_text("mine")
    with pytest.raises(MusicTransformerError, match="checksum"):
        fetch("jsb")
    assert (folder / "chorales.json").read_text() == "mine"
    (folder / "chorales.json").write_bytes(CHORALES)
    assert len(list_pieces("jsb", None)) == 2


def lakh_archive(path):
    names = "ABBA/Eagle.mid", "ABBA/I Wonder (Departure).mid", "ABBA/I Wonder (Departure).9.mid"
    with tarfile.open(path, "w:gz") as archive:
        for name in (*names, "Adventures of Stevie V./Dirty Cash (Dime and Dollar mix).mid"):
            member = tarfile.TarInfo(f"clean_midi/{name}")
            member.size = len(name)
            archive.addfile(member, io.BytesIO(name.encode()))


def test_lakh_downloads_and_no_other_version_of_a_validation_song_is_trained_on(
    server, tmp_path, monkeypatch
):
    lakh_archive(tmp_path / "clean_midi.tar.gz")
    address = f"http://127.0.0.1:{server.server_port}/clean_midi.tar.gz"
    monkeypatch.setitem(DOWNLOADS, "lakh", Download(address, None))
    assert [(entry.file.read()[:14], entry.split) for entry in list_pieces("lakh", None)] == [
        (b"ABBA/Eagle.mid", "train"),
        (b"ABBA/I Wonder ", "validation"),
        (b"Adventures of ", "validation"),
    ]


def test_a_lakh_archive_that_is_cut_short_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("MUSIC_TRANSFORMER_CACHE", str(tmp_path / "cache"))
    lakh_archive(path := tmp_path / "clean_midi.tar.gz")
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(MusicTransformerError, match="not a whole .tar.gz"):
        list_pieces("lakh", path)


def test_a_lakh_folder_that_is_split_already_keeps_its_split(tmp_path):
    for split in ("train", "validation", "test"):
        (tmp_path / split).mkdir()
        (tmp_path / split / "song.mid").touch()
    assert [entry.split for entry in list_pieces("lakh", tmp_path)] == ["train", "validation"]
