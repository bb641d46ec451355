"""The paper's 388 performance events (Oore et al. 2018), numbered and ordered as note-seq does.

0-127 note on    128-255 note off    256-355 shift by 10 ms to 1 s    356-387 velocity

Time is counted in steps of 10 ms, and velocity in 32 levels.
"""

import numpy as np

from music_transformer.midi.piece import Piece, next_of_same

# The first id of each kind, and the ids of each kind.
OFF, SHIFT, VELOCITY, START, END, VOCABULARY = 128, 256, 356, 388, 389, 390
ONS = slice(0, OFF)
OFFS = slice(OFF, SHIFT)
SHIFTS = slice(SHIFT, VELOCITY)
VELOCITIES = slice(VELOCITY, START)

STEPS_PER_SECOND = 100
LONGEST_SHIFT = 100  # steps
LEVELS = 32

STEPS = np.zeros(VOCABULARY, np.int64)  # how far each token moves the clock
STEPS[SHIFTS] = np.arange(1, LONGEST_SHIFT + 1)


def to_steps(seconds: np.ndarray | float) -> np.ndarray:
    return np.floor(np.multiply(seconds, STEPS_PER_SECOND) + 0.5).astype(np.int64)


def to_level(velocity: np.ndarray) -> np.ndarray:
    return (velocity - 1) // 4


def to_velocity(level: np.ndarray) -> np.ndarray:
    return 4 * level + 2


def names() -> list[str]:
    return [
        *(f"note on: {key}" for key in range(128)),
        *(f"note off: {key}" for key in range(128)),
        *(f"shift: {10 * steps} ms" for steps in STEPS[SHIFTS]),
        *(f"velocity: {velocity}" for velocity in to_velocity(np.arange(LEVELS))),
        "start",
        "end",
    ]


def encode(notes: Piece) -> np.ndarray:
    """Tokens for notes that are in order of start."""
    pitch, level = notes.pitch, to_level(notes.velocity)
    onset = to_steps(notes.start)
    offset = np.maximum(to_steps(notes.end), onset + 1)
    # One key cannot sound twice: an onset ends the note before, and replaces it within a step.
    offset = np.minimum(offset, next_of_same(pitch, onset))
    audible = offset > onset
    if not audible.all():
        pitch, level, onset, offset = (column[audible] for column in (pitch, level, onset, offset))

    # Two events a note. An onset at a new level also has a velocity token, and the others have 0.
    step, event, velocity = np.zeros((3, 2 * len(onset)), np.int64)
    step[::2], step[1::2] = onset, offset
    event[::2], event[1::2] = pitch, OFF + pitch
    velocity[::2] = (VELOCITY + level) * (np.diff(level, prepend=-1) != 0)

    # Sorting each step with its index in the low bits is far quicker than a stable argsort.
    ranked = np.sort(step << 32 | np.arange(len(step)))
    order = ranked & (2**32 - 1)
    wait = np.diff(ranked >> 32, prepend=0)
    return _spell(wait, velocity.take(order), event.take(order))


def _spell(wait: np.ndarray, velocity: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Each event as tokens: whole seconds, the rest of its wait, any velocity, and itself."""
    whole_seconds = (wait - 1) // LONGEST_SHIFT  # -1 with no wait, which cancels the shift's place
    has_velocity = velocity > 0
    place = np.cumsum(whole_seconds + has_velocity + 2) - 1
    ids = np.full(place.max(initial=-1) + 1, SHIFT + LONGEST_SHIFT - 1)
    # An event that has no shift or no velocity writes one in its own place, and then over it.
    shift_place = place - (has_velocity + 1) * (wait > 0)
    ids[shift_place] = SHIFT - 1 + wait - whole_seconds * LONGEST_SHIFT
    ids[place - has_velocity] = velocity
    ids[place] = event
    return ids


def decode(ids: np.ndarray) -> Piece:
    """Notes in the order of their onsets. Those still sounding stop with the last token."""
    clock = np.cumsum(STEPS[ids])
    is_velocity = (ids >= VELOCITY) & (ids < START)
    velocities = np.append(64, to_velocity(ids[is_velocity] - VELOCITY))
    velocity = velocities[np.cumsum(is_velocity)]

    on_or_off = np.flatnonzero(ids < SHIFT)
    next_event = next_of_same(ids[on_or_off] % OFF, clock[on_or_off])
    is_onset = ids[on_or_off] < OFF
    onsets = on_or_off[is_onset]
    start = clock[onsets]
    end = np.minimum(next_event[is_onset], clock.max(initial=0))
    end = np.maximum(end, start + 1)
    return Piece.of(ids[onsets], start / STEPS_PER_SECOND, end / STEPS_PER_SECOND, velocity[onsets])
