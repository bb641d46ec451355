"""The transformer block."""

from typing import Any, get_args

from torch import Tensor, nn

from music_transformer.config import Norm, require_choice
from music_transformer.nn.attention import Attended
from music_transformer.nn.gates import GRUGate, Residual


class Block(nn.Module):
    """Attention, and then the feed-forward network `fc`.

    Each has a layer norm before it ("pre"), after it ("post") or not at all. Its output joins the
    residual stream by a sum, or by a GRU gate if `gate_bias` is given.
    """

    def __init__(
        self,
        width: int,
        attention: nn.Module,
        fc: nn.Sequential,
        norm: Norm = "pre",
        gate_bias: float | None = None,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        require_choice("the norm", norm, get_args(Norm))
        self.norm = norm
        self.attention = attention
        self.fc = fc
        self.norm1 = nn.Identity() if norm == "none" else nn.LayerNorm(width)
        self.norm2 = nn.Identity() if norm == "none" else nn.LayerNorm(width)
        self.gate1 = Residual() if gate_bias is None else GRUGate(width, gate_bias)
        self.gate2 = Residual() if gate_bias is None else GRUGate(width, gate_bias)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, memory: Tensor | None = None, **options: Any) -> Attended:
        """`memory` holds this block's earlier inputs. It and `options` go to the attention."""
        if memory is not None:
            memory = self.before_attention(memory)
        attended, weights = self.attention(self.before_attention(x), memory=memory, **options)
        return self.after_attention(x, attended), weights

    def before_attention(self, x: Tensor) -> Tensor:
        return self.norm1(x) if self.norm == "pre" else x

    def after_attention(self, x: Tensor, attended: Tensor) -> Tensor:
        x = self.gate1(x, self.dropout(attended))
        if self.norm == "pre":
            return self.gate2(x, self.dropout(self.fc(self.norm2(x))))
        x = self.norm1(x)
        x = self.gate2(x, self.dropout(self.fc(x)))
        return self.norm2(x)
