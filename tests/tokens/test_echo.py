import numpy as np
import pytest
from making import ROOT

from music_transformer import ChoraleTokenizer, PerformanceTokenizer, Piece, read_midi
from music_transformer.tokens import repeats
from music_transformer.tokens.repeats import LIKENESSES, find_echoes

TOKENIZERS = [PerformanceTokenizer(echo=True), ChoraleTokenizer(echo=True)]


def slow_echo(symbols, now, span, slack, horizon):
    def agreement(i, lag):
        near = [
            slack + 1 - abs(off)
            for off in range(-slack, slack + 1)
            if i - lag + off >= 0 and symbols[i - lag + off] == symbols[i]
        ]
        return max(near, default=0)

    weights = [sum(back < 2**n for n in range(span.bit_length())) for back in range(span)]
    lags = range(slack + 1, horizon + slack + 1)
    scores = [
        sum(w * agreement(now - back, lag) for back, w in enumerate(weights) if back <= now)
        for lag in lags
    ]
    whole = sum(weights) * (slack + 1)
    return max(now - lags[np.argmax(scores)], 0), max(scores) * LIKENESSES // (whole + 1)


@pytest.mark.parametrize(("span", "slack"), [(1, 0), (8, 0), (4, 3)])
def test_the_search_equals_the_slow_loop(span, slack, monkeypatch):
    monkeypatch.setattr(repeats, "HORIZON", 30)
    monkeypatch.setattr(repeats, "_CHUNK", 7)
    symbols = np.random.default_rng(0).integers(6, size=70).astype(np.int8)
    found = list(zip(*find_echoes(symbols, len(symbols), span, slack), strict=True))
    assert found == [slow_echo(symbols, now, span, slack, 30) for now in range(len(symbols))]


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_steps_and_skips_equal_one_reading_so_nothing_sees_ahead(tokenizer):
    ids = np.append(tokenizer.start, tokenizer.encode(read_midi(ROOT / "data/primer.mid")))[None]
    whole, state = tokenizer.state().read(ids), tokenizer.state()
    for at in range(ids.shape[1]):
        for name, array in state.read(ids[:, at : at + 1]).items():
            assert np.array_equal(array[:, 0], whole[name][:, at]), (name, at)
    state = tokenizer.state()
    state.skip(ids[:, :101])
    for name, array in state.select(np.zeros(2, int)).read(ids[[0, 0], 101:]).items():
        assert np.array_equal(array[1], whole[name][0, 101:]), name
    assert whole["labels"].max() < tokenizer.layout.labels
    assert whole["buckets"].max() < tokenizer.layout.buckets


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_a_piece_longer_than_the_horizon_reads_alike_in_parts(tokenizer):
    random = np.random.default_rng(0)
    start = np.arange(repeats.KEPT + 500) * 0.125
    ids = tokenizer.encode(Piece.of(random.integers(40, 80, len(start)), start, start + 0.1))[None]
    at_once, in_parts = tokenizer.state(), tokenizer.state()
    at_once.skip(ids[:, :0])
    for part in np.array_split(ids[:, :-50], 3, axis=1):
        in_parts.skip(part)
    whole = at_once.read(ids)
    for name, array in in_parts.read(ids[:, -50:]).items():
        assert np.array_equal(array, whole[name][:, -50:]), name


@pytest.mark.parametrize(("moved", "plane"), [(0, 2), (5, 3)])
def test_a_tune_that_returns_points_at_its_next_note(moved, plane):
    tokenizer, random = TOKENIZERS[0], np.random.default_rng(0)
    tune = random.permutation(np.arange(40, 80))
    pitch = np.concatenate([tune, random.integers(40, 80, 1000), tune + moved])
    start = np.arange(len(pitch)) * 0.1
    ids = tokenizer.encode(Piece.of(pitch, start, start + 0.05))
    buckets = tokenizer.state().read(ids[None, :-1])["buckets"][0, :, plane, :128]
    strikes = np.flatnonzero(ids < 128)[-20:]
    assert buckets[strikes - 1].argmax(axis=1).tolist() == ids[strikes].tolist()
