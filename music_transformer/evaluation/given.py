"""What a model makes of given notes: accompaniments and rewritten spans, beside the real ones."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from music_transformer.config import Config
from music_transformer.evaluation.loss import excerpt, token_losses
from music_transformer.evaluation.statistics import Figures, cosines, means, on_grid
from music_transformer.generation.performance import tasks
from music_transformer.generation.task import Task
from music_transformer.midi.piece import Piece, chroma
from music_transformer.nn import MusicTransformer
from music_transformer.tokens import PerformanceTokenizer, stream_tokenizer
from music_transformer.tokens.performance.codec import STEPS, to_steps
from music_transformer.tokens.performance.given import NOTHING, Given
from music_transformer.tokens.performance.tokenizer import MELODY_PART

Write = Callable[[Task], Piece]  # samples a task once
Table = dict[str, Figures]

_TUNE_SECONDS = 60
_LEAD_IN = 0.02  # seconds
_GAP_SECONDS, _GAPS_A_PIECE = 8, 3
_CONTEXT = 512  # tokens before a gap
_TOGETHER = 0.05  # seconds within which two onsets are one


class _Scores:
    """Collects losses and figures under the names of a table's rows."""

    def __init__(self, model: MusicTransformer, config: Config) -> None:
        self.model, self.config = model, config
        tokenizer = stream_tokenizer(config.tokenizer)
        assert isinstance(tokenizer, PerformanceTokenizer)
        self.tokenizer = tokenizer
        self.losses: dict[str, list[np.ndarray]] = defaultdict(list)
        self.figures: dict[str, list[Figures]] = defaultdict(list)

    def add_losses(self, name: str, ids: np.ndarray, given: Given, start: int = 0) -> None:
        """Those of `ids[start:]`."""
        begin = max(start - _CONTEXT, 0)
        state = self.tokenizer.state(given)
        losses = token_losses(self.model, excerpt(self.config, ids, begin, state))
        self.losses[name].append(losses[start - begin :])

    def table(self) -> Table:
        table = {name: {"nll": float(np.concatenate(x).mean())} for name, x in self.losses.items()}
        for name, cases in self.figures.items():
            table[name] = table.get(name, {}) | means(cases) | {"cases": len(cases)}
        return table


def fit(melody: Piece, other: Piece) -> Figures:
    """Harmony, over the half seconds in which the melody sounds; and how much of it is doubled."""
    edges = np.arange(0, melody.duration + 0.5, 0.5)
    melody_chroma = chroma(melody, edges)
    likeness = cosines(melody_chroma, chroma(other, edges))
    together = abs(melody.start[:, None] - other.start) < _TOGETHER
    interval = melody.pitch[:, None] - other.pitch
    return {
        "harmonic_fit": float(likeness[melody_chroma.any(axis=1)].mean()),
        "notes_a_second": float((other.start < melody.duration).sum() / melody.duration),
        "doubled_in_unison": float((together & (interval == 0)).any(axis=1).mean()),
        "doubled_in_any_octave": float((together & (interval % 12 == 0)).any(axis=1).mean()),
    }


def _melodies_and_accompaniments(pieces: Sequence[Piece]) -> Iterator[tuple[Piece, Piece]]:
    """A minute of each piece that has both, from the melody's first note."""
    for piece in pieces:
        melody_onsets = piece.start[piece.part == MELODY_PART]
        if not len(melody_onsets):
            continue
        begin = melody_onsets[0] - _LEAD_IN
        minute = piece[piece.start >= begin].retimed(shift=-begin).before(_TUNE_SECONDS)
        is_melody = minute.part == MELODY_PART
        if not is_melody.all():
            yield minute[is_melody], minute[~is_melody]


def accompaniment_report(
    model: MusicTransformer, config: Config, pieces: Sequence[Piece], write: Write
) -> Table:
    """With each piece's own melody, with another's, and with none."""
    songs = list(_melodies_and_accompaniments(pieces))
    if len(songs) < 2:
        return {}
    scores = _Scores(model, config)
    tokenizer = scores.tokenizer
    for i, (melody, real) in enumerate(songs):
        other_melody, _ = songs[i - 1]
        ids = tokenizer.encode_prepared(real)
        scores.add_losses("true melody", ids, Given.melody(melody))
        scores.add_losses("other melody", ids, Given.melody(other_melody))
        scores.add_losses("no melody", ids, NOTHING)

        accompaniments = {
            "true melody": write(tasks.accompaniment(tokenizer, melody)),
            "no melody": write(tasks.continuation(tokenizer, real[:0], 0, melody.duration)),
            "real": real,
        }
        grid = tasks.melody_grid(melody)
        for name, notes in accompaniments.items():
            scores.figures[name].append(fit(melody, notes) | on_grid(grid, notes))
    return scores.table()


def seam(before: Piece, after: Piece, at: float) -> Figures:
    """How the last second before a time, and its last eight notes, differ from what follows."""
    last_second = chroma(before, np.array([at - 1, at]))
    next_second = chroma(after, np.array([at, at + 1]))
    return {
        "seam_chroma": float(cosines(last_second, next_second)[0]),
        "seam_register": float(abs(before.pitch[-8:].mean() - after.pitch[:8].mean())),
        "seam_velocity": float(abs(before.velocity[-8:].mean() - after.velocity[:8].mean())),
    }


def infill_report(
    model: MusicTransformer, config: Config, pieces: Sequence[Piece], write: Write
) -> Table:
    """On spans of eight seconds, spread through each piece."""
    scores = _Scores(model, config)
    tokenizer = scores.tokenizer
    for piece in pieces:
        ids = tokenizer.encode_prepared(piece)
        starts = np.linspace(0, piece.duration - _GAP_SECONDS, _GAPS_A_PIECE + 2)[1:-1]
        for start in starts.tolist():
            stop = start + _GAP_SECONDS
            before, after = piece.before(start), piece[piece.start >= stop]
            real = piece.before(stop)[len(before) :]
            if not (len(before) and len(real) and len(after)):
                continue
            first, last = STEPS[ids].cumsum().searchsorted(to_steps(np.array([start, stop])))
            beyond = Given.beyond(piece, np.array([stop]))
            scores.add_losses("seeing ahead", ids[:last], beyond, first)
            scores.add_losses("not seeing", ids[:last], NOTHING, first)

            fillings = {
                "seeing ahead": write(tasks.infill(tokenizer, before, start, stop, after)),
                "not seeing": write(tasks.continuation(tokenizer, before, start, _GAP_SECONDS)),
                "real": real,
            }
            grid = tasks.gap_grid(before, after)
            for name, notes in fillings.items():
                scores.figures[name].append(seam(notes, after, stop) | on_grid(grid, notes))
    return scores.table()
