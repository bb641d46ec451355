"""The band model's heads in NumPy, so that sampling needs no torch. `nn.cells.Head` trains them."""

from collections.abc import Mapping

import numpy as np

from music_transformer.tokens.cells.features import HEADS, fields, first_rows

# The features that say how an option suits the chord and the other parts. A part's habits of
# pitch count with them, or it would flee a clash into another register.
_HARMONY = {
    "choice": ("chord_fit", "clashes"),
    "pitch": ("others_now", "chord_degree", "key_degree", "habit"),
    "chord": ("fit_of_beat", "fit_of_half_bar"),
}


class Question:
    """One head, and a record for `describe` to fill in. The arrays here are views of it."""

    def __init__(
        self, name: str, weights: Mapping[str, np.ndarray], columns: slice, harmony: float
    ) -> None:
        self.name, head = name, HEADS[name]
        records = np.zeros(1, head.question)
        self.record, self._bytes = records[0], records.view(np.uint8)
        self.allowed = records["allowed"][0].view(bool)
        self._told = fields(head.told, records)[0]
        self._scored = fields(head.scored, records)[0].reshape(-1, head.options)

        self._columns, self._options = columns, head.options
        self._told_rows = first_rows(head.told)
        self._scored_rows = head.options + first_rows(head.scored)[:, None]
        is_harmony = np.isin(list(head.scored.sizes), _HARMONY.get(name, ()))
        self._emphasis = np.where(is_harmony, harmony, 1).astype(np.float32)
        self._embeddings, self._matrix, self._bias = (
            np.asarray(weights[f"heads.{name}.{array}"], np.float32)
            for array in ("told.weight", "output.weight", "output.bias")
        )

    def blank(self) -> np.void:
        """The record, cleared."""
        self._bytes.fill(0)
        return self.record

    def logits(self, step_output: np.ndarray) -> np.ndarray:
        """Of each option, for the record as it stands."""
        told = self._embeddings.take(self._told + self._told_rows, axis=0).sum(axis=0)
        hidden = np.maximum(step_output[self._columns] + told, 0)
        outputs = self._matrix @ hidden + self._bias
        scores = self._emphasis @ outputs.take(self._scored + self._scored_rows)
        return outputs[: self._options] + scores


def new_questions(weights: Mapping[str, np.ndarray], harmony: float = 1) -> dict[str, Question]:
    """One for each head, with the scores of its features of harmony multiplied by `harmony`.

    A step's output holds the heads' columns in this order.
    """
    questions, first = {}, 0
    for name, head in HEADS.items():
        questions[name] = Question(name, weights, slice(first, first + head.width), harmony)
        first += head.width
    return questions
