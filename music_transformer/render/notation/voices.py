"""A staff's notes as chords, in two voices within which nothing overlaps."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.render.notation import lengths, onsets
from music_transformer.render.notation.beats import Layout
from music_transformer.theory.spelling import Name

UPPER, LOWER = 0, 1


@dataclass
class Chord:
    start: int
    end: int
    pitches: set[int]
    graces: list[int] = field(default_factory=list)
    names: dict[int, Name] = field(default_factory=dict)  # of all of those, once its bar is known

    def in_order(self, with_graces: bool) -> list[tuple[int, bool]]:
        """Its pitches as they are written, each with whether it is a grace note."""
        graces = [(pitch, True) for pitch in self.graces if with_graces]
        return graces + [(pitch, False) for pitch in sorted(self.pitches)]

    @property
    def height(self) -> float:
        return sum(self.pitches) / len(self.pitches)


def chords_of(notes: Piece, layout: Layout, is_drum: bool) -> list[Chord]:
    """The notes that are written to start and end together: in order, and the highest first."""
    start, end = layout.ticks(notes.start), layout.ticks(notes.end)
    is_grace = onsets.grace_notes(notes, start, end) & (not is_drum)
    main, main_start = notes[~is_grace], start[~is_grace]
    leads_to = main_start.searchsorted(start[is_grace] + onsets.EXACT).clip(max=len(main) - 1)
    # A note that gave up its end to a grace note gets it back.
    for grace_start, index in zip(start[is_grace], leads_to, strict=True):
        end[abs(end - grace_start) < onsets.EXACT] = main_start[index]
    written_start, written_end = _written_times(main, main_start, end[~is_grace], layout, is_drum)

    spans = defaultdict(set)
    rows = zip(main.pitch.tolist(), written_start.tolist(), written_end.tolist(), strict=True)
    for pitch, first, last in rows:
        spans[first, last].add(pitch)
    chords = [Chord(first, last, pitches) for (first, last), pitches in spans.items()]
    chords.sort(key=lambda chord: (chord.start, -chord.height))
    highest = {chord.start: chord for chord in reversed(chords)}
    for pitch, index in zip(notes.pitch[is_grace].tolist(), leads_to, strict=True):
        highest[written_start[index]].graces.append(pitch)
    return chords


def _written_times(
    notes: Piece, start: np.ndarray, end: np.ndarray, layout: Layout, is_drum: bool
) -> tuple[np.ndarray, np.ndarray]:
    is_kept = lengths.are_written(start, end) & (not is_drum)
    times = onsets.chord_times(notes, start)
    grid = onsets.Subdivisions.of(np.unique(times), np.unique(end[is_kept].round()), layout)
    written_start = np.minimum(grid.nearest(times), layout.beats[-2])
    if is_drum:  # a stroke is written until the next one, within its beat
        return written_start, lengths.tidy_ends(written_start, written_start, written_start, grid)
    tidy = lengths.tidy_ends(written_start, end, layout.ticks(notes.release), grid)
    kept = grid.nearest(end)
    return written_start, np.where(is_kept & (kept > written_start), kept, tidy)


def voices_of(chords: list[Chord], layout: Layout) -> tuple[list[Chord], list[Chord]]:
    """Every note keeps its start. Where more than two chords overlap, lengths give way."""
    voices: tuple[list[Chord], list[Chord]] = [], []
    groups = [list(group) for _, group in groupby(chords, lambda chord: chord.start)]
    bar_lines = layout.lines[layout.measure_of(np.array([group[0].start for group in groups]))]
    for index, group in enumerate(groups):
        now = group[0].start
        if all(voice and voice[-1].end > now for voice in voices):
            min((voice[-1] for voice in voices), key=lambda chord: chord.end).end = now
        free = [number for number, voice in enumerate(voices) if not voice or voice[-1].end <= now]
        _merge(group, len(free))
        if len(group) < len(free):
            following = groups[index + 1][0] if index + 1 < len(groups) else None
            free = [_voice_for(group[0], following, voices, bar_lines[index])]
        for number, chord in zip(free, group, strict=True):
            voices[number].append(chord)
    return voices


def _merge(group: list[Chord], most: int) -> None:
    """Joins the neighbours that end most alike, until there are no more than `most` chords."""
    while len(group) > most:
        index = int(np.argmin(abs(np.diff([chord.end for chord in group]))))
        upper, lower = group[index], group.pop(index + 1)
        upper.end, upper.pitches = min(upper.end, lower.end), upper.pitches | lower.pitches


def _voice_for(
    chord: Chord, following: Chord | None, voices: tuple[list[Chord], list[Chord]], bar_line: int
) -> int:
    """For a chord that could have either. The lower voice is for what lies under something."""
    if following is not None and following.start < chord.end:
        return UPPER if chord.height >= following.height else LOWER
    upper, lower = voices
    if upper and lower and lower[-1].end == chord.start > bar_line:
        is_nearer = abs(chord.height - lower[-1].height) < abs(chord.height - upper[-1].height)
        return LOWER if is_nearer else UPPER
    return UPPER
