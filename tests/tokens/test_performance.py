import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from making import CASES, CLEAN, READABLE, rows

from music_transformer import MusicTransformerError, PerformanceTokenizer, Piece, read_midi

tokenizer = PerformanceTokenizer()
notes = st.tuples(st.integers(58, 62), st.floats(0, 5), st.floats(0, 3), st.integers(1, 127))
pieces = st.lists(notes, min_size=1, max_size=25).map(
    lambda found: Piece.of(*zip(*((p, s, s + d, v) for p, s, d, v in found), strict=True))
)


def _described(ids):
    return tokenizer.state().read(np.append(tokenizer.start, ids)[None])


def _legal(ids):
    following = np.append(ids, tokenizer.end)
    return _described(ids)["allowed"][0, np.arange(len(following)), following].all()


def test_the_events_of_a_small_example():
    piece = Piece.of([64, 60, 67], [0, 0, 2.505], [0.5, 2.505, 2.506], [80, 78, 127])
    velocity_19, half_second, second, step, velocity_31 = 375, 305, 355, 256, 387
    assert tokenizer.encode(piece).tolist() == [
        *(velocity_19, 60, 64),
        *(half_second, 128 + 64),
        *(second, second, step, 128 + 60, velocity_31, 67),
        *(step, 128 + 67),
    ]


def test_the_pedal_is_applied_and_drums_are_left_out():
    pedalled = read_midi(CASES / "valid" / "pedal.mid")
    decoded = tokenizer.decode(tokenizer.encode(pedalled))
    np.testing.assert_allclose(decoded.end, pedalled.sustained().end, atol=0.0051)
    band = read_midi(CASES / "valid" / "band.mid")
    assert len(tokenizer.decode(tokenizer.encode(band))) == (~band.is_drum).sum() < len(band)


def test_doubled_notes_give_the_tokens_of_single_ones():
    doubled = read_midi(CASES / "valid" / "doubled_notes.mid")
    assert np.array_equal(tokenizer.encode(doubled), tokenizer.encode(read_midi(CLEAN)))


@pytest.mark.parametrize("name", [name for name in READABLE if name.startswith("valid")])
def test_real_files_follow_the_grammar(name):
    assert _legal(tokenizer.encode(read_midi(CASES / name)))


@given(pieces)
def test_any_notes_follow_the_grammar_and_survive_a_round_trip(piece):
    ids = tokenizer.encode(piece)
    assert _legal(ids)
    decoded = tokenizer.decode(ids)
    assert set(decoded.pitch) == set(piece.pitch)
    assert rows(tokenizer.decode(tokenizer.encode(decoded))) == rows(decoded)


@pytest.mark.parametrize(
    "ids",
    [
        [60, 256, 188],  # no velocity yet
        [360, 60, 60, 256, 188],  # struck twice
        [360, 60, 188],  # no length
        [360, 60, 256, 189, 188],  # never struck
        [360, 256, 60, 256, 188],  # a velocity with no strike
        [360, 60, 360, 62, 256, 188, 190],  # the same velocity again
        [360, 60, 256],  # ends while sounding
    ],
)
def test_the_grammar_forbids(ids):
    assert _legal([360, 60, 256, 188]) and not _legal(ids)


def test_the_state_is_the_same_whole_stepped_or_skipped():
    ids = tokenizer.encode(read_midi(CASES / "valid" / "pedal.mid"))
    whole, ids = _described(ids), np.append(tokenizer.start, ids)[None]
    state = tokenizer.state()
    state.skip(ids[:, :100])
    for t in range(100, ids.shape[1]):
        for name, value in state.read(ids[:, t : t + 1]).items():
            assert np.array_equal(value[:, 0], whole[name][:, t]), (name, t)


def test_sounding_notes_are_ranked_by_their_strikes():
    described = _described([360, 72, 60, 260, 65, 260, 128 + 72])
    assert np.flatnonzero(described["keys"][0, -1]).tolist() == [60, 65]
    before, after = (described["buckets"][0, t, 1, 128:256] for t in (-2, -1))
    assert before[72] + 2 == before[60] + 1 == before[65]
    assert after[[60, 65]].tolist() == before[[72, 60]].tolist()


@pytest.mark.parametrize("ids", [[390], [-1], [1.5]])
def test_ids_outside_the_vocabulary_are_refused(ids):
    with pytest.raises(MusicTransformerError, match="token ids"):
        tokenizer.decode(ids)
