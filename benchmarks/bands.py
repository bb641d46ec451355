"""On a folder of band songs: what each tokenizer keeps, and how well and fast `band` goes on."""

from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.generating import run_generate
from benchmarks.measure import seconds
from music_transformer import BandTokenizer, Composer, Piece, read_midi
from music_transformer.config import DataConfig, TokenizerConfig
from music_transformer.datasets.packing import open_corpus
from music_transformer.tokens.miditok.events import SCHEMES, STEPS

_APART = 10**6  # quarter notes between one key's times and the next's


def _strikes(piece: Piece) -> np.ndarray:
    return ((piece.instrument + 1) * 128 + piece.pitch) * _APART + piece.tempo.quarters(piece.start)


def _found(strikes: np.ndarray, among: np.ndarray) -> int:
    """Those with a strike of the same instrument and key within a 24th of a quarter note."""
    among = np.sort(among)
    first, stop = (among.searchsorted(strikes + side * 1.001 / STEPS) for side in (-1, 1))
    return int(np.count_nonzero(stop > first))


def round_trips(pieces: list[Piece]) -> None:
    notes = sum(map(len, pieces))
    for scheme in SCHEMES:
        tokenizer, kept, made, true = BandTokenizer(scheme), 0, 0, 0
        for piece in pieces:
            before, after = _strikes(piece), _strikes(tokenizer.decode(tokenizer.encode(piece)))
            kept, true = kept + _found(before, after), true + _found(after, before)
            made += len(after)
        print(f"{scheme}: {kept:,} of {notes:,} notes are found again, as {made:,} ({true:,} true)")


def halfway(files: list[Path]) -> None:
    composer = Composer.load("band")
    for file in files:
        song = read_midi(file)
        result = composer.continue_(file, 15, primer_seconds=song.duration / 2, seed=0)
        given, new = result.piece[~result.is_new], result.piece[result.is_new]
        own, heard = set(given.instrument.tolist()), set(new.instrument.tolist())
        steps = new.tempo.quarters(new.start) * STEPS * 4  # of the shortest beat
        off_grid = abs(steps - steps.round()).max() * new.tempo.ticks_per_quarter / STEPS / 4
        changes = int((new.tempo.second >= result.join).sum())
        print(
            f"{file.name}: {len(heard & own)} of its {len(own)} instruments, {len(heard - own)} "
            f"others; {changes} changes of tempo; at most {off_grid:.1f} ticks off the grid"
        )


def speed(files: list[Path]) -> None:
    """The whole `generate.py` process, for a minute after half a minute."""
    with TemporaryDirectory() as folder:
        out = Path(folder, "out.mid")
        run_generate(folder, checkpoint="band", seconds=1, out=out)  # which exports the model
        for file in files:
            options = {"primer": file, "primer_seconds": 30, "seconds": 60, "seed": 0, "out": out}
            taken = seconds(partial(run_generate, folder, checkpoint="band", **options))
            notes = (read_midi(out).start >= min(read_midi(file).duration, 30)).sum()
            print(f"{file.name}: {notes} notes, at {60 / taken:.1f} times real time")


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m benchmarks.bands", description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that `band` was trained on")
    folder = parser.parse_args().folder
    corpus = open_corpus(DataConfig(), TokenizerConfig("remi"), folder)
    round_trips([read_midi(folder / name) for name in corpus.names])
    held_out = [folder / corpus.names[i] for i in corpus.split(DataConfig().validation_share)[1]]
    halfway(held_out[:10])
    speed(held_out[:10])
