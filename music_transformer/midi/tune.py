"""A user's melody, and its file with an accompaniment added."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from music_transformer.config import require
from music_transformer.midi import events as midi
from music_transformer.midi.events import MidiFile
from music_transformer.midi.parts import part_names, places, seats
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import MidiSource, open_midi
from music_transformer.midi.writing import note_events

_PIANO, _NAME, _MOST_LISTED = 0, b"Accompaniment", 32


@dataclass(frozen=True)
class Tune:
    """`piece` is the melody and any drums. The file's other parts would clash, so they are out."""

    file: MidiFile
    piece: Piece

    @classmethod
    def open(cls, source: MidiSource, track: int | str | None = None) -> Self:
        """`track` is a part's name, or its number from 1 among the parts that have pitches."""
        file, piece = open_midi(source)
        names = part_names(piece)
        require(names, "the melody has only drums: there is no tune to accompany")
        wanted, parts = str(track).strip().casefold(), list(names)
        found = [part for i, part in enumerate(parts, 1) if wanted == str(i)]
        found = found or [
            part for part in parts if track is None or wanted == names[part].casefold()
        ]
        listed = ", ".join(f"{i} {names[part]}" for i, part in enumerate(parts[:_MOST_LISTED], 1))
        problem = "the file has several tracks" if track is None else f"no one track is {track!r}"
        require(len(found) == 1, f"{problem}: choose the melody with --track ({listed})")

        events = file.events
        part = events["track"].astype(int) * 16 + (events["status"] & 0xF)
        others = np.isin(part, places(piece[(piece.part != found[0]) & ~piece.is_drum]))
        others &= np.isin(events["status"] & 0xF0, (midi.NOTE_ON, midi.NOTE_OFF))
        return cls(
            file.with_events(events[~others]), piece[(piece.part == found[0]) | piece.is_drum]
        )

    def accompanied(self, new: Piece) -> MidiFile:
        (part,), entries = seats(self.file, {}, [_PIANO], 0)
        notes = note_events(new, np.full(len(new), part), self.piece.tempo, 0)
        return self.file.named(part // 16, _NAME).with_added(entries, notes)
