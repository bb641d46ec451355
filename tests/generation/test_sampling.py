import numpy as np
import pytest

from music_transformer import MusicTransformerError, Sampling
from music_transformer.generation.sampling import draw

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


def test_a_model_that_gives_nan_is_reported():
    with pytest.raises(MusicTransformerError, match="not finite"):
        draw(np.full((1, 5), np.nan), ALLOWED, Sampling(), np.random.default_rng(0))
