"""From MAESTRO's files to tokens, on one core, against MidiTok's MIDILike."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import Row, race
from music_transformer import PerformanceTokenizer
from music_transformer.config import TokenizerConfig
from music_transformer.datasets.corpus import Corpus
from music_transformer.datasets.packing import build_corpus
from music_transformer.datasets.sources import list_pieces


def preparing(maestro: Path | None) -> Iterator[Row]:
    """Every tenth piece. Ours writes a corpus and tokenizes it; MidiTok only tokenizes."""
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

    ours, theirs = race(prepare, lambda: [len(peer(e.file)) for e in entries], rounds=1, warm=0)
    rates = len(entries) * 60 / ours, len(entries) * 60 / theirs
    yield Row("Preparing MAESTRO; MidiTok's MIDILike", *rates, "pieces/min")
