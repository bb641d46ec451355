"""A model's continuations, beside what really came next."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from music_transformer.config import require
from music_transformer.evaluation.copying import longest_copies
from music_transformer.evaluation.statistics import describe, drift, faults, means, on_grid
from music_transformer.midi.piece import Piece
from music_transformer.theory.grid import Grid

PRIMER_SECONDS = 30


def sample_report(
    pieces: Iterable[Piece],
    go_on: Callable[[Piece, float, float], Piece],
    seconds: float,
    training: Iterable[Piece] | None = None,
) -> dict[str, dict[str, float]]:
    """Means over the pieces, for the model and the real music. Each primer is a piece's opening.

    It is as long as the continuation, up to PRIMER_SECONDS. Of a longer continuation, only as much
    of its end is described, but faults count throughout.
    """
    rows: dict[str, list[dict[str, float]]] = {"model": [], "real": []}
    passages, span = [], min(seconds, PRIMER_SECONDS)
    for piece in pieces:
        join = piece.start[0] + span
        primer, stop = piece.before(join), join + seconds
        real = piece.before(stop)[len(primer) :]
        heard = primer.pitched()
        if (
            piece.duration < stop
            or not len(heard)
            or not (real.pitched().start >= stop - span).any()
        ):
            continue
        grid = Grid.of(heard)
        for name, new in (("model", go_on(primer, join, seconds)), ("real", real)):
            new = replace(new, release=np.minimum(new.release, stop)).pitched()
            last = new[new.start >= stop - span]
            figures = describe(last, span) | drift(heard, last) if len(last) else {}
            rows[name].append(figures | on_grid(grid, new) | faults(new, join, stop))
            passages.append(new)
    require(passages, f"no piece lasts the {span + seconds:g} seconds that a sample needs")
    report = {name: means(found) | {"pieces": len(found)} for name, found in rows.items()}
    if training is not None:
        copies = longest_copies(passages, training)
        for name, own in (("model", copies[::2]), ("real", copies[1::2])):
            report[name] |= {"longest_copy": max(own), "mean_longest_copy": float(np.mean(own))}
    return report
