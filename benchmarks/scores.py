"""How faithful and how tidy written scores are. Each is read back, and compared with its source."""

import time
from argparse import ArgumentParser
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from benchmarks.songs_with_bars import shuffled_pieces
from music_transformer.midi.musicxml import read_musicxml
from music_transformer.midi.musicxml.document import parse_document
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import notes_of
from music_transformer.render.notation import to_musicxml
from music_transformer.render.notation.beats import Layout
from music_transformer.render.notation.hands import is_right_hand
from music_transformer.theory.bars import Bars, forced_bars, written_bars

JITTER = 0.015  # seconds
GATES = 0.7, 1.05  # the least and the most of its length that a note is played for


class Shares:
    """Counts of what is right, and of all, under some titles."""

    def __init__(self) -> None:
        self.counts: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))

    def add(self, title: str, right: float, of: float) -> None:
        self.counts[title] += right, of

    def add_found(self, title: str, wanted: Counter, found: Counter) -> None:
        self.add(title, (wanted & found).total(), wanted.total())

    def report(self) -> None:
        for title, (right, of) in self.counts.items():
            print(f"  {title}: {right / of:.1%} of {of:,.0f}")


def written_notes(piece: Piece, *times: np.ndarray) -> Counter:
    """Each note's pitch and times in 96ths of a quarter note. Unisons count once."""
    ticks = (np.rint(96 * piece.tempo.quarters(each)).tolist() for each in times)
    return Counter(set(zip(piece.pitch.tolist(), *ticks, strict=True)))


def played(piece: Piece, rng: np.random.Generator) -> Piece:
    start = (piece.start + JITTER * rng.normal(size=len(piece))).clip(min=0)
    end = start + (piece.end - piece.start) * rng.uniform(*GATES, len(piece))
    return replace(piece, start=start, end=end, release=end)[np.argsort(start)]


def bar_contents(score: Element) -> list[tuple[str, Counter]]:
    """Each bar's key signature, and the names of its notes."""
    bars, fifths = [], "0"
    for measures in zip(*score.findall("part"), strict=False):
        fifths = measures[-1].findtext("attributes/key/fifths", fifths)
        pitches = (pitch for measure in measures for pitch in measure.iter("pitch"))
        names = {(pitch.findtext("step"), float(pitch.findtext("alter", "0"))) for pitch in pitches}
        bars.append((fifths, Counter(names)))
    return bars


def add_tidiness(shares: Shares, title: str, score: Element) -> None:
    notes = score.findall(".//note[pitch]")
    for name, path in (("tied on", "tie[@type='start']"), ("in tuplets", "time-modification")):
        count = sum(note.find(path) is not None for note in notes)
        shares.add(f"{title}, noteheads {name}", count, len(notes))


def add_hands(shares: Shares, piece: Piece, bars: Bars) -> None:
    names = np.array([part.name for part in piece.parts])[piece.part]
    right, left = (np.char.endswith(names, f"{hand} hand") for hand in ("right", "left"))
    if right.any() and left.any():
        piano, right = piece[right | left], right[right | left]
        found = is_right_hand(piano, Layout.of(bars))
        shares.add("Hands from one track", (found == right).sum(), len(piano))
        at_middle_c = piano.pitch >= 60
        shares.add("Hands, were they split at middle C", (at_middle_c == right).sum(), len(piano))


def lieder_shares(paths: Iterable[Path]) -> Shares:
    """Repeats and grace notes are left out, so that the bars and the notes can be compared."""
    shares, rng = Shares(), np.random.default_rng(0)
    for path in paths:
        original, file = parse_document(path.read_bytes()), read_musicxml(path.read_bytes(), True)
        piece = notes_of(file)
        bars = written_bars(piece)
        add_hands(shares, piece, bars)
        add_tidiness(shares, "The originals", original)
        versions = {
            "As written": to_musicxml(piece, bars, file),
            "Played, with no key signature": to_musicxml(played(piece, rng), bars),
        }
        for title, score in versions.items():
            back = notes_of(read_musicxml(score))
            starts = (written_notes(each, each.start) for each in (piece, back))
            shares.add_found(f"{title}, pitch and onset", *starts)
            spans = (written_notes(each, each.start, each.end) for each in (piece, back))
            shares.add_found(f"{title}, length too", *spans)
            add_tidiness(shares, title, root := fromstring(score))
            wanted, found = bar_contents(original), bar_contents(root)
            if len(wanted) == len(found):
                for (fifths, names), (found_fifths, found_names) in zip(wanted, found, strict=True):
                    shares.add(f"{title}, bars' key signatures", fifths == found_fifths, 1)
                    shares.add_found(f"{title}, names in each bar", names, found_names)
    return shares


def report_bands(pieces: Iterable[Piece]) -> None:
    shares, costs = Shares(), []
    for piece in pieces:
        started = time.process_time()
        score = to_musicxml(piece, bars := forced_bars(piece))
        costs.append(time.process_time() - started)
        back = notes_of(read_musicxml(score))
        # Pitches lie a million quarter notes apart on one line, to find each note's nearest.
        wanted = 1e6 * piece.pitch + bars.clock.quarters(piece.start)
        found = np.sort(1e6 * back.pitch + back.tempo.quarters(back.start))
        for name, reach in (("a 64th", 1 / 16), ("a 32nd", 1 / 8)):
            near = found.searchsorted(wanted + reach) > found.searchsorted(wanted - reach)
            shares.add(f"Notes with their pitch within {name}", near.sum(), len(piece))
        add_tidiness(shares, "Scores", fromstring(score))
    shares.report()
    print(f"  CPU seconds a song: median {np.median(costs):.2f}, most {max(costs):.2f}")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--lieder", type=Path, required=True, help="OpenScore Lieder's folder")
    parser.add_argument("--lakh", type=Path, required=True, help="Lakh's validation files")
    args = parser.parse_args()
    songs = sorted(args.lieder.rglob("*.mxl"))[::20]
    print(f"{len(songs)} Lieder")
    lieder_shares(songs).report()
    print("40 songs of Lakh")
    report_bands(islice(shuffled_pieces(args.lakh), 40))


if __name__ == "__main__":
    main()
