"""What a model makes of given notes: accompaniments and rewritten spans, beside the real ones."""

from collections.abc import Callable, Sequence

import numpy as np

from music_transformer.config import Config
from music_transformer.evaluation.loss import excerpt, token_losses
from music_transformer.evaluation.statistics import cosines, means, on_grid
from music_transformer.midi.piece import Piece, chroma
from music_transformer.nn import MusicTransformer
from music_transformer.tokens.base import Take
from music_transformer.tokens.given import NOTHING, Given
from music_transformer.tokens.given_state import GivenState
from music_transformer.tokens.given_tokenizer import GivenTokenizer
from music_transformer.tokens.performance import MELODY
from music_transformer.tokens.performance_events import STEPS, to_steps

Write = Callable[[Take], Piece]
Table = dict[str, dict[str, float]]

_TUNE_SECONDS, _GAP_SECONDS, _GAPS, _CONTEXT = 60, 8, 3, 512
_TOGETHER = 0.05  # seconds within which two strikes are one
_TOKENIZER = GivenTokenizer()


def _losses(
    model: MusicTransformer, config: Config, ids: np.ndarray, given: Given, start: int = 0
) -> np.ndarray:
    """Of `ids[start:]`."""
    begin = max(start - _CONTEXT, 0)
    walk = excerpt(config, ids, begin, GivenState(given))
    return token_losses(model, walk)[start - begin :]


def _table(rows: dict[str, list[dict[str, float]]], losses: dict[str, list[np.ndarray]]) -> Table:
    table = {name: {"nll": float(np.concatenate(found).mean())} for name, found in losses.items()}
    for name, found in rows.items():
        table[name] = table.get(name, {}) | means(found) | {"cases": len(found)}
    return table


def fit(melody: Piece, other: Piece) -> dict[str, float]:
    """Harmony, over the half seconds in which the melody sounds; and how much of it is doubled."""
    edges = np.arange(0, melody.duration + 0.5, 0.5)
    tune = chroma(melody, edges)
    together = abs(melody.start[:, None] - other.start) < _TOGETHER
    interval = melody.pitch[:, None] - other.pitch
    return {
        "harmonic_fit": float(cosines(tune, chroma(other, edges))[tune.any(axis=1)].mean()),
        "notes_a_second": float((other.start < melody.duration).sum() / melody.duration),
        "doubled_in_unison": float((together & (interval == 0)).any(axis=1).mean()),
        "doubled_in_any_octave": float((together & (interval % 12 == 0)).any(axis=1).mean()),
    }


def accompaniment_report(
    model: MusicTransformer, config: Config, pieces: Sequence[Piece], write: Write
) -> Table:
    """On a minute of each piece that has a melody, from the melody's first note."""
    songs = []
    for piece in pieces:
        if len(starts := piece.start[piece.channel == MELODY]):
            piece = piece[piece.start >= starts[0] - 0.02].retimed(shift=0.02 - starts[0])
            piece = piece.before(_TUNE_SECONDS)
            songs.append((piece[piece.channel == MELODY], piece[piece.channel != MELODY]))
    songs = [(melody, rest) for melody, rest in songs if len(rest)]
    if len(songs) < 2:  # each is also shown the melody of another
        return {}
    rows: dict[str, list[dict[str, float]]] = {"true melody": [], "no melody": [], "real": []}
    losses: dict[str, list[np.ndarray]] = {"true melody": [], "other melody": [], "no melody": []}
    for i, (melody, rest) in enumerate(songs):
        shown = Given.melody(melody), Given.melody(songs[i - 1][0]), NOTHING
        for found, given in zip(losses.values(), shown, strict=True):
            found.append(_losses(model, config, _TOKENIZER.encode_prepared(rest), given))
        take = _TOKENIZER.accompanying(melody)
        written = write(take), write(_TOKENIZER.take(rest[:0], 0, melody.duration))
        for figures, other in zip(rows.values(), (*written, rest), strict=True):
            figures.append(fit(melody, other) | on_grid(take.beat, other))
    return _table(rows, losses)


def seam(before: Piece, after: Piece, at: float) -> dict[str, float]:
    """How the last second before a time, and its last eight notes, differ from what follows."""
    harmony = chroma(before, np.array([at - 1, at])), chroma(after, np.array([at, at + 1]))
    return {
        "seam_chroma": float(cosines(*harmony)[0]),
        "seam_register": float(abs(before.pitch[-8:].mean() - after.pitch[:8].mean())),
        "seam_velocity": float(abs(before.velocity[-8:].mean() - after.velocity[:8].mean())),
    }


def infill_report(
    model: MusicTransformer, config: Config, pieces: Sequence[Piece], write: Write
) -> Table:
    """On spans of eight seconds, spread through each piece."""
    rows: dict[str, list[dict[str, float]]] = {"seeing ahead": [], "not seeing": [], "real": []}
    losses: dict[str, list[np.ndarray]] = {"seeing ahead": [], "not seeing": []}
    for piece in pieces:
        ids = _TOKENIZER.encode_prepared(piece)
        for start in np.linspace(0, piece.duration - _GAP_SECONDS, _GAPS + 2)[1:-1].tolist():
            stop = start + _GAP_SECONDS
            before, after = piece.before(start), piece[piece.start >= stop]
            real = piece.before(stop)[len(before) :]
            if not (len(before) and len(real) and len(after)):
                continue
            first, last = STEPS[ids].cumsum().searchsorted(to_steps(np.array([start, stop])))
            shown = Given.beyond(piece, np.array([stop])), NOTHING
            for found, given in zip(losses.values(), shown, strict=True):
                found.append(_losses(model, config, ids[:last], given, first))
            takes = (
                _TOKENIZER.filling(before, start, stop, after),
                _TOKENIZER.take(before, start, _GAP_SECONDS),
            )
            for figures, inside in zip(rows.values(), (*map(write, takes), real), strict=True):
                figures.append(seam(inside, after, stop) | on_grid(takes[0].beat, inside))
    return _table(rows, losses) if rows["real"] else {}
