"""The encoder of given notes, and the decoder's attention to them."""

import torch
from torch import Tensor, nn

from music_transformer.config import Layout, ModelConfig
from music_transformer.nn.multi_head import MultiHeadAttention
from music_transformer.nn.stack import Stack

_HEADS = 2
_FEW_WINDOWS = 64  # up to this many, looking for repeats costs more than it saves


class GivenEncoder(nn.Module):
    """Each token comes with its own window of given notes, timed from its own moment.

    So the two streams are aligned by musical time, a tune may be of any length, and a step of
    decoding needs no state. It starts by adding nothing, which leaves a trained decoder as it was.
    """

    def __init__(self, config: ModelConfig, layout: Layout) -> None:
        super().__init__()
        width = config.encoder_width
        stack_config = ModelConfig(
            layers=config.encoder_layers,
            width=width,
            heads=_HEADS,
            feed_forward=2 * width,
            window=layout.given_window,
            bidirectional=True,
        )
        self.features = nn.Embedding(layout.given, width)
        self.stack = Stack(stack_config)
        self.query = nn.Linear(config.width, width, bias=False)
        self.attention = MultiHeadAttention(width, _HEADS, scale=(width // _HEADS) ** -0.5)
        self.output = nn.Linear(width, config.width, bias=False)
        nn.init.normal_(self.features.weight, std=0.3)
        nn.init.zeros_(self.output.weight)

    def forward(self, x: Tensor, given: Tensor) -> Tensor:
        """What to add to `x`, (batch, tokens, width), for (batch, tokens, notes, features)."""
        windows = given.flatten(0, 1)
        if len(windows) > _FEW_WINDOWS and not windows.is_cuda:
            distinct, index = _without_repeats(windows)
            notes = self._encode(distinct).index_select(0, index)
        else:
            notes = self._encode(windows)
        queries = self.query(x).flatten(0, 1)[:, None]
        attended, _ = self.attention(notes, notes, queries, need_weights=True)
        return self.output(attended).view_as(x)

    def _encode(self, windows: Tensor) -> Tensor:
        # Asking for weights takes the plain formula, which beats the kernel on short sequences.
        return self.stack(self.features(windows).sum(2), weights=[])


def _without_repeats(windows: Tensor) -> tuple[Tensor, Tensor]:
    """Tokens of one moment share a window. Returns each once, and each token's index to its own."""
    differs_from_last = (windows[1:] != windows[:-1]).flatten(1).any(1)
    is_new = torch.cat([torch.tensor([True]), differs_from_last])
    return windows[is_new], is_new.cumsum(0) - 1
