"""Chords: their numbers and names, and recognising them from notes."""

from typing import NamedTuple

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.theory.bars import Bars
from music_transformer.theory.key import Key

NOTE_NAMES = ("C", "Db", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
FIRST_UNPITCHED_PROGRAM = 115  # woodblock, drums and sound effects follow


class Quality(NamedTuple):
    """A kind of chord. `cost` is how much better it must fit than a major triad, to be chosen."""

    suffix: str
    semitones: tuple[int, ...]
    cost: float


# A chord's number is 12 * its quality + its root. Checkpoints depend on this order.
QUALITIES = (
    Quality("", (0, 4, 7), 0.0),
    Quality("m", (0, 3, 7), 0.002),
    Quality("7", (0, 4, 7, 10), 0.17),
    Quality("maj7", (0, 4, 7, 11), 0.19),
    Quality("m7", (0, 3, 7, 10), 0.17),
    Quality("dim", (0, 3, 6), 0.06),
    Quality("sus4", (0, 5, 7), 0.09),
    Quality("aug", (0, 4, 8), 0.12),
)
CHORDS = 12 * len(QUALITIES)
ROOTS = np.arange(CHORDS) % 12
# (chords, 12): whether each pitch class is in each chord.
TONES = np.array(
    [
        np.isin((np.arange(12) - root) % 12, quality.semitones)
        for quality in QUALITIES
        for root in range(12)
    ]
)

_COSTS = np.repeat([quality.cost for quality in QUALITIES], 12)
_TEMPLATES = TONES + 0.1 * (ROOTS[:, None] == np.arange(12))  # the root counts a little more
_FULL_CHORD = 3  # a beat with fewer pitch classes is weaker evidence
_BASS_BONUS, _KEY_BONUS = 0.12, 0.15
_CHANGE_AT_HALF_BAR, _CHANGE_ELSEWHERE = 0.25, 0.42
_SHORTEST_NOTE, _LONGEST_NOTE = 0.25, 16.0  # quarter notes that a note counts for
_NO_PITCH = 128


class Chords(NamedTuple):
    """One row a chord. Each bar with pitched notes opens with one."""

    bar: np.ndarray
    offset: np.ndarray  # quarter notes from the bar line
    chord: np.ndarray
    bass: np.ndarray  # semitones above the root


def chord_name(chord: int, bass: int = 0) -> str:
    """Such as Am7, or G/B."""
    quality, root = divmod(chord, 12)
    name = NOTE_NAMES[root] + QUALITIES[quality].suffix
    return f"{name}/{NOTE_NAMES[(root + bass) % 12]}" if bass else name


def tonic_chord(key: Key) -> int:
    return 12 * (key.mode == "minor") + key.tonic


def beat_lengths(metres: np.ndarray) -> np.ndarray:
    """In quarter notes: a dotted quarter in 6/8, 9/8 and 12/8, and otherwise a quarter."""
    compound = (metres[:, 0] % 3 == 0) & (metres[:, 1] == 8)
    return np.where(compound, 1.5, 1.0)


def chords_of(piece: Piece, bars: Bars) -> Chords:
    """The chords that a piece's pitched notes make."""
    notes = piece[~piece.is_drum & (piece.program < FIRST_UNPITCHED_PROGRAM)]
    start, end = (np.rint(bars.clock.quarters(t) * 4) / 4 for t in (notes.start, notes.release))
    return recognise_chords(notes.pitch, start, end, bars.starts, beat_lengths(bars.metres))


def recognise_chords(
    pitch: np.ndarray, start: np.ndarray, end: np.ndarray, lines: np.ndarray, beat: np.ndarray
) -> Chords:
    """The chords that best fit the notes, changing on beats only. Times are in quarter notes.

    `lines` are the bar lines, and `beat` is each bar's beat length. Bars are judged one by one, so
    the same notes get the same chords wherever they return.
    """
    beats = np.ceil(np.diff(lines) / beat - 1e-3).astype(np.int64).clip(min=1)
    bar_of_beat = np.repeat(np.arange(len(beats)), beats)
    first_beat = beats.cumsum() - beats
    offset = (np.arange(len(bar_of_beat)) - first_beat[bar_of_beat]) * beat[bar_of_beat]
    edges = np.append(lines[bar_of_beat] + offset, lines[-1])

    weights, lowest = _sounding(pitch, start, end, edges)
    chord = _best_paths(_fit(weights, lowest), first_beat, beats)

    sounds = np.bincount(bar_of_beat, weights.sum(axis=1)) > 0
    changes = (offset == 0) | (np.diff(chord, prepend=-1) != 0)
    rows = np.flatnonzero(changes & sounds[bar_of_beat])
    chord, lowest = chord[rows], lowest[rows]
    inverted = (lowest != _NO_PITCH) & TONES[chord, lowest % 12]
    bass = np.where(inverted, (lowest - ROOTS[chord]) % 12, 0)
    return Chords(bar_of_beat[rows], offset[rows], chord, bass)


def _sounding(
    pitch: np.ndarray, start: np.ndarray, end: np.ndarray, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each beat: how much each pitch class sounds, (beats, 12), and the lowest pitch."""
    beats = len(edges) - 1
    end = start + (end - start).clip(_SHORTEST_NOTE, _LONGEST_NOTE)
    first = (edges.searchsorted(start, "right") - 1).clip(0, beats - 1)
    last = (edges.searchsorted(end, "left") - 1).clip(first, beats - 1)

    # One row for each beat of each note.
    spans = last - first + 1
    note = np.repeat(np.arange(len(pitch)), spans)
    beat = np.arange(len(note)) - np.repeat(spans.cumsum() - spans - first, spans)
    overlap = np.minimum(end[note], edges[beat + 1]) - np.maximum(start[note], edges[beat])
    overlap = overlap.clip(min=0)

    weights = np.bincount(beat * 12 + pitch[note] % 12, overlap, beats * 12).reshape(beats, 12)
    lowest = np.full(beats, _NO_PITCH)
    heard = overlap >= _SHORTEST_NOTE
    np.minimum.at(lowest, beat[heard], pitch[note[heard]].astype(np.int64))
    return weights, lowest


def _fit(weights: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """How well each chord fits each beat, (beats, chords)."""
    strength = np.sqrt(weights)
    shares = strength / strength.sum(axis=1, keepdims=True).clip(min=_FULL_CHORD)
    evidence = shares.sum(axis=1, keepdims=True)
    whole_piece = shares.sum(axis=0) / max(shares.sum(), 1e-9)
    prior = _KEY_BONUS * (TONES @ whole_piece) * 3 / TONES.sum(axis=1) - _COSTS
    on_root = lowest[:, None] % 12 == ROOTS
    return shares @ _TEMPLATES.T + evidence * (prior + _BASS_BONUS * on_root)


def _best_paths(fit: np.ndarray, first_beat: np.ndarray, beats: np.ndarray) -> np.ndarray:
    """The chord of each beat, by Viterbi's algorithm, in all bars at once."""
    total = fit.copy()  # of the best path to each chord at each beat
    stays = np.zeros(fit.shape, bool)
    for step in range(1, beats.max()):
        now = first_beat[beats > step] + step
        halfway = 2 * step == beats[beats > step]
        cost = np.where(halfway, _CHANGE_AT_HALF_BAR, _CHANGE_ELSEWHERE)
        after_change = (total[now - 1].max(axis=1) - cost)[:, None]
        stays[now] = total[now - 1] >= after_change
        total[now] += np.maximum(total[now - 1], after_change)

    chord = total.argmax(axis=1)
    for step in range(beats.max() - 1, 0, -1):
        now = first_beat[beats > step] + step
        now = now[stays[now, chord[now]]]
        chord[now - 1] = chord[now]
    return chord


def run_lengths(roots: np.ndarray) -> np.ndarray:
    """For how many items on end each root stays, in turn."""
    changes = np.flatnonzero(np.diff(roots)) + 1
    return np.diff([0, *changes, len(roots)])
