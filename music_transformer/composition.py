"""What a composer returns."""

import base64
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from music_transformer.destination import checked_result_path, names_a_score
from music_transformer.midi.events import MidiFile
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import read_midi
from music_transformer.render.audio import wav_chunks
from music_transformer.render.plot import piano_roll, png_of
from music_transformer.storage import write_atomically
from music_transformer.theory.bars import Bars
from music_transformer.theory.bars.lines import last_quarter

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pretty_midi import PrettyMIDI


@dataclass(frozen=True)
class Composition:
    """A MIDI file: the `given` notes, and new music from the second `join`, by `model`."""

    data: bytes = field(repr=False)
    join: float
    seed: int
    model: str
    given: Piece = field(repr=False, compare=False)
    loop: float | None = None  # the second at which a loop goes back to its start
    bars: Bars | None = field(default=None, repr=False, compare=False)  # that it was written on

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the MIDI file, or a score if the name ends in .musicxml, .mxl or .xml.

        See `checked_result_path` for the paths that are refused.
        """
        path = checked_result_path(path)
        write_atomically(path, self.bytes_for(path))

    def bytes_for(self, path: Path) -> bytes:
        """What `write` puts in a file of this name."""
        return self.musicxml(path.suffix.lower() == ".mxl") if names_a_score(path) else self.data

    def musicxml(self, compressed: bool = False) -> bytes:
        """A score. A `compressed` one is an .mxl file."""
        from music_transformer.render.notation import to_musicxml, zipped

        score = to_musicxml(self.piece, self._covering_bars(), MidiFile.from_bytes(self.data))
        return zipped(score) if compressed else score

    @cached_property
    def piece(self) -> Piece:
        return read_midi(self.data)

    @cached_property
    def is_new(self) -> np.ndarray:
        """For each note of `piece`, whether the model wrote it."""
        return ~self.piece.is_in(self.given)

    def to_pretty_midi(self) -> "PrettyMIDI":
        from pretty_midi import PrettyMIDI

        return PrettyMIDI(io.BytesIO(self.data))

    def plot(self) -> "Figure":
        return piano_roll(self.piece, self.is_new, self._covering_bars())

    def audio(self, soundfont: str | os.PathLike[str] | None = None) -> bytes:
        """A WAV file. A loop's is cut so that it repeats with no gap."""
        return b"".join(self.audio_chunks(soundfont))

    def audio_chunks(self, soundfont: str | os.PathLike[str] | None = None) -> Iterator[bytes]:
        """`audio`, a piece at a time."""
        return wav_chunks(self.data, soundfont, loop=self.loop)

    def _covering_bars(self) -> Bars | None:
        """`bars`, with more at the end if the music outlasts them."""
        if self.bars is None:
            return None
        missing = last_quarter(self.piece, self.bars.clock) - self.bars.starts[-1]
        return self.bars.extended(max(int(missing // self.bars.last_metre.quarters) + 1, 0))

    def _repr_html_(self) -> str:
        files = png_of(self.plot()), self.audio()
        picture, sound = (base64.b64encode(data).decode() for data in files)
        controls = "controls" if self.loop is None else "controls loop"
        return (
            f'<img src="data:image/png;base64,{picture}" alt="Piano roll"><br>'
            f'<audio {controls} src="data:audio/wav;base64,{sound}"></audio>'
        )
