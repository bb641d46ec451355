"""Which beats begin a bar. Positions are in beats, and beat 0 is not after the first note."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.theory.bars import fitted
from music_transformer.theory.bars.accents import Features, weighted_sum

ON_THE_BEAT = 0.14  # beats; a little over half a sixteenth note

# Costs are in log odds, like the scores.
ODD_BAR_COSTS = {4: {2: 7.0, 3: 9.0, 5: 9.0}, 3: {2: 9.0, 4: 9.0}}  # by metre, and the bar's beats
METRE_CHANGE_COST = 20.0
TRIPLE_METRE_COST = 0.1  # for each bar: without evidence, music is in four
OPENING_BONUS, OPENING_BEATS = 0.8, 64  # for each bar in step with the first note, and for how long


@dataclass(frozen=True)
class BeatNotes:
    """A piece's notes, with their times counted in beats."""

    piece: Piece
    accents: Features
    start: np.ndarray
    end: np.ndarray
    release: np.ndarray

    @classmethod
    def of(cls, piece: Piece, accents: Features, count: Callable[[np.ndarray], np.ndarray]) -> Self:
        """`count` turns seconds into beats."""
        return cls(piece, accents, count(piece.start), count(piece.end), count(piece.release))

    @property
    def beats(self) -> int:
        """How many there are, up to the one nearest to the last onset."""
        return int(self.start.max() + 0.5) + 1


def downbeat_scores(notes: BeatNotes) -> np.ndarray:
    """For each beat, the log odds that it begins a bar, over those of an average beat."""
    return weighted_sum(downbeat_features(notes), fitted.DOWNBEAT)


def downbeat_features(notes: BeatNotes) -> Features:
    """Evidence for each beat, measured against the piece's other beats."""
    features = _rhythm_features(notes) | _harmony_features(notes)
    table = np.array(list(features.values()))
    table -= table.mean(axis=1, keepdims=True)
    table /= table.std(axis=1, keepdims=True) + 0.1
    return dict(zip(features, table, strict=True))


def best_downbeats(scores: np.ndarray, first_note: float) -> np.ndarray:
    """The likeliest bar lines, in three or in four, with an odd bar here and there.

    The first is at or before beat 0, and the last is after the last beat. This is Viterbi's
    algorithm, in which a step is a bar.
    """
    margin = 5  # beats of silence at each end, so that any bar fits
    end = margin + len(scores)
    score = {
        metre: np.pad(_favouring_opening(scores, first_note, metre), margin).tolist()
        for metre in ODD_BAR_COSTS
    }
    # The bars that can lead up to a bar line in each metre, as (metre before, beats, cost).
    moves = {}
    for metre, other, cost in ((4, 3, 0.0), (3, 4, TRIPLE_METRE_COST)):
        odd_bars = [(metre, beats, cost) for beats, cost in ODD_BAR_COSTS[metre].items()]
        moves[metre] = [(metre, metre, cost), *odd_bars, (other, metre, METRE_CHANGE_COST)]

    # total[metre][beat] is the score of the best path that has a bar line on that beat.
    total = {4: score[4].copy(), 3: [value - 1 for value in score[3]]}
    came_from = {}
    for beat in range(margin + 1, end + margin):
        for metre, bars in moves.items():
            best = -np.inf
            for before, length, cost in bars if beat < end else bars[:1]:  # the last bar is whole
                candidate = total[before][beat - length] - cost
                if candidate > best:
                    best, origin = candidate, (before, beat - length)
            total[metre][beat] = best + score[metre][beat]
            came_from[metre, beat] = origin

    endings = [(metre, end + extra) for metre in moves for extra in range(metre)]
    path = [max(endings, key=lambda state: total[state[0]][state[1]])]
    while path[-1] in came_from:
        path.append(came_from[path[-1]])
    return np.array([beat for _, beat in reversed(path)]) - margin


def regular_downbeats(scores: np.ndarray, first_note: float, beats_per_bar: int) -> np.ndarray:
    """Like `best_downbeats`, when every bar has the same length."""
    place_in_bar = np.arange(len(scores)) % beats_per_bar
    totals = np.bincount(place_in_bar, _favouring_opening(scores, first_note, beats_per_bar))
    best = int(totals.argmax())
    first = best - beats_per_bar if best else 0
    return np.arange(first, len(scores) + beats_per_bar, beats_per_bar)


def _favouring_opening(scores: np.ndarray, first_note: float, beats_per_bar: int) -> np.ndarray:
    """Most music begins on a downbeat. That settles it where the other evidence is weak."""
    favoured = scores.copy()
    beat = round(first_note)
    if abs(first_note - beat) < ON_THE_BEAT:
        favoured[beat : beat + OPENING_BEATS : beats_per_bar] += OPENING_BONUS
    return favoured


def _rhythm_features(notes: BeatNotes) -> dict[str, np.ndarray]:
    beats = notes.beats
    nearest = np.round(notes.start).astype(np.int64)
    late = notes.start - nearest
    on_beat = np.abs(late) < ON_THE_BEAT
    just_before = late <= -ON_THE_BEAT
    just_after = late >= ON_THE_BEAT

    def per_beat(accent: np.ndarray, beat: np.ndarray = nearest) -> np.ndarray:
        beat = beat.astype(np.int64).clip(max=beats)
        return np.log1p(2 * np.bincount(beat, accent, beats + 1)[:beats])

    features = {name: per_beat(accent * on_beat) for name, accent in notes.accents.items()}
    for name in ("note", "bass", "kick", "snare"):
        features[f"{name} just before"] = per_beat(notes.accents[name] * just_before)
        features[f"{name} just after"] = per_beat(notes.accents[name] * just_after)
    for name in ("note", "gap after", "snare"):
        features[f"{name} a beat before"] = np.roll(features[name], 1)
        features[f"{name} a beat after"] = np.roll(features[name], -1)
    features["notes end"] = per_beat(notes.accents["held"], notes.end + 0.5)
    features["pedal lifts"] = per_beat(notes.release > notes.end, notes.release + 0.4)
    return features


def _harmony_features(notes: BeatNotes) -> dict[str, np.ndarray]:
    chroma = _chroma(notes, notes.accents["note"])
    bass = _chroma(notes, notes.accents["bass"])
    features = {}
    for span in (1, 2, 4):
        features[f"chord change over {span}"] = _change(chroma, span)
        features[f"bass change over {span}"] = _change(bass, span)

    lowest = np.full(notes.beats, 128)
    beat = (notes.start + ON_THE_BEAT).astype(np.int64)
    np.minimum.at(lowest, beat, np.where(notes.piece.is_drum, 128, notes.piece.pitch))
    for span in (1, 2):
        features[f"bass falls over {span}"] = np.clip((np.roll(lowest, span) - lowest) / 12, -1, 1)
    return features


def _chroma(notes: BeatNotes, weight: np.ndarray) -> np.ndarray:
    """How strongly each pitch class is present in each beat, (beats, 12).

    A long note that comes up to half a beat early anticipates that beat, and counts from it. The
    pedal adds a beat at most, since some players never lift it.
    """
    beats = notes.beats
    end = np.minimum(notes.release, np.maximum(notes.end, notes.start + 1))
    length = end - notes.start
    first = (notes.start + np.clip(length / 2, ON_THE_BEAT, 0.55)).astype(np.int64)
    stop = np.maximum(np.round(end).astype(np.int64), first + 1)
    weight = weight * np.clip(length, 0.25, 1)
    pitch_class = notes.piece.pitch % 12
    begun = np.bincount(first.clip(max=beats) * 12 + pitch_class, weight, (beats + 1) * 12)
    ended = np.bincount(stop.clip(max=beats) * 12 + pitch_class, weight, (beats + 1) * 12)
    return (begun - ended).reshape(-1, 12).cumsum(axis=0)[:-1]


def _change(sounding: np.ndarray, span: int) -> np.ndarray:
    """At each beat, how far the `span` beats from it on differ from the `span` before it."""
    silence = np.zeros((span, sounding.shape[1]))
    running = np.concatenate([silence[:1], silence, sounding, silence]).cumsum(axis=0)
    spans = _unit(running[span:] - running[:-span])
    before, after = spans[: len(sounding)], spans[span:-1]
    return (after * (after - before)).sum(axis=1)  # the cosine distance; 0 if silence follows


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.square(vectors).sum(axis=-1, keepdims=True) + 1e-3)
