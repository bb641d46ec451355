import numpy as np
import pytest
from making import CLEAN

from music_transformer import MusicTransformerError, Sampling, read_midi
from music_transformer.generation.sampling import draw
from music_transformer.tokens.performance import codec

PROBABILITIES = np.array([0.05, 0.25, 0.4, 0.1, 0.2])
ALLOWED = np.array([True, True, True, True, False])  # leaves 1/16, 5/16, 8/16 and 2/16


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [1, 5, 8, 2, 0]),
        ({"temperature": 0.5}, [1, 25, 64, 4, 0]),
        ({"temperature": 0}, [0, 0, 1, 0, 0]),
        ({"top_k": 2}, [0, 5, 8, 0, 0]),
        ({"top_k": 99}, [1, 5, 8, 2, 0]),
        ({"top_p": 0.85}, [0, 5, 8, 2, 0]),
        ({"top_p": 0.01}, [0, 0, 1, 0, 0]),
        ({"min_p": 0.3}, [0, 5, 8, 0, 0]),
        ({"min_p": 1}, [0, 0, 1, 0, 0]),
    ],
)
def test_tokens_come_as_often_as_the_settings_say(settings, weights):
    logits, sampling = (
        np.tile(np.log(PROBABILITIES), (20_000, 1)),
        Sampling(**{"top_p": 1} | settings),
    )
    counts = np.bincount(draw(logits, ALLOWED, sampling, np.random.default_rng(0)), minlength=5)
    assert np.array_equal(counts > 0, np.array(weights) > 0)
    np.testing.assert_allclose(counts / counts.sum(), np.divide(weights, sum(weights)), atol=0.015)


@pytest.mark.parametrize(
    ("among", "weights"), [(slice(0, 2), [0, 6, 8, 2, 0]), (slice(4, 5), [1, 5, 8, 2, 0])]
)
def test_top_p_among_some_tokens_leaves_them_their_share_and_the_others_alone(among, weights):
    logits = np.tile(np.log(PROBABILITIES), (20_000, 1))
    tokens = draw(logits, ALLOWED, Sampling(top_p=0.5), np.random.default_rng(0), among)
    counts = np.bincount(tokens, minlength=5)
    assert np.array_equal(counts > 0, np.array(weights) > 0)
    np.testing.assert_allclose(counts / counts.sum(), np.divide(weights, 16), atol=0.015)


def test_a_piano_models_top_p_cuts_only_pitches(novice):
    session = novice.session(seed=0, top_p=1e-6)
    session.feed(novice.tokenizer.encode(read_midi(CLEAN))[:20])
    tokens = session.fork(500).sample(1)
    assert len(np.unique(tokens[tokens < codec.OFF])) == 1
    assert len(np.unique(tokens[tokens >= codec.SHIFT])) > 20


def test_a_model_that_gives_nan_is_reported():
    with pytest.raises(MusicTransformerError, match="not finite"):
        draw(np.full((1, 5), np.nan), ALLOWED, Sampling(), np.random.default_rng(0))
