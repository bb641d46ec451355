"""The paper's chorale tokens: soprano, alto, tenor and bass at each sixteenth, with no hold token.

0-127 the voice's pitch    128 a rest
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.config import require
from music_transformer.midi.piece import Piece
from music_transformer.tokens import chorale_echo, chorale_state
from music_transformer.tokens.base import State, Take
from music_transformer.tokens.chorale_state import REST, VOICES, ChoraleState
from music_transformer.tokens.notes import NoteTokenizer

SIXTEENTH = 0.125  # seconds, in a prepared piece: 120 quarter notes a minute
LONGEST_SILENCE = 4  # sixteenths, when writing
MOST_SIXTEENTHS = 400_000


def from_grid(grid: np.ndarray) -> Piece:
    """Notes from (sixteenths, voices). A repeated pitch is held, and a voice is a channel."""
    edges = np.diff(grid, axis=0, prepend=-1, append=-1) != 0
    voice, step = np.nonzero(edges.T)
    begins = np.flatnonzero(step < len(grid))
    start, end, voice = step[begins], step[begins + 1], voice[begins]
    pitch = grid[start, voice]
    notes = Piece.of(pitch, start * SIXTEENTH, end * SIXTEENTH, channel=voice)[pitch < REST]
    return notes[np.argsort(notes.start, kind="stable")]


def _sixteenths(piece: Piece, seconds: ArrayLike) -> np.ndarray:
    count = piece.tempo.quarters(seconds) * 4
    require(np.all(count <= MOST_SIXTEENTHS), f"too long: over {MOST_SIXTEENTHS:,} sixteenths")
    return count


def _to_grid(piece: Piece) -> np.ndarray:
    """Four single lines are the voices, in the file's order. All else is shared out by height."""
    start = np.floor(_sixteenths(piece, piece.start) + 0.5).astype(int)
    end = np.maximum(np.floor(_sixteenths(piece, piece.end) + 0.5).astype(int), start + 1)
    require((end - start).sum() <= 32 * MOST_SIXTEENTHS, "too many notes at once for a chorale")
    parts, part = np.unique(piece.part, return_inverse=True)
    note = np.repeat(np.arange(len(piece)), end - start)
    step = np.arange(len(note)) - (np.cumsum(end - start) - end)[note]
    grid = np.full((end.max(initial=0), VOICES), REST)
    if len(parts) == VOICES and len(np.unique(start * VOICES + part)) == len(piece):
        grid[step, part[note]] = piece.pitch[note]
        return grid
    step, depth = np.divmod(np.unique(step * 128 + 127 - piece.pitch[note]), 128)
    voice = np.arange(len(step)) - np.searchsorted(step, step)
    lowest = np.diff(step, append=-1) != 0
    kept = lowest | (voice < VOICES - 1)
    voice[lowest & (voice > 0)] = VOICES - 1
    grid[step[kept], voice[kept]] = 127 - depth[kept]
    return grid


class ChoraleTake(Take):
    """Whole sixteenths, at the primer's tempo."""

    def __init__(self, primer: Piece, join: float, seconds: float) -> None:
        self.primer, stop = primer, join + seconds
        self.begin = int(np.ceil(_sixteenths(primer, join) - 1e-6))
        self.length = max(int(np.ceil(_sixteenths(primer, stop) - 1e-6)) - self.begin, 1)
        grid = _to_grid(primer)[: self.begin]
        self.prompt = np.append(grid, np.full((self.begin - len(grid), VOICES), REST))
        self.free_at = np.zeros(REST)
        np.maximum.at(self.free_at, primer.pitch, _sixteenths(primer, primer.end) - 1e-6)

    def restrict(self, allowed: np.ndarray, state: State) -> np.ndarray:
        assert isinstance(state, ChoraleState)
        narrowed, written = allowed.copy(), state.count - 1 - len(self.prompt)
        own = state.recent[:, ::VOICES]
        stuck = (own == own[:, :1]).all(axis=1) & (own[:, 0] < REST)
        narrowed[stuck, own[stuck, 0]] = False
        silent = (state.recent[:, -VOICES * LONGEST_SILENCE :] >= REST).all(axis=1)
        narrowed[silent | (written == 0), REST] = False
        narrowed[written == 0, :REST] &= self.free_at <= self.begin  # so that one note is new
        return narrowed

    def progress(self, state: State) -> np.ndarray:
        assert isinstance(state, ChoraleState)
        return (state.count - 1 - len(self.prompt)) / (self.length * VOICES)

    def notes(self, ids: np.ndarray) -> Piece:
        new, tempo = from_grid(ids.reshape(-1, VOICES)), self.primer.tempo
        start, end = (self.begin + time / SIXTEENTH for time in (new.start, new.end))
        start = np.maximum(start, np.ceil(self.free_at[new.pitch]))  # the primer holds it till then
        start, end = (tempo.seconds(step * tempo.ticks_per_quarter / 4) for step in (start, end))
        order = np.argsort(start, kind="stable")
        return replace(new, start=start, end=end, release=end)[order[(end > start)[order]]]


class ChoraleTokenizer(NoteTokenizer):
    """Four voices on a grid of sixteenths, by the file's own tempo. Dynamics are not kept."""

    voices = VOICES

    def __init__(self, echo: bool = False) -> None:
        self.echo, self.layout = echo, (chorale_echo if echo else chorale_state).LAYOUT

    @property
    def names(self) -> list[str]:
        return [f"pitch: {key}" for key in range(REST)] + ["rest", "start", "end"]

    def prepare(self, piece: Piece) -> Piece:
        return from_grid(_to_grid(piece.pitched()))

    def encode_prepared(self, piece: Piece) -> np.ndarray:
        start, end = (np.rint(t / SIXTEENTH).astype(int) for t in (piece.start, piece.end))
        change = np.zeros((end.max(initial=0) + 1, VOICES), np.int64)
        change[start, piece.channel] += piece.pitch - REST
        change[end, piece.channel] -= piece.pitch - REST
        return (REST + change.cumsum(axis=0)[:-1]).ravel()

    def decode(self, ids: ArrayLike) -> Piece:
        tokens = self.checked(ids)
        tokens = tokens[tokens <= REST]
        whole = np.pad(tokens, (0, -len(tokens) % VOICES), constant_values=REST)
        return from_grid(whole.reshape(-1, VOICES))

    def state(self) -> ChoraleState:
        return chorale_echo.ChoraleEchoState() if self.echo else ChoraleState()

    def take(
        self, primer: Piece, join: float, seconds: float, instruments: Sequence[int] = ()
    ) -> Take:
        return ChoraleTake(primer.pitched(), join, seconds)
