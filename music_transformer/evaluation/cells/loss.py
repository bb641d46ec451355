"""The loss of whole songs: every step is scored once, with a full window behind it."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from music_transformer.hardware import fast_fp32
from music_transformer.midi.piece import Piece
from music_transformer.nn.cells import CellTransformer
from music_transformer.theory.bars import file_bars
from music_transformer.tokens.cells.codec import heard_parts, to_song
from music_transformer.tokens.cells.grid import Grid
from music_transformer.tokens.cells.song import SLOTS_PER_QUARTER, CellSong
from music_transformer.tokens.cells.task import whole_song
from music_transformer.tokens.cells.walk import Transcript, step_inputs

# These settle which part plays which pitch when. A chord's bass is known to later questions.
_PLACING = "choice", "position", "pitch", "chord", "bass"
_TWELFTHS_PARTS, _TWELFTHS_BARS = 12, 256


class TwelfthsGrid(Grid):
    """Rounds each onset to a twelfth of a quarter note. Those take the twelve slots in order."""

    def snap(self, onset: np.ndarray, part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        twelfths = np.rint((onset - self.lines[0]) * SLOTS_PER_QUARTER).astype(np.int64)
        return np.divmod(twelfths.clip(min=0), 4 * SLOTS_PER_QUARTER)


def on_twelfths(piece: Piece) -> CellSong | None:
    """The first 256 bars of the 12 busiest parts, on a plain grid. None unless it is all in 4/4."""
    bars = file_bars(piece)
    if bars is None or not np.allclose(np.diff(bars.starts), 4):
        return None
    grid = TwelfthsGrid.of(bars.extended(1))
    song = to_song(piece, grid, heard_parts(piece, _TWELFTHS_PARTS))
    first, last = song.notes["bar"][[0, -1]].tolist()
    return song.between(first, min(last + 1, first + _TWELFTHS_BARS))


@torch.no_grad()
def loss_report(model: CellTransformer, songs: Iterable[CellSong]) -> dict[str, Any]:
    """A token is a step. `placing_bits` are those of part, onset and pitch, with the chords'.

    A repeat costs nothing for its notes' lengths, velocities and timing, which may differ from its
    source's. So `bits_per_note` cannot be compared with that of a model of tokens.
    """
    nats: Counter[str] = Counter()
    asked: Counter[str] = Counter()
    pieces = steps = notes = 0
    for song in songs:
        batch = _batch_of(song, next(model.parameters()).device)
        with fast_fp32():
            losses = model.nats(batch)
        nats.update({name: loss.sum().item() for name, loss in losses.items()})
        asked.update({name: len(loss) for name, loss in losses.items()})
        pieces, steps, notes = pieces + 1, steps + batch["labels"].shape[1], notes + len(song.notes)
    if not pieces:
        return {"pieces": 0}
    by_kind = {name: {"nll": nats[name] / n, "tokens": n} for name, n in asked.items() if n}
    return {
        "pieces": pieces,
        "nll": nats.total() / steps,
        "tokens": steps,
        "notes": notes,
        "bits_per_note": nats.total() / math.log(2) / notes,
        "placing_bits": sum(nats[name] for name in _PLACING) / math.log(2) / notes,
        "by_kind": by_kind,
    }


def _batch_of(song: CellSong, device: torch.device) -> dict[str, torch.Tensor]:
    task = whole_song(song)
    most_steps = len(task.song.notes) + len(song.bars) * len(song.parts)
    transcript = Transcript.blank(most_steps)
    task.transcribe(transcript, most_steps)
    arrays = step_inputs(transcript.steps[None, : transcript.length]) | transcript.questions()
    return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
