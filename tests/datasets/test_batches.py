from itertools import islice

import numpy as np
import pytest
from making import CLEAN, small_config

from music_transformer import PerformanceTokenizer, Piece, read_midi
from music_transformer.datasets.batches import Batches
from music_transformer.datasets.flatten import flattened
from music_transformer.datasets.packing import open_corpus
from music_transformer.tokens.stream import look_up

tokenizer = PerformanceTokenizer()


def drawn(path, count, seed=0, pieces=None, data=None, **training):
    config = small_config(training=training, data=data)
    corpus = open_corpus(config.data, config.tokenizer, path)
    batches = Batches(config, corpus, pieces or range(len(corpus)), [seed])
    found = [batches.expand(batch, look_up) for batch in islice(batches.after(None), count)]
    return {
        name: np.concatenate([batch[name] for batch in found], axis=1)
        for name in found[0]
        if name != "place"
    }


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


@pytest.mark.parametrize("memory", [False, True])
def test_batches_go_on_from_any_batchs_place(songs, memory):
    config = small_config(training={"memory": memory, "segment": 150})
    batches = Batches(config, open_corpus(config.data, config.tokenizer, songs), range(5), [0])
    whole = list(islice(batches.after(None), 12))
    for at in range(11):
        following = next(batches.after(whole[at]["place"]))
        assert all(np.array_equal(following[name], whole[at + 1][name]) for name in following)


def test_workers_take_turns_at_the_same_crops(songs):
    config = small_config()
    batches = Batches(config, open_corpus(config.data, config.tokenizer, songs), range(5), [0])
    alone, second = (list(islice(batches.after([2], *turn), 4)) for turn in ((0, 1), (1, 2)))
    assert np.array_equal(second[1]["ids"], alone[3]["ids"])


def test_a_flattened_performance_is_on_one_grid_with_whole_chords():
    random = np.random.default_rng(0)
    beats = np.repeat(np.cumsum(random.choice([1, 2, 4], 60)), 2)
    start = np.sort(0.15 * beats + 0.2 * np.sin(beats / 9) + random.uniform(0, 0.02, 120))
    flat = flattened(Piece.of(np.tile([48, 72], 60), start, start + 2), random)
    written = np.diff(flat.start[::2]) / np.diff(beats[::2])
    assert np.array_equal(flat.start[::2], flat.start[1::2]) and np.allclose(written, written[0])
    assert (flat.end[:-2] <= flat.start[2:] + 1e-9).all()
