import os
from pathlib import Path

import numpy as np
import pytest
from making import CLEAN, small_config, untrained

from music_transformer import Composer, read_midi
from music_transformer.checkpoint import BUNDLED, Checkpoint, bundled_names
from music_transformer.generation.steps import recipe_name, step_of
from music_transformer.nn import MusicTransformer
from music_transformer.tokens import make_tokenizer


@pytest.mark.parametrize("name", bundled_names())
def test_a_bundled_model_comes_with_a_recipe_of_todays_code(name):
    found = [path.name for path in (BUNDLED / name).glob("*.recipe")]
    wanted = [recipe_name(Checkpoint.load(name))]
    assert found == wanted, "run: python -m music_transformer.generation.export"


@pytest.mark.parametrize("name", bundled_names())
def test_a_bundled_models_step_follows_the_model(name):
    composer = Composer.load(name, engine="onnx")
    ids, session, found = composer.tokenizer.encode(read_midi(CLEAN))[:120], composer.session(), []
    for token in ids:
        found.append(session.log_probs())
        session.feed([token])
    assert np.abs(np.exp(found) - np.exp(composer.log_probs(ids))).sum(axis=1).mean() < 0.03


def test_a_new_model_exports_though_many_of_its_weights_are_equal_or_zero():
    config = small_config()
    model = MusicTransformer(config.model, make_tokenizer(config.tokenizer).layout)
    composer = Composer(Checkpoint.of(model, config), engine="onnx")
    ids = (session := composer.session(seed=0)).sample(20)
    wanted = composer.log_probs([*ids, 0])[-1]
    np.testing.assert_allclose(session.log_probs(), wanted, atol=0.01)


def test_a_damaged_step_in_the_cache_is_made_again():
    checkpoint = untrained(window=14)
    step = step_of(checkpoint)
    cache = Path(os.environ["MUSIC_TRANSFORMER_CACHE"], "exports")
    (stored,) = cache.glob(f"{recipe_name(checkpoint)}*")
    stored.write_bytes(whole := stored.read_bytes()[:-40])
    assert len(step_of(checkpoint)) == len(step) and stored.read_bytes() != whole
