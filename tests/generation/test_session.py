import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from making import CLEAN, untrained

from music_transformer import Composer, MusicTransformerError, read_midi


@pytest.fixture
def ids(novice):
    return novice.tokenizer.encode(read_midi(CLEAN))


@pytest.mark.parametrize("fed", [0, 5, 31, 200])  # the last is more than the model can hear
def test_feeding_and_stepping_equal_the_full_pass(novice, ids, fed):
    session, wanted = novice.session(), novice.log_probs(ids)
    session.feed(ids[:fed])
    for t in range(fed, fed + 60):
        np.testing.assert_allclose(session.log_probs(), wanted[t], atol=1e-4)
        session.feed(ids[t : t + 1])


def test_a_long_feed_into_a_running_cache_equals_the_full_pass(novice, ids):
    session = novice.session(seed=0)
    session.feed(ids[:10])
    session.log_probs()
    session.feed(ids[10:150])
    np.testing.assert_allclose(session.log_probs(), novice.log_probs(ids)[150], atol=1e-4)


def test_samples_follow_the_grammar(novice, ids):
    session = novice.session(seed=0, temperature=3, top_p=1)
    session.feed(ids[:40])
    everything = np.append(ids[:40], session.sample(400))
    assert np.isfinite(novice.log_probs(everything)[np.arange(440), everything]).all()
    assert everything.max() < 388


def test_forks_differ_and_leave_their_parent_alone(novice, ids):
    parent, alone = novice.session(seed=1), novice.session(seed=1)
    parent.feed(ids[:40])
    alone.feed(ids[:40])
    batch = parent.fork(4)
    rows = batch.sample(30)
    assert rows.shape == (4, 30) and len(np.unique(rows, axis=0)) == 4
    assert np.array_equal(parent.sample(30), alone.sample(30))
    wanted = novice.log_probs([*ids[:40], *rows[2], 0])[-1]
    np.testing.assert_allclose(batch.log_probs()[2], wanted, atol=1e-4)


def test_reset_starts_again(novice):
    session = novice.session(seed=3)
    first = session.sample(50)
    session.reset()
    assert np.array_equal(session.sample(50), first)


def test_a_feed_of_the_wrong_shape_is_refused(novice):
    with pytest.raises(MusicTransformerError, match="do not fit"):
        novice.session().fork(3).feed([[1], [2]])


def _steps(composer, ids):
    session = composer.session()
    session.feed(ids[:75])
    session, found = session.fork(2), []
    for token in ids[75:200]:
        found.append(session.log_probs()[1])
        session.feed([token])
    return np.exp(found)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"local_block": 8, "gates": True, "norm": "post", "max_distance": 5},
        {"relative_bias": False, "heads": 1},
        {"attention": "absolute", "positions": "learned", "note_state": False},
        {"tokenizer": "chorale", "voice_labels": True, "relative_pitch_time": True},
    ],
    ids=str,
)
def test_the_exported_engine_follows_the_model(options):
    checkpoint = untrained(**options)
    fast, exact = Composer(checkpoint, engine="onnx"), Composer(checkpoint, engine="torch")
    ids = fast.tokenizer.encode(read_midi(CLEAN))
    assert np.abs(_steps(fast, ids) - _steps(exact, ids)).sum(axis=1).max() < 0.05


@pytest.mark.parametrize("module", ["onnx.engine", "onnx.export", "onnx.store"])
def test_the_runtime_is_told_to_send_no_telemetry_before_it_is_imported(module):
    watch = f"""
import os, sys
def seen(event, details):
    if event == "import" and details[0] == "onnxruntime":
        os._exit(7 if os.environ.get("ORT_DISABLE_TELEMETRY") == "1" else 1)
sys.addaudithook(seen)
import music_transformer.generation.{module}"""
    plain = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    assert subprocess.run([sys.executable, "-c", watch], env=plain).returncode == 7


def test_without_an_exporter_the_default_engine_is_torch(monkeypatch):
    monkeypatch.delattr(torch.onnx, "export")
    with pytest.warns(UserWarning, match="sampling with torch"):
        assert len(Composer(untrained(window=10)).session().sample(5)) == 5


@pytest.mark.cuda
def test_captured_steps_on_cuda_follow_the_cpu(novice, ids):
    on_cuda = Composer(novice.checkpoint, device="cuda")
    np.testing.assert_allclose(_steps(on_cuda, ids), _steps(novice, ids), atol=1e-4)
