"""Chords that the user gives, as known cells of the chord part."""

from typing import NamedTuple

import numpy as np

from music_transformer.config import require
from music_transformer.midi.events import MidiFile
from music_transformer.midi.musicxml import chord_symbols
from music_transformer.theory.bars import SLACK, Bars
from music_transformer.theory.chord_symbols import nearest_chord, read_progression
from music_transformer.theory.chords import beat_lengths
from music_transformer.tokens.cells.grid import Grid
from music_transformer.tokens.cells.song import BASS, NOTE, SLOTS_PER_SIXTEENTH


class Change(NamedTuple):
    quarters: float  # on the grid's clock
    chord: tuple[int, int] | None  # its number and its bass; None is no chord


def typed_changes(text: str, bars: Bars, start: float) -> list[Change]:
    """A progression, round and round from the first whole bar after `start` quarter notes."""
    progression, changes = read_progression(text), []
    lengths, beats = np.diff(bars.starts), beat_lengths(bars.metres)
    first = int(bars.starts.searchsorted(start - SLACK))
    if first == 0 and len(bars) > 1 and lengths[0] < lengths[1] - SLACK:  # a pickup
        first = 1
    for bar in range(first, len(bars)):
        chords = progression[(bar - first) % len(progression)]
        step = beats[bar] if len(chords) * beats[bar] <= lengths[bar] + SLACK else 0.25
        require(
            len(chords) * step <= lengths[bar] + SLACK, f"{len(chords)} chords do not fit a bar"
        )
        for index, chord in enumerate(chords):
            offset = np.ceil(index * lengths[bar] / len(chords) / step - SLACK) * step
            changes.append(Change(bars.starts[bar] + offset, chord))
    return changes


def written_changes(file: MidiFile, grid: Grid, first: int) -> list[Change]:
    """A score's chord symbols, unless they have ended by the bar `first`.

    The last holds for the rest of its bar and for one more.
    """
    changes = []
    for symbol in chord_symbols(file):
        chord = None
        if symbol.intervals:
            bass = (symbol.bass - symbol.root) % 12
            chord = nearest_chord(symbol.root, symbol.pitch_classes), bass
        changes.append(Change(float(grid.clock.quarters(symbol.second)), chord))
    if not changes:
        return []
    stop = min(int(grid.lines.searchsorted(changes[-1].quarters + SLACK)) + 1, len(grid))
    return [*changes, Change(float(grid.lines[stop]), None)] if stop > first else []


def chord_notes(changes: list[Change], grid: Grid, first: int, stop: int) -> np.ndarray:
    """The chord part from the bar `first` until `stop`. Each bar states its chord again."""
    times, rows = np.array([change.quarters for change in changes]), []
    for bar in range(first, stop):
        line, next_line = grid.lines[bar : bar + 2]
        low, high = times.searchsorted([line + SLACK, next_line - 0.125])
        for quarters, chord in changes[max(low - 1, 0) : high]:
            if chord is not None:
                rows.append((bar, max(round(4 * (quarters - line)), 0), *chord))
    notes = np.zeros(len(rows), NOTE)
    bar, sixteenth, notes["pitch"], notes["touch"][:, BASS] = np.reshape(rows, (-1, 4)).T
    notes["bar"], notes["slot"] = bar, sixteenth * SLOTS_PER_SIXTEENTH
    return notes
