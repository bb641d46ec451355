"""What the network is told at each step, and the questions that its heads answer.

The files of `describe` fill in each feature, under the name that it has here.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from music_transformer.theory.chords import CHORDS
from music_transformer.tokens.cells.song import MAX_PARTS, MAX_SLOTS, TEMPO_CLASSES
from music_transformer.tokens.features import FeatureTable

# A cell's first step chooses among these. The options after NEW repeat a known cell.
REST, NEW, FIRST_REPEAT, CHOICES = 0, 1, 2, 64
END_OF_CELL = MAX_SLOTS  # the last option for a position
TOUCH_OPTIONS = 32
SHARES = 11  # the classes of an option's share of a vote
# A new cell is compared with four known ones: of its own part the most alike, the most alike in
# shape and the latest; and the other part that it most resembles in this bar.
ALIKE, SHAPE, LATEST, TWIN = range(4)

# What a task can ask for. In each, 0 asks for nothing.
ROLES = MELODY_ROLE, BASS_ROLE, CHORDS_ROLE, LINE_ROLE = 1, 2, 3, 4
NOVELTY_CLASSES, DENSITY_CLASSES, ENDING_BARS, KEYS = 5, 16, 8, 24


def first_rows(table: FeatureTable) -> np.ndarray:
    """Of each feature, in order."""
    return np.array(list(table.starts.values()))


def fields(table: FeatureTable, records: np.ndarray) -> np.ndarray:
    """A view of the records' fields for these features, side by side on a new last axis."""
    return structured_to_unstructured(records[list(table.sizes)])


LABELS = FeatureTable(
    instrument=130,
    family=18,
    rank=MAX_PARTS + 1,
    parts_left=12,
    register=17,
    step_kind=3,
    last_choice=22,
    bar_of_four=4,
    bar_of_sixteen=16,
    bars_so_far=8,
    bar_length=50,
    tempo=TEMPO_CLASSES,
    since_line_up_changed=33,
    since_played=9,
    since_new=18,
    times_in_a_row=10,
    last_slot=MAX_SLOTS + 1,
    last_pitch=129,
    last_length=33,
    last_velocity=33,
    best_candidate=32,
    alike_score=17,
    shape_score=17,
    twin_score=17,
    expected_slot=MAX_SLOTS + 1,
    expected_pitch=129,
    chord=CHORDS + 1,
    next_chord=CHORDS + 1,
    fixed_parts=5,
    until_known=18,
    role=len(ROLES) + 1,
    novelty=NOVELTY_CLASSES + 1,
    density=DENSITY_CLASSES + 1,
    ending=ENDING_BARS + 1,
    key=KEYS + 1,
    chords_are_heard=2,
)
# Shares from 0 to 1, with the size of each.
VECTORS = FeatureTable(
    key_profile=12,
    others_harmony=6 * 12,
    others_rhythm=24,
    next_bar_harmony=12,
    last_cell_harmony=6 * 12,
    last_cell_rhythm=24,
)
STEP = np.dtype(
    [(name, "f4", size) for name, size in VECTORS.sizes.items()]
    + [(name, "i4") for name in LABELS.sizes]
)


@dataclass(frozen=True)
class Head:
    """A question with so many `options`, answered by one hidden layer of `width`.

    That layer is `told` some labels, beside the step's output. It gives each option a logit, and a
    score for each value of each `scored` feature. An option's logit gains the scores of its values.
    """

    options: int
    width: int
    weight: float  # in the loss
    told: FeatureTable
    scored: FeatureTable

    @cached_property
    def question(self) -> np.dtype:
        """One asking of it. `right` marks the options that the real song took."""
        fields: list[tuple] = [("step", "i4"), ("touch", "i4")]
        fields += [(name, "i4") for name in self.told.sizes]
        fields += [(name, "u1", self.options) for name in self.scored.sizes]
        fields += [("allowed", "u1", self.options), ("right", "u1", self.options)]
        return np.dtype(fields, align=True)


def _by_reference(size: int) -> FeatureTable:
    return FeatureTable(in_alike=size, in_shape=size, in_latest=size, in_twin=size)


def _votes(*names: str) -> FeatureTable:
    """See `describe/votes.py`."""
    sizes = dict.fromkeys(("after_same_pitches", *names, "in_all_cells"), 1 + 3 * SHARES)
    return FeatureTable(**sizes, still_same=6)


def _touch_head(width: int, weight: float) -> Head:
    told = FeatureTable(slot=MAX_SLOTS, pitch=128, length=33, in_chord=2, references=16)
    scored = _by_reference(14) + FeatureTable(last_note=35, last_on_key=14, habit=9, context=36)
    return Head(TOUCH_OPTIONS, width, weight, told, scored)


HEADS = {
    "choice": Head(
        CHOICES,
        width=128,
        weight=1.0,
        told=FeatureTable(different_cells=8),
        scored=FeatureTable(
            distance=57,
            own_past=72,
            others_now=36,
            others_before=36,
            others_after=36,
            chords=36,
            chord_fit=30,
            clashes=24,
            size=48,
            uses=24,
        ),
    ),
    "position": Head(
        MAX_SLOTS + 1,
        width=192,
        weight=1.0,
        told=FeatureTable(notes_at_last_slot=8),
        scored=_by_reference(13)
        + FeatureTable(gap=75, legato=60, others=32, habit=32)
        + _votes("after_same_rhythm"),
    ),
    "pitch": Head(
        128,
        width=256,
        weight=1.0,
        told=FeatureTable(
            slot=MAX_SLOTS,
            notes_at_slot=6,
            references=16,
            chord=CHORDS + 1,
            lowest_class=13,
        ),
        scored=_by_reference(18)
        + FeatureTable(
            interval=99,
            others_now=48,
            others_soon=32,
            habit=16,
            key_profile=20,
            chord_degree=97,
            key_degree=50,
            recent=18,
        )
        + _votes("after_same_intervals", "under_same_chord"),
    ),
    "chord": Head(
        CHORDS,
        width=128,
        weight=1.0,
        told=FeatureTable(slot=MAX_SLOTS, references=16),
        scored=_by_reference(4)
        + FeatureTable(
            motion=50,
            next_motion=13,
            key_profile=12,
            key_degree=49,
            fit_of_beat=21,
            fit_of_half_bar=21,
            lowest_degree=13,
            habit=16,
        )
        + _votes(),
    ),
    # In the order of a note's touch.
    "length": _touch_head(96, 0.5),
    "velocity": _touch_head(64, 0.2),
    "timing": _touch_head(32, 0.1),
    "bass": _touch_head(32, 0.5),
}
TOUCH_HEADS = ("length", "velocity", "timing", "bass")
