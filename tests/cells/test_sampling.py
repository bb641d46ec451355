"""Sampling asks the network the same questions as training, and gets the same answers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from songs import KEYS, TUNE, pop_bytes

from music_transformer.generation.cells import heads, writer
from music_transformer.generation.cells.plan import Manner
from music_transformer.tokens.cells.features import HEADS
from music_transformer.tokens.cells.task import CellTask
from music_transformer.tokens.cells.walk import Transcript, step_inputs


def sampled(composer, monkeypatch, job):
    """The variation that a job writes, and each head's logits on the way, with no emphasis."""
    variations, logits = [], {name: [] for name in HEADS}
    real_sample, real_logits = writer.sample, heads.Question.logits

    def sample(*args):
        for earlier in logits.values():
            earlier.clear()
        variations[:] = real_sample(*args)
        return variations

    def recorded(question, output, _):
        logits[question.name].append(real_logits(question, output, Manner(1, 1)))
        return logits[question.name][-1]

    monkeypatch.setattr(writer, "sample", sample)
    monkeypatch.setattr(heads.Question, "logits", recorded)
    job(composer)
    return variations[0], logits


def taught(model, variation, monkeypatch):
    """Each head's logits from one pass over the finished song, as in training."""
    task = variation.plan.task
    notes = np.concatenate([task.song.notes, variation.notes])
    monkeypatch.setattr(CellTask, "order", task.order)
    transcript = Transcript.blank(3000)
    replace(task, song=task.song.with_notes(notes), first=0).transcribe(transcript, 3000)
    arrays = step_inputs(transcript.steps[None, : transcript.length]) | transcript.questions()
    batch = {name: torch.from_numpy(array) for name, array in arrays.items()}
    with torch.no_grad():
        x = model(batch)[0]
        return {
            name: head(x[batch[f"{name}.step"]], batch[f"{name}.told"], batch[f"{name}.scored"])
            for name, head in model.heads.items()
        }


JOBS = {
    "going on": lambda composer: composer.continue_(pop_bytes(2), bars=2, seed=0, novelty=1),
    "adding": lambda composer: composer.add(pop_bytes(3, [KEYS, TUNE]), ["bass", "drums"], seed=0),
}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_cached_steps_and_numpy_heads_equal_the_full_pass(beginner, job, monkeypatch):
    variation, logits = sampled(beginner, monkeypatch, job)
    expected = taught(beginner.model, variation, monkeypatch)
    assert len(logits["pitch"]) > 3
    for name in ("pitch", "chord"):
        if logits[name]:
            np.testing.assert_allclose(
                logits[name], expected[name][-len(logits[name]) :], atol=2e-3
            )


def test_the_8_bit_engine_gives_nearly_the_same_probabilities(band, monkeypatch):
    """It is hot enough that no new cell is an old one, which training would take as a repeat."""
    options = {"bars": 1, "seed": 0, "temperature": 2, "instruments": ["piano", "bass"]}
    variation, logits = sampled(band, monkeypatch, lambda _: band.continue_(None, **options))
    exact = taught(band.model, variation, monkeypatch)["pitch"][-len(logits["pitch"]) :]
    rounded = torch.tensor(np.array(logits["pitch"]))
    assert 0 < (exact.softmax(1) - rounded.softmax(1)).abs().sum(1).mean() < 0.05
