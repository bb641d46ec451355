"""OLD NAMES"""

from music_transformer.tokens.miditok.bpe import learn_merges  # noqa: F401
