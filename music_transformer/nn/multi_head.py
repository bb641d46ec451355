"""Attention from one sequence to another."""

from torch import Tensor, nn

from music_transformer.config import require
from music_transformer.nn.attention import Attended, dot_product_attention, join_heads, split_heads
from music_transformer.nn.context import Context
from music_transformer.nn.mask import AttentionMask, merge_masks


class MultiHeadAttention(nn.Module):
    """Cross-attention, with the call and the weights of episodic-transformer-memory-ppo's.

    Scores are divided by the root of `embed_dim`, not of a head's size, unless `scale` is given.
    """

    def __init__(self, embed_dim: int, num_heads: int, *, scale: float | None = None) -> None:
        super().__init__()
        head_size, left_over = divmod(embed_dim, num_heads)
        require(not left_over, f"a width of {embed_dim} cannot be shared among {num_heads} heads")
        self.num_heads = num_heads
        self.head_size = head_size
        self.scale = scale or embed_dim**-0.5
        self.values = nn.Linear(embed_dim, embed_dim, bias=False)
        self.keys = nn.Linear(embed_dim, embed_dim, bias=False)
        self.queries = nn.Linear(embed_dim, embed_dim, bias=False)
        self.fc_out = nn.Linear(embed_dim, embed_dim)

    def forward(
        self,
        values: Tensor,
        keys: Tensor,
        queries: Tensor,
        mask: Tensor | None = None,
        *,
        need_weights: bool = False,
    ) -> Attended:
        """Inputs are (batch, tokens, embed_dim). `mask`, (batch, keys), is true where *visible*."""
        q = split_heads(self.queries(queries), self.num_heads, self.head_size)
        k = split_heads(self.keys(keys), self.num_heads, self.head_size)
        v = split_heads(self.values(values), self.num_heads, self.head_size)

        padding = None if mask is None else mask == 0
        hidden = merge_masks(None, padding, queries.shape[1])
        no_window = AttentionMask(behind=keys.shape[1], ahead=queries.shape[1], hidden=hidden)
        out, weights = dot_product_attention(q * self.scale, Context(k, v, no_window), need_weights)
        return self.fc_out(join_heads(out)), weights
