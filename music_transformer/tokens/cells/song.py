"""A song on the grid: its notes, parts and bars as tables of small whole numbers."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from music_transformer.theory.chords import FIRST_UNPITCHED_PROGRAM, recognise_chords
from music_transformer.theory.key import Key, best_key, pitch_class_histogram

# Time is counted in ticks, 24 to the quarter note. Notes start on slots: the twelve ticks of a
# quarter note that are thirty-seconds or triplet sixteenths.
TICKS_PER_QUARTER, TICKS_PER_SIXTEENTH = 24, 6
QUARTER_SLOT_TICKS = (0, 3, 4, 6, 8, 9, 12, 15, 16, 18, 20, 21)
SLOTS_PER_QUARTER, SLOTS_PER_SIXTEENTH = 12, 3
MAX_QUARTERS = 6  # a longer bar is split
MAX_SLOTS, MAX_SIXTEENTHS = MAX_QUARTERS * SLOTS_PER_QUARTER, 4 * MAX_QUARTERS
SLOT_TICK = np.add.outer(np.arange(MAX_QUARTERS + 1) * TICKS_PER_QUARTER, QUARTER_SLOT_TICKS)
SLOT_TICK = SLOT_TICK.ravel()[: MAX_SLOTS + 1]

MAX_PARTS = 32  # not counting the chords
CHORD_PART = 0
DRUM_KIT, CHORD_INSTRUMENT = 128, 129  # after General MIDI's programs
BASS_FAMILY = 4  # programs come in families of eight

# How a note is played is its touch: four classes, of which a chord has only the last.
LENGTH, VELOCITY, TIMING, BASS = range(4)
LENGTH_TICKS = np.array(
    [*range(1, 13), 14, 16, 18, 20, 22, 24, 28, 32, 36, 42, 48, 60, 72, 84, 96, 120, 144, 192]
    + [288, 384]
)
VELOCITIES_PER_CLASS = 4
ON_TIME, TIMING_CLASSES_PER_QUARTER = 6, 48  # classes 0 to 12, from early to late
TOUCH_CLASSES = np.array([len(LENGTH_TICKS), 128 // VELOCITIES_PER_CLASS, 2 * ON_TIME + 1, 12])

NOTE = np.dtype(
    [
        ("bar", "i4"),
        ("part", "i2"),
        ("slot", "i2"),
        ("pitch", "i2"),  # or a chord's number
        ("touch", "i2", 4),
        # The exact length (quarter notes), velocity and delay (quarter notes) behind the classes.
        ("exact", "f8", 3),
    ],
    align=True,
)
PART = np.dtype([("instrument", "i2"), ("is_melody", "?")], align=True)
BAR = np.dtype([("slots", "i2"), ("is_compound", "?"), ("tempo", "i2")], align=True)
TEMPO_CLASSES = 12


def tempo_class(quarters_a_minute: np.ndarray) -> np.ndarray:
    """Five classes to each doubling, from 48 upwards."""
    return np.rint(5 * np.log2(quarters_a_minute / 48)).clip(0, TEMPO_CLASSES - 1)


def touch_classes(exact: np.ndarray) -> np.ndarray:
    """The classes of length, velocity and timing, from their exact values: (notes, 3) each."""
    boundaries = np.sqrt(LENGTH_TICKS[1:] * LENGTH_TICKS[:-1])
    length = boundaries.searchsorted(exact[:, LENGTH] * TICKS_PER_QUARTER)
    velocity = exact[:, VELOCITY] // VELOCITIES_PER_CLASS
    timing = np.rint(exact[:, TIMING] * TIMING_CLASSES_PER_QUARTER).clip(-ON_TIME, ON_TIME)
    return np.stack([length, velocity, timing + ON_TIME], axis=1)


# (3, classes): the exact value that each class of length, velocity and timing stands for.
NOMINAL = np.stack(
    [
        LENGTH_TICKS / TICKS_PER_QUARTER,
        (np.arange(len(LENGTH_TICKS)) + 0.5) * VELOCITIES_PER_CLASS,
        (np.arange(len(LENGTH_TICKS)) - ON_TIME) / TIMING_CLASSES_PER_QUARTER,
    ]
)


@dataclass(frozen=True)
class CellSong:
    """Part 0 holds the chords. `notes` are in order of bar, part, slot and pitch."""

    notes: np.ndarray  # of NOTE
    parts: np.ndarray  # of PART
    bars: np.ndarray  # of BAR

    def with_notes(self, notes: np.ndarray) -> Self:
        """With these notes instead, put in order. Of two on one key at one slot, one stays."""
        cell = notes["bar"].astype(np.int64) * len(self.parts) + notes["part"]
        place = (cell * MAX_SLOTS + notes["slot"]) * 128 + notes["pitch"]
        order = np.argsort(place, kind="stable")
        return replace(self, notes=notes.take(order[np.diff(place[order], prepend=-1) != 0]))

    @property
    def lines(self) -> np.ndarray:
        """The bar lines in quarter notes, from 0."""
        return np.append(0, self.bars["slots"].cumsum()) / SLOTS_PER_QUARTER

    def onsets(self, notes: np.ndarray) -> np.ndarray:
        """Where the slots of some notes lie in these bars, in quarter notes."""
        return self.lines[notes["bar"]] + SLOT_TICK[notes["slot"]] / TICKS_PER_QUARTER

    def counts(self) -> np.ndarray:
        """The notes in each cell, (bars, parts)."""
        shape = len(self.bars), len(self.parts)
        cell = self.notes["bar"].astype(np.int64) * shape[1] + self.notes["part"]
        return np.bincount(cell, minlength=shape[0] * shape[1]).reshape(shape)

    def cell(self, bar: int, part: int) -> np.ndarray:
        """The notes of one part in one bar."""
        low, high = (bisect_left(self.notes["bar"], edge) for edge in (bar, bar + 1))
        return self.notes[low:high][self.notes["part"][low:high] == part]

    def pitched_notes(self) -> np.ndarray:
        is_pitched = self.parts["instrument"] < FIRST_UNPITCHED_PROGRAM
        return self.notes.compress(is_pitched[self.notes["part"]])

    def with_chords(self, heard: np.ndarray | None = None) -> Self:
        """With part 0 recognised afresh: from the parts for which `heard` is true, or from all.

        Some parts alone cannot tell an inversion, since another may be the lowest.
        """
        notes, lines = self.pitched_notes(), self.lines
        if heard is not None:
            notes = notes.compress(heard[notes["part"]])
        start = self.onsets(notes)
        end = start + NOMINAL[LENGTH, notes["touch"][:, LENGTH]]
        beat = np.where(self.bars["is_compound"], 1.5, 1.0)
        found = recognise_chords(notes["pitch"], start, end, lines, beat)

        chords = np.zeros(len(found.bar), NOTE)
        chords["bar"] = found.bar
        chords["slot"] = found.offset * SLOTS_PER_QUARTER
        chords["pitch"] = found.chord
        chords["touch"][:, BASS] = found.bass if heard is None else 0
        played = self.notes.compress(self.notes["part"] != CHORD_PART)
        return self.with_notes(np.concatenate([chords, played]))

    def between(self, first: int, stop: int) -> Self:
        """Only these bars, counted from 0 again."""
        low, high = self.notes["bar"].searchsorted([first, stop])
        notes = self.notes[low:high].copy()
        notes["bar"] -= first
        return replace(self, notes=notes, bars=self.bars[first:stop])

    def with_bars(self, bars: np.ndarray) -> Self:
        """These bars, in this order. One may come twice."""
        runs = np.split(bars, np.flatnonzero(np.diff(bars) != 1) + 1)
        pieces = [self.between(run[0], run[-1] + 1).notes for run in runs]
        for notes, first in zip(pieces, np.cumsum([0, *map(len, runs)]), strict=False):
            notes["bar"] += first
        return replace(self, notes=np.concatenate(pieces), bars=self.bars[bars])

    def with_parts(self, kept: np.ndarray) -> Self:
        """Only the parts for which `kept` is true, numbered again."""
        notes = self.notes.compress(kept[self.notes["part"]])
        notes["part"] = (kept.cumsum() - 1)[notes["part"]]
        return replace(self, notes=notes, parts=self.parts[kept])

    def key(self) -> Key:
        notes = self.pitched_notes()
        return best_key(pitch_class_histogram(notes["pitch"], notes["exact"][:, LENGTH]))

    def writing_order(self) -> np.ndarray:
        """The parts as each bar is written: chords, drums, basses, and the rest from low up."""
        instrument = self.parts["instrument"]
        notes = np.bincount(self.notes["part"], minlength=len(instrument))
        total = np.bincount(self.notes["part"], self.notes["pitch"], len(instrument))
        mean_pitch = np.where(notes > 0, total / notes.clip(min=1), 128)
        is_bass = instrument // 8 == BASS_FAMILY
        group = np.select(
            [instrument == CHORD_INSTRUMENT, instrument == DRUM_KIT, is_bass], [0, 1, 2], 3
        )
        return np.lexsort((mean_pitch, group))
