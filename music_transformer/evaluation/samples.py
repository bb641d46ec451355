"""A model's samples, beside what really came next."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from music_transformer.config import Config, require
from music_transformer.evaluation.copying import longest_copies
from music_transformer.evaluation.statistics import (
    Figures,
    Table,
    describe,
    drift,
    faults,
    means,
    on_grid,
)
from music_transformer.generation import plans
from music_transformer.generation.session import Session
from music_transformer.generation.task import Task
from music_transformer.midi.piece import Piece
from music_transformer.theory.grid import Grid
from music_transformer.tokens import stream_tokenizer

if TYPE_CHECKING:
    from music_transformer.nn import MusicTransformer

PRIMER_SECONDS = 30


def sample_reports(
    model: "Callable[[], MusicTransformer]",
    config: Config,
    new_session: Callable[[int], Session],
    pieces: Sequence[Piece],
    training: Iterable[Piece] | None,
    seconds: float,
    on_sample: Callable[[], object] = lambda: None,
) -> dict[str, Table]:
    """Tables of continuations; or for a model of given notes, of accompaniments and gaps.

    `new_session` takes a seed. `model` is called only where losses are needed, which takes torch.
    """
    written: list[Piece] = []

    def write(task: Task) -> Piece:
        on_sample()
        seed = len(written)
        (ids,) = new_session(seed).write(task, 1)
        written.append(task.notes(ids))
        return written[-1]

    def go_on(primer: Piece, join: float, length: float) -> Piece:
        return write(plans.continuation(stream_tokenizer(config.tokenizer), primer, join, length))

    if not config.tokenizer.given:
        return {"samples": sample_report(pieces, go_on, seconds, training)}

    from music_transformer.evaluation.given import accompaniment_report, infill_report

    tables = {
        "accompaniment": accompaniment_report(model(), config, pieces, write),
        "infill": infill_report(model(), config, pieces, write),
    }
    if training is not None and written:
        tables["copying"] = {"model": {"longest_copy": max(longest_copies(written, training))}}
    return tables


def sample_report(
    pieces: Iterable[Piece],
    go_on: Callable[[Piece, float, float], Piece],
    seconds: float,
    training: Iterable[Piece] | None = None,
) -> Table:
    """Means over the pieces, for the model and the real music. Each primer is a piece's opening.

    It is as long as the continuation, up to PRIMER_SECONDS. Of a longer continuation, only as much
    of its end is described, but faults count throughout. `go_on` takes a primer, the second of the
    join and a length, and gives the new notes.
    """
    span = min(seconds, PRIMER_SECONDS)
    figures: dict[str, list[Figures]] = {"model": [], "real": []}
    passages: dict[str, list[Piece]] = {"model": [], "real": []}
    for piece in pieces:
        join = piece.start[0] + span
        stop = join + seconds
        primer = piece.before(join)
        real = piece.before(stop)[len(primer) :]
        plays_to_the_end = piece.duration >= stop and (real.pitched().start >= stop - span).any()
        if not (len(primer.pitched()) and plays_to_the_end):
            continue
        for name, new in (("model", go_on(primer, join, seconds)), ("real", real)):
            new = replace(new, release=np.minimum(new.release, stop)).pitched()
            figures[name].append(_figures(primer.pitched(), new, join, stop, span))
            passages[name].append(new)
    require(figures["real"], f"no piece lasts the {span + seconds:g} seconds that a sample needs")

    report = {name: means(rows) | {"pieces": len(rows)} for name, rows in figures.items()}
    if training is not None:
        copies = longest_copies(passages["model"] + passages["real"], training)
        for name, own in zip(passages, np.reshape(copies, (2, -1)).tolist(), strict=True):
            report[name] |= {"longest_copy": max(own), "mean_longest_copy": float(np.mean(own))}
    return report


def _figures(primer: Piece, new: Piece, join: float, stop: float, span: float) -> Figures:
    ending = new[new.start >= stop - span]
    described = describe(ending, span) | drift(primer, ending) if len(ending) else {}
    return described | on_grid(Grid.of(primer), new) | faults(new, join, stop)
