"""The band model: the same decoder, with small heads that answer a step's questions in turn."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from music_transformer.config import ModelConfig
from music_transformer.nn.cache import KeyValueCache
from music_transformer.nn.decoder import Decoder
from music_transformer.nn.embedding import SummedEmbedding
from music_transformer.nn.model import in_autocast_precision
from music_transformer.nn.scores import summed_scores
from music_transformer.nn.stack import Memory, Stack


class HeadSizes(NamedTuple):
    options: int
    width: int
    weight: float  # in the loss
    told_rows: int
    scored_values: tuple[int, ...]  # of each scored feature


class Head(nn.Module):
    """One hidden layer, which is given the step's output and told some labels.

    It gives a logit for each option, and a score for each value of each scored feature. An option's
    logit gains the scores of its own values. So the network can prefer "a chord tone" or "what the
    last verse did", whichever pitch that is.
    """

    starts: Tensor

    def __init__(self, width: int, sizes: HeadSizes) -> None:
        super().__init__()
        self.options, self.weight = sizes.options, sizes.weight
        self.input = nn.Linear(width, sizes.width)
        self.told = SummedEmbedding(sizes.told_rows, sizes.width)
        self.output = nn.Linear(sizes.width, sizes.options + sum(sizes.scored_values))
        starts = torch.tensor([0, *sizes.scored_values[:-1]]).cumsum(0)
        self.register_buffer("starts", starts[:, None], persistent=False)
        nn.init.normal_(self.told.weight, std=0.2)
        nn.init.normal_(self.output.weight, std=0.002)
        nn.init.zeros_(self.output.bias)

    def forward(self, x: Tensor, told: Tensor, scored: Tensor) -> Tensor:
        """Logits, (questions, options). `scored` is (questions, features, options)."""
        hidden = (self.input(x) + self.told(told)).relu()
        outputs = self.output(hidden).float()
        own, scores = outputs.split([self.options, outputs.shape[1] - self.options], dim=1)
        return own + summed_scores(scores, scored, self.starts)


def _nats(logits: Tensor, allowed: Tensor, right: Tensor) -> Tensor:
    """Minus the log of the right options' share of the allowed ones' probability.

    That is any right option's loss among the allowed, less its loss among the right. `logsumexp`
    would give the same, but on a CPU it is slow for masked logits.
    """
    one_right = right.byte().argmax(1)
    among_allowed, among_right = (
        cross_entropy(logits.where(mask, -1e4), one_right, reduction="none")
        for mask in (allowed, right)
    )
    return among_allowed - among_right


class CellTransformer(Decoder):
    def __init__(
        self, config: ModelConfig, labels: int, vector: int, heads: Mapping[str, HeadSizes]
    ) -> None:
        super().__init__()
        self.config, self.input_names = config, ["labels", "vector"]
        self.labels = SummedEmbedding(labels, config.width)
        self.vector = nn.Linear(vector, config.width, bias=False)
        self.dropout = nn.Dropout(config.dropout)
        self.stack = Stack(config)
        self.heads = nn.ModuleDict({name: Head(config.width, heads[name]) for name in heads})
        nn.init.normal_(self.labels.weight, std=0.15)

    def forward(
        self, inputs: Mapping[str, Tensor], cache: list[KeyValueCache] | None = None
    ) -> Tensor:
        """Each step's output, (batch, steps, width)."""
        x = self.labels(inputs["labels"]) + self.vector(inputs["vector"])
        x = self.dropout(in_autocast_precision(x))
        return self.stack(x, lookback=inputs.get("depth"), cache=cache)

    def step(self, inputs: Mapping[str, Tensor], cache: list[KeyValueCache]) -> Tensor:
        """What each head's hidden layer gets from the step, side by side."""
        x = self(inputs, cache)
        heads = cast(Iterable[Head], self.heads.values())
        return torch.cat([head.input(x) for head in heads], dim=-1).float()

    def nats(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """For each head, each question's loss. Where several options are right, any will do."""
        x, nats = self(batch).flatten(0, 1), {}
        for name, head in self.heads.items():
            asking = x.index_select(0, batch[f"{name}.step"])
            logits = head(asking, batch[f"{name}.told"], batch[f"{name}.scored"])
            nats[name] = _nats(logits, batch[f"{name}.allowed"], batch[f"{name}.right"])
        return nats

    def loss(self, batch: Mapping[str, Tensor], memory: Memory | None = None) -> Tensor:
        """The heads' losses, weighted, for each step."""
        nats = self.nats(batch)
        weighted = [cast(Head, self.heads[name]).weight * nats[name].sum() for name in nats]
        return torch.stack(weighted).sum() / batch["depth"].numel()
