"""From MAESTRO's files to tokens, against MidiTok's MIDILike; and how preparing scales."""

import os
import subprocess
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measure import Row, Sources, race
from music_transformer import PerformanceTokenizer, Piece
from music_transformer.config import TokenizerConfig
from music_transformer.datasets.corpus import Corpus
from music_transformer.datasets.packing import build_corpus
from music_transformer.datasets.sources import list_pieces
from music_transformer.midi.splice import Primer


def preparing(sources: Sources) -> Iterator[Row]:
    """Every tenth piece. Ours writes a corpus and tokenizes it; MidiTok only tokenizes."""
    maestro = sources.maestro
    if maestro is None:
        return
    import miditok

    entries = list_pieces("maestro", maestro)[::10]
    peer = miditok.MIDILike(miditok.TokenizerConfig(use_sustain_pedals=True))

    def prepare() -> None:
        with TemporaryDirectory() as folder:
            build_corpus(entries, TokenizerConfig(), Path(folder), processes=1)
            corpus = Corpus(Path(folder))
            for i in range(len(corpus)):
                PerformanceTokenizer().unpack(corpus[i])

    ours, theirs = race(
        prepare, lambda: [len(peer(maestro / e.name)) for e in entries], rounds=1, warm=0
    )
    rates = len(entries) * 60 / ours, len(entries) * 60 / theirs
    yield Row("Preparing MAESTRO; MidiTok's MIDILike", *rates, "pieces/min")


_PREPARE = """
import sys, time
from pathlib import Path
from music_transformer.config import DataConfig, TokenizerConfig
from music_transformer.datasets.packing import open_corpus
began = time.perf_counter()
open_corpus(DataConfig(), TokenizerConfig(), Path(sys.argv[1]))
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(1000 * (time.perf_counter() - began), int(peak.split()[1]) / 1000)
"""


def scaling(_: Sources) -> Iterator[Row]:
    """Random songs of 1,000 notes, each folder in a process of its own. Linux only."""
    random, found = np.random.default_rng(0), []
    start = np.arange(1000) / 8
    song = Primer.blank().continued(Piece.of(start * 0 + 60, start, start + 0.1), 200).to_bytes()
    keys = np.flatnonzero(np.frombuffer(song, np.uint8) == 60)
    with TemporaryDirectory() as root:
        (folder := Path(root, "songs")).mkdir()

        def prepare() -> list[float]:
            line = [sys.executable, "-c", _PREPARE, str(folder)]
            printed = subprocess.check_output(
                line, env=os.environ | {"MUSIC_TRANSFORMER_CACHE": cache}
            )
            return list(map(float, printed.split()))

        for first, count in ((0, 500), (500, 5000), (5000, 50_000)):
            for number in range(first, count):
                data = np.frombuffer(song, np.uint8).copy()
                data[keys] = random.integers(30, 100, 1000).repeat(2)
                (folder / f"{number}.mid").write_bytes(data.tobytes())
            cache = f"{root}/{count}"
            found.append((count, *prepare()))
        (folder / "0.mid").unlink()
        again = prepare()[0]
    for (few, *before), (many, *after) in pairwise(found):
        for what, unit, ours, fewer in zip(
            ("Time", "Peak memory"), ("ms", "MB"), after, before, strict=True
        ):
            yield Row(f"{what} to prepare {many:,} files; {few:,}", ours, fewer, unit)
    yield Row("Time for 50,000 files after one has changed; at first", again, found[-1][1], "ms")
