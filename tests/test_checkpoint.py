import os

import numpy as np
import pytest
from making import untrained

from music_transformer import MusicTransformerError, checkpoint
from music_transformer.checkpoint import FILE, Checkpoint


@pytest.fixture
def saved(tmp_path):
    untrained(gates=True).save(tmp_path)
    return tmp_path


def test_a_checkpoint_describes_itself(saved):
    loaded, original = Checkpoint.load(saved), untrained(gates=True)
    assert loaded.config == original.config
    for name, tensor in loaded.build().state_dict().items():
        assert np.array_equal(tensor, original.weights[name])


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data.replace(b'window\\": 16', b'window\\": 18'),
        lambda data: b"\x80\x04cos\nsystem\n" + data,
    ],
)
def test_damage_is_named(saved, damage):
    (saved / FILE).write_bytes(damage((saved / FILE).read_bytes()))
    with pytest.raises(MusicTransformerError, match="damaged checkpoint"):
        Checkpoint.load(saved)


def test_a_later_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(checkpoint, "FORMAT", checkpoint.FORMAT + 1)
        untrained().save(tmp_path)
    with pytest.raises(MusicTransformerError, match="newer release"):
        Checkpoint.load(tmp_path)


def test_a_failed_save_leaves_the_last_checkpoint_whole(saved, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        untrained().save(saved)
    assert Checkpoint.load(saved).config.model.gates and len(list(saved.iterdir())) == 1


def test_a_run_that_shares_a_bundled_models_name_is_not_passed_over(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    untrained().save(tmp_path / "piano")
    with pytest.raises(MusicTransformerError, match="write ./piano"):
        Checkpoint.load("piano")
    assert Checkpoint.load("./piano").config.model.width == 32


def test_the_bundled_models_fit_in_60_mb_and_each_has_a_card():
    files = list(checkpoint.BUNDLED.glob(f"*/{FILE}"))
    assert len(files) == 4 and sum(file.stat().st_size for file in files) <= 60e6
    assert all("Licence" in file.with_name("README.md").read_text() for file in files)
