"""The exported graph of a model of tokens."""

from functools import partial

from music_transformer.checkpoint import Checkpoint
from music_transformer.generation.calibration import random_chords
from music_transformer.generation.onnx import engine


class Graph(engine.Graph):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint, partial(random_chords, checkpoint.config))
