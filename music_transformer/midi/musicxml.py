"""MusicXML as MIDI, through music21."""

import io
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np

from music_transformer.config import require
from music_transformer.errors import MusicTransformerError
from music_transformer.midi.events import MAX_BYTES, META, METRE, MidiFile

SUFFIXES = (".musicxml", ".mxl", ".xml")


def to_midi(data: bytes, suffix: str) -> bytes:
    """At sounding pitch, with repeats played and ties joined. Chord symbols are silent."""
    from music21 import converter, midi

    try:
        size = len(data)
        if suffix == ".mxl":
            size = sum(member.file_size for member in ZipFile(io.BytesIO(data)).infolist())
        require(size <= MAX_BYTES, f"too large: the limit is {MAX_BYTES >> 20} MB of MusicXML")
        with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            (path := Path(folder, "score" + suffix)).write_bytes(data)
            score = converter.parse(path, format="musicxml", forceSource=True)
            score.remove(list(score["Harmony"]), recurse=True)
            score.toSoundingPitch(inPlace=True)
            file = MidiFile.from_bytes(midi.translate.streamToMidiFile(score).writestr())
            first = score["Measure"][0]
            return _with_pickup(file, first.quarterLength if first.paddingLeft else 0).to_bytes()
    except MusicTransformerError:
        raise
    except Exception as error:  # music21 raises many kinds, and the standard library's too
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise MusicTransformerError(f"not MusicXML that can be played: {cause}") from error


def _with_pickup(file: MidiFile, quarters: float) -> MidiFile:
    """MIDI marks the end of a pickup by stating the metre again."""
    metres = file.events[(file.events["status"] == META) & (file.events["a"] == METRE)]
    again = metres[: bool(quarters)].copy()
    again["tick"] = round(quarters * file.division)
    return file.with_added(again[~np.isin(again["tick"], metres["tick"][1:])])
