"""Batches on their way from the workers to the device."""

from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from making import small_config

from music_transformer.datasets.batches import Batches
from music_transformer.datasets.packing import open_corpus
from music_transformer.tokens.stream import look_up
from music_transformer.training import loader

CPU = torch.device("cpu")


def source(songs, config):
    return Batches(config, open_corpus(config.data, config.tokenizer, songs), range(5), [0])


def piano(given=False):
    return small_config({"echo": True, "given": given}, training={"segment": 200})


def travelling_bytes(batches):
    return sum(array.nbytes for array in next(loader.travelling(batches)).values())


@pytest.mark.parametrize("given", [False, True])
def test_the_device_expands_features_as_numpy_does(songs, given):
    batches = source(songs, piano(given))
    expected = batches.expand(next(batches.after(None)), look_up)
    found = next(loader.load_batches(batches, CPU))
    assert found.keys() == expected.keys()
    assert all(np.array_equal(found[name], expected[name]) for name in expected)


def test_expanding_reads_no_value_back_from_the_device(songs):
    batch = next(loader.load_batches(source(songs, piano()), torch.device("meta")))
    assert batch["buckets"].is_meta and batch["buckets"].shape == (2, 200, 4, 390)


def test_a_token_of_piano_travels_in_under_700_bytes(songs):
    assert travelling_bytes(source(songs, piano())) < 700 * 400


def test_workers_that_share_the_rows_of_memory_make_the_same_batches(songs):
    def drawn(workers, place=None):
        training = {"memory": True, "batch_size": 3, "segment": 100, "workers": workers}
        batches = loader.load_batches(source(songs, small_config(training=training)), CPU, place)
        found = list(islice(batches, 4))
        batches.close()
        return found

    alone = drawn(0)
    for ours, theirs in zip(alone[1:], drawn(2, alone[0]["place"]), strict=False):
        assert all(torch.equal(ours[name], theirs[name]) for name in ours)


@pytest.mark.parametrize("given", [False, True])
def test_workers_are_limited_by_what_their_batches_really_take(songs, monkeypatch, tmp_path, given):
    batches = source(songs, piano(given))
    free = 3 * loader._BATCHES_PER_WORKER * travelling_bytes(batches)
    monkeypatch.setattr(loader, "usable_cores", lambda: 16)
    monkeypatch.setattr(loader, "_SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(loader.shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    assert loader._worker_count(batches, torch.device("cuda")) == 3
