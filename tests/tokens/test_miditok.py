from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from making import CASES, band_bytes

from music_transformer import BandTokenizer, Piece, read_midi
from music_transformer.config import DataConfig, TokenizerConfig
from music_transformer.datasets.examples import make_example
from music_transformer.midi.tempo import TempoMap
from music_transformer.tokens import make_tokenizer
from music_transformer.tokens.miditok.bpe import learn_merges
from music_transformer.tokens.miditok.encoding import miditok_for, score_of
from music_transformer.tokens.miditok.events import SCHEMES, Kind
from music_transformer.tokens.miditok.timeline import timeline_of

BAND = read_midi(band_bytes())


def merged(scheme):
    single = BandTokenizer(scheme)
    merges = learn_merges(single.events, [single.encode(BAND)], 30)
    return make_tokenizer(TokenizerConfig(scheme, echo=True, merges=merges))


TOKENIZERS = pytest.mark.parametrize(
    "make", [lambda scheme: BandTokenizer(scheme, echo=True), merged], ids=["plain", "bpe"]
)


def table(piece):
    times = (piece.tempo.quarters(time).round(3) for time in (piece.start, piece.end))
    return sorted(zip(piece.instrument, piece.pitch, *times, strict=True))


def assert_grammatical(tokenizer, ids):
    ids = np.concatenate([[tokenizer.start], ids, [tokenizer.end]])
    arrays = tokenizer.state().read(ids[None, :-1])
    assert arrays["allowed"][0, np.arange(len(ids) - 1), ids[1:]].all()
    assert arrays["labels"].min() >= 0 and arrays["labels"].max() < tokenizer.layout.labels
    assert arrays["buckets"].min() >= 0 and arrays["buckets"].max() < tokenizer.layout.buckets


@pytest.mark.parametrize("scheme", SCHEMES)
@TOKENIZERS
def test_notes_programs_drums_tempo_and_metre_survive_a_round_trip(scheme, make):
    tokenizer = make(scheme)
    back = tokenizer.decode(tokenizer.encode(BAND))
    assert table(back) == table(BAND) and back.metres == ((0, 3, 4),)
    assert back.duration == pytest.approx(BAND.duration, rel=0.015)
    assert len(set(back.channel)) == 3
    assert abs(back.velocity - 80).max() <= 2


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("metre", [(2, 2), (9, 8), (7, 16)])
def test_what_miditoks_defaults_lose_is_kept(scheme, metre):
    start = np.array([0, 1, 2, 3, 9]) / 6
    piece = Piece.of([0, 60, 61, 127, 62], start, start + [1 / 6, 1 / 6, 1 / 6, 1, 7])
    back = BandTokenizer(scheme).decode(
        BandTokenizer(scheme).encode(replace(piece, metres=((0, *metre),)))
    )
    assert table(back) == table(piece) and back.metres == ((0, *metre),)
    assert back.duration == pytest.approx(piece.duration)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_our_decoding_equals_miditoks(scheme):
    theirs, _ = miditok_for(scheme)
    score = theirs.decode(theirs.encode(score_of(BAND))).to("quarter")
    notes = [
        (-1 if track.is_drum else track.program, n.pitch, round(n.start, 3), round(n.end, 3))
        for track in score.tracks
        for n in track.notes
    ]
    assert sorted(notes) == table(BandTokenizer(scheme).decode(BandTokenizer(scheme).encode(BAND)))


notes = st.tuples(
    st.integers(0, 3000), st.integers(0, 900), st.integers(58, 61), st.sampled_from([0, 1, 9])
)
metres = st.tuples(st.integers(0, 30), st.integers(1, 17), st.sampled_from([1, 2, 4, 8, 16, 32]))


@pytest.mark.parametrize("scheme", SCHEMES)
@settings(max_examples=60)
@given(
    st.lists(notes, min_size=1, max_size=40),
    st.lists(metres, max_size=4),
    st.lists(st.integers(0, 9000), max_size=3),
)
def test_any_piece_is_grammatical_and_keeps_its_strikes(scheme, rows, changes, turns):
    start, length, pitch, channel = np.array(sorted(rows)).T
    tempo = TempoMap.from_tempos(np.sort(turns), np.array([20.0, 700, 90])[: len(turns)], 500)
    piece = Piece.of(pitch, start / 100, (start + length) / 100, channel=channel)
    piece = replace(piece, program=5 * (channel == 1), metres=tuple(sorted(changes)), tempo=tempo)
    tokenizer = BandTokenizer(scheme, echo=True)
    assert_grammatical(tokenizer, ids := tokenizer.encode(piece))
    back = tokenizer.decode(ids)
    for note in table(piece):
        assert min(abs(b[2] - note[2]) for b in table(back) if b[:2] == note[:2]) < 0.09


@pytest.mark.parametrize("scheme", SCHEMES)
@TOKENIZERS
def test_steps_and_skips_equal_one_reading(scheme, make):
    tokenizer = make(scheme)
    ids = np.append(tokenizer.start, tokenizer.encode(BAND))[None, :160]
    whole, state = tokenizer.state().read(ids), tokenizer.state()
    state.skip(ids[:, :70])
    state = state.select(np.zeros(2, int))
    for at in range(70, ids.shape[1]):
        for name, array in state.read(ids[[0, 0], at : at + 1]).items():
            assert np.array_equal(array[1, 0], whole[name][0, at]), (name, at)


@pytest.mark.parametrize("scheme", SCHEMES)
@TOKENIZERS
def test_augmentation_moves_pitches_and_never_drums(scheme, make):
    tokenizer, random, moves = make(scheme), np.random.default_rng(0), set()
    columns = list(tokenizer.pack(BAND))
    for _ in range(8):
        assert_grammatical(
            tokenizer, ids := make_example(tokenizer, columns, random, DataConfig()).ids
        )
        varied = tokenizer.decode(ids)
        assert set(varied.pitch[varied.is_drum]) == {36, 38}
        assert set(varied.pitched().program // 8) == {33 // 8, 73 // 8}
        moves.add(varied.pitched().pitch.min() - 40)
    assert len(moves) > 2 and max(map(abs, moves)) <= 3


def test_the_pedal_is_applied_and_bpe_shortens():
    piece, tokenizer = read_midi(CASES / "valid" / "pedal.mid"), BandTokenizer()
    back = tokenizer.decode(tokenizer.encode(piece))
    assert (back.end - back.start).sum() == pytest.approx((piece.release - piece.start).sum(), 0.03)
    assert len(merged("remi").encode(BAND)) < 0.8 * len(tokenizer.encode(BAND))


@pytest.mark.parametrize(
    ("metres", "lines"),
    [
        ([(0, 4, 4), (0.5, 4, 4)], [0, 1, 5, 9, 13]),
        ([(0, 15, 8)], [0, 4, 7.5, 11.5, 15]),
        ([(0, 3, 4), (2.25, 4, 1)], [0, 3, 4.5, 12.5]),
    ],
)
def test_bar_lines_stay_where_the_file_has_them(metres, lines):
    piece = replace(Piece.of([60, 62], [0, 7.5], [1, 8]), metres=tuple(metres))
    events = (tokenizer := BandTokenizer()).events
    clock = timeline_of(events, ids := tokenizer.encode(piece)).clock
    assert (clock[ids == events[Kind.BAR].start] / 96).tolist() == lines
