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
    if not (heard := off > on).all():
        pitch, level, on, off = pitch[heard], level[heard], on[heard], off[heard]

    steps, event, velocity = np.zeros((3, 2 * len(on)), np.int64)
    steps[::2], steps[1::2], event[::2], event[1::2] = on, off, pitch, OFF + pitch
    velocity[::2] = (VELOCITY + level) * (np.diff(level, prepend=-1) != 0)
    ranked = np.sort(steps << 32 | np.arange(len(steps)))  # a stable argsort is far slower
    order, wait = ranked & (2**32 - 1), np.diff(ranked >> 32, prepend=0)
    event, velocity = event.take(order), velocity.take(order)

    # Each event is written as: whole seconds, the rest of the wait, a velocity, the event itself.
    # One that lacks a part writes it in its own place, and then over it.
    seconds, changes = (wait - 1) // LONGEST_SHIFT, velocity > 0
    places = np.cumsum(seconds + changes + 2) - 1
    ids = np.full(places.max(initial=-1) + 1, VELOCITY - 1)
    ids[places - (changes + 1) * (wait > 0)] = SHIFT - 1 + wait - seconds * LONGEST_SHIFT
    ids[places - changes] = velocity
    ids[places] = event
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
