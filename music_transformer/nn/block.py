"""The transformer block."""

from collections.abc import Callable
from typing import get_args

from torch import Tensor, nn

from music_transformer.config import Norm, require_choice
from music_transformer.nn.attention import Attended, Attention
from music_transformer.nn.gates import GRUGate, Residual


class Block(nn.Module):
    """Attention, then `fc`. Each has a norm before, after or not at all, and a sum or a gate."""

    def __init__(
        self,
        attention: Attention,
        fc: nn.Sequential,
        norm: Norm = "pre",
        gate_bias: float | None = None,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        require_choice("the norm", norm, get_args(Norm))
        width = attention.d
        self.attention, self.fc, self.norm = attention, fc, norm
        self.norm1, self.norm2 = (
            nn.Identity() if norm == "none" else nn.LayerNorm(width) for _ in range(2)
        )
        self.gate1, self.gate2 = (
            Residual() if gate_bias is None else GRUGate(width, gate_bias) for _ in range(2)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, attend: Callable[[Tensor], Attended]) -> Attended:
        """`attend` calls `self.attention` with whatever state and masks the caller holds."""
        y, weights = attend(self.attention_input(x))
        x = self.gate1(x, self.dropout(y))
        if self.norm == "pre":
            return self.gate2(x, self.dropout(self.fc(self.norm2(x)))), weights
        x = self.norm1(x)
        return self.norm2(self.gate2(x, self.dropout(self.fc(x)))), weights

    def attention_input(self, x: Tensor) -> Tensor:
        return self.norm1(x) if self.norm == "pre" else x
