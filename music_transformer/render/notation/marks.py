"""Tempo, dynamics, pedal marks and chord symbols, each with its tick."""

from xml.etree.ElementTree import Element

import numpy as np

from music_transformer.midi.musicxml.chords import ChordSymbol, intervals_of
from music_transformer.midi.musicxml.directions import VELOCITIES
from music_transformer.render.notation.beats import EIGHTH, QUARTER, Layout
from music_transformer.render.notation.elements import add
from music_transformer.render.notation.keys import Spelling
from music_transformer.render.notation.staves import Player
from music_transformer.render.notation.steady import steady_choices
from music_transformer.theory.spelling import Name

type Marks = list[tuple[int, Element]]

_NEW_TEMPO, _STEADY_BARS = 0.08, 4  # a smaller or shorter change is played, but not printed
_LEVELS = ("pp", "p", "mp", "mf", "f", "ff")
_NEW_LEVEL = 30  # the velocity that a new mark must explain, summed over bars
# A chord's degree and its alteration, for each number of semitones above the root.
_DEGREES = (
    *((1, 0), (9, -1), (9, 0), (9, 1), (3, 0), (11, 0)),
    *((5, -1), (5, 0), (5, 1), (13, 0), (7, 0), (7, 1)),
)


def _direction(tag: str, placement: str, staff: int = 1) -> tuple[Element, Element]:
    """A direction and the mark in it."""
    direction = Element("direction", placement=placement)
    mark = add(add(direction, "direction-type"), tag)
    add(direction, "staff", staff)
    return direction, mark


def tempo_marks(layout: Layout) -> Marks:
    """Each bar is played at its mean tempo."""
    tempos = (60 * np.diff(layout.lines) / QUARTER / np.diff(layout.line_seconds)).round(3)
    marks: Marks = []
    printed = played = 0.0
    for index, (measure, tempo) in enumerate(zip(layout.measures, tempos.tolist(), strict=True)):
        sound = Element("sound", tempo=f"{tempo:g}")
        coming = tempos[index : index + _STEADY_BARS]
        is_steady = len(coming) == _STEADY_BARS and np.ptp(coming) < tempo * _NEW_TEMPO / 2
        if not printed or is_steady and abs(tempo / printed - 1) > _NEW_TEMPO:
            printed = float(np.median(coming))
            direction, metronome = _direction("metronome", "above")
            is_dotted = measure.beat == QUARTER + EIGHTH
            add(metronome, "beat-unit", "quarter")
            if is_dotted:
                add(metronome, "beat-unit-dot")
            add(metronome, "per-minute", round(printed / 1.5 if is_dotted else printed))
            direction.append(sound)
            marks.append((measure.start, direction))
        elif tempo != played:
            marks.append((measure.start, sound))
        played = tempo
    return marks


def dynamic_marks(player: Player, layout: Layout) -> Marks:
    """A mark at the first note of each stretch of bars that keeps to one level."""
    start = np.concatenate([staff.notes.start for staff in player.staves])
    velocity = np.concatenate([staff.notes.velocity for staff in player.staves])
    played, bar = np.unique(layout.measure_at(start), return_inverse=True)
    mean = np.bincount(bar, velocity) / np.bincount(bar)
    levels = steady_choices(abs(mean[:, None] - [VELOCITIES[name] for name in _LEVELS]), _NEW_LEVEL)
    marks: Marks = []
    for index in np.flatnonzero(np.diff(levels, prepend=-1)):
        direction, dynamics = _direction("dynamics", "below")
        add(dynamics, _LEVELS[levels[index]])
        beat = layout.beats[layout.beat_of(layout.ticks(start[bar == index].min()) + 1)]
        marks.append((int(max(beat, layout.lines[played[index]])), direction))
    return marks


def pedal_marks(player: Player, layout: Layout) -> Marks:
    """A pedal line under each run of notes that sound on after their keys come up."""
    held: list[tuple[float, ...]] = []
    for staff in player.staves:
        notes = staff.notes[staff.notes.release > staff.notes.end]
        times = [layout.ticks(each).tolist() for each in (notes.end, notes.release, notes.start)]
        held += zip(*times, strict=True)
    runs: list[list[float]] = []
    for end, release, start in sorted(held):
        if runs and end < runs[-1][1]:
            runs[-1] = [min(runs[-1][0], start), max(runs[-1][1], release)]
        else:
            runs.append([start, release])

    marks: Marks = []
    lifted = 0
    for start, release in runs:
        down, up = max(EIGHTH * round(start / EIGHTH), lifted), EIGHTH * round(release / EIGHTH)
        if up - down >= QUARTER:
            for tick, action in ((down, "start"), (up, "stop")):
                direction, pedal = _direction("pedal", "below", len(player.staves))
                pedal.attrib.update(type=action, line="yes")
                marks.append((tick, direction))
            lifted = up
    return marks


def chord_marks(symbols: list[ChordSymbol], layout: Layout, spellings: list[Spelling]) -> Marks:
    marks: Marks = []
    for symbol in symbols:
        tick = np.rint(layout.ticks(np.array(symbol.second)))
        signature = spellings[layout.measure_of(tick)].signature
        harmony = Element("harmony")
        _add_note_name(harmony, "root", signature.root_place(symbol.root))
        add(harmony, "kind", symbol.kind)
        if symbol.bass != symbol.root:
            place = signature.bass_place(symbol.root, symbol.bass - symbol.root)
            _add_note_name(harmony, "bass", place)
        _add_degrees(harmony, set(symbol.intervals), set(intervals_of(harmony, symbol.kind)))
        marks.append((int(tick), harmony))
    return marks


def _add_note_name(harmony: Element, tag: str, place: int) -> None:
    element, name = add(harmony, tag), Name.of(0, place)
    add(element, f"{tag}-step", name.step)
    if name.alter:
        add(element, f"{tag}-alter", name.alter)


def _add_degrees(harmony: Element, intervals: set[int], of_kind: set[int]) -> None:
    """How a chord differs from its kind, as in C7(b9) or C7(#5)."""
    missing = {3 if interval == 3 else _DEGREES[interval][0] for interval in of_kind - intervals}
    changes = []
    for interval in sorted(intervals - of_kind):
        degree, alter = _DEGREES[interval]
        changes.append((degree, alter, "alter" if degree in missing and alter else "add"))
    missing -= {degree for degree, _, action in changes if action == "alter"}
    for degree, alter, action in [*((each, 0, "subtract") for each in sorted(missing)), *changes]:
        element = add(harmony, "degree")
        add(element, "degree-value", degree)
        add(element, "degree-alter", alter)
        add(element, "degree-type", action)
