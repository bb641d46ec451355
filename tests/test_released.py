"""What earlier releases stored. These files are never made again: a change needs a migration."""

import json
import shutil

import numpy as np
import pytest
from making import CLEAN, ROOT, command, tune_bytes

from music_transformer import Composer, read_midi
from music_transformer.evaluation.loss import excerpt, token_losses
from music_transformer.tokens.performance.given import Given
from music_transformer.training.run import SavedRun

RELEASED = ROOT / "tests" / "released"


def log_probs(composer, tokens):
    """Of the opening of a fixed piece. A model with an encoder is shown each kind of given note."""
    piece = read_midi(CLEAN)
    ids, states = composer.tokenizer.encode(piece)[:tokens], [None]
    if composer.config.tokenizer.given:
        shown = Given.melody(piece[piece.pitch > 65]), Given.beyond(piece, np.array([3.0, 9.0]))
        states += map(composer.tokenizer.state, shown)
    walks = (excerpt(composer.config, ids, 0, state) for state in states)
    return -np.concatenate([token_losses(composer.model, walk) for walk in walks])


@pytest.mark.parametrize(
    ("folder", "tokens"),
    [
        *((f"format1/{name}", 24) for name in ("performance", "chorale")),
        *((f"format2/{name}", 150) for name in ("given", "chorale", "remi", "run")),
    ],
)
def test_a_checkpoint_scores_as_it_did(folder, tokens):
    stored = RELEASED / folder
    composer, wanted = Composer.load(stored), (stored.parent / "log_probs.json").read_bytes()
    np.testing.assert_allclose(
        log_probs(composer, tokens), json.loads(wanted)[stored.name], atol=1e-4
    )
    assert composer.continue_(CLEAN, 1).is_new.any()


def test_a_run_of_format_2_resumes(tmp_path):
    run, song = shutil.copytree(RELEASED / "format2" / "run", tmp_path / "run"), tmp_path / "a.mid"
    song.write_bytes(tune_bytes(0))
    assert command("train", "--resume", "--out", run, "--data", song, "training.steps=5") == 0
    assert SavedRun.load(run).trainer["steps"] == 5
