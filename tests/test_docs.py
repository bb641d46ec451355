import re
import shlex
import shutil
from dataclasses import asdict
from pathlib import Path
from zipfile import ZipFile

import pytest
from making import ROOT, band_bytes, tune_bytes, untrained

from music_transformer.cli import job_messages
from music_transformer.cli.main import run
from music_transformer.cli.settings import presets, read_config
from music_transformer.config import Config
from music_transformer.datasets import sources


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data", ignore=shutil.ignore_patterns("midi"))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_the_python_examples_run(page, tmp_path):
    exec("\n".join(blocks(page, "python")), {})
    assert (tmp_path / "out.mid").read_bytes().startswith(b"MThd")


def commands(page, script):
    lines = [
        line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()
    ]
    found = [shlex.split(line, comments=True) for line in lines]
    return [words[2:] for words in found if words[:2] == ["python", f"scripts/{script}.py"]]


@pytest.mark.parametrize("page", ["README.md", "docs/generating.md", "docs/arranging.md"])
def test_the_generate_examples_run(page):
    for name in ("song.mid", "piano.mid"):
        shutil.copy("data/primer.mid", name)
    shutil.copy("data/melody.mid", "tune.mid")
    untrained().save(Path("runs/mine"))
    lines = commands(page, "generate")
    assert len(lines) >= 4 and [run("generate", line) for line in lines] == [0] * len(lines)


def test_the_training_examples_run_when_cut_short(songs, grooves, monkeypatch):
    """Each gets one short step, and a few songs stand in for each named data set."""
    for folder in ("My songs", "Other songs", "data/midi"):
        shutil.copytree(songs, folder)
    with ZipFile("My band.zip", "w") as archive:
        archive.writestr("a.mid", band_bytes())
    with ZipFile("maestro.zip", "w") as archive:
        archive.writestr("maestro-v3.0.0.csv", "split,midi_filename\ntrain,a.mid\nvalidation,b.mid")
        for name in "ab":
            archive.writestr(f"{name}.mid", tune_bytes(ord(name), step=400))
    for split in ("train", "validation"):
        shutil.copytree(grooves, Path("lakh", split))
    copies = {"maestro": Path("maestro.zip"), "lakh": Path("lakh")}
    monkeypatch.setattr(sources, "fetch", copies.get)
    monkeypatch.setattr(job_messages, "conclude", lambda *_: None)
    lines = commands("docs/training.md", "train")
    for number, line in enumerate(lines, 1):
        short = [f"training.steps={number if '--resume' in line else 1}", "training.batch_size=1"]
        assert run("train", [*line, *short, *["model.layers=1"] * ("model=base" in line)]) == 0, (
            line
        )
    assert len(lines) == 7
    assert [run("evaluate", line) for line in commands("docs/training.md", "evaluate")] == [0, 0]


def test_every_link_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("*/checkpoints/*/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            assert (target := page.parent / name if name else page).exists(), (page, name)
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                assert anchor in [title.replace(" ", "-") for title in titles], (page, anchor)


def test_every_setting_and_preset_is_described():
    page = (ROOT / "docs" / "configuration.md").read_text("utf-8")
    keys = {key for group in asdict(Config()).values() for key in group} - {"name"}
    assert not [key for key in keys if f"`{key}`" not in page]
    for name in presets("model"):
        model = read_config([f"model={name}"]).model
        row = next(line for line in page.splitlines() if line.startswith(f"| `{name}` |"))
        layers, width, heads, _, window = row.split(" | ")[1:6]
        listed = tuple(map(int, (layers, width, heads, window)))
        assert listed == (model.layers, model.width, model.heads, model.window), name
