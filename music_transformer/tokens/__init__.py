"""Notes to tokens and back, each scheme with its grammar."""

from functools import lru_cache

from music_transformer.config import TokenizerConfig
from music_transformer.tokens.band import BandTokenizer
from music_transformer.tokens.base import Tokenizer
from music_transformer.tokens.chorale import ChoraleTokenizer
from music_transformer.tokens.given_tokenizer import GivenTokenizer
from music_transformer.tokens.performance import PerformanceTokenizer


@lru_cache(8)
def make_tokenizer(config: TokenizerConfig) -> Tokenizer:
    if config.merges:
        from music_transformer.tokens.bpe import MergedTokenizer

        return MergedTokenizer(config.name, config.echo, config.merges)
    if config.given:
        return GivenTokenizer()
    if config.for_bands:
        return BandTokenizer(config.name, config.echo)
    return (ChoraleTokenizer if config.name == "chorale" else PerformanceTokenizer)(config.echo)
