"""Where pieces come from: a user's folder, music21's chorales, or a data set by its name."""

import csv
import io
import json
import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

import numpy as np

from music_transformer.config import require
from music_transformer.datasets import lakh
from music_transformer.datasets.downloads import fetch
from music_transformer.datasets.files import File, files_under
from music_transformer.errors import MusicTransformerError
from music_transformer.midi import musicxml
from music_transformer.midi.events import MidiFile
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import notes_of, open_data
from music_transformer.tokens import chorale

SUFFIXES = (".mid", ".midi", ".kar", ".rmi", *musicxml.SUFFIXES)
_BACH_SECONDS_PER_QUARTER = 0.75
_LAST_POP_TO_TRAIN, _LAST_POP_TO_VALIDATE = 809, 859


@dataclass(frozen=True, slots=True)
class Entry:
    """A piece that has not been read yet. `split` is None where the source has no official one."""

    name: str
    stamp: tuple[int, ...]
    read: Callable[[], Piece]
    split: str | None = None
    file: File | None = None  # where the piece is a file of its own


def list_pieces(name: str, path: Path | None, test: bool = False) -> list[Entry]:
    """The pieces of a data set. An official test split is listed only if asked for, and alone."""
    require(not test or name not in ("folder", "bach", "lakh"), f"data={name} has no test split")
    if name == "bach":
        require(path is None, "data=bach is read from the music21 package, so it takes no --data")
        return _bach()
    require(path or name != "folder", "there is no data: give --data, or name a set with data=")
    path = path or fetch(name)
    sets = {"folder": _folder, "maestro": _maestro, "jsb": _jsb, "pop909": _pop909, "lakh": _lakh}
    entries = sets[name](path)
    return [entry for entry in entries if (entry.split == "test") == test]


def songs_under(path: Path) -> list[File]:
    """Zips are listed too where they cannot be looked into, so that the user is told."""
    return [file for file in files_under(path) if file.name.lower().endswith((*SUFFIXES, ".zip"))]


def _read(file: File | None) -> Piece:
    if file is None:
        raise MusicTransformerError("No such file or directory")
    return open_file(file)[1]


def open_file(file: File) -> tuple[MidiFile, Piece]:
    """A song's events and notes."""
    suffix = PurePosixPath(file.name).suffix.lower()
    require(suffix != ".zip", "a zip inside a zip" if file.member else "damaged zip")
    require(not posixpath.basename(file.name).startswith("._"), "not MIDI: macOS's note on a file")
    return open_data(file.read(), suffix)


def _entry(file: File, split: str | None = None) -> Entry:
    return Entry(file.name, file.stamp, partial(_read, file), split, file)


def _folder(path: Path) -> list[Entry]:
    alone = path.is_file() and path.suffix.lower() != ".zip"
    files = files_under(path) if alone else songs_under(path)
    require(files, f"{path}: no MIDI files ({', '.join(SUFFIXES)}) in this folder")
    return list(map(_entry, files))


def _find(path: Path, files: list[File], pattern: str) -> File:
    for file in files:
        if (
            file.member is None
            and file.path == path
            or fnmatch(posixpath.basename(file.name), pattern)
        ):
            return file
    raise MusicTransformerError(f"{path}: no {pattern} in this folder")


def _maestro(path: Path) -> list[Entry]:
    files = files_under(path.parent if path.suffix == ".csv" else path)
    table = _find(path, files, path.name if path.suffix == ".csv" else "maestro-v*.csv")
    try:
        rows = csv.DictReader(io.StringIO(table.read().decode("utf-8-sig"), newline=""))
        splits = [(row["midi_filename"], row["split"]) for row in rows]
    except (KeyError, ValueError, csv.Error) as error:
        raise MusicTransformerError(f"{path}: not MAESTRO's table of pieces") from error
    by_name, entries = {file.name: file for file in files}, []
    for name, split in splits:
        file = by_name.get(posixpath.join(posixpath.dirname(table.name), name))
        stamp = file.stamp if file else ()
        entries.append(Entry(name, stamp, partial(_read, file), split, file))
    return entries


def _jsb(path: Path) -> list[Entry]:
    file, entries = _find(path, files_under(path), "Jsb16thSeparated.json"), []
    try:
        splits = json.loads(file.read())
        for key, split in (("train", "train"), ("valid", "validation"), ("test", "test")):
            for i, steps in enumerate(splits[key]):
                grid = np.array(steps, np.int64).reshape(len(steps), chorale.VOICES)
                read = partial(chorale.from_grid, np.where(grid < 0, chorale.REST, grid))
                entries.append(Entry(f"{key} {i}", file.stamp, read, split))
    except (KeyError, TypeError, ValueError) as error:
        raise MusicTransformerError(f"{path}: not the JSB chorales on a sixteenth grid") from error
    return entries


def _pop909(path: Path) -> list[Entry]:
    """It has no official split, so ours is by number. The drafts in versions/ are left out."""
    entries = []
    for file in files_under(path):
        if fnmatch(name := posixpath.basename(file.name), "[0-9][0-9][0-9].mid"):
            part = np.searchsorted([_LAST_POP_TO_TRAIN, _LAST_POP_TO_VALIDATE], int(name[:3]))
            entries.append(_entry(file, ("train", "validation", "test")[part]))
    require(entries, f"{path}: no songs of POP909, such as 001.mid")
    return entries


def _lakh(path: Path) -> list[Entry]:
    return [_entry(file, split) for file, split in lakh.split_files(path)]


def _bach() -> list[Entry]:
    package = find_spec("music21")  # found without the second that importing it takes
    assert package is not None and package.origin is not None
    files = sorted(Path(package.origin).with_name("corpus").glob("bach/bwv*.mxl"))
    return [Entry(f.stem, (f.stat().st_size,), partial(_read_chorale, f)) for f in files]


def _read_chorale(file: Path) -> Piece:
    """The four voices on channels 0 to 3, at one tempo and velocity, as JSB has them."""
    score = notes_of(musicxml.read_musicxml(file.read_bytes(), plain=True))
    require(len(score.parts) == chorale.VOICES, "not in four parts")
    score = score[np.lexsort((score.part, score.start))]
    start, end = (score.tempo.quarters(times).round(6) for times in (score.start, score.end))
    voices = Piece.of(score.pitch, start, end, channel=score.part)
    return voices.at_tempo(_BACH_SECONDS_PER_QUARTER)
