"""Music Transformer (Huang et al. 2018): learn from MIDI files, and compose."""

from music_transformer.composer import Composer
from music_transformer.composition import Composition
from music_transformer.config import Sampling
from music_transformer.errors import MusicTransformerError
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import read_midi
from music_transformer.tokens import BandTokenizer, ChoraleTokenizer, PerformanceTokenizer

__all__ = [
    "BandTokenizer",
    "ChoraleTokenizer",
    "Composer",
    "Composition",
    "MusicTransformerError",
    "PerformanceTokenizer",
    "Piece",
    "Sampling",
    "read_midi",
]
