"""The former name of `near_duplicates`."""

from music_transformer.datasets.near_duplicates import NGRAM as RUN
from music_transformer.datasets.near_duplicates import in_chord_order
from music_transformer.datasets.near_duplicates import is_distinctive as is_telling
from music_transformer.datasets.near_duplicates import ngram_hashes as run_hashes

__all__ = ["RUN", "in_chord_order", "is_telling", "run_hashes"]
