"""Which paths a MIDI file may be written to."""

import os
import stat
from pathlib import Path

from music_transformer.config import require
from music_transformer.storage import writable_mode

_MIDI_SUFFIXES = ".mid", ".midi", ".kar", ".rmi", ".smf"
_OTHER_FORMATS = {
    "a score": ".musicxml .mxl .xml .mscz .mscx .mei .abc .ly .sib .musx .dorico .gp .gp5 .pdf",
    "audio": ".wav .mp3 .flac .ogg .opus .m4a .aac .aif .aiff .wma .mp4",
    "a picture": ".png .jpg .jpeg .gif .svg",
    "a model": ".safetensors .pt .onnx",
    "another format": ".txt .csv .json .yaml .html .zip .sf2",
}


def checked_midi_path(name: str | os.PathLike[str]) -> Path:
    """The path, if MIDI is what its name promises and nothing but MIDI would be replaced there.

    Raises MusicTransformerError otherwise, and OSError for a read-only file or a loop of links.
    """
    path = Path(name)
    is_folder = os.path.basename(name) in ("", ".", "..") or path.is_dir()  # noqa: PTH119
    require(not is_folder, f"{os.fspath(name) or '.'} is a folder: give the name of a MIDI file")
    for kind, suffixes in _OTHER_FORMATS.items():
        require(
            path.suffix.lower() not in suffixes.split(),
            f"{path} is a name for {kind}, but the result is MIDI: end the name with .mid",
        )
    mode = writable_mode(path)
    if mode is not None and stat.S_ISREG(mode):
        require(_holds_only_midi(path), f"{path} exists and is not MIDI: choose another name")
    return path


def _holds_only_midi(file: Path) -> bool:
    if file.resolve().suffix.lower() in _MIDI_SUFFIXES:
        return True
    with file.open("rb") as stream:
        return stream.read(4) in (b"MThd", b"")
