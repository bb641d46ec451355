"""Notes to tokens and back. Each scheme has a folder, with its codec, grammar and features."""

from dataclasses import asdict
from functools import lru_cache

from music_transformer.config import TokenizerConfig, require
from music_transformer.tokens.base import Tokenizer
from music_transformer.tokens.cells.codec import CellTokenizer
from music_transformer.tokens.chorale.tokenizer import ChoraleTokenizer
from music_transformer.tokens.miditok.tokenizer import BandTokenizer
from music_transformer.tokens.performance.tokenizer import PerformanceTokenizer
from music_transformer.tokens.stream import StreamTokenizer


def make_tokenizer(config: TokenizerConfig) -> Tokenizer:
    """The tokenizer of any scheme."""
    return CellTokenizer() if config.has_cells else stream_tokenizer(config)


@lru_cache(8)
def stream_tokenizer(config: TokenizerConfig) -> StreamTokenizer:
    """The tokenizer of a scheme that writes a piece as one stream of ids."""
    require(not config.has_cells, "this model writes cells, and has no stream of token ids")
    settings = asdict(config)
    scheme = settings.pop("name")
    if scheme == "performance":
        return PerformanceTokenizer(**settings)
    if scheme == "chorale":
        return ChoraleTokenizer(**settings)
    if config.merges:
        from music_transformer.tokens.miditok.bpe import BpeTokenizer

        return BpeTokenizer(scheme, **settings)
    return BandTokenizer(scheme, **settings)
