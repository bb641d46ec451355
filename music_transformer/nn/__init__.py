"""The network and its parts. Nothing here knows of MIDI or of training."""

from music_transformer.nn.block import Block
from music_transformer.nn.cache import KeyValueCache
from music_transformer.nn.decoder import Decoder
from music_transformer.nn.embedding import SummedEmbedding
from music_transformer.nn.episodic import EpisodicTransformer
from music_transformer.nn.gates import GRUGate
from music_transformer.nn.model import MusicTransformer
from music_transformer.nn.multi_head import MultiHeadAttention
from music_transformer.nn.positions import DynamicPositionEmbedding
from music_transformer.nn.relative import RelativeGlobalAttention
from music_transformer.nn.stack import Memory, Stack

__all__ = [
    "Block",
    "Decoder",
    "DynamicPositionEmbedding",
    "EpisodicTransformer",
    "GRUGate",
    "KeyValueCache",
    "Memory",
    "MultiHeadAttention",
    "MusicTransformer",
    "RelativeGlobalAttention",
    "Stack",
    "SummedEmbedding",
]
