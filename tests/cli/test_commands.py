import json
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from making import (
    CASES,
    CLEAN,
    GIVEN,
    QUICK,
    ROOT,
    TOLD,
    band_bytes,
    command,
    free_bytes,
    tune_bytes,
    untrained,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from music_transformer import read_midi
from music_transformer.checkpoint import Checkpoint
from music_transformer.cli import main
from music_transformer.cli.settings import presets
from music_transformer.datasets import sources


def generate(*arguments):
    return command(
        "generate", "--checkpoint", "novice", "--engine", "torch", "--seconds", 3, *arguments
    )


def test_the_printed_seed_repeats_the_file_and_nothing_is_overwritten(capsys):
    assert generate("--primer", CLEAN, "--plot") == 0
    seed = capsys.readouterr().out.split("seed ")[1].split()[0]
    assert generate("--primer", CLEAN, "--seed", seed) == 0
    first, second = sorted(Path("outputs").glob("*.mid"))
    assert first.read_bytes() == second.read_bytes()
    assert first.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_a_song_gets_the_model_that_suits_it_and_the_output_says_so(capsys):
    Path("band.mid").write_bytes(band_bytes())
    assert command("generate", "--primer", "band.mid", "--bars", 1, "--plot", "--audio") == 0
    assert "Model band" in capsys.readouterr().out and len(list(Path("outputs").iterdir())) == 3
    Path("free.mid").write_bytes(free_bytes(0))
    assert command("generate", "--primer", "free.mid", "--seconds", 1) == 0
    assert "Model piano" in capsys.readouterr().out


def test_out_is_replaced_but_its_neighbours_are_not():
    for name in ("é, =x.mid", "é, =x-2.mid"):
        Path(name).write_text("mine")
    assert generate("--out", "é, =x.mid", "--variations", 2, "sampling.top_k=50") == 0
    assert len(read_midi("é, =x.mid")) and len(read_midi("é, =x-3.mid"))
    assert Path("é, =x-2.mid").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--primer", "gone\n.mid"], "No such file"),
        (["--primer", CASES / "refuse" / "empty.mid"], "empty file"),
        (["--primer", CASES / "refuse" / "html.mid"], "not MIDI"),
        (["--primer", "song.mid", "--out", "./song.mid"], "is the primer"),
        (["--primer-seconds", 3], "no primer"),
        (["--tempreature", 1], "--tempreature"),
        (["sampling.tempreature=1"], "choose from temperature"),
        (["--top-k", 5, "sampling.top_k=9"], "given twice"),
        (["--variations", 0], "variations"),
        (["--checkpoint", "pianno"], "no such folder or bundled model (band"),
        (["--checkpoint", "broken"], "damaged checkpoint"),
        (["--primer", "song.mid", "--infill", "8:2"], "reversed"),
        (["--primer", "song.mid", "--infill", "20:28"], "outside the song"),
        (["--primer", "song.mid", "--infill", "nan:3"], "the span"),
        (["--primer", "song.mid", "--infill", "soon"], "such as 20:28"),
        (["--infill", "2:4"], "needs --primer"),
        (["--melody", CASES / "valid" / "drums_only.mid"], "only drums"),
        (["--melody", "song.mid"], "cannot accompany"),
        (["--melody", "song.mid", "--out", "song.mid"], "is the melody"),
        (["--melody", "song.mid", "--seconds", 3], "is for continuing"),
        (["--primer", CASES / "valid" / "drums_only.mid"], "only drums"),
        (["--bars", 2, "--seconds", 3], "not both"),
        (["--instruments", "flute"], "no instruments"),
        (["--instruments", "flut"], "try flute"),
        (["--audio", "--soundfont", "song.mid"], "not a SoundFont"),
        (["--audio", "--out", "x.wav"], "a name for audio"),
        (["--out", "novice"], "is a folder"),
        (["--out", "song.mid/new.mid"], "song.mid"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause, capsys):
    shutil.copy(CLEAN, "song.mid")
    Path("broken").mkdir()
    Path("broken/model.safetensors").write_text("half a download")
    assert command("generate", "--checkpoint", "novice", "--engine", "torch", *arguments) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and Path("song.mid").read_bytes() == CLEAN.read_bytes()


@pytest.mark.parametrize("preset", presets("model"))
def test_every_preset_trains_and_then_generates(preset, songs):
    short = "training.steps=1", "training.batch_size=1", "training.validation_tokens=64"
    rows = [] if preset.startswith("band") else ["training.memory=true", "training.segment=64"]
    settings = f"model={preset}", "model.layers=1", *short, *rows
    assert command("train", "--data", songs, "--out", "run", *settings) == 0
    options = "--checkpoint", "run", "--engine", "onnx", "--primer", CLEAN, "--out", "on.mid"
    assert generate(*options) == 0
    assert len(read_midi("on.mid")) > 88


def test_a_run_holds_its_record_and_is_never_overwritten(songs, capsys):
    assert command("train", "--data", songs, "--out", "run", *QUICK) == 0
    files = {file.name: file.read_bytes() for file in Path("run").iterdir() if file.is_file()}
    assert set(files) - {".lock"} == {
        "resume.pt",
        "config.yaml",
        "metrics.csv",
        "loss.png",
        "sample.mid",
        "model.safetensors",
    }
    assert yaml.safe_load(files["config.yaml"])["model"]["width"] == 32
    assert files["metrics.csv"].splitlines()[-1].startswith(b"2,")
    assert command("train", "--data", songs, "--out", "run", *QUICK) == 1
    assert "already exists" in capsys.readouterr().err
    assert all(Path("run", name).read_bytes() == data for name, data in files.items())
    board = EventAccumulator("run/tensorboard").Reload()
    assert [point.step for point in board.Scalars("validation_loss")] == [1, 2]


def test_the_user_is_told_when_the_model_begins_to_copy(capsys):
    Path("songs").mkdir()
    for seed in range(2):
        Path(f"songs/{seed}.mid").write_bytes(tune_bytes(seed, notes=70))
    by_heart = "training.steps=160 training.calibrate=false training.average=0 data.transpose=0"
    quickly = "data.stretch=0 model.dropout=0 training.batch_size=2 training.muon_rate=0.03"
    assert command("train", "--data", "songs", *QUICK, *by_heart.split(), *quickly.split()) == 0
    assert capsys.readouterr().out.count("begun to copy its training pieces") == 1
    assert command("train", "--data", "songs", *QUICK) == 0
    assert "copy" not in capsys.readouterr().out


def test_the_folder_decides_the_tokenizer_unless_the_user_does(capsys):
    Path("songs").mkdir()
    Path("songs/a.mid").write_bytes(band_bytes())
    assert command("train", "--data", "songs", "--out", "a", "tokenizer.bpe=10", *QUICK) == 0
    kept = Checkpoint.load("a").config.tokenizer
    assert kept.name == "remi" and len(kept.merges.split()) == 10
    assert command("train", "--data", "songs", "--from", "a", "training.steps=1") == 0
    assert "heard as piano" not in capsys.readouterr().out
    assert command("train", "--data", "songs", "tokenizer=performance", *QUICK) == 0
    assert "heard as piano" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["training.batch_size=100000000"], "lower training.batch_size"),
        (["model.width=1000000"], "lower model.width"),
        (["--from", "novice", "model.width=64"], "another shape"),
        (["--from", "novice", "tokenizer=remi"], "has tokenizer=performance"),
        (["data.test=true"], "never trained on"),
        (["--resume", "--from", "novice"], "leave out --from"),
        (["--minutes", 1, "training.minutes=2"], "not both"),
        (["--resume"], "no run to resume"),
        (["--resume", "--out", "novice"], "use --from"),
    ],
)
def test_training_that_cannot_work_gets_one_line(arguments, cause, capsys):
    assert command("train", "--data", CLEAN, *arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not list(Path("runs").glob("*"))


@pytest.mark.parametrize(
    ("start", "change"),
    [(GIVEN, "tokenizer.attributes=true"), (TOLD, "tokenizer.attributes=false")],
)
def test_fine_tuning_cannot_move_the_rows_that_a_model_has_learnt(start, change, capsys):
    untrained(tokenizer=start).save(Path("start"))
    arguments = "--data", CLEAN, "--from", "start", "tokenizer.given=true", change
    assert command("train", *arguments) == 1
    assert "the model to start from has tokenizer.attributes" in capsys.readouterr().err


def test_with_no_data_it_takes_the_users_files_or_else_bach(songs, capsys, monkeypatch):
    few = sources._bach()[:4]
    monkeypatch.setattr(sources, "_bach", lambda: few)
    assert command("train", *QUICK) == 0
    assert "Bach chorales" in capsys.readouterr().out
    shutil.copytree(songs, "data/midi")
    assert command("train", *QUICK) == 0
    assert f"Data: {Path('data/midi')}\n" in capsys.readouterr().out
    assert len(list(Path("runs").iterdir())) == 2


def test_multirun_makes_a_run_of_each_value():
    assert command("train", "--data", CLEAN, "--out", "m", "-m", "model.norm=pre,post", *QUICK) == 0
    configs = [yaml.safe_load(file.read_text()) for file in sorted(Path("m").glob("*/config.yaml"))]
    assert [config["model"]["norm"] for config in configs] == ["pre", "post"]


def test_evaluate_prints_the_mean_of_log_probs(songs, novice, capsys):
    assert command("evaluate", "--checkpoint", "novice", "--data", songs, "--json") == 0
    pieces = [novice.tokenizer.encode(read_midi(file)) for file in songs.iterdir()]
    scores = np.concatenate([novice.log_probs(ids)[np.arange(len(ids)), ids] for ids in pieces])
    result = json.loads(capsys.readouterr().out)
    assert result["tokens"] == len(scores) and result["nll"] == pytest.approx(
        -scores.mean(), abs=1e-4
    )
    notes = sum(int((ids < 128).sum()) for ids in pieces)
    assert result["bits_per_note"] == pytest.approx(-scores.sum() / np.log(2) / notes, rel=1e-4)
    shifts = scores[np.concatenate(pieces) // 256 * (np.concatenate(pieces) < 356) > 0]
    assert result["by_kind"]["shift"]["nll"] == pytest.approx(-shifts.mean(), abs=1e-4)


def test_evaluate_shows_segments_and_samples_beside_the_real_music(capsys):
    Path("long.mid").write_bytes(tune_bytes(0, step=270))
    options = "--segments", "--samples", 1, "--seconds", 4, "--trained-on", "long.mid"
    assert command("evaluate", "--checkpoint", "novice", "--data", "long.mid", *options) == 0
    rows = {line[:24].strip(): line[24:].split() for line in capsys.readouterr().out.splitlines()}
    assert rows["notes a second"][1] == "3.750" and rows["longest copy"] == ["0", "15"]
    assert rows["0-512"][0] == rows["0-512"][1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--seconds 5", "needs --samples"),
        ("--trained-on songs", "needs --samples"),
        ("sampling.top_k=5", "needs --samples"),
        ("--samples 1 --no-loss --segments", "is for the loss"),
        ("--samples 1 --no-loss --precision bf16", "is for the loss"),
        ("data.transpose=2", "evaluate takes"),
        ("--samples 1 --seconds 2 --no-loss --device cuda", "the device is cuda"),
    ],
)
def test_evaluate_ignores_no_option(arguments, cause, capsys, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert command("evaluate", "--checkpoint", "novice", "--data", CLEAN, *arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def imports_torch(script, *arguments):
    line = [sys.executable, "-X", "importtime", ROOT / "scripts" / script, *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True)
    assert "music_transformer.cli" in done.stderr and "Traceback" not in done.stderr
    return any(line.endswith(" torch") for line in done.stderr.splitlines())


@pytest.mark.parametrize(
    "line", ["generate.py --help", "train.py -h", "train.py model.layrs=1", "evaluate.py --bad"]
)
def test_help_and_usage_errors_do_not_import_torch(line):
    assert not imports_torch(*line.split())


@pytest.mark.parametrize("name", ["piano", "band"])
def test_a_bundled_model_needs_no_torch_after_its_first_use(name):
    assert command("generate", "--checkpoint", name, "--seconds", 1) == 0
    assert not imports_torch("generate.py", "--checkpoint", name, "--seconds", 2)


def test_a_models_first_use_says_why_it_is_slow(capsys, monkeypatch):
    monkeypatch.setenv("MUSIC_TRANSFORMER_CACHE", "empty")
    assert [generate("--engine", "onnx"), generate("--engine", "onnx")] == [0, 0]
    (line,) = capsys.readouterr().err.splitlines()
    assert "once" in line


def test_generating_imports_torch_only_until_the_model_has_been_exported():
    untrained(window=12).save(Path("new"))
    arguments = "generate.py", "--checkpoint", "new", "--seconds", 2, "--seed", 0
    assert imports_torch(*arguments) and not imports_torch(*arguments)
    first, second = Path("outputs").iterdir()
    assert first.read_bytes() == second.read_bytes()


def test_training_ends_without_noise_from_its_libraries():
    line = [sys.executable, ROOT / "scripts" / "train.py", "--data", CLEAN, *QUICK]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert [line for line in done.stderr.splitlines() if not line.endswith(", once")] == []


def test_the_version_is_the_packages(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["music-transformer", "--version"])
    with pytest.raises(SystemExit, match="0"):
        main.main()
    assert capsys.readouterr().out == version("music-transformer") + "\n"
