"""What the attention layers have in common: heads, a sliding window and a cache."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from torch import Tensor, nn

from music_transformer.config import require
from music_transformer.nn.cache import KeyValueCache
from music_transformer.nn.context import Context
from music_transformer.nn.kernels.blocked import blocked_attention
from music_transformer.nn.mask import AttentionMask, merge_masks

Attended = tuple[Tensor, Tensor | None]  # a layer's output, and its weights if they were asked for
Kernel = Callable[..., Tensor]  # with the arguments of `blocked_attention`


def split_heads(x: Tensor, heads: int, head_size: int) -> Tensor:
    """From (batch, tokens, width) to (batch, heads, tokens, head size)."""
    batch, tokens, _ = x.shape
    return x.view(batch, tokens, heads, head_size).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    """From (batch, heads, tokens, head size) to (batch, tokens, width)."""
    return x.transpose(1, 2).flatten(2)


def dot_product_attention(
    q: Tensor, context: Context, need_weights: bool, kernel: Kernel = blocked_attention
) -> Attended:
    """softmax(Q Kᵀ) V for each head, from queries that are already scaled."""
    if context.in_order and not need_weights:  # the same result, without the whole matrix
        return kernel(q, context.keys, context.values, context.mask), None
    scores = q @ context.keys.transpose(2, 3)
    weights = context.mask.softmax(scores, context.distance(q.shape[2]))
    return weights @ context.values, context.for_all_tokens(weights) if need_weights else None


class SelfAttention(nn.Module, ABC):
    """The base of a `Stack`'s layers: `h` heads of `d` channels in all.

    A token sees itself and the `max_seq - 1` tokens before it, and as many after it if the layer
    is bidirectional. Subclasses are called as `RelativeGlobalAttention` is.
    """

    def __init__(self, h: int, d: int, max_seq: int, bidirectional: bool, scale: float) -> None:
        super().__init__()
        require(d % h == 0, f"a width of {d} cannot be shared among {h} heads")
        self.h = h
        self.d = d
        self.head_size = d // h
        self.max_seq = max_seq
        self.bidirectional = bidirectional
        self.scale = scale
        self.kernel: Kernel = blocked_attention

    @property
    @abstractmethod
    def output(self) -> nn.Linear:
        """The projection of the joined heads."""

    @abstractmethod
    def project(self, x: Tensor, memory: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Queries for `x`, and keys and values for `memory` and then `x`: (batch, tokens, d)."""

    def split_heads(self, x: Tensor) -> Tensor:
        return split_heads(x, self.h, self.head_size)

    def attention_mask(
        self, queries: int, mask: Tensor | None, padding: Tensor | None, lookback: Tensor | None
    ) -> AttentionMask:
        """This layer's window, narrowed by a call's arguments."""
        behind = self.max_seq - 1
        ahead = behind if self.bidirectional else 0
        return AttentionMask(behind, ahead, lookback, merge_masks(mask, padding, queries))

    def new_cache(self, batch: int = 1) -> KeyValueCache:
        require(not self.bidirectional, "a bidirectional layer cannot decode from a cache")
        return KeyValueCache.empty(batch, self.h, self.max_seq, self.head_size, self.output.weight)
