"""The tokenizer for music as it is played: one instrument, free in time, with dynamics."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.config import DataConfig
from music_transformer.midi.parts import melody_part
from music_transformer.midi.piece import Piece
from music_transformer.tokens import note_state, performance_echo, performance_events
from music_transformer.tokens.base import Take, Traits
from music_transformer.tokens.beat import Beat
from music_transformer.tokens.flatten import flattened
from music_transformer.tokens.note_state import NoteState
from music_transformer.tokens.notes import NoteTokenizer, pack
from music_transformer.tokens.performance_take import PerformanceTake

MELODY = 16  # the channel of a packed piece's melody; its other notes have channel 0


def _traits() -> Traits:
    """Keys, pitch classes and pace; and overlapping bands of register, shift and velocity."""

    def bands(values: np.ndarray) -> np.ndarray:
        return np.maximum(1 - abs(values[:, None] - np.arange(int(values.max()) + 2)), 0)

    keys = np.arange(128)
    blocks = [
        (performance_events.ONS, np.eye(128)),
        (performance_events.ONS, 0.3 * np.eye(12)[keys % 12]),
        (performance_events.ONS, 1.3 * bands(keys / 9)),
        (performance_events.SHIFTS, bands(np.log2(np.arange(1, 101)))),
        (performance_events.SHIFTS, np.arange(1, 101)[:, None] / 25),
        (performance_events.VELOCITIES, bands(np.arange(32) / 4)),
    ]
    size = performance_events.VOCABULARY
    columns = [np.pad(block, ((ids.start, size - ids.stop), (0, 0))) for ids, block in blocks]
    return Traits(np.hstack(columns), np.repeat([1, -1, 0], [128, 128, size - 256]))


class PerformanceTokenizer(NoteTokenizer):
    """The paper's performance events. It applies the pedal, merges instruments and drops drums."""

    voices, traits = 1, _traits()

    def __init__(self, echo: bool = False) -> None:
        self.echo, self.layout = echo, (performance_echo if echo else note_state).LAYOUT

    def prepare(self, piece: Piece) -> Piece:
        notes = piece.pitched().sustained()
        return notes[np.lexsort((notes.pitch, notes.start))]

    @property
    def names(self) -> list[str]:
        names = [f"note {move}: {key}" for move in ("on", "off") for key in range(128)]
        names += [f"shift: {10 * steps} ms" for steps in range(1, 101)]
        return [*names, *(f"velocity: {4 * level + 2}" for level in range(32)), "start", "end"]

    def pack(self, piece: Piece) -> np.ndarray:
        notes = self.prepare(piece)
        return pack(replace(notes, channel=MELODY * (notes.part == melody_part(piece))))

    def played(self, piece: Piece, data: DataConfig, random: np.random.Generator) -> Piece:
        piece = super().played(piece, data, random)
        piece = flattened(piece, random) if random.random() < data.flatten else piece
        return piece.retimed(1 + data.stretch * random.uniform(-1, 1))

    def encode_prepared(self, piece: Piece) -> np.ndarray:
        return performance_events.encode(piece)

    def decode(self, ids: ArrayLike) -> Piece:
        return performance_events.decode(self.checked(ids))

    def state(self) -> NoteState:
        return performance_echo.EchoState() if self.echo else NoteState()

    def take(
        self, primer: Piece, join: float, seconds: float, instruments: Sequence[int] = ()
    ) -> Take:
        notes = primer.pitched()
        return PerformanceTake(notes, join, seconds, Beat.of(notes))
