"""Notes to a grid of (sixteenths, voices) and back. Read row by row, the grid is the tokens.

0-127 the voice's pitch    128 a rest

There is no token for holding a note, so a repeated pitch is one long note.
"""

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.config import require
from music_transformer.midi.piece import Part, Piece

REST, START, END, VOCABULARY = 128, 129, 130, 131
PARTS = Part("Soprano"), Part("Alto"), Part("Tenor"), Part("Bass")
VOICES = len(PARTS)
SIXTEENTH = 0.125  # seconds, in notes from a grid: 120 quarter notes a minute
MOST_SIXTEENTHS = 400_000


def names() -> list[str]:
    return [*(f"pitch: {key}" for key in range(REST)), "rest", "start", "end"]


def to_sixteenths(piece: Piece, seconds: ArrayLike) -> np.ndarray:
    """By the piece's tempo, and not rounded."""
    sixteenths = piece.tempo.quarters(seconds) * 4
    limit = f"too long: over {MOST_SIXTEENTHS:,} sixteenths"
    require(np.all(sixteenths <= MOST_SIXTEENTHS), limit)
    return sixteenths


def from_grid(grid: np.ndarray) -> Piece:
    """Notes with a part for each voice."""
    changes = np.diff(grid, axis=0, prepend=-1, append=-1) != 0
    voice, sixteenth = np.nonzero(changes.T)
    begins = np.flatnonzero(sixteenth < len(grid))  # the others are each voice's very end
    start, end, voice = sixteenth[begins], sixteenth[begins + 1], voice[begins]
    pitch = grid[start, voice]
    notes = Piece.of(pitch, start * SIXTEENTH, end * SIXTEENTH, part=voice, parts=PARTS)
    notes = notes[pitch < REST]
    return notes[np.argsort(notes.start, kind="stable")]


def to_grid(piece: Piece) -> np.ndarray:
    """Four single lines are the voices, in the file's order. All else is shared out by height."""
    start = np.floor(to_sixteenths(piece, piece.start) + 0.5).astype(int)
    end = np.floor(to_sixteenths(piece, piece.end) + 0.5).astype(int)
    end = np.maximum(end, start + 1)
    length = end - start
    require(length.sum() <= 32 * MOST_SIXTEENTHS, "too many notes at once for a chorale")

    # An entry for each sixteenth of each note.
    note = np.repeat(np.arange(len(piece)), length)
    sixteenth = np.arange(len(note)) - (np.cumsum(length) - end)[note]
    pitch = piece.pitch[note]

    parts, part = np.unique(piece.part, return_inverse=True)
    if len(parts) == VOICES and len(np.unique(start * VOICES + part)) == len(piece):
        voice = part[note]
    else:
        sixteenth, voice, pitch = _voices_by_height(sixteenth, pitch)
    grid = np.full((end.max(initial=0), VOICES), REST)
    grid[sixteenth, voice] = pitch
    return grid


def _voices_by_height(
    sixteenth: np.ndarray, pitch: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The three highest pitches of each sixteenth are the upper voices, and its lowest the bass."""
    highest_first = np.unique(sixteenth * 128 + 127 - pitch)
    sixteenth, pitch = highest_first // 128, 127 - highest_first % 128
    voice = np.arange(len(sixteenth)) - np.searchsorted(sixteenth, sixteenth)
    is_lowest = np.diff(sixteenth, append=-1) != 0
    kept = is_lowest | (voice < VOICES - 1)
    voice[is_lowest & (voice > 0)] = VOICES - 1  # a note alone is the soprano's
    return sixteenth[kept], voice[kept], pitch[kept]


def encode(voices: Piece) -> np.ndarray:
    """Tokens for notes as `from_grid` gives them."""
    start = np.rint(voices.start / SIXTEENTH).astype(int)
    end = np.rint(voices.end / SIXTEENTH).astype(int)
    change = np.zeros((end.max(initial=0) + 1, VOICES), np.int64)
    change[start, voices.part] += voices.pitch - REST
    change[end, voices.part] -= voices.pitch - REST
    grid = REST + change.cumsum(axis=0)[:-1]
    return grid.ravel()


def decode(ids: np.ndarray) -> Piece:
    """A last sixteenth that lacks some voices has rests for them."""
    tokens = ids[ids <= REST]
    whole = np.pad(tokens, (0, -len(tokens) % VOICES), constant_values=REST)
    return from_grid(whole.reshape(-1, VOICES))
