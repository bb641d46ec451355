"""A transformer that takes one step of an episode at a time, and attends to its own memories."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from music_transformer.config import Norm, require, require_choice
from music_transformer.nn.block import Block
from music_transformer.nn.feed_forward import feed_forward
from music_transformer.nn.multi_head import MultiHeadAttention
from music_transformer.nn.positions import DynamicPositionEmbedding

_REQUIRED = ("num_blocks", "embed_dim", "num_heads", "layer_norm", "positional_encoding")
_OPTIONAL = ("gtrxl", "gtrxl_bias", "memory_length")  # the last is for the caller's use


class _Countdown(DynamicPositionEmbedding):
    """Sinusoids of the steps left in the episode: all the sines, then all the cosines."""

    def __init__(self, width: int, steps: int) -> None:
        super().__init__(width, steps)
        # Part of the state_dict that this class has to load. `encode` computes them in fp64.
        self.register_buffer("inv_freqs", 10_000 ** (-torch.arange(0, width, 2) / width))

    def encode(self, positions: Tensor) -> Tensor:
        code = super().encode(self.max_seq - 1 - positions)
        return torch.cat([code[..., ::2], code[..., 1::2]], dim=-1)


class _MemoryBlock(Block):
    """A block whose keys and values are the memories alone, under a norm of their own."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        width = config["embed_dim"]
        norm: Norm = config["layer_norm"] or "none"
        attention = MultiHeadAttention(width, config["num_heads"])
        gate_bias = config.get("gtrxl_bias", 0) if config.get("gtrxl") else None
        fc = feed_forward("single_relu", width, width)
        super().__init__(width, attention, fc, norm, gate_bias)
        self.norm_kv = nn.LayerNorm(width) if norm == "pre" else nn.Identity()
        if norm == "none":  # saved weights have both norms, used or not
            for unused in (self.norm1, self.norm2):
                unused.weight = nn.Parameter(torch.ones(width))
                unused.bias = nn.Parameter(torch.zeros(width))

    def step(self, h: Tensor, memories: Tensor, mask: Tensor | None) -> Tensor:
        """One token, (batch, width), attends to (batch, slots, width)."""
        x = h[:, None]
        memories = self.norm_kv(memories)
        attended, _ = self.attention(memories, memories, self.before_attention(x), mask)
        return self.after_attention(x, attended)[:, 0]


class EpisodicTransformer(nn.Module):
    """Has the constructor, call and weights of episodic-transformer-memory-ppo's `Transformer`.

    `positional_encoding` is "relative" (that project's name for absolute sinusoids), "learned" or
    "". `layer_norm` is "pre", "post" or "". For both, None and "none" mean the same as "".
    """

    def __init__(self, config: Mapping[str, Any], input_dim: int, max_episode_steps: int) -> None:
        super().__init__()
        for key in config:
            require_choice("a config key", key, _REQUIRED + _OPTIONAL)
        for key in _REQUIRED:
            require(key in config, f"the config needs {key}")
        encoding = config["positional_encoding"] or "none"
        require_choice("positional_encoding", encoding, ("relative", "learned", "none"))
        require_choice("gtrxl", config.get("gtrxl", False), (True, False))
        self.config, self.max_episode_steps = config, max_episode_steps
        self.num_blocks, self.num_heads = config["num_blocks"], config["num_heads"]
        self.embed_dim = width = config["embed_dim"]

        self.linear_embedding = nn.Linear(input_dim, width)
        nn.init.orthogonal_(self.linear_embedding.weight, 2**0.5)
        self.pos_embedding: _Countdown | nn.Parameter | None = None
        if encoding == "relative":
            self.pos_embedding = _Countdown(width, max_episode_steps)
        elif encoding == "learned":
            self.pos_embedding = nn.Parameter(torch.randn(max_episode_steps, width))
        self.transformer_blocks = nn.ModuleList(
            _MemoryBlock(config) for _ in range(self.num_blocks)
        )

    def forward(
        self, h: Tensor, memories: Tensor, mask: Tensor | None, memory_indices: Tensor
    ) -> tuple[Tensor, Tensor]:
        """This step's output, (batch, width), and its memories to store, (batch, blocks, width).

        h               (batch, input_dim)
        memories        (batch, slots, blocks, width)
        mask            (batch, slots), true where a slot is visible
        memory_indices  (batch, slots), the step of the episode that each slot holds
        """
        h = self.linear_embedding(h).relu()
        if isinstance(self.pos_embedding, _Countdown):
            code = self.pos_embedding.encode(memory_indices)
            memories = memories + code[:, :, None].to(memories.dtype)
        elif self.pos_embedding is not None:
            memories = memories + self.pos_embedding[memory_indices][:, :, None]
        inputs = []
        for block, remembered in zip(self.transformer_blocks, memories.unbind(2), strict=True):
            assert isinstance(block, _MemoryBlock)
            inputs.append(h.detach())
            h = block.step(h, remembered, mask)
        return h, torch.stack(inputs, dim=1)
