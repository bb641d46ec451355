"""Notes to tokens and back, each scheme with its grammar."""

from music_transformer.config import TokenizerConfig
from music_transformer.tokens.base import Tokenizer
from music_transformer.tokens.chorale import ChoraleTokenizer
from music_transformer.tokens.performance import PerformanceTokenizer


def make_tokenizer(config: TokenizerConfig) -> Tokenizer:
    return ChoraleTokenizer() if config.name == "chorale" else PerformanceTokenizer()
