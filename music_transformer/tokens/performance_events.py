"""The paper's 388 performance events (Oore et al. 2018), numbered and ordered as note-seq does.

0-127 note on    128-255 note off    256-355 shift by 10 ms to 1 s    356-387 velocity
"""

import numpy as np

from music_transformer.midi.piece import Piece, next_of_same

OFF, SHIFT, VELOCITY, START, END, VOCABULARY = 128, 256, 356, 388, 389, 390
ONS, OFFS = slice(0, OFF), slice(OFF, SHIFT)
SHIFTS, VELOCITIES = slice(SHIFT, VELOCITY), slice(VELOCITY, START)
STEPS_PER_SECOND = LONGEST_SHIFT = 100

STEPS = np.zeros(VOCABULARY, np.int64)  # how far each token moves the clock
STEPS[SHIFTS] = np.arange(1, LONGEST_SHIFT + 1)


def to_steps(seconds: np.ndarray | float) -> np.ndarray:
    return np.floor(np.multiply(seconds, STEPS_PER_SECOND) + 0.5).astype(np.int64)


def encode(notes: Piece) -> np.ndarray:
    """Tokens for notes that are in order of start."""
    pitch, level, on = notes.pitch, (notes.velocity - 1) // 4, to_steps(notes.start)
    # One key cannot sound twice: a strike ends the note before, and replaces it within a step.
    off = np.minimum(np.maximum(to_steps(notes.end), on + 1), next_of_same(pitch, on))
    heard = off > on
    pitch, level, on, off = pitch[heard], level[heard], on[heard], off[heard].astype(np.int64)

    steps = np.stack([on, off], axis=1).ravel()
    order = np.argsort(steps, kind="stable")
    event = np.stack([pitch, OFF + pitch], axis=1).ravel()[order]
    change = np.where(np.diff(level, prepend=-1) != 0, VELOCITY + level, 0)
    velocity = np.stack([change, 0 * change], axis=1).ravel()[order]
    wait = np.diff(steps[order], prepend=0)

    # Each event is written as: whole seconds, the rest of the wait, a velocity, the event itself.
    shifts = -(-wait // LONGEST_SHIFT)
    ends = np.cumsum(shifts + (velocity > 0) + 1)
    ids = np.full(ends.max(initial=0), VELOCITY - 1)
    ids[ends - 1] = event
    ids[ends[velocity > 0] - 2] = velocity[velocity > 0]
    ids[(ends - 2 - (velocity > 0))[wait > 0]] = SHIFT + (wait[wait > 0] - 1) % LONGEST_SHIFT
    return ids


def decode(ids: np.ndarray) -> Piece:
    """Notes in the order of their strikes. Those still sounding stop with the last token."""
    clock = np.cumsum(STEPS[ids])
    is_velocity = (ids >= VELOCITY) & (ids < START)
    velocity = np.append(64, (ids[is_velocity] - VELOCITY) * 4 + 2)[np.cumsum(is_velocity)]
    rows = np.flatnonzero(ids < SHIFT)
    ends = np.minimum(next_of_same(ids[rows] % OFF, clock[rows]), clock.max(initial=0))
    struck = ids[rows] < OFF
    rows, ends = rows[struck], ends[struck]
    start, end = clock[rows], np.maximum(ends, clock[rows] + 1)
    return Piece.of(ids[rows], start / STEPS_PER_SECOND, end / STEPS_PER_SECOND, velocity[rows])
