"""Several small stacks that vote. On little data each learns different accidents, which cancel."""

from typing import Any

import torch
from torch import Tensor, nn

from music_transformer.config import ModelConfig
from music_transformer.nn.attention import Attention
from music_transformer.nn.cache import KeyValueCache
from music_transformer.nn.stack import Memory, Stack


class Ensemble(nn.Module):
    """In training each stack gets its own rows of the batch. Otherwise they are averaged."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.layers = config.layers
        self.stacks = nn.ModuleList(Stack(config) for _ in range(config.stacks))

    def attentions(self) -> list[Attention]:
        return [module for module in self.modules() if isinstance(module, Attention)]

    def new_cache(self, batch: int = 1) -> list[KeyValueCache]:
        return [attention.new_cache(batch) for attention in self.attentions()]

    def forward(
        self,
        x: Tensor,
        *,
        memory: Memory | None = None,
        cache: list[KeyValueCache] | None = None,
        weights: list[Tensor] | None = None,
        **by_row: Tensor | None,
    ) -> Tensor:
        outputs, count = [], len(self.stacks)
        for i, stack in enumerate(self.stacks):
            rows = slice(i * len(x) // count, (i + 1) * len(x) // count) if self.training else ...
            own: dict[str, Any] = {name: t[rows] for name, t in by_row.items() if t is not None}
            own["memory"] = memory and memory.stacks.setdefault(i, Memory())
            own["cache"] = cache and cache[i * self.layers : (i + 1) * self.layers]
            outputs.append(stack(x[rows], weights=weights, **own))
        return torch.cat(outputs) if self.training else sum(outputs[1:], outputs[0]) / count
