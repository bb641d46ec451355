"""Where pieces come from: a user's folder, music21's chorales, MAESTRO or JSB."""

import csv
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from music_transformer.config import require
from music_transformer.errors import MusicTransformerError
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import read_midi
from music_transformer.tokens import chorale

SUFFIXES = (".mid", ".midi", ".kar", ".rmi")
_BACH_SECONDS_PER_QUARTER = 0.75


@dataclass(frozen=True)
class Entry:
    """A piece that has not been read yet. `split` is None where the source has no official one."""

    name: str
    file: Path
    read: Callable[[], Piece]
    split: str | None = None


def list_pieces(name: str, path: Path | None) -> list[Entry]:
    """The pieces of a data set. Those of an official test split are left out."""
    if name == "bach":
        require(path is None, "data=bach is read from the music21 package, so it takes no --data")
        return _bach()
    if path is None:
        raise MusicTransformerError(f"data={name} needs --data, with the path of your copy")
    require(path.exists(), f"{path}: No such file or directory")
    return {"folder": _folder, "maestro": _maestro, "jsb": _jsb}[name](path)


def midi_files(folder: Path) -> list[Path]:
    return sorted(p for p in folder.rglob("*") if p.suffix.lower() in SUFFIXES and p.is_file())


def _folder(path: Path) -> list[Entry]:
    if path.is_file():
        return [Entry(path.name, path, partial(read_midi, path))]
    files = midi_files(path)
    require(files, f"{path}: no MIDI files ({', '.join(SUFFIXES)}) in this folder")
    return [Entry(str(file.relative_to(path)), file, partial(read_midi, file)) for file in files]


def _find(path: Path, pattern: str) -> Path:
    found = path if path.is_file() else min(path.rglob(pattern), default=None)
    if found is None:
        raise MusicTransformerError(f"{path}: no {pattern} in this folder")
    return found


def _maestro(path: Path) -> list[Entry]:
    table = _find(path, "maestro-v*.csv")
    try:
        with table.open(encoding="utf-8-sig", newline="") as stream:
            rows = [(row["midi_filename"], row["split"]) for row in csv.DictReader(stream)]
    except (KeyError, ValueError, csv.Error) as error:
        raise MusicTransformerError(f"{table}: not MAESTRO's table of pieces") from error
    files = [(name, table.parent / name, split) for name, split in rows if split != "test"]
    return [Entry(name, file, partial(read_midi, file), split) for name, file, split in files]


def _jsb(path: Path) -> list[Entry]:
    file, entries = _find(path, "Jsb16thSeparated.json"), []
    try:
        splits = json.loads(file.read_bytes())
        for key, split in (("train", "train"), ("valid", "validation")):
            for i, steps in enumerate(splits[key]):
                grid = np.array(steps, np.int64).reshape(len(steps), chorale.VOICES)
                read = partial(chorale.from_grid, np.where(grid < 0, chorale.REST, grid))
                entries.append(Entry(f"{key} {i}", file, read, split))
    except (KeyError, TypeError, ValueError) as error:
        raise MusicTransformerError(f"{file}: not the JSB chorales on a sixteenth grid") from error
    return entries


def _bach() -> list[Entry]:
    package = find_spec("music21")  # found without the second that importing it takes
    assert package is not None and package.origin is not None
    files = sorted(Path(package.origin).with_name("corpus").glob("bach/bwv*.mxl"))
    return [Entry(file.stem, file, partial(_read_chorale, file)) for file in files]


def _read_chorale(file: Path) -> Piece:
    from music21 import converter

    parts = converter.parse(file, forceSource=True).getElementsByClass("Part")
    require(len(parts) == chorale.VOICES, "not in four parts")
    notes: list[list[float]] = []
    for voice, part in enumerate(parts):
        for note in part.flatten().getElementsByClass("Note"):
            start, end = float(note.offset), float(note.offset + note.quarterLength)
            tied = note.tie is not None and note.tie.type != "start"
            if tied and notes and notes[-1][::3] == [note.pitch.midi, voice]:
                notes[-1][2] = end
            elif end > start:
                notes.append([note.pitch.midi, start, end, voice])
    pitch, on, off, channel = np.array(sorted(notes, key=lambda note: note[1])).T
    return Piece.of(pitch, on, off, channel=channel).at_tempo(_BACH_SECONDS_PER_QUARTER)
