"""Which paths a result may be written to, as MIDI or as a score."""

import os
import stat
from pathlib import Path

from music_transformer.config import require
from music_transformer.storage import writable_mode

_MIDI_SUFFIXES = ".mid", ".midi", ".kar", ".rmi", ".smf"
_SCORE_SUFFIXES = ".musicxml", ".mxl"
_ANY_XML = ".xml"
_OTHER_FORMATS = {
    "another kind of score": ".mscz .mscx .mei .abc .ly .sib .musx .dorico .gp .gp5 .pdf",
    "audio": ".wav .mp3 .flac .ogg .opus .m4a .aac .aif .aiff .wma .mp4",
    "a picture": ".png .jpg .jpeg .gif .svg",
    "a model": ".safetensors .pt .onnx",
    "another format": ".txt .csv .json .yaml .html .zip .sf2",
}


def names_a_score(path: Path) -> bool:
    return path.suffix.lower() in (*_SCORE_SUFFIXES, _ANY_XML)


def checked_result_path(name: str | os.PathLike[str]) -> Path:
    """The path, if its name promises MIDI or MusicXML, and no other kind of file would be replaced.

    Raises MusicTransformerError otherwise, and OSError for a read-only file or a loop of links.
    """
    path = Path(name)
    is_folder = os.path.basename(name) in ("", ".", "..") or path.is_dir()  # noqa: PTH119
    require(not is_folder, f"{os.fspath(name) or '.'} is a folder: give the name of a MIDI file")
    for kind, suffixes in _OTHER_FORMATS.items():
        require(
            path.suffix.lower() not in suffixes.split(),
            f"{path} is a name for {kind}: end the name with .mid, or with .musicxml for a score",
        )
    mode = writable_mode(path)
    if mode is not None and stat.S_ISREG(mode):
        kind, holds = ("MusicXML", _holds_a_score) if names_a_score(path) else ("MIDI", _holds_midi)
        require(holds(path), f"{path} exists and is not {kind}: choose another name")
    return path


def _holds_midi(file: Path) -> bool:
    return file.resolve().suffix.lower() in _MIDI_SUFFIXES or _opening(file)[:4] in (b"MThd", b"")


def _holds_a_score(file: Path) -> bool:
    if file.resolve().suffix.lower() in _SCORE_SUFFIXES:
        return True
    opening = _opening(file).replace(b"\0", b"")  # so that UTF-16 reads as ASCII
    return b"<score-partwise" in opening or b"<score-timewise" in opening or not file.stat().st_size


def _opening(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(4096)
