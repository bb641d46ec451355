"""The Music Transformer: tokens and their note state in, the next token's logits out."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from music_transformer.config import Layout, ModelConfig, require
from music_transformer.nn.cache import KeyValueCache
from music_transformer.nn.decoder import Decoder
from music_transformer.nn.embedding import SummedEmbedding
from music_transformer.nn.encoder import GivenEncoder
from music_transformer.nn.positions import DynamicPositionEmbedding, LearnedPositions
from music_transformer.nn.scores import summed_scores
from music_transformer.nn.stack import Memory, Stack

Inputs = Mapping[str, Tensor]


class MusicTransformer(Decoder):
    """Embeddings, a `Stack` of relative attention, and a head that scores the next token.

    Its inputs are a dict of tensors whose shapes begin with (batch, tokens):

    ids        the tokens
    positions  each token's place in its piece; by default, in the row or the cache
    depth      how many earlier tokens of the row belong to the same piece; by default, all
    allowed    (vocabulary): true for the next tokens that the grammar allows; by default, all

    With `note_state`, what the tokens so far imply, from a tokenizer's `State.read`:

    labels     (features): categorical features, as rows of one embedding
    keys       (keys): features that are on or off, such as the keys that are sounding
    buckets    (features, vocabulary): features of each candidate for the next token, as columns of
               `scores`; a candidate's scores are added to its logit

    And for the models that use them:

    marks      (3): the token's time, pitch and voice
    given      (notes, features): the given notes near the token, as rows of the encoder's embedding
    """

    def __init__(self, config: ModelConfig, layout: Layout) -> None:
        super().__init__()
        require(not config.bidirectional, "a decoder cannot be bidirectional: use Stack")
        self.config = config
        self.layout = layout
        self.input_names = _input_names(config, layout)
        token_width, position_width = _embedding_widths(config, layout)

        # A stored run has its optimisers' state in the order in which these are made.
        self.tokens = nn.Embedding(layout.vocabulary, token_width)
        if config.note_state:
            self.labels = SummedEmbedding(layout.labels, token_width)
            self.keys = nn.Linear(layout.keys, token_width, bias=False)
        if config.voice_labels and not config.concatenate_positions:
            self.voices = nn.Embedding(layout.voices, token_width)
        self.positions = _position_embedding(config, position_width)
        self.dropout = nn.Dropout(config.dropout)
        self.stack = Stack(config)
        self.head = nn.Linear(config.width, layout.vocabulary)
        if config.note_state:
            self.scores = nn.Linear(config.width, layout.buckets)
        if config.initialisation == "tuned":
            self._start_small()
        self.encoder = GivenEncoder(config, layout) if layout.given else None

    def forward(
        self,
        inputs: Inputs,
        *,
        memory: Memory | None = None,
        cache: list[KeyValueCache] | None = None,
        weights: list[Tensor] | None = None,
    ) -> Tensor:
        """Logits, (batch, tokens, vocabulary), for the token after each of `inputs["ids"]`.

        `memory`, `cache` and `weights` are those of `Stack.forward`.
        """
        positions = inputs.get("positions")
        if positions is None:
            require(memory is None, "segments with memory need their positions")
            positions = _default_positions(inputs["ids"], cache)

        x = self._embed(inputs, positions)
        x = self.stack(
            self.dropout(in_autocast_precision(x)),
            lookback=self._lookback(inputs, positions),
            time_pitch=inputs["marks"][..., :2] if self.config.relative_pitch_time else None,
            memory=memory,
            cache=cache,
            weights=weights,
        )
        return self._logits(x, inputs)

    def loss(self, batch: Inputs, memory: Memory | None = None) -> Tensor:
        """The cross-entropy of `batch["targets"]`, in nats a token."""
        logits = self(batch, memory=memory)
        return cross_entropy(logits.flatten(0, 1), batch["targets"].flatten())

    def step(self, inputs: Inputs, cache: list[KeyValueCache]) -> Tensor:
        return self(inputs, cache=cache)

    def _embed(self, inputs: Inputs, positions: Tensor) -> Tensor:
        """Each token with its note state, position, voice and given notes."""
        x = self.tokens(inputs["ids"])
        if self.config.note_state:
            x = x + self.keys(inputs["keys"].to(x.dtype)) + self.labels(inputs["labels"])
        if self.positions is not None:
            encoding = self.positions.encode(positions).to(x.dtype)
            x = self._join(x, encoding * self.config.position_scale)
        if self.config.voice_labels:
            x = self._join(x, self._embed_voice(inputs["marks"][..., 2]).to(x.dtype))
        if self.encoder is not None:
            x = x + self.encoder(x, inputs["given"])
        return x

    def _embed_voice(self, voice: Tensor) -> Tensor:
        if self.config.concatenate_positions:  # one-hot
            return voice[..., None] == torch.arange(self.layout.voices, device=voice.device)
        return self.voices(voice)

    def _join(self, x: Tensor, more: Tensor) -> Tensor:
        if self.config.concatenate_positions:
            return torch.cat([x, more.expand(x.shape[0], -1, -1)], dim=-1)
        return x + more

    def _lookback(self, inputs: Inputs, positions: Tensor) -> Tensor | None:
        """How far back each token sees: not into another piece, nor past the last local block."""
        within_piece = inputs.get("depth")
        block = self.config.local_block
        if block is None:
            return within_piece
        within_two_blocks = positions % block + block
        if within_piece is None:
            return within_two_blocks
        return torch.minimum(within_piece, within_two_blocks)

    def _logits(self, x: Tensor, inputs: Inputs) -> Tensor:
        at_least_fp32 = torch.promote_types(x.dtype, torch.float32)
        logits = self.head(x).to(at_least_fp32)
        if not self.config.note_state:
            return logits
        logits += summed_scores(self.scores(x).to(at_least_fp32), inputs["buckets"])
        if "allowed" in inputs:
            logits = torch.where(inputs["allowed"], logits, -torch.inf)
        return logits

    def _start_small(self) -> None:
        for name, layer in self.named_children():
            if isinstance(layer, nn.Embedding):
                nn.init.normal_(layer.weight, std=0.3)
            elif name in ("head", "scores"):
                for parameter in layer.parameters():
                    nn.init.normal_(parameter, std=0.002)


def in_autocast_precision(x: Tensor) -> Tensor:
    """Under bf16 autocast, `x` in bf16: half the memory traffic, and no cast before each product.

    fp16 has too little range for a residual stream.
    """
    device = x.device.type
    if torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.bfloat16:
        return x.bfloat16()
    return x


def _input_names(config: ModelConfig, layout: Layout) -> list[str]:
    """A step of decoding stays within one piece, and leaves the grammar to the sampler."""
    names = ["ids", "positions"]
    if config.note_state:
        names += ["labels", "keys", "buckets"]
    if config.voice_labels or config.relative_pitch_time:
        names.append("marks")
    if layout.given:
        names.append("given")
    return names


def _embedding_widths(config: ModelConfig, layout: Layout) -> tuple[int, int]:
    """The channels of a token's embedding, and of its position's."""
    if not config.concatenate_positions:
        return config.width, config.width
    position_width = config.width // 2
    voice_width = layout.voices if config.voice_labels else 0
    token_width = config.width - position_width - voice_width
    require(token_width > 0, "model.width is too small to concatenate positions and voice labels")
    return token_width, position_width


def _position_embedding(
    config: ModelConfig, width: int
) -> DynamicPositionEmbedding | LearnedPositions | None:
    if config.positions == "learned":
        return LearnedPositions(config.window, width)
    if config.positions == "sinusoidal":
        return DynamicPositionEmbedding(width)
    return None


def _default_positions(ids: Tensor, cache: list[KeyValueCache] | None) -> Tensor:
    positions = torch.arange(ids.shape[1], device=ids.device)[None]
    return positions if cache is None else positions + cache[0].length
