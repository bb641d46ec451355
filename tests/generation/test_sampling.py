import numpy as np
import pytest

from music_transformer import MusicTransformerError, PerformanceTokenizer, Sampling
from music_transformer.generation.anchor import Anchor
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


def test_the_anchor_pulls_back_to_what_the_piece_has_mostly_done():
    held, dry = [48, 52, 300, 176, 180], [85, 258, 213, 90, 218]
    anchor = Anchor(PerformanceTokenizer.traits, 1, np.tile(held, 300), rows=2)
    assert abs(anchor.bias).max() < 0.02
    for tokens in zip(held * 60, dry * 60, strict=True):
        anchor.add(np.array(tokens))
    steady, strayed = anchor.select(np.array([0, 1])).bias
    assert abs(steady).max() < 0.02 and strayed[held[:3]].min() > 0.5
    assert strayed[[85, 90, 258]].max() < -0.5 and strayed[128:256].max() < -0.2
