"""Absolute positions, of any size."""

import math

import torch
from torch import Tensor, nn


class DynamicPositionEmbedding(nn.Module):
    """Adds sinusoids, sine and cosine in turn. They are computed, so `max_seq` is no limit."""

    def __init__(self, embedding_dim: int, max_seq: int = 2048) -> None:
        super().__init__()
        self.embedding_dim, self.max_seq = embedding_dim, max_seq

    def encode(self, positions: Tensor) -> Tensor:
        """(..., embedding_dim), in fp64: an hour into a piece, fp32 angles are off by 0.01."""
        channel = torch.arange(self.embedding_dim, dtype=torch.float64, device=positions.device)
        odd = channel % 2
        rate = 10_000 ** ((odd - channel) / self.embedding_dim)
        return torch.sin(positions[..., None] * rate + odd * (math.pi / 2))

    def forward(self, x: Tensor, positions: Tensor | None = None) -> Tensor:
        """`x` is (batch, tokens, embedding_dim), and `positions` count from 0 unless given."""
        if positions is None:
            positions = torch.arange(x.shape[1], device=x.device)
        return x + self.encode(positions).to(x.dtype)


class LearnedPositions(nn.Embedding):
    """One vector for each place in the window. Later positions wrap round."""

    def encode(self, positions: Tensor) -> Tensor:
        return self(positions % self.num_embeddings)
