"""How well bar lines are found. Give it Lakh's validation files."""

from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterable
from itertools import islice

import numpy as np

from benchmarks.songs_with_bars import (
    Song,
    add_folders,
    as_written,
    maestro_pieces,
    pop909_songs,
    shuffled_pieces,
)
from music_transformer.midi.piece import Piece
from music_transformer.theory.bars import find_bars, forced_bars
from music_transformer.theory.bars.accents import note_accents
from music_transformer.theory.bars.beats import off_grid
from music_transformer.theory.bars.pulse import positions_among

TOLERANCE = 0.07  # seconds
DRIFT, JITTER = 0.03, 0.015


def matched(times: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each time, whether one of the others is near it."""
    return among.searchsorted(times + TOLERANCE) > among.searchsorted(times - TOLERANCE)


def report_downbeats(title: str, songs: Iterable[Song]) -> None:
    """Over all downbeats from a song's first note to its last."""
    recalled, right, steady = [], [], []
    for song in songs:
        bars = find_bars(song.piece)
        steady.append(bars is not None)
        found = (bars or forced_bars(song.piece)).seconds
        span = song.piece.start[0] - TOLERANCE, song.piece.start[-1] + TOLERANCE
        recalled.append(matched(song.downbeats[slice(*song.downbeats.searchsorted(span))], found))
        right.append(matched(found[slice(*found.searchsorted(span))], song.downbeats))
    print(
        f"{title}, {len(steady)} songs: recall {np.concatenate(recalled).mean():.1%}, "
        f"precision {np.concatenate(right).mean():.1%}, steady {np.mean(steady):.0%}, "
        f"mean of the songs' recalls {np.mean([song.mean() for song in recalled]):.1%}"
    )


def bass_falls_on_downbeats(song: Song) -> bool:
    """Whether long bass notes start on the annotated downbeats more than a beat after them."""
    weight = note_accents(song.piece)["long bass"]
    downbeats = np.round(positions_among(song.beats, song.downbeats))
    beat = np.round(positions_among(song.beats, song.piece.start))
    return bool(weight @ np.isin(beat, downbeats) > weight @ np.isin(beat, downbeats + 1))


def share_on_grid(quarters: np.ndarray) -> float:
    """The share of times within a 200th of a quarter note of a 32nd note or a triplet."""
    return float(np.mean(np.abs(off_grid(quarters * 24)) < 24 / 200))


def report_exactness(songs: list[Song], rng: np.random.Generator) -> None:
    quantised = [s for s in songs if share_on_grid(s.piece.tempo.quarters(s.piece.start)) > 0.99]
    pieces = [song.without_click(0, 0, rng).piece for song in quantised]
    shares = [share_on_grid(forced_bars(piece).clock.quarters(piece.start)) for piece in pieces]
    exact = np.sum(np.array(shares) > 0.98)
    print(f"Quantised songs at a wrong tempo that land on the grid again: {exact} of {len(pieces)}")


def report_sources(title: str, pieces: Iterable[Piece]) -> None:
    sources = Counter(bars.source if bars else "free" for bars in map(find_bars, pieces))
    print(f"{title}: {', '.join(f'{source} {count}' for source, count in sources.most_common())}")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add_folders(parser)
    args = parser.parse_args()
    rng = np.random.default_rng(0)

    pop = list(pop909_songs(args.pop909, args.annotations, range(810, 860)))
    report_downbeats("POP909", pop)
    report_downbeats(
        "  where the bass agrees with the labels", filter(bass_falls_on_downbeats, pop)
    )
    report_downbeats("  without a click", (s.without_click(DRIFT, JITTER, rng) for s in pop))

    lakh = list(shuffled_pieces(args.lakh))
    report_sources("Lakh's bar lines", lakh)
    songs = list(islice(as_written(lakh), 120))
    report_downbeats("Lakh at a wrong tempo", (s.without_click(0, 0, rng) for s in songs))
    report_downbeats("  without a click", (s.without_click(DRIFT, JITTER, rng) for s in songs))
    melodies = (song.melody().without_click(DRIFT, JITTER, rng) for song in songs)
    report_downbeats("  one line alone, without a click", melodies)
    report_exactness(songs, rng)

    performances = list(maestro_pieces(args.maestro, "validation"))
    report_sources("MAESTRO", performances)
    for seconds in (30, 10):
        openings = (piece.before(piece.start[0] + seconds) for piece in performances)
        report_sources(f"  its first {seconds} s", openings)


if __name__ == "__main__":
    main()
