"""Blocks one after another, as a config describes them: a decoder, or an encoder."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from music_transformer.config import ModelConfig
from music_transformer.nn.absolute import AbsoluteAttention
from music_transformer.nn.attention import SelfAttention
from music_transformer.nn.block import Block
from music_transformer.nn.cache import KeyValueCache
from music_transformer.nn.feed_forward import feed_forward
from music_transformer.nn.relative import RelativeGlobalAttention


@dataclass
class Memory:
    """Transformer-XL memory: each block's latest inputs, detached. The caller owns it.

    It holds inputs, not keys and values, so that their projections still get a gradient.
    """

    inputs: dict[int, Tensor] = field(default_factory=dict)  # by layer: (batch, tokens, width)
    time_pitch: Tensor | None = None  # (batch, tokens, 2)

    def to(self, device: torch.device) -> "Memory":
        inputs = {layer: x.to(device) for layer, x in self.inputs.items()}
        return Memory(inputs, None if self.time_pitch is None else self.time_pitch.to(device))

    def swap(self, layer: int, x: Tensor, keep: int) -> Tensor | None:
        """Return a layer's inputs before `x`, and remember the last `keep`, those of `x` too."""
        earlier = self.inputs.get(layer)
        latest = x.detach()
        if earlier is not None and latest.shape[1] < keep:
            latest = torch.cat([earlier, latest], dim=1)
        self.inputs[layer] = latest[:, -keep:]
        return earlier

    def extend_time_pitch(self, time_pitch: Tensor, keep: int) -> Tensor:
        """Return the remembered times and pitches followed by these, and keep the last of them."""
        if self.time_pitch is not None:
            time_pitch = torch.cat([self.time_pitch, time_pitch], dim=1)
        self.time_pitch = time_pitch[:, -keep:]
        return time_pitch


class Stack(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.blocks = nn.ModuleList(_block(config, layer) for layer in range(config.layers))
        self.norm = nn.LayerNorm(config.width) if config.norm == "pre" else nn.Identity()

    def forward(
        self,
        x: Tensor,
        *,
        lookback: Tensor | None = None,
        time_pitch: Tensor | None = None,
        padding: Tensor | None = None,
        memory: Memory | None = None,
        cache: list[KeyValueCache] | None = None,
        weights: list[Tensor] | None = None,
    ) -> Tensor:
        """From (batch, tokens, width) to the same. See `RelativeGlobalAttention.forward`.

        A memory or a cache supplies the tokens before `x`, and is updated. `time_pitch` is for the
        tokens of `x` alone. If `weights` is a list, each layer appends its attention weights.
        """
        remembered = self.config.window  # one more than is seen, which keeps the sizes even
        if memory is not None and time_pitch is not None:
            time_pitch = memory.extend_time_pitch(time_pitch, remembered)
        for layer, block in enumerate(self.blocks):
            x, layer_weights = block(
                x,
                memory=None if memory is None else memory.swap(layer, x, remembered),
                cache=None if cache is None else cache[layer],
                padding=padding,
                lookback=lookback,
                time_pitch=time_pitch,
                need_weights=weights is not None,
            )
            if weights is not None:
                weights.append(layer_weights)
        return self.norm(x)

    def attentions(self) -> list[SelfAttention]:
        return [module for module in self.modules() if isinstance(module, SelfAttention)]

    def new_cache(self, batch: int = 1) -> list[KeyValueCache]:
        return [attention.new_cache(batch) for attention in self.attentions()]


def _block(config: ModelConfig, layer: int) -> Block:
    attention = _attention(config, layer)
    fc = feed_forward(config.activation, config.width, config.feed_forward)
    if config.initialisation == "tuned":
        _start_as_identity(attention, fc)
        if isinstance(attention, RelativeGlobalAttention):
            _favour_recent_tokens(attention)
    gate_bias = config.gate_bias if config.gates else None
    return Block(config.width, attention, fc, config.norm, gate_bias, config.dropout)


def _attention(config: ModelConfig, layer: int) -> SelfAttention:
    head_size = config.width // config.heads
    scale = (head_size if config.score_scale == "head" else config.width) ** -0.5
    if config.attention == "absolute":
        return AbsoluteAttention(
            config.heads, config.width, config.window, config.bidirectional, scale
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


def _start_as_identity(attention: SelfAttention, fc: nn.Sequential) -> None:
    """Zero the last projection of both sublayers, so that at first they add nothing."""
    for last in (attention.output, fc[-1]):
        for parameter in last.parameters():
            nn.init.zeros_(parameter)


@torch.no_grad()
def _favour_recent_tokens(attention: RelativeGlobalAttention) -> None:
    """Start with small embeddings, and with biases that fall with distance, by a slope a head."""
    slope = torch.linspace(0.3, 1.5, attention.h)[:, None, None]
    for name, table in attention.named_parameters(recurse=False):
        if name in ("E", "Ef"):
            table.mul_(0.1)
        elif name in ("Eb", "Ebf"):
            distance = torch.arange(table.shape[-1]).flip(0)
            table.copy_(-slope * distance.log1p() / attention.scale)
