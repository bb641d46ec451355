"""Blocks one after another, as a config describes them: a decoder, or an encoder."""

from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn

from music_transformer.config import ModelConfig
from music_transformer.nn.attention import Attention
from music_transformer.nn.block import Block
from music_transformer.nn.cache import KeyValueCache
from music_transformer.nn.feed_forward import feed_forward
from music_transformer.nn.multi_head import MultiHeadAttention
from music_transformer.nn.relative import RelativeGlobalAttention


@dataclass
class Memory:
    """Transformer-XL memory: each block's latest inputs, detached. The caller owns it.

    It holds inputs, not keys and values, so that their projections still get a gradient.
    """

    inputs: dict[int, Tensor] = field(default_factory=dict)
    marks: Tensor | None = None


def _attention(config: ModelConfig, layer: int) -> Attention:
    scale = (config.width // config.heads if config.score_scale == "head" else config.width) ** -0.5
    if config.attention == "absolute":
        return MultiHeadAttention(
            config.width,
            config.heads,
            max_seq=config.window,
            bidirectional=config.bidirectional,
            scale=scale,
        )
    return RelativeGlobalAttention(
        config.heads,
        config.width,
        config.window,
        config.bidirectional,
        config.relative_bias,
        max_distance=config.max_distance,
        pitch_time=config.relative_pitch_time and layer == 0,  # as in the paper
        scale=scale,
    )


@torch.no_grad()
def _tune(block: Block) -> None:
    """Start as the identity, with heads that prefer the recent past, each to its own degree."""
    attention = block.attention
    for layer in (attention.output, block.fc[-1]):
        if isinstance(layer, nn.Linear):
            for parameter in layer.parameters():
                parameter.zero_()
    for name, table in attention.named_parameters(recurse=False):
        if name in ("E", "Ef"):
            table.mul_(0.1)
        elif name in ("Eb", "Ebf"):
            distance = torch.arange(table.shape[-1]).flip(0)
            slope = torch.linspace(0.3, 1.5, attention.h)[:, None, None]
            table.copy_(-slope * distance.log1p() / attention.scale)


class Stack(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config, self.window = config, config.window
        blocks = [
            Block(
                _attention(config, layer),
                feed_forward(config.activation, config.width, config.feed_forward),
                config.norm,
                config.gate_bias if config.gates else None,
                config.dropout,
            )
            for layer in range(config.layers)
        ]
        if config.initialisation == "tuned":
            for block in blocks:
                _tune(block)
        self.blocks = nn.ModuleList(blocks)
        self.norm = nn.LayerNorm(config.width) if config.norm == "pre" else nn.Identity()

    def attentions(self) -> list[Attention]:
        return [module for module in self.modules() if isinstance(module, Attention)]

    def new_cache(self, batch: int = 1) -> list[KeyValueCache]:
        return [attention.new_cache(batch) for attention in self.attentions()]

    def forward(
        self,
        x: Tensor,
        *,
        depth: Tensor | None = None,
        marks: Tensor | None = None,
        padding: Tensor | None = None,
        memory: Memory | None = None,
        cache: list[KeyValueCache] | None = None,
        weights: list[Tensor] | None = None,
    ) -> Tensor:
        """See `Attention.attend`. A memory or cache is updated; `weights` gets each layer's."""
        kept = slice(1 - self.window, None)
        if memory is not None and marks is not None:
            marks = marks if memory.marks is None else torch.cat([memory.marks, marks], dim=1)
            memory.marks = marks[:, kept]
        for i, block in enumerate(self.blocks):
            assert isinstance(block, Block)
            earlier = None
            if memory is not None:
                earlier, latest = memory.inputs.get(i), x.detach()
                if earlier is not None and x.shape[1] < self.window - 1:
                    latest = torch.cat([earlier, latest], dim=1)
                memory.inputs[i] = latest[:, kept]
            attend = partial(
                block.attention.attend,
                padding=padding,
                memory=None if earlier is None else block.attention_input(earlier),
                cache=None if cache is None else cache[i],
                depth=depth,
                marks=marks,
                need_weights=weights is not None,
            )
            x, found = block(x, attend)
            if weights is not None:
                weights.append(found)
        return self.norm(x)
