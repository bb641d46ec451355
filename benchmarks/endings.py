"""How `piano` ends MAESTRO's pieces, and how it writes their sustain, beside the pianists.

The ending's own idea of the key would always agree with it, so there are two other judges: the
last bass note of the real piece, and Aarden and Essen's key profiles, as music21 has them.
"""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from music21.analysis.discrete import AardenEssen

from music_transformer import Composer, Piece
from music_transformer.datasets.sources import list_pieces
from music_transformer.evaluation.statistics import Figures, means
from music_transformer.theory.key import pitch_class_histogram

_LAST_CHORD = 0.3  # seconds before the last onset, within which a note is part of it
_APPROACH = 4.0  # seconds before the last chord, whose pace is measured
_CHORD = 0.05  # seconds, within which onsets count as one
_FINGERS = 10


def last_bass(piece: Piece) -> int:
    """The pitch class of the lowest note of the last chord."""
    last = piece.start[-1]
    return (
        piece.pitch[(piece.start > last - _LAST_CHORD) | (piece.release > last + _CHORD)].min() % 12
    )


def tonic(piece: Piece) -> int:
    """That of the best fitting key, with no say for the last chord."""
    piece = piece.before(piece.start[-1] - _LAST_CHORD)
    histogram = pitch_class_histogram(piece.pitch, piece.end - piece.start)
    profiles = [AardenEssen().getWeights(mode) for mode in ("major", "minor")]
    keys = [np.roll(profile, semitones) for profile in profiles for semitones in range(12)]
    return int(np.corrcoef(histogram, keys)[0, 1:].argmax()) % 12


def pace(piece: Piece, start: float, stop: float) -> float:
    """Onsets a second, counting a chord once."""
    onsets = piece.start[(piece.start >= start) & (piece.start < stop)]
    return np.count_nonzero(np.diff(onsets, prepend=-1) > _CHORD) / (stop - start)


def figures(piece: Piece, join: float, real_bass: int) -> Figures:
    last, new = piece.start[-1], piece[piece.start >= join]
    before_the_join = pace(piece, join - 20, join)
    keys_down = ((new.start <= new.start[:, None]) & (new.end > new.start[:, None])).sum(axis=1)
    return {
        "Closes on the tonic of its own key, by music21's profiles": last_bass(piece)
        == tonic(piece),
        "Closes on the same bass as the real piece": last_bass(piece) == real_bass,
        "Is slower at the end than before the join": pace(piece, last - _APPROACH, last)
        < before_the_join,
        "Seconds for which the last chord rings": piece.release.max() - last,
        "Keys held for over a second": np.mean(new.end - new.start > 1),
        "Notes that sound for over a second": np.mean(new.release - new.start > 1),
        "Onsets with over ten keys down": np.mean(keys_down > _FINGERS),
    }


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.endings", description=__doc__)
    add = parser.add_argument
    add("--maestro", type=Path, help="your copy")
    add("--split", choices=("train", "validation"), default="validation")
    add("--every", type=int, default=1, metavar="N", help="take every Nth piece")
    add("--seconds", type=float, default=20, help="of new music, in place of the piece's last")
    add("--opening", type=float, metavar="S", help="go on from the first S seconds instead")
    add("--no-ending", action="store_true", help="only continue, to compare")
    args = parser.parse_args()

    composer, written, played = Composer.load("piano"), [], []
    entries = [entry for entry in list_pieces("maestro", args.maestro) if entry.split == args.split]
    for seed, entry in enumerate(entries[:: args.every]):
        assert entry.file is not None
        real = entry.read()
        real_join = real.start[-1] - args.seconds
        options = {"primer_seconds": args.opening or real_join, "ending": not args.no_ending}
        result = composer.continue_(entry.file.read(), args.seconds, seed=seed, **options)
        written.append(figures(result.piece, result.join, last_bass(real)))
        played.append(figures(real, real_join, last_bass(real)))

    print(f"| Means of {len(written)} pieces | `piano` | The pianists |\n|---|--:|--:|")
    for (name, ours), theirs in zip(means(written).items(), means(played).values(), strict=True):
        print(f"| {name} | {ours:.3f} | {theirs:.3f} |")


if __name__ == "__main__":
    main()
