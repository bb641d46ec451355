"""The one place that turns a config into a network."""

from music_transformer.config import Config
from music_transformer.nn import Decoder, MusicTransformer
from music_transformer.nn.cells import CellTransformer, HeadSizes
from music_transformer.tokens import stream_tokenizer
from music_transformer.tokens.cells.features import HEADS, LABELS, VECTORS


def new_network(config: Config) -> Decoder:
    """With fresh weights."""
    if not config.tokenizer.has_cells:
        return MusicTransformer(config.model, stream_tokenizer(config.tokenizer).layout)
    heads = {
        name: HeadSizes(
            head.options, head.width, head.weight, head.told.size, tuple(head.scored.sizes.values())
        )
        for name, head in HEADS.items()
    }
    return CellTransformer(config.model, LABELS.size, VECTORS.size, heads)
