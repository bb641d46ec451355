"""A running cache to feed, sample from, fork and reset."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.config import Sampling, require
from music_transformer.generation.engine import Engine
from music_transformer.generation.sampling import draw
from music_transformer.generation.task import Constraint, Guidance, Task
from music_transformer.tokens.stream import Snapshot, State, StreamTokenizer


class Session:
    """One stream of tokens, or after `fork(n)` a batch of n that advance together.

    Ids go in and come out as (tokens,) for one stream, and as (n, tokens) for a batch.
    """

    def __init__(
        self,
        engine: Engine,
        tokenizer: StreamTokenizer,
        sampling: Sampling,
        seed: int | None = None,
    ) -> None:
        self.tokenizer = tokenizer
        self.sampling = sampling
        self._engine = engine
        self._seed = np.random.SeedSequence(seed)
        self._rows = 1
        self._batched = False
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
            self._read()
            drawn[:, i] = self._draw(self._logits, self._allowed_without_end())
        return self._shaped(drawn)

    @property
    def state(self) -> State:
        """The note state. A fork has its own, so changing what it is given leaves this one be."""
        return self._state

    def snapshot(self) -> Snapshot:
        """Where one stream stands, once the model has read all that it was fed."""
        self._read()
        return self._state.snapshots()[0]

    def step(self, guidance: Sequence[Guidance], constraints: Sequence[Constraint]) -> int:
        """Draw and add one token of one stream, after these logits processors."""
        snapshots = [self.snapshot()]
        return int(self._draw_processed(guidance, constraints, snapshots)[0])

    def fork(self, rows: int | None = None) -> Self:
        """An independent copy with its own random generator; with `rows`, a batch of copies."""
        require(rows is None or rows >= 1, f"cannot fork {rows} copies")
        self._read()
        child = copy(self)
        child._unread = []
        child._random = self._random.spawn(1)[0]
        child._seed = child._random.bit_generator.seed_seq  # type: ignore[assignment]
        child._batched = self._batched or rows is not None
        child._select(np.arange(self._rows).repeat(rows or 1))
        return child

    def write(
        self, task: Task, rows: int, progress: Callable[[float], object] | None = None
    ) -> list[np.ndarray]:
        """The new tokens of `rows` variations, from one reading of the task's prompt."""
        self.reset()
        self._state = task.state.select(np.zeros(self._rows, int))
        self.feed(task.prompt)
        batch = self.fork(rows)
        guidance = [each.select(np.zeros(rows, int)) for each in task.guidance]
        snapshots = batch._state.snapshots()

        written: list[list[int]] = [[] for _ in range(rows)]
        unfinished = written
        while unfinished:
            tokens = batch._draw_processed(guidance, task.constraints, snapshots)
            for row, token in zip(unfinished, tokens.tolist(), strict=True):
                row.append(token)
            batch._read()
            snapshots = batch._state.snapshots()
            shares = [task.span.progress(now.clock) for now in snapshots]
            if max(shares) >= 1:  # finished rows leave the batch
                staying = np.flatnonzero(np.less(shares, 1))
                unfinished = [unfinished[i] for i in staying]
                guidance = [each.select(staying) for each in guidance]
                batch._select(staying)
                snapshots = batch._state.snapshots()
            if progress is not None:
                progress(min(*shares, 1))
        return [np.array(row) for row in written]

    def _shaped(self, rows: np.ndarray) -> np.ndarray:
        return rows if self._batched else rows[0]

    def _select(self, rows: np.ndarray) -> None:
        self._rows = len(rows)
        self._engine = self._engine.select(rows)
        self._state = self._state.select(rows)
        self._logits = self._logits[rows]
        self._allowed = self._allowed[rows]

    def _allowed_without_end(self) -> np.ndarray:
        allowed = self._allowed.copy()
        allowed[:, self.tokenizer.end] = False
        return allowed

    def _draw_processed(
        self,
        guidance: Sequence[Guidance],
        constraints: Sequence[Constraint],
        snapshots: list[Snapshot],
    ) -> np.ndarray:
        """Draw a token for each row, after a task's logits processors."""
        logits = self._logits
        for each in guidance:
            logits = each.apply(logits, snapshots, self.sampling)

        allowed = self._allowed_without_end()
        for row, now in enumerate(snapshots):
            narrowed = allowed[row].copy()
            for constraint in constraints:
                constraint.apply(narrowed, now)
            if narrowed.any():
                allowed[row] = narrowed

        tokens = self._draw(logits, allowed)
        for each in guidance:
            each.observe(tokens)
        return tokens

    def _draw(self, logits: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        tokens = draw(logits, allowed, self.sampling, self._random, self.tokenizer.top_p_among)
        self._unread = [tokens[:, None]]
        return tokens

    def _read(self) -> None:
        """Run the model over the tokens that have been added since it last ran."""
        if not self._unread:
            return
        ids = np.concatenate(self._unread, axis=1)
        self._unread = []
        if not ids.size:
            return
        # Each layer reaches a window further back. Nothing older can change what comes next.
        config = self._engine.config
        out_of_reach = ids.shape[1] - config.layers * config.window
        if out_of_reach > 0:
            self._state.skip(ids[:, :out_of_reach])
            self._engine.clear()
            self._position += out_of_reach
            ids = ids[:, out_of_reach:]

        inputs = self._state.read(ids)
        inputs["ids"] = ids
        inputs["positions"] = np.arange(self._position, self._position + ids.shape[1])[None]
        self._position += ids.shape[1]
        self._logits = self._engine.run(inputs)
        self._allowed = inputs["allowed"][:, -1]
