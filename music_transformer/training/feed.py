"""The former name of `loader`."""

from music_transformer.training.loader import load_batches as feed

__all__ = ["feed"]
