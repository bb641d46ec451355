"""What `generate` may replace, and what it never does."""

import io
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PureWindowsPath
from threading import Barrier

import pytest
from making import CLEAN, command

from music_transformer import Composition, MusicTransformerError, read_midi
from music_transformer.cli import outputs
from music_transformer.cli.main import quoted


def generate(*arguments):
    return command(
        "generate", "--checkpoint", "novice", "--engine", "torch", "--seconds", 1, *arguments
    )


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def composition(data):
    return Composition(data, 0.0, 0, "novice", read_midi(CLEAN))


def test_commands_that_choose_a_name_at_the_same_moment_each_get_their_own(monkeypatch):
    together, reserve = Barrier(6, timeout=60), outputs.reserve

    def reserve_together(path):
        if path.name == "song-1.mid":
            together.wait()
        return reserve(path)

    def three_variations(number):
        names = outputs.Outputs.numbered("song")
        return [names.write(composition(bytes([number, i]))) for i in range(3)]

    monkeypatch.setattr(outputs, "reserve", reserve_together)
    with ThreadPoolExecutor(6) as pool:
        written = [path for paths in pool.map(three_variations, range(6)) for path in paths]
    assert len({path.read_bytes() for path in written}) == 18


def test_a_roll_or_a_wav_replaces_ours_and_never_the_users(capsys):
    Path("take.wav").write_text("my recording")
    for seed in (0, 1):
        assert generate("--out", "take.mid", "--audio", "--plot", "--seed", seed) == 0
    names = {path.name for path in Path().glob("take*")}
    assert names == {"take.mid", "take.png", "take.wav", "take.mid.wav"}
    assert Path("take.wav").read_text() == "my recording"
    assert "Wrote take.mid.wav" in capsys.readouterr().out

    edited = Path("take.png").read_bytes() + b"my notes"
    Path("take.png").write_bytes(edited)
    assert generate("--out", "take.mid", "--plot") == 0
    assert Path("take.png").read_bytes() == edited and Path("take.mid.png").exists()


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ("absent/../song.mid", "is the primer"),
        ("link-to-song.mid", "is the primer"),
        ("novice/model.safetensors", "a name for a model"),
        ("absent/../diary", "is not MIDI"),
        ("link-to-model.mid", "is not MIDI"),
        ("kept.mid", "read-only"),
        ("x.mscz", "a name for another kind of score"),
        ("settings.xml", "is not MusicXML"),
        ("link-to-song.musicxml", "is not MusicXML"),
        ("X.MP3", "a name for audio"),
        ("new/", "is a folder"),
        ("new/.", "is a folder"),
        ("loop.mid", "symbolic links"),
        ("loop.mid/x.mid", "symbolic links"),
        ("x" * 300 + ".mid", "too long"),
    ],
    ids=lambda value: value[:30],
)
def test_an_out_that_would_lose_something_is_refused(out, cause, capsys):
    shutil.copy(CLEAN, "song.mid")
    Path(shutil.copy(CLEAN, "kept.mid")).chmod(0o444)
    Path("diary").write_text("mine")
    Path("link-to-song.mid").symlink_to("song.mid")
    Path("link-to-song.musicxml").symlink_to("song.mid")
    Path("settings.xml").write_text("<settings/>")
    Path("link-to-model.mid").symlink_to("novice/model.safetensors")
    Path("loop.mid").symlink_to("loop.mid")
    before = files(), set(Path().iterdir())
    assert generate("--primer", "song.mid", "--out", out) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and (files(), set(Path().iterdir())) == before


@pytest.mark.parametrize("path", ["x.pdf", "new/", "novice/model.safetensors"])
def test_the_api_refuses_the_same_paths(path):
    before = files()
    with pytest.raises(MusicTransformerError):
        composition(CLEAN.read_bytes()).write(path)
    assert files() == before


@pytest.mark.parametrize("out", ["take", "take 1.5", "new/deep/TAKE.MIDI", os.devnull])
def test_other_names_are_written_and_written_again(out):
    assert [generate("--out", out), generate("--out", out)] == [0, 0]
    assert out == os.devnull or len(read_midi(out))


@pytest.mark.parametrize("suffix", [".musicxml", ".mxl", ".XML"])
def test_a_score_is_written_for_each_variation_and_again(suffix):
    for _ in range(2):
        assert generate("--primer", CLEAN, "--out", f"take{suffix}", "--variations", 2) == 0
    for name in ("take", "take-2", "take-3"):
        assert Path(name + suffix).read_bytes().startswith(b"PK" if suffix == ".mxl" else b"<?xml")
        assert len(read_midi(name + suffix)) >= len(read_midi(CLEAN))
    assert generate("--primer", f"take{suffix}", "--out", f"take{suffix}") == 1


def test_a_primer_with_the_longest_name_gets_a_result():
    assert generate("--primer", shutil.copy(CLEAN, "é" * 125 + ".mid")) == 0
    assert len(list(Path("outputs").iterdir())) == 1


def test_a_roll_that_fails_costs_no_variation(monkeypatch):
    def fail(_):
        raise MusicTransformerError("no roll")

    monkeypatch.setattr(Composition, "plot", fail)
    assert generate("--variations", 3, "--plot") == 1
    assert [path.suffix for path in Path("outputs").iterdir()] == [".mid"] * 3


def test_a_name_that_the_output_cannot_encode_is_escaped(monkeypatch):
    redirected = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", redirected)
    assert generate("--primer", shutil.copy(CLEAN, "曲.mid"), "--variations", 2) == 0
    assert rb"\u66f2-continued-2.mid" in redirected.buffer.getvalue()


@pytest.mark.parametrize(
    ("path", "shown"),
    [(r"runs\mine", r"runs\mine"), (r"C:\My runs\a", r'"C:\My runs\a"'), ("R&B", '"R&B"')],
)
def test_on_windows_a_path_is_quoted_for_cmd(monkeypatch, path, shown):
    monkeypatch.setattr(sys, "platform", "win32")
    assert quoted(PureWindowsPath(path)) == shown
