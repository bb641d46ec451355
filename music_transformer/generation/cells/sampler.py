"""Carrying out a plan: the model reads the bars before it once, then writes variations together."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from music_transformer.config import Sampling
from music_transformer.generation.cells.feel import Feel
from music_transformer.generation.cells.heads import Question
from music_transformer.generation.cells.plan import Plan
from music_transformer.generation.cells.variation import Variation
from music_transformer.generation.engine import Engine
from music_transformer.tokens.cells.board import Board
from music_transformer.tokens.cells.describe.step import describe_step
from music_transformer.tokens.cells.features import LABELS, STEP, VECTORS, fields, first_rows
from music_transformer.tokens.cells.task import CellTask
from music_transformer.tokens.cells.walk import Transcript, step_inputs, walk

_MOST_BARS_READ = 16


def sample(
    plan: Plan,
    engine: Engine,
    questions: Mapping[str, Question],
    count: int,
    sampling: Sampling,
    random: np.random.Generator,
    progress: Callable[[float], object] | None = None,
) -> list[Variation]:
    task = plan.task
    board, feel = _read_bars_before(task, engine), Feel(plan.replaced or task.song)
    variations = [Variation(plan, board, feel, questions, sampling, r) for r in random.spawn(count)]
    going = [(variation, variation.steps()) for variation in variations]
    for _, steps in going:
        next(steps)
    engine = engine.select(np.zeros(count, int))

    records = np.zeros((count, 1), STEP)
    labels, vector, label_rows = (
        fields(LABELS, records),
        fields(VECTORS, records),
        first_rows(LABELS),
    )
    while going:
        records.view(np.uint8).fill(0)
        for row, (variation, _) in enumerate(going):
            describe_step(variation.board, records[row, 0])
        rows = len(going)
        outputs = engine.run({"labels": labels[:rows] + label_rows, "vector": vector[:rows]})

        left = []
        for row, (_, steps) in enumerate(going):
            try:
                steps.send(outputs[row])
                left.append(row)
            except StopIteration:
                pass
        if len(left) < rows:  # finished variations leave the batch
            going, engine = [going[row] for row in left], engine.select(np.array(left, int))
        if progress is not None:
            bar = min((variation.bar for variation, _ in going), default=task.stop)
            progress((bar - task.first) / (task.stop - task.first))
    return variations


def _read_bars_before(task: CellTask, engine: Engine) -> Board:
    """Run the model over the last known bars, as if it had written them. Gives the board then.

    A window and a half of steps is enough, since the features reach back through the whole song.
    """
    first = max(task.first - _MOST_BARS_READ, 0)
    board, cells = replace(task, first=first).board(), task.cells(first, task.first)
    transcript = Transcript.blank(len(cells) + int((cells[:, 3] - cells[:, 2]).sum()))
    walk(board, task.song.notes, cells, transcript, len(transcript.steps))
    if transcript.length:
        steps = transcript.steps[: transcript.length]
        engine.run(step_inputs(steps[None, -(engine.config.window * 3 // 2) :]))
    return board
