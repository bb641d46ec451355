"""The Music Transformer: tokens and their note state in, the next token's logits out."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from music_transformer.config import Layout, ModelConfig, require
from music_transformer.nn.cache import KeyValueCache
from music_transformer.nn.decoder import Decoder
from music_transformer.nn.embedding import SummedEmbedding
from music_transformer.nn.encoder import GivenEncoder
from music_transformer.nn.positions import DynamicPositionEmbedding, LearnedPositions
from music_transformer.nn.stack import Memory, Stack


def _looked_up(scores: Tensor, buckets: Tensor) -> Tensor:
    """The sum of each token's scores, (batch, tokens, vocabulary)."""
    if scores.requires_grad and scores.is_cpu and len(scores) > 1:  # the indices are large
        return torch.cat(list(map(_looked_up, scores.split(1), buckets.split(1))))
    batch, tokens, planes, vocabulary = buckets.shape
    found = scores.gather(2, buckets.flatten(2).long())
    return found.view(batch, tokens, int(planes), int(vocabulary)).sum(2)


class MusicTransformer(Decoder):
    def __init__(self, config: ModelConfig, layout: Layout) -> None:
        super().__init__()
        require(not config.bidirectional, "a decoder cannot be bidirectional: use Stack")
        self.config, self.layout = config, layout
        self.input_names = ["ids", "positions"]
        if config.note_state:
            self.input_names += ["labels", "keys", "buckets"]
        if config.voice_labels or config.relative_pitch_time:
            self.input_names.append("marks")
        if layout.given:
            self.input_names.append("given")
        # Concatenated, positions take half of the channels, and a voice's one-hot label four more.
        joined = config.concatenate_positions
        place = config.width // 2 if joined else config.width
        content = config.width - joined * (place + layout.voices * config.voice_labels)
        require(content > 0, "model.width is too small to concatenate positions and voice labels")

        self.tokens = nn.Embedding(layout.vocabulary, content)
        if config.note_state:
            self.labels = SummedEmbedding(layout.labels, content)
            self.keys = nn.Linear(layout.keys, content, bias=False)
        if config.voice_labels and not joined:
            self.voices = nn.Embedding(layout.voices, content)
        self.positions: DynamicPositionEmbedding | LearnedPositions | None = None
        if config.positions != "none":
            kind = config.positions == "learned"
            self.positions = (
                LearnedPositions(config.window, place) if kind else DynamicPositionEmbedding(place)
            )
        self.dropout = nn.Dropout(config.dropout)
        self.stack = Stack(config)
        self.head = nn.Linear(config.width, layout.vocabulary)
        if config.note_state:
            self.scores = nn.Linear(config.width, layout.buckets)
        if config.initialisation == "tuned":
            for name, layer in self.named_children():
                if isinstance(layer, nn.Embedding):
                    nn.init.normal_(layer.weight, std=0.3)
                elif name in ("head", "scores"):
                    for parameter in layer.parameters():
                        nn.init.normal_(parameter, std=0.002)
        self.encoder = GivenEncoder(config, layout) if layout.given else None

    def forward(
        self,
        ids: Tensor,
        *,
        positions: Tensor | None = None,
        depth: Tensor | None = None,
        labels: Tensor | None = None,
        keys: Tensor | None = None,
        buckets: Tensor | None = None,
        allowed: Tensor | None = None,
        marks: Tensor | None = None,
        given: Tensor | None = None,
        memory: Memory | None = None,
        cache: list[KeyValueCache] | None = None,
        weights: list[Tensor] | None = None,
    ) -> Tensor:
        """Logits, (batch, tokens, vocabulary), for the token after each of `ids`.

        `positions` count from the start of the piece, or of the cache. `depth` is how many earlier
        tokens of a row belong to the same piece. `State.read` gives `labels` to `given`.
        """
        config = self.config
        if positions is None:
            require(memory is None, "segments with memory need their positions")
            positions = torch.arange(ids.shape[1], device=ids.device)[None]
            positions = positions if cache is None else positions + cache[0].length
        if block := config.local_block:
            local = positions % block + block
            depth = local if depth is None else depth.minimum(local)

        x = self.tokens(ids)
        if config.note_state:
            assert labels is not None and keys is not None, "this model needs State.read's arrays"
            x = x + self.keys(keys.to(x.dtype)) + self.labels(labels)
        x = self._place(x, positions, marks)
        if self.encoder is not None:
            x = x + self.encoder(x, given)
        device = x.device.type
        if torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.bfloat16:
            x = x.bfloat16()  # the stream too: half the traffic, and no cast before each product
        marks = marks[..., :2] if marks is not None and config.relative_pitch_time else None
        x = self.stack(
            self.dropout(x), depth=depth, marks=marks, memory=memory, cache=cache, weights=weights
        )
        exact = torch.promote_types(x.dtype, torch.float32)
        logits = self.head(x).to(exact)
        if not config.note_state:
            return logits
        assert buckets is not None, "this model needs State.read's arrays"
        logits += _looked_up(self.scores(x).to(exact), buckets)
        return logits if allowed is None else torch.where(allowed, logits, -torch.inf)

    def loss(self, batch: Mapping[str, Tensor], memory: Memory | None = None) -> Tensor:
        inputs: dict[str, Any] = {name: batch[name] for name in batch if name != "targets"}
        logits = self(**inputs, memory=memory)
        return cross_entropy(logits.flatten(0, 1), batch["targets"].flatten())

    def step(self, inputs: Mapping[str, Tensor], cache: list[KeyValueCache]) -> Tensor:
        return self(**inputs, cache=cache)

    def _place(self, x: Tensor, positions: Tensor, marks: Tensor | None) -> Tensor:
        """Tell each token its position and its voice."""
        config, parts, joined = self.config, [x], self.config.concatenate_positions
        if self.positions is not None:
            code = self.positions.encode(positions).to(x.dtype) * config.position_scale
            parts.append(code.expand(x.shape[0], -1, -1) if joined else code)
        if config.voice_labels:
            assert marks is not None, "voice labels need marks"
            voice, voices = marks[..., 2], torch.arange(self.layout.voices, device=x.device)
            parts.append((voice[..., None] == voices).to(x.dtype) if joined else self.voices(voice))
        return torch.cat(parts, dim=-1) if joined else sum(parts[1:], x)
