"""Fit the small linear models that find bar lines, and write theory/bars/fitted.py.

Give it Lakh's training files. Of POP909 and MAESTRO it reads only the training songs.
"""

from argparse import ArgumentParser
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.songs_with_bars import (
    Song,
    add_folders,
    as_written,
    maestro_pieces,
    pop909_songs,
    shuffled_pieces,
)
from music_transformer.midi.piece import Part, Piece
from music_transformer.theory.bars import beats, fitted, periods
from music_transformer.theory.bars.accents import Features, note_accents
from music_transformer.theory.bars.downbeats import BeatNotes, downbeat_features
from music_transformer.theory.bars.pulse import find_pulse, positions_among

# Features of (cases, candidates), and for each case the index of the right candidate.
Choices = tuple[Features, np.ndarray]
OPENINGS = (8, 15, 30, 90)  # seconds


def fit(examples: Iterable[Choices], shrink: float) -> dict[str, float]:
    """The weights under which a softmax picks the right candidates, by Newton's method."""
    features, answers = zip(*examples, strict=True)
    names = list(features[0])
    table = np.concatenate([np.stack(list(f.values()), -1, dtype=np.float32) for f in features])
    right = table[np.arange(len(table)), np.concatenate(answers)]
    rows = table.reshape(-1, len(names))
    weights = np.zeros(len(names), np.float32)
    for step in range(16):
        scores = table @ weights
        chances = np.exp(scores - scores.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        expected = np.einsum("ck,ckf->cf", chances, table)
        gradient = (right - expected).sum(axis=0) - shrink * weights
        curvature = (rows.T * chances.ravel()) @ rows - expected.T @ expected
        change = np.linalg.solve(curvature + shrink * np.eye(len(names)), gradient)
        weights += change * min(0.15 * (step + 1), 1)  # full steps overshoot at first
    accuracy = np.mean(scores.argmax(axis=1) == np.concatenate(answers))
    print(f"{len(names)} weights choose rightly in {accuracy:.1%} of {len(table):,} cases")
    return {name: round(float(weight), 3) for name, weight in zip(names, weights, strict=True)}


def period_choices(song: Song, rng: np.random.Generator) -> Choices:
    """A few windows, each with a choice among all periods."""
    piece = song.piece
    windows = periods.rhythm_windows(piece.start, note_accents(piece))
    sounding = np.flatnonzero(windows["all"].any(axis=1))
    chosen = rng.choice(sounding, 4)
    seconds = piece.start[0] + chosen * periods.HOP * periods.FRAME
    true_periods = np.interp(seconds, song.beats[1:], np.diff(song.beats))
    errors = np.abs(np.log(periods.PERIODS / true_periods[:, None]))
    in_range = errors.min(axis=1) < 0.01
    some = {name: rows[chosen[in_range]] for name, rows in windows.items()}
    features = periods.period_features(some, periods.Expected(periods.PERIODS))
    return features, errors[in_range].argmin(axis=1)


def beat_choices(song: Song) -> Choices:
    """One choice, among the sixteenths and triplets of a beat."""
    positions = positions_among(song.beats, song.piece.start)
    features = beats.phase_features(positions, note_accents(song.piece))
    candidates = [0, 6, 8, 12, 16, 18]
    return {name: values[None, candidates] for name, values in features.items()}, np.zeros(1, int)


def downbeat_choices(song: Song, rng: np.random.Generator) -> Choices:
    """Some downbeats, each among three of the beats around it."""
    piece = song.piece
    first = np.floor(positions_among(song.beats, piece.start[0]))
    notes = BeatNotes.of(
        piece, note_accents(piece), lambda seconds: positions_among(song.beats, seconds) - first
    )
    downbeats = np.round(positions_among(song.beats, song.downbeats) - first).astype(int)
    downbeats = downbeats[np.isin(downbeats, np.round(notes.start) + [[-1], [0], [1]])]
    downbeats = rng.permutation(downbeats[(downbeats >= 0) & (downbeats < notes.beats)])[:40]
    half_bar = rng.choice([-2, 2], len(downbeats))
    candidates = np.stack([downbeats, downbeats - 1, downbeats + 1, downbeats + half_bar], axis=1)
    candidates = candidates[(candidates.min(axis=1) >= 0) & (candidates.max(axis=1) < notes.beats)]
    features = {name: values[candidates] for name, values in downbeat_features(notes).items()}
    return features, np.zeros(len(candidates), int)


def steadiness_choice(piece: Piece, is_steady: bool) -> Choices:
    """One choice, between free (the first, with no evidence) and steady."""
    evidence = find_pulse(piece, note_accents(piece)).steadiness
    features = {name: np.array([[0, value]]) for name, value in evidence.items()}
    return features, np.array([int(is_steady)])


def steadiness_choices(
    steady: list[Song], free: list[Piece], rng: np.random.Generator
) -> Iterator[Choices]:
    """Openings as long as primers are."""
    for song in steady:
        yield steadiness_choice(song.opening(int(rng.choice(OPENINGS))).piece, is_steady=True)
    for index, piece in enumerate(free):
        if index % 10 == 0:  # a duo can play freely too
            piece = piece.with_parts(piece.pitch < 60, [Part("Violin", 40), Part("Piano")])
        for seconds in OPENINGS:
            opening = piece.before(piece.start[0] + seconds)
            # Counted thrice: forcing a performance into bars is the worse mistake.
            yield from [steadiness_choice(opening, is_steady=False)] * 3


def not_contradicted(examples: list[Choices], weights: dict[str, float]) -> Iterator[Choices]:
    """Leave out the songs whose own bar lines seem to be wrong."""
    for features, answers in examples:
        totals = sum(weights[name] * values.sum(axis=0) for name, values in features.items())
        if np.argmax(totals) == 0:
            yield features, answers


def variants(songs: list[Song]) -> list[Song]:
    """The songs, and some of them again with fewer parts."""
    return songs + [s.without_drums() for s in songs[::3]] + [s.melody() for s in songs[1::3]]


def write(models: dict[str, dict[str, float]]) -> None:
    lines = ['"""Weights in log odds. `python -m benchmarks.fit_bars` writes this file."""']
    for title, weights in models.items():
        entries = [f'    "{name}": {weight},' for name, weight in weights.items()]
        lines += ["", f"{title} = {{", *entries, "}"]
    Path(fitted.__file__).write_text("\n".join(lines) + "\n", encoding="utf-8")


def fit_all(songs: list[Song], performances: list[Piece]) -> dict[str, dict[str, float]]:
    rng = np.random.default_rng(0)
    songs = variants(songs)
    played = [s.without_click(rng.uniform(0, 0.03), rng.uniform(0, 0.02), rng) for s in songs]
    bars = [downbeat_choices(song, rng) for song in songs]
    models = {
        "PERIOD": fit((period_choices(song, rng) for song in played), shrink=1),
        "BEAT": fit(map(beat_choices, songs), shrink=0.3),
        "DOWNBEAT": fit(not_contradicted(bars, fit(bars, shrink=30)), shrink=30),
    }
    vars(fitted).update(models)  # the last model judges the pulse that these find
    return models | {"STEADY": fit(steadiness_choices(played, performances, rng), shrink=0.03)}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add_folders(parser)
    args = parser.parse_args()
    lakh = shuffled_pieces(args.lakh)
    songs = list(as_written(islice(lakh, 500)))
    waltzes = (p for p in islice(lakh, 200, 2000) if p.metres and p.metres[-1][1:] == (3, 4))
    songs += as_written(waltzes)
    songs += pop909_songs(args.pop909, args.annotations, range(1, 810, 6))
    write(fit_all(songs, list(maestro_pieces(args.maestro, "train", every=8))))


if __name__ == "__main__":
    main()
