from itertools import islice

import numpy as np
import pytest
from making import CLEAN, small_config

from music_transformer import PerformanceTokenizer, read_midi
from music_transformer.datasets.batches import batches
from music_transformer.datasets.corpus import open_corpus

tokenizer = PerformanceTokenizer()


def drawn(path, count, seed=0, pieces=None, data=None, **training):
    config = small_config(training=training, data=data)
    corpus = open_corpus(config.data, config.tokenizer, path)
    found = list(islice(batches(config, corpus, pieces or range(len(corpus)), [seed]), count))
    return {name: np.concatenate([batch[name] for batch in found], axis=1) for name in found[0]}


@pytest.mark.parametrize("memory", [False, True])
@pytest.mark.parametrize("segment", [32, 700])
def test_rows_are_full_and_every_target_is_grammatical(songs, memory, segment):
    batch = drawn(songs, 10, memory=memory, segment=segment)
    assert batch["ids"].shape == (2, 10 * segment)
    assert np.take_along_axis(batch["allowed"], batch["targets"][..., None], axis=2).all()


def test_a_lane_walks_through_a_whole_piece_in_one_transposition_and_then_resets():
    batch, shifts = drawn(CLEAN, 60, memory=True, data={"stretch": 0}), set()
    ids, depth = batch["ids"][1], batch["depth"][1]
    starts = np.flatnonzero(ids == tokenizer.start)
    assert np.array_equal(starts, np.flatnonzero(depth == 0))
    for walk in np.split(ids, starts)[1:-1]:
        shifts.add(shift := walk[2] - 48)
        assert np.array_equal(walk[1:], tokenizer.encode(read_midi(CLEAN).transposed(shift)))
    assert len(shifts) > 1 and max(map(abs, shifts)) <= 3


def test_only_the_given_pieces_are_drawn(songs):
    ids = drawn(songs, 30, pieces=[4], data={"transpose": 0})["ids"]
    assert set(ids[ids < 128]) == set(read_midi(songs / "triplets.mid").pitch)


def test_the_seed_decides_the_batches(songs):
    first, again, other = (drawn(songs, 2, seed)["ids"] for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
