import re
import shlex
import shutil
from dataclasses import asdict

import pytest
from making import ROOT

from music_transformer.cli.main import run
from music_transformer.cli.settings import presets, read_config
from music_transformer.config import Config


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


def test_the_generate_examples_run():
    lines = blocks("docs/generating.md", "sh")[0].splitlines()
    assert [run("generate", shlex.split(line)[2:]) for line in lines] == [0, 0, 0]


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
