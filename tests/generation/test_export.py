from dataclasses import replace

import numpy as np
import pytest
import torch
from making import CLEAN, groove_bytes, small_config, untrained

from music_transformer import Composer, read_midi
from music_transformer.checkpoint import Checkpoint, bundled_names
from music_transformer.generation.cells.heads import new_questions
from music_transformer.generation.cells.plan import Manner
from music_transformer.generation.onnx import store
from music_transformer.nn import MusicTransformer
from music_transformer.tokens import make_tokenizer
from music_transformer.tokens.cells.codec import song_of
from music_transformer.tokens.cells.task import whole_song
from music_transformer.tokens.cells.walk import Transcript, step_inputs


@pytest.mark.parametrize("name", sorted(set(bundled_names()) - {"band"}))
def test_a_bundled_models_step_follows_the_model(name):
    composer = Composer.load(name, engine="onnx")
    ids, session, found = composer.tokenizer.encode(read_midi(CLEAN))[:120], composer.session(), []
    for token in ids:
        found.append(session.log_probs())
        session.feed([token])
    assert np.abs(np.exp(found) - np.exp(composer.log_probs(ids))).sum(axis=1).mean() < 0.03


def test_the_bands_step_and_its_numpy_heads_follow_the_model():
    composer, transcript = Composer.load("band", engine="onnx"), Transcript.blank(120)
    whole_song(song_of(read_midi(groove_bytes(0)))).transcribe(transcript, 120)
    inputs = step_inputs(transcript.steps[None])
    batch = {name: torch.from_numpy(a) for name, a in (inputs | transcript.questions()).items()}
    with torch.no_grad():
        wanted = composer.model.nats(batch)

    engine = composer.runtime.new_engine()
    outputs = [engine.run({name: a[:, [i]] for name, a in inputs.items()})[0] for i in range(120)]
    questions = new_questions(composer.runtime.weights("heads."))
    for name in ("choice", "position", "pitch", "chord"):
        question, found = questions[name], []
        for record in getattr(transcript, name)[: len(wanted[name])]:
            for field in record.dtype.names:
                question.record[field] = record[field]
            odds = np.exp(question.logits(outputs[record["step"]], Manner(1, 1)).astype(float))
            found.append(np.log(odds @ record["allowed"]) - np.log(odds @ record["right"]))
        assert np.abs(found - wanted[name].numpy()).mean() < 0.05, name


def test_a_new_model_exports_though_many_of_its_weights_are_equal_or_zero():
    config = small_config()
    model = MusicTransformer(config.model, make_tokenizer(config.tokenizer).layout)
    composer = Composer(Checkpoint.of(model, config), engine="onnx")
    ids = (session := composer.session(seed=0)).sample(20)
    wanted = composer.log_probs([*ids, 0])[-1]
    np.testing.assert_allclose(session.log_probs(), wanted, atol=0.01)


@pytest.fixture
def exports(monkeypatch, tmp_path):
    """The calls of a stand-in for the export, whose graph is the number of its call."""
    calls = []
    monkeypatch.setenv("MUSIC_TRANSFORMER_CACHE", str(tmp_path))
    monkeypatch.setattr(store, "_export", lambda *_: calls.append(1) or b"%d" % len(calls))
    return calls


def test_a_model_is_exported_once_with_a_message(exports, caplog):
    with caplog.at_level("INFO", "music_transformer"):
        assert [store.exported(untrained(), dict) for _ in range(2)] == [b"1", b"1"]
    assert len(caplog.messages) == 1 and "once" in caplog.messages[0]


def test_other_weights_settings_or_versions_are_exported_anew(exports, monkeypatch):
    checkpoint = untrained()
    rescaled = replace(checkpoint, config=small_config(score_scale="width"))
    for each in checkpoint, checkpoint.at_temperature(2), rescaled:
        store.exported(each, dict)
    monkeypatch.setattr(store, "EXPORT_VERSION", store.EXPORT_VERSION + 1)
    assert store.exported(checkpoint, dict) == b"4"


def test_a_damaged_graph_in_the_cache_is_made_again(exports, tmp_path):
    store.exported(untrained(), dict)
    (stored,) = (tmp_path / "exports").iterdir()
    stored.write_bytes(b"7" + stored.read_bytes()[1:])
    assert [store.exported(untrained(), dict) for _ in range(2)] == [b"2", b"2"]


def test_a_cache_that_cannot_be_written_only_costs_time(exports, tmp_path):
    (tmp_path / "exports").touch()
    assert [store.exported(untrained(), dict) for _ in range(2)] == [b"1", b"2"]
