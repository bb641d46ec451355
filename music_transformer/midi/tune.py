"""A user's melody, and its file with an accompaniment added."""

from dataclasses import dataclass
from typing import Self

from music_transformer.config import require
from music_transformer.midi.events import MidiFile
from music_transformer.midi.parts import find_part, list_parts, playing_parts
from music_transformer.midi.piece import Part, Piece
from music_transformer.midi.reading import MidiSource, open_midi
from music_transformer.midi.writing import add_notes

ACCOMPANIMENT = Part("Accompaniment")


@dataclass(frozen=True)
class Tune:
    """A song, all of which is kept, and the index of the part that is to be accompanied."""

    file: MidiFile
    song: Piece
    part: int

    @classmethod
    def open(cls, source: MidiSource, track: int | str | None = None) -> Self:
        """`track` is the melody's name or its number from 1, if several parts have pitches."""
        file, piece = open_midi(source)
        pitched = playing_parts(piece.pitched())
        require(pitched, "the melody has only drums: there is no tune to accompany")
        choose = f"choose the melody with --track ({list_parts(piece)})"
        require(track is not None or len(pitched) == 1, f"the file has several tracks: {choose}")
        part = pitched[0] if track is None else find_part(piece, track)
        require(part in pitched, f"the track {track!r} is drums: {choose}")
        return cls(file, piece, part)

    @property
    def melody(self) -> Piece:
        return self.song[self.song.part == self.part]

    def accompanied(self, new: Piece) -> MidiFile:
        """The file with new notes on a piano track of their own."""
        return add_notes(self.file, new.with_parts(0, [ACCOMPANIMENT]))
