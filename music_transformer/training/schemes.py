"""What training does in one way for streams of ids, and in another for cells."""

from collections.abc import Sequence

from music_transformer.config import Config
from music_transformer.datasets.batches import Batches
from music_transformer.datasets.corpus import Corpus
from music_transformer.training.loader import BatchSource
from music_transformer.training.validation import StreamValidation, Validation


def new_batches(
    config: Config, corpus: Corpus, pieces: Sequence[int], seed: Sequence[int]
) -> BatchSource:
    if not config.tokenizer.has_cells:
        return Batches(config, corpus, pieces, seed)
    from music_transformer.datasets.cells.batches import CellBatches  # which imports Numba

    batches = CellBatches(config, corpus, pieces, seed)
    next(batches.after(None))  # compile here: once for all workers, and before the clock starts
    return batches


def new_validation(config: Config, corpus: Corpus) -> Validation:
    """On the corpus's held-out pieces."""
    _, held_out = corpus.split(config.data.validation_share)
    if not config.tokenizer.has_cells:
        return StreamValidation(config, corpus, held_out)
    from music_transformer.training.cell_validation import CellValidation  # which imports Numba

    return CellValidation(config, corpus, held_out)


def tokens_per_note(config: Config) -> int:
    """Roughly. A step of cells counts as a token."""
    return 1 if config.tokenizer.has_cells else 4
