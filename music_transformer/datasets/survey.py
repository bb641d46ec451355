"""What kind of music a data set holds, judged by a sample of its pieces before all are read."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from music_transformer.datasets.corpus import digest_of
from music_transformer.datasets.packing import entry_key
from music_transformer.datasets.sources import Entry
from music_transformer.errors import MusicTransformerError
from music_transformer.midi.piece import Piece
from music_transformer.storage import cache_folder, write_atomically
from music_transformer.theory.bars import find_bars

_SAMPLED_PIECES = 40


def band_share(entries: Sequence[Entry]) -> float:
    """The share of the pieces that have drums or several instruments."""
    return _share(entries, "band", lambda piece: piece.is_band)


def free_share(entries: Sequence[Entry]) -> float:
    """The share of the pieces that were played freely, so that no bars can be found."""
    return _share(entries, "free", lambda piece: find_bars(piece) is None)


def _share(entries: Sequence[Entry], name: str, holds: Callable[[Piece], bool]) -> float:
    """Of the sampled pieces that can be read. It is cached under `name`."""
    stride = max(len(entries) // _SAMPLED_PIECES, 1) | 1  # odd, as macOS adds a file for each
    sample = entries[::stride]
    cached = cache_folder("shares") / digest_of([name, *map(entry_key, sample)])
    with suppress(OSError, ValueError):
        return float(cached.read_bytes())
    answers = []
    for entry in sample:
        with suppress(MusicTransformerError):
            answers.append(holds(entry.read()))
    share = sum(answers) / max(len(answers), 1)
    write_atomically(cached, str(share).encode())
    return share
