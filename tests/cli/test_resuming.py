import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from making import QUICK, ROOT, command, shaken, tune_bytes
from torch.testing import assert_close

from music_transformer.checkpoint import Checkpoint
from music_transformer.cli import job_messages
from music_transformer.cli.job import resumed_config
from music_transformer.cli.settings import Choices, presets, read_config
from music_transformer.training.folders import RESUME_FILE, locked, new_run_folder
from music_transformer.training.run import SavedRun
from music_transformer.training.state import TrainState
from music_transformer.training.trainer import Trainer

SHORT = *QUICK, "training.segment=32", "training.batch_size=2", "training.steps=12"


@pytest.fixture(autouse=True)
def no_sample(monkeypatch):
    monkeypatch.setattr(job_messages, "conclude", lambda *_: None)


def after_step(monkeypatch, number, action):
    step = Trainer.step

    def stepped(trainer, *arguments):
        loss = step(trainer, *arguments)
        if trainer.steps == number and not done:
            done.append(action(trainer))
        return loss

    done = []
    monkeypatch.setattr(Trainer, "step", stepped)


def assert_same_run(one, other):
    states = [SavedRun.load(Path(folder)).trainer for folder in (one, other)]
    for part in ("model", "result", "optimizers", "ranks"):
        assert_close(states[0][part], states[1][part], rtol=0, atol=0)
    assert Checkpoint.load(one).fingerprint() == Checkpoint.load(other).fingerprint()


@pytest.mark.parametrize(
    ("number", "settings"),
    [
        (signal.SIGINT, ["model.dropout=0.2", "training.average=0.3", "training.accumulate=2"]),
        (signal.SIGTERM, ["training.memory=true", "training.segment=8", "training=adamw"]),
        (signal.SIGINT, ["training.precision=fp16", "training.workers=2", "tokenizer=remi"]),
        (signal.SIGTERM, ["training.workers=2", "tokenizer=cells"]),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one_bit_for_bit(songs, monkeypatch, number, settings):
    assert command("train", "--data", songs, "--out", "whole", *SHORT, *settings) == 0
    after_step(monkeypatch, 5, lambda _: signal.raise_signal(number))
    assert command("train", "--data", songs, "--out", "runs/a", *SHORT, *settings) == 128 + number
    assert SavedRun.load(Path("runs/a")).state.step == 5 and Checkpoint.load("runs/a")
    assert command("train", "--resume") == 0
    assert_same_run("whole", "runs/a")


KILLED = """
import os, signal, sys
from music_transformer.cli.main import run
sync, calls = os.fsync, []
def fsync(file):
    calls.append(os.fstat(file).st_size)
    if sum(size > 100_000 for size in calls) == int(sys.argv[1]):
        os.ftruncate(file, calls[-1] // 2)
        os.kill(os.getpid(), signal.SIGKILL)
os.fsync = fsync
run("train", sys.argv[2:])
"""


@pytest.mark.parametrize("save", [3, 4], ids=["checkpoint", "state"])
def test_a_kill_in_the_middle_of_a_save_loses_nothing(songs, save):
    line = [sys.executable, "-c", KILLED, str(save), "--data", str(songs), "--out", "run", *SHORT]
    killed = subprocess.run(line, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True)
    assert killed.returncode == -signal.SIGKILL and list(Path("run").glob(".*.partial"))
    assert Checkpoint.load("run").facts["step"] == (0 if save == 3 else 3)
    assert command("train", "--resume", "--out", "run") == 0
    assert command("train", "--data", songs, "--out", "whole", *SHORT) == 0
    assert_same_run("whole", "run")
    steps = [line.split(",")[0] for line in Path("run/metrics.csv").read_text().splitlines()]
    assert len(steps) == len(set(steps)) and not list(Path("run").glob(".*.partial"))


def test_a_full_disk_stops_the_run_with_its_last_save_whole(songs, monkeypatch, capsys):
    def full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as disk:
        after_step(disk, 6, lambda _: disk.setattr(os, "fsync", full))
        assert command("train", "--data", songs, "--out", "run", *SHORT) == 1
    assert "No space left" in capsys.readouterr().err
    assert (
        SavedRun.load(Path("run")).state.step == 5
        and command("train", "--resume", "--out", "run") == 0
    )


def test_a_loss_that_is_not_finite_leaves_the_last_good_weights(songs, monkeypatch, capsys):
    after_step(monkeypatch, 8, lambda trainer: trainer.model.head.bias.data.fill_(torch.nan))
    assert command("train", "--data", songs, "--out", "run", *SHORT) == 1
    assert "not finite" in capsys.readouterr().err
    assert all(p.isfinite().all() for p in Checkpoint.load("run").build().parameters())
    assert command("train", "--resume", "--out", "run", "training.adam_rate=0.001") == 0


def test_running_out_of_memory_names_the_setting(songs, monkeypatch, capsys):
    after_step(monkeypatch, 1, lambda _: torch.empty(2**60, dtype=torch.int8))
    assert command("train", "--data", songs, *SHORT) == 1
    assert "out of memory: lower" in capsys.readouterr().err


def test_a_finished_run_is_extended_only_when_asked(songs, capsys):
    assert command("train", "--data", songs, "--out", "run", *SHORT) == 0
    stored = Path("run", RESUME_FILE).read_bytes()
    refusals = {
        "": "has finished",
        "training.steps=7": "12 steps",
        "model.layers=5": "cannot change",
    }
    for line, cause in refusals.items():
        assert command("train", "--resume", "--out", "run", *line.split()) == 1
        assert cause in capsys.readouterr().err and Path("run", RESUME_FILE).read_bytes() == stored
    before = SavedRun.load(Path("run"))
    assert command("train", "--resume", "--out", "run", "training.steps=20") == 0
    after = SavedRun.load(Path("run"))
    assert after.state.step == 20
    assert not torch.equal(*(saved.trainer["model"]["head.bias"] for saved in (before, after)))
    assert command("train", "--resume", "--out", "run", "--minutes", 0.005) == 0
    assert SavedRun.load(Path("run")).state.seconds >= after.state.seconds + 0.3


def test_the_first_command_can_be_repeated_with_resume(songs, monkeypatch):
    line = "--data", songs, "--out", "run", "model=small", *SHORT
    after_step(monkeypatch, 5, lambda _: signal.raise_signal(signal.SIGINT))
    assert command("train", *line) == 130 and command("train", *line, "--resume") == 0
    state = SavedRun.load(Path("run")).state
    assert (state.step, state.origin) == (12, (0, 0, 0))


@pytest.mark.parametrize("tokenizer", ["tokenizer=performance", "tokenizer=cells"])
def test_new_data_does_not_cost_a_run_its_best_weights(songs, monkeypatch, tokenizer):
    shutil.copytree(songs, "songs")
    assert command("train", "--data", "songs", "--out", "run", *SHORT, tokenizer) == 0
    best = Checkpoint.load("run").fingerprint()
    Path("songs/new.mid").write_bytes(tune_bytes(0))
    after_step(monkeypatch, 13, lambda trainer: shaken(trainer.result, 1).train())
    assert command("train", "--resume", "--out", "run", "training.steps=13") == 0
    assert Checkpoint.load("run").fingerprint() == best


def test_two_processes_cannot_share_a_run(songs, capsys):
    assert command("train", "--data", songs, "--out", "run", *SHORT) == 0
    with locked(Path("run")):
        assert command("train", "--resume", "--out", "run", "--minutes", 1) == 1
    assert "in use by another" in capsys.readouterr().err


@pytest.mark.parametrize(
    "preset",
    [f"{group}={name}" for group in ("data", "tokenizer", "training") for name in presets(group)]
    + ["model=chorales"],
)
def test_a_run_of_any_preset_resumes_with_its_own_settings(preset):
    config = read_config([preset, "training.steps=10"])
    assert resumed_config(config, TrainState(), Choices([], default_model=False), None)[0] == config


def test_what_a_power_cut_leaves_in_the_metrics_is_dropped(songs):
    assert command("train", "--data", songs, "--out", "run", *SHORT) == 0
    metrics = Path("run/metrics.csv")
    header, *rows = metrics.read_bytes().splitlines(keepends=True)
    metrics.write_bytes(b"".join([header, *rows, b"\0" * 40, b"\xff9,1\n", b"11,7"]))
    assert command("train", "--resume", "--out", "run", "training.steps=13") == 0
    assert metrics.read_bytes().splitlines(keepends=True)[1:-1] == rows


def test_rows_wait_while_a_spreadsheet_locks_the_metrics(songs, monkeypatch):
    opened, refused = Path.open, []

    def open_unless_locked(path, *arguments, **options):
        if path.name == "metrics.csv" and len(refused) < 2:
            refused.append(path)
            raise PermissionError(13, "Permission denied")
        return opened(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", open_unless_locked)
    assert command("train", "--data", songs, "--out", "run", *SHORT) == 0
    steps = [line.split(",")[0] for line in Path("run/metrics.csv").read_text().splitlines()]
    assert refused and {"3", "5", "12"} <= set(steps)


def test_runs_that_begin_in_the_same_second_get_a_folder_each(monkeypatch):
    monkeypatch.setattr(time, "strftime", lambda _: "now")
    monkeypatch.setattr(Path, "exists", lambda *_, **__: False)  # as each saw it, a moment before
    with new_run_folder(None) as first, new_run_folder(None) as second:
        assert (first.name, second.name) == ("now", "now-2")


def test_a_refused_run_leaves_the_users_empty_folder_as_it_was(songs):
    Path("mine").mkdir()
    assert command("train", "--data", songs, "--out", "mine", "model.width=1000000") == 1
    assert command("train", "--resume", "--out", "mine") == 1
    assert not list(Path("mine").iterdir())


def test_a_setting_that_has_no_effect_is_named(songs, capsys):
    settings = "training=adamw", "training.muon_rate=0.1", "model.gates=true", "model.gate_bias=1"
    assert command("train", "--data", songs, *QUICK, *settings) == 0
    lines = [line for line in capsys.readouterr().out.splitlines() if "does nothing" in line]
    assert lines == ["training.muon_rate does nothing here: it needs training.optimizer=muon"]


def test_a_stored_run_resumes_on_a_corpus_that_an_earlier_release_packed():
    stored = ROOT / "tests" / "released" / "format2"
    run = shutil.copytree(stored / "run", Path("run"))
    line = "--resume", "--out", run, "--data", stored / "corpus", "training.steps=5"
    assert command("train", *line) == 0
    assert SavedRun.load(run).state.step == 5
    keys = [set(torch.load(folder / RESUME_FILE)) for folder in (run, stored / "run")]
    assert keys[0] == keys[1]
