"""A running cache to feed, sample from, fork and reset."""

from collections.abc import Callable
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.config import Sampling, require
from music_transformer.generation.anchor import Anchor
from music_transformer.generation.engine import Engine
from music_transformer.generation.sampling import draw
from music_transformer.tokens.base import Take, Tokenizer


class Session:
    """One stream of tokens, or after `fork(n)` a batch of n that advance together.

    Ids go in and come out as (tokens,) for one stream, and as (n, tokens) for a batch.
    """

    def __init__(
        self, engine: Engine, tokenizer: Tokenizer, sampling: Sampling, seed: int | None = None
    ) -> None:
        self.tokenizer, self.sampling = tokenizer, sampling
        self._engine, self._seed = engine, np.random.SeedSequence(seed)
        self._rows, self._batched = 1, False
        self._anchor: Anchor | None = None
        self._logits = self._allowed = np.empty(0)  # for the next token, once `_read` has run
        self.reset()

    def reset(self) -> None:
        """Go back to before the first token, random generator and all."""
        seed = np.random.SeedSequence(self._seed.entropy, spawn_key=self._seed.spawn_key)
        self._random = np.random.default_rng(seed)
        self._engine.clear()
        self._state = self.tokenizer.state().select(np.zeros(self._rows, int))
        self._position = 0
        self._unread = [np.full((self._rows, 1), self.tokenizer.start)]

    def feed(self, ids: ArrayLike) -> None:
        """Add tokens. A batch takes one sequence for all of its rows, or one for each."""
        tokens = np.atleast_2d(self.tokenizer.checked(ids))
        fits = tokens.ndim == 2 and len(tokens) in (1, self._rows)
        require(fits, f"ids of shape {tokens.shape} do not fit a session of {self._rows}")
        self._unread.append(tokens.repeat(self._rows // len(tokens), axis=0))

    def log_probs(self) -> np.ndarray:
        """The next token's distribution under the grammar, before any sampling setting."""
        self._read()
        scores = np.where(self._allowed, self._logits, -np.inf)
        return self._shaped(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))

    def sample(self, tokens: int) -> np.ndarray:
        """Draw and add this many tokens. They follow the grammar, and never end the piece."""
        require(tokens >= 0, f"cannot sample {tokens} tokens")
        drawn = np.empty((self._rows, tokens), np.int64)
        for i in range(tokens):
            drawn[:, i] = self._draw(None)
        return self._shaped(drawn)

    def fork(self, rows: int | None = None) -> Self:
        """An independent copy with its own random generator; with `rows`, a batch of copies."""
        require(rows is None or rows >= 1, f"cannot fork {rows} copies")
        self._read()
        child = copy(self)
        child._random, child._unread = self._random.spawn(1)[0], []
        child._seed = child._random.bit_generator.seed_seq  # type: ignore[assignment]
        child._batched = self._batched or rows is not None
        child._select(np.arange(self._rows).repeat(rows or 1))
        return child

    def write(
        self, take: Take, rows: int, progress: Callable[[float], object] | None = None
    ) -> list[np.ndarray]:
        """The tokens of `rows` versions of a take, from one reading of its prompt."""
        self.reset()
        self._state = take.state(self._state)
        self.feed(take.prompt)
        batch, traits = self.fork(rows), self.tokenizer.traits
        if traits is not None and self.sampling.anchor:
            strength = self.sampling.anchor * self.sampling.temperature  # which `draw` divides by
            batch._anchor = Anchor(traits, strength, take.prompt, rows)
        written: list[list[int]] = [[] for _ in range(rows)]
        going = written
        while going:
            for row, token in zip(going, batch._draw(take).tolist(), strict=True):
                row.append(token)
            batch._read()
            shares = take.progress(batch._state)
            if shares.max() >= 1:  # finished rows leave the batch
                left = np.flatnonzero(shares < 1)
                going = [going[i] for i in left]
                batch._select(left)
            if progress is not None:
                progress(min(shares.min(), 1))
        return [np.array(row) for row in written]

    def _shaped(self, rows: np.ndarray) -> np.ndarray:
        return rows if self._batched else rows[0]

    def _select(self, rows: np.ndarray) -> None:
        self._engine, self._state = self._engine.select(rows), self._state.select(rows)
        self._rows, self._logits, self._allowed = len(rows), self._logits[rows], self._allowed[rows]
        self._anchor = self._anchor and self._anchor.select(rows)

    def _draw(self, take: Take | None) -> np.ndarray:
        self._read()
        allowed = self._allowed
        allowed[:, self.tokenizer.end] = False
        logits = self._logits if self._anchor is None else self._logits + self._anchor.bias
        if take is not None:
            logits = take.steer(logits, self._state)
            logits = logits + self.sampling.temperature * take.lean(self._state)
            narrowed = take.restrict(allowed, self._state)
            allowed = np.where(narrowed.any(axis=1, keepdims=True), narrowed, allowed)
        tokens = draw(logits, allowed, self.sampling, self._random)
        if self._anchor is not None:
            self._anchor.add(tokens)
        self._unread = [tokens[:, None]]
        return tokens

    def _read(self) -> None:
        """Run the model over the tokens that have been added since it last ran."""
        if not self._unread:
            return
        ids, self._unread = np.concatenate(self._unread, axis=1), []
        if not ids.size:
            return
        config = self._engine.config
        # Each layer reaches a window further back. Nothing older can change what comes next.
        unheard = ids.shape[1] - config.layers * config.window
        if unheard > 0:
            self._state.skip(ids[:, :unheard])
            self._engine.clear()
            ids, self._position = ids[:, unheard:], self._position + unheard
        inputs = self._state.read(ids)
        inputs["ids"] = ids
        inputs["positions"] = np.arange(self._position, self._position + ids.shape[1])[None]
        self._position += ids.shape[1]
        self._logits, self._allowed = self._engine.run(inputs), inputs["allowed"][:, -1]
