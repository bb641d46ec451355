"""Training on band music, as a user asks for it."""

import shutil
from pathlib import Path

import pytest
from making import QUICK, command, free_bytes, groove_bytes, tune_bytes, untrained

from music_transformer import read_midi
from music_transformer.checkpoint import Checkpoint
from music_transformer.cli import job_messages
from music_transformer.cli.job import new_job

SONGS = {
    "band": groove_bytes,
    "free": lambda seed: free_bytes(seed, programs=(0, 40)),
    "solo": tune_bytes,
}


def folder_of(kinds, name="songs"):
    Path(name).mkdir(parents=True)
    for seed, kind in enumerate(kinds.split()):
        Path(name, f"{seed}.mid").write_bytes(SONGS[kind](seed))
    return Path(name)


@pytest.mark.parametrize(
    ("kinds", "settings", "tokenizer", "pieces"),
    [
        ("band band solo", "", "cells", 3),
        ("band solo solo solo", "", "performance", 4),
        ("band band band band band free", "", "cells", 5),
        ("band band free", "", "remi", 3),
        ("free free", "", "remi", 2),
        ("band", "model=base", "cells", 1),
        ("band", "training=memory", "remi", 1),
        ("band", "model=paper_piano", "remi", 1),
        ("band", "tokenizer.bpe=5", "remi", 1),
        ("band", "model=band tokenizer=tsd", "tsd", 1),
        ("band", "tokenizer.given=true", "performance", 1),
        ("solo", "model=band", "cells", 1),
    ],
)
def test_a_fresh_model_gets_the_tokenizer_that_suits_the_folder(kinds, settings, tokenizer, pieces):
    job = new_job(settings.split(), folder_of(kinds), None)
    assert (job.config.tokenizer.name, len(job.corpus)) == (tokenizer, pieces)
    assert (job.warning is None) == (tokenizer != "performance")


def test_lakh_gets_cells_and_keeps_its_split():
    folder_of("band solo", "lakh/train")
    folder_of("solo", "lakh/validation")
    job = new_job(["data=lakh"], Path("lakh"), None)
    assert job.config.tokenizer.name == "cells" and job.corpus.split(0) == ([0, 1], [2])


def test_a_packed_corpus_of_cells_brings_its_tokenizer(grooves):
    copy = shutil.copytree(new_job([], grooves, None).corpus.folder, Path("packed"))
    assert new_job([], copy, None).config.tokenizer.name == "cells"


def test_the_user_is_told_what_a_model_of_cells_leaves_out(capsys):
    untrained(tokenizer="cells").save(Path("start"))
    job = new_job([], folder_of("band free"), Checkpoint.load("start"))
    assert len(job.corpus) == 1 and "50% of the pieces were played freely" in job.warning
    assert command("train", "--data", folder_of("free", "rubato"), "--from", "start") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "none of the 1 files" in line and "--from piano" in line


def test_a_run_of_cells_says_what_it_does_and_ends_with_a_sample(grooves, capsys):
    line = "train", "--data", grooves, "training.validation_tokens=512"
    assert command(*line, "--out", "run", *QUICK, "model.positions=learned") == 0
    printed = capsys.readouterr().out
    assert "Tokenizer: cells" in printed and "model.positions does nothing" in printed
    sample = read_midi("run/sample.mid")
    assert len(sample) and sample.duration <= 15.01


def test_the_bundled_band_learns_a_folder(grooves, monkeypatch):
    monkeypatch.setattr(job_messages, "conclude", lambda *_: None)
    short = "training.steps=3", "training.batch_size=1", "training.validation_tokens=512"
    line = "--data", grooves, "--from", "band", "--out", "run", "training.validations=1"
    assert command("train", *line, *short) == 0
    rows = [row.split(",") for row in Path("run/metrics.csv").read_text().splitlines()[1:]]
    before, after = (float(row[4]) for row in rows if row[4])
    tuned = Checkpoint.load("run")
    assert after < before and tuned.facts["step"] == 3
    assert tuned.config.tokenizer == Checkpoint.load("band").config.tokenizer
