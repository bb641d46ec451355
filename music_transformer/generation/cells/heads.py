"""The band model's heads in NumPy, so that sampling needs no torch. `nn.cells.Head` trains them."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from music_transformer.generation.cells.plan import Manner
from music_transformer.tokens.cells.features import HEADS, fields, first_rows

# The features that say how an option suits the chord and the other parts.
_HARMONY = {
    "choice": ("chord_fit", "clashes"),
    "pitch": ("others_now", "chord_degree", "key_degree"),
    "chord": ("fit_of_beat", "fit_of_half_bar"),
}


class Question:
    """One head, and a record for `describe` to fill in. The arrays here are views of it."""

    def __init__(self, name: str, weights: Mapping[str, np.ndarray], columns: slice) -> None:
        self.name, head = name, HEADS[name]
        records = np.zeros(1, head.question)
        self.record, self._bytes = records[0], records.view(np.uint8)
        self.allowed = records["allowed"][0].view(bool)
        self._told = fields(head.told, records)[0]
        self._scored = fields(head.scored, records)[0].reshape(-1, head.options)

        self._columns, self._options = columns, head.options
        self._told_rows = first_rows(head.told)
        self._scored_rows = head.options + first_rows(head.scored)[:, None]
        self._embeddings, self._matrix, self._bias = (
            np.asarray(weights[f"heads.{name}.{array}"], np.float32)
            for array in ("told.weight", "output.weight", "output.bias")
        )

    def blank(self) -> np.void:
        """The record, cleared."""
        self._bytes.fill(0)
        return self.record

    def logits(self, step_output: np.ndarray, manner: Manner) -> np.ndarray:
        """Of each option, for the record as it stands."""
        told = self._embeddings.take(self._told + self._told_rows, axis=0).sum(axis=0)
        hidden = np.maximum(step_output[self._columns] + told, 0)
        outputs = self._matrix @ hidden + self._bias
        scores = outputs.take(self._scored + self._scored_rows)
        return outputs[: self._options] + _emphasis(self.name, manner) @ scores


@cache
def _emphasis(head: str, manner: Manner) -> np.ndarray:
    """A factor for each of a head's scored features."""
    factors = dict.fromkeys(_HARMONY.get(head, ()), manner.harmony)
    if head in ("position", "pitch"):
        factors["in_twin"] = manner.doubling
    return np.array([factors.get(name, 1) for name in HEADS[head].scored.sizes], np.float32)


def new_questions(weights: Mapping[str, np.ndarray]) -> dict[str, Question]:
    """One for each head. A step's output holds the heads' columns in this order."""
    questions, first = {}, 0
    for name, head in HEADS.items():
        questions[name] = Question(name, weights, slice(first, first + head.width))
        first += head.width
    return questions
