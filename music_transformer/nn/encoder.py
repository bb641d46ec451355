"""The encoder of given notes, and the decoder's attention to them."""

import torch
from torch import Tensor, nn

from music_transformer.config import Layout, ModelConfig
from music_transformer.nn.multi_head import MultiHeadAttention
from music_transformer.nn.stack import Stack

_HEADS = 2


class GivenEncoder(nn.Module):
    """Each token comes with its own window of notes, timed from its own moment.

    So the two streams are aligned by musical time, a tune may be of any length, and a step of
    decoding needs no state. It starts by adding nothing, which leaves a trained decoder as it was.
    """

    def __init__(self, config: ModelConfig, layout: Layout) -> None:
        super().__init__()
        width = config.encoder_width
        sizes = config.encoder_layers, width, _HEADS, 2 * width
        self.features = nn.Embedding(layout.given, width)
        self.stack = Stack(ModelConfig(*sizes, window=layout.given_window, bidirectional=True))
        self.query = nn.Linear(config.width, width, bias=False)
        self.attention = MultiHeadAttention(width, _HEADS, scale=(width // _HEADS) ** -0.5)
        self.output = nn.Linear(width, config.width, bias=False)
        nn.init.normal_(self.features.weight, std=0.3)
        nn.init.zeros_(self.output.weight)

    def forward(self, x: Tensor, given: Tensor) -> Tensor:
        """What to add to `x`, (batch, tokens, width), for (batch, tokens, notes, features)."""
        windows, rows = given.flatten(0, 1), None
        if len(windows) > 64 and not windows.is_cuda:  # tokens of one moment share their window
            new = torch.cat([torch.tensor([True]), (windows[1:] != windows[:-1]).flatten(1).any(1)])
            windows, rows = windows[new], new.cumsum(0) - 1
        # Asking for weights takes the dense path, which suits many short sequences.
        notes = self.stack(self.features(windows).sum(2), weights=[])
        notes = notes if rows is None else notes.index_select(0, rows)
        queries = self.query(x).flatten(0, 1)[:, None]
        found, _ = self.attention(notes, notes, queries, need_weights=True)
        return self.output(found).view_as(x)
