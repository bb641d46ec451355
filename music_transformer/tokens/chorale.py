"""The paper's chorale tokens: soprano, alto, tenor and bass at each sixteenth, with no hold token.

0-127 the voice's pitch    128 a rest
"""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from music_transformer.config import Layout, require
from music_transformer.midi.piece import Piece
from music_transformer.tokens.base import Arrays, State, Take, Tokenizer

VOICES, REST, START, END, VOCABULARY = 4, 128, 129, 130, 131
SIXTEENTH = 0.125  # seconds, in a prepared piece: 120 quarter notes a minute
BAR = 16 * VOICES  # tokens
LONGEST_NOTE, LONGEST_SILENCE = 32, 4  # sixteenths, when writing
MOST_SIXTEENTHS = 400_000
_LEAP = 24
_LEAPS = 2 * _LEAP + 2  # the last stands for a rest on either side
_PITCH_OF_REST = -1000  # far enough from every pitch to have a relative embedding of its own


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
    count = piece.tempo.ticks(seconds) / piece.tempo.ticks_per_quarter * 4
    require(np.all(count <= MOST_SIXTEENTHS), f"too long: over {MOST_SIXTEENTHS:,} sixteenths")
    return count


def _to_grid(piece: Piece) -> np.ndarray:
    """Four single lines are the voices, in the file's order. All else is shared out by height."""
    start = np.floor(_sixteenths(piece, piece.start) + 0.5).astype(int)
    end = np.maximum(np.floor(_sixteenths(piece, piece.end) + 0.5).astype(int), start + 1)
    require((end - start).sum() <= 32 * MOST_SIXTEENTHS, "too many notes at once for a chorale")
    parts, part = np.unique(piece.track * 16 + piece.channel, return_inverse=True)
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


class ChoraleState(State):
    """The grammar: any pitch or a rest, and the piece ends only after a bass."""

    def __init__(self) -> None:
        self.recent = np.full((1, VOICES * LONGEST_NOTE), REST)
        self.count = np.zeros(1, np.int64)

    def skip(self, ids: np.ndarray) -> None:
        self.recent = np.append(self.recent, ids, axis=1)[:, ids.shape[1] :]
        self.count = self.count + ids.shape[1]

    def read(self, ids: np.ndarray) -> Arrays:
        heard = np.minimum(np.append(self.recent[:, 1 - VOICES :], ids, axis=1), REST)
        chord = sliding_window_view(heard, VOICES, axis=1)  # (batch, tokens, voices), newest last
        place = self.count[:, None] + np.arange(ids.shape[1])  # of the next token, after START
        self.skip(ids)
        voice, own, above = place % VOICES, chord[..., 0], chord[..., -1]
        keys = np.zeros((*ids.shape, REST + 1), bool)
        np.put_along_axis(keys, chord, True, axis=2)
        origin, candidate = np.stack([own, above], axis=2)[..., None], np.arange(VOCABULARY)
        leap = np.clip(candidate - origin, -_LEAP, _LEAP) + _LEAP
        buckets = np.where((origin == REST) | (candidate >= REST), _LEAPS - 1, leap)
        allowed = np.ones((*ids.shape, VOCABULARY), bool)
        allowed[..., START], allowed[..., END] = False, voice == 0
        pitch = np.where(above == REST, _PITCH_OF_REST, above)
        return {
            "labels": np.stack([place % BAR, BAR + own], axis=2),
            "keys": keys[..., :REST],
            "buckets": (buckets + [[0], [_LEAPS]]).astype(np.int16),
            "allowed": allowed,
            "marks": np.stack([(place - 1) // VOICES, pitch, (place - 1) % VOICES], axis=2),
        }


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


class ChoraleTokenizer(Tokenizer):
    """Four voices on a grid of sixteenths, by the file's own tempo. Dynamics are not kept."""

    layout = Layout(VOCABULARY, BAR + REST + 1, 2 * _LEAPS)
    stretches, voices = False, VOICES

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
        return ChoraleState()

    def take(self, primer: Piece, join: float, seconds: float) -> Take:
        return ChoraleTake(primer.pitched(), join, seconds)
