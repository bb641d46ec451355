from dataclasses import replace

import numpy as np
import pytest
from making import ROOT, SAVED

from music_transformer.errors import MusicTransformerError
from music_transformer.midi.piece import Part, Piece
from music_transformer.midi.reading import read_midi
from music_transformer.midi.tempo import STEADY, TempoMap
from music_transformer.theory.bars import file_bars, find_bars, forced_bars, usual_tempo
from music_transformer.theory.bars.smoothing import smooth_beats

PARTS = [Part("Piano"), Part("Bass", 33), Part("Drums", is_drum=True)]
ROOTS = [0, 9, 5, 7, 0, 4, 2, 7]


def band(lengths=(4,) * 16, offbeat=0.5):
    """Chords, a bass and drums, in bars of so many beats. Times count quarter notes."""
    notes, bar_line = [], 0
    for bar, beats in enumerate(lengths):
        root = ROOTS[bar % len(ROOTS)]
        third = 4 if root in (0, 5, 7) else 3
        notes += [(bar_line, beats, 60 + root + step, 0) for step in (0, third, 7)]
        notes += [(bar_line, beats, 36 + root, 1)]
        for beat in range(beats):
            drum = 36 if beat == 0 or (beat, beats) == (2, 4) else 38
            time = bar_line + beat
            notes += [(time, 0.1, drum, 2), (time, 0.1, 42, 2), (time + offbeat, 0.1, 42, 2)]
        bar_line += beats
    start, length, pitch, part = np.array(sorted(notes)).T
    return Piece.of(pitch, start, start + length, part=part, parts=PARTS)


def saved(piece, tempo=100, metres=((0, 4, 4),), late=0.0):
    """In a file that has the right tempo. The metres' times, and `late`, are in quarter notes."""
    metres = tuple((quarter * 60 / tempo, *metre) for quarter, *metre in metres)
    return replace(piece.retimed(shift=late).at_tempo(60 / tempo), metres=metres)


def played(piece, seconds_at, jitter=0.0):
    """In a file that says 120 and nothing else."""
    misses = jitter * np.random.default_rng(0).normal(size=len(piece))
    start, end = seconds_at(piece.start) + misses, seconds_at(piece.end) + misses
    return replace(piece, start=start, end=end, release=end)[np.argsort(start)]


def drifting(quarters):
    return 1 + 0.6 * quarters + 0.15 * np.sin(quarters / 8)


def freely_played(notes=200, seed=0):
    rng = np.random.default_rng(seed)
    start = np.cumsum(rng.gamma(2, 0.12, notes))
    return Piece.of(rng.integers(40, 90, notes), start, start + rng.uniform(0.1, 1, notes))


@pytest.mark.parametrize("metre", [(4, 4), (3, 4), (2, 4), (5, 4), (7, 4)])
def test_a_file_that_fits_keeps_its_bar_lines(metre):
    piece = saved(band([metre[0]] * 12), metres=[(0, *metre)])
    bars = find_bars(piece)
    assert bars.source == "file" and bars.clock is piece.tempo
    assert bars.starts.tolist() == list(range(0, 13 * metre[0], metre[0]))
    assert (bars.metres == metre).all()


def test_a_pickup_is_a_short_bar_of_the_metre_after_it():
    bars = file_bars(saved(band([1, 3, 3, 3, 4, 4]), metres=[(0, 1, 4), (1, 3, 4), (10, 4, 4)]))
    assert bars.starts == pytest.approx([0, 1, 4, 7, 10, 14, 18])
    assert bars.metres[:, 0].tolist() == [3, 3, 3, 3, 4, 4]


@pytest.mark.parametrize(
    ("lengths", "goes_on_in"),
    [([4, 4, 3], 3), ([4, 4, 2], 4), ([1, 4, 4, 3], 4), ([4, 2, 2], 2), ([3], 3)],
)
def test_more_bars_are_in_the_last_real_metre(lengths, goes_on_in):
    lines = np.cumsum([0, *lengths])
    metres = [(line, beats, 4) for line, beats in zip(lines, lengths, strict=False)]
    bars = file_bars(saved(band(lengths), metres=metres)).extended(2)
    assert bars.starts[-3:] - lines[-1] == pytest.approx([0, goes_on_in, 2 * goes_on_in])
    assert bars.metres[-2:].tolist() == [[goes_on_in, 4]] * 2


@pytest.mark.parametrize("name", ["primer.mid", "melody.mid"])
def test_the_examples_keep_their_bar_lines(name):
    assert find_bars(read_midi(ROOT / "data" / name)).source == "file"


@pytest.mark.parametrize(
    ("name", "lengths"),
    [("plain_band", [4] * 8), ("pickup", [1] + [3] * 8), ("metre_change", [4] * 4 + [3] * 4)],
)
def test_a_saved_band_keeps_its_bar_lines(name, lengths):
    bars = find_bars(read_midi(SAVED / f"{name}.mid"))
    assert bars.source == "file" and np.diff(bars.starts).tolist() == lengths


@pytest.mark.parametrize("notes", [1, 3, 30, 300])
def test_notes_on_the_grid_that_suggest_no_other_bars_are_trusted(notes):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        end = np.cumsum(rng.choice([0.25, 0.5, 1], notes))
        assert file_bars(Piece.of(rng.integers(40, 80, notes), np.append(0, end[:-1]), end))


@pytest.mark.parametrize("late", [0.13, 0.5, 1, 2.37, 3])
def test_music_that_is_late_on_its_bar_lines_gets_its_own(late):
    piece = saved(band(), late=late)
    bars = find_bars(piece)
    assert file_bars(piece) is None and bars.source == "notes"
    assert bars.seconds == pytest.approx((late + 4 * np.arange(17)) * 0.6)


@pytest.mark.parametrize("lengths", [[4] * 16, [3] * 16, [4] * 8 + [2] + [4] * 8])
def test_bars_are_found_in_a_file_that_says_one_four(lengths):
    bars = find_bars(saved(band(lengths), metres=[(0, 1, 4)]))
    assert np.diff(bars.starts).tolist() == bars.metres[:, 0].tolist() == lengths


def test_a_waltz_that_was_left_in_four_is_in_three():
    assert (find_bars(saved(band([3] * 32))).metres == (3, 4)).all()


def test_a_found_pickup_is_short():
    whole = band()
    piece = played(whole[whole.start >= 3], lambda quarters: 0.63 * quarters)
    bars = find_bars(piece)
    assert bars.starts[:3].tolist() == [0, 1, 5] and bars.metres[0].tolist() == [4, 4]


def test_found_bars_follow_the_files_changes_of_tempo():
    clock = TempoMap.from_tempos(np.array([0, 480 * 30]), np.array([80, 130]), 480)
    piece = played(band(), lambda quarters: clock.seconds(480 * (quarters + 0.3)))
    bars = find_bars(replace(piece, tempo=clock))
    assert bars.seconds == pytest.approx(clock.seconds(480 * (4 * np.arange(17) + 0.3)))


@pytest.mark.parametrize("tempo", [72, 80, 90, 93, 96, 119, 120.4, 144, 160])
@pytest.mark.parametrize("offbeat", [1 / 2, 2 / 3])
def test_quantised_music_at_a_wrong_tempo_lands_exactly_on_the_grid(tempo, offbeat):
    """At 80, 90 and 160 its notes lie on steps of the file's grid too."""
    original = band(offbeat=offbeat)
    piece = played(original, lambda quarters: quarters * 60 / tempo)
    bars = find_bars(piece)
    assert bars.clock.quarters(piece.start) == pytest.approx(original.start, abs=1e-4)
    assert bars.starts.tolist() == list(range(0, 65, 4))


def test_a_band_without_a_click_is_followed():
    bars = find_bars(played(band([4] * 32), drifting, jitter=0.015))
    assert bars.seconds[:32] == pytest.approx(drifting(4 * np.arange(32)), abs=0.04)


def test_a_melody_at_a_wrong_tempo_gets_its_bars_back():
    melody = read_midi(ROOT / "data" / "melody.mid")
    bars = find_bars(replace(melody, tempo=STEADY))
    assert bars.seconds == pytest.approx(file_bars(melody).seconds, abs=1e-3)


def test_after_a_ritardando_the_clock_goes_on_at_the_prevailing_pulse():
    piece = played(band(), lambda quarters: 0.6 * quarters + 0.004 * (quarters - 56).clip(0) ** 2)
    lengths = np.diff(find_bars(piece).extended(3).seconds)
    assert lengths[15] > 2.5 and lengths[-1] == pytest.approx(2.4, rel=0.01)


@pytest.mark.parametrize("notes", [40, 200, 2000])
def test_free_playing_has_no_bars(notes):
    assert [find_bars(freely_played(notes, seed)) for seed in range(5)] == [None] * 5


@pytest.mark.parametrize("given", [{}, {"metre": "6/8"}, {"metre": "7/16"}, {"tempo": 20}])
def test_forced_bars_cover_any_notes(given):
    pieces = [freely_played(notes, seed) for notes in (1, 2, 3, 9, 60) for seed in range(6)]
    chord = Piece.of([60, 64, 67], [0.113] * 3, [0.113, 0.2, 30])
    far_apart = Piece.of([60, 62], [0.013, 300.4], [0.5, 301])
    for piece in [*pieces, chord, far_apart, saved(band([4] * 8), late=0.7)]:
        bars = forced_bars(piece, **given)
        assert bars.starts[0] == 0 and 0 <= bars.seconds[0] <= piece.start[0]
        assert (np.diff(bars.seconds) > 0).all() and len(bars.starts) == len(bars.metres) + 1
        assert bars.seconds[-1] > piece.start[-1]
        assert bars.starts[-1] > bars.clock.quarters(piece.duration) - 0.11


def test_a_huge_piece_is_not_put_into_bars(monkeypatch):
    monkeypatch.setattr("music_transformer.theory.bars.finding.MOST_NOTES", 100)
    assert find_bars(saved(band())) is None
    with pytest.raises(MusicTransformerError, match="over 100 notes"):
        forced_bars(saved(band()))


def test_no_notes_have_one_bar_if_forced():
    nothing = Piece.of([], [], [])
    bars = forced_bars(nothing, "3/4", 90)
    assert find_bars(nothing) is None and bars.extended(1).seconds == pytest.approx([0, 2, 4])


@pytest.mark.parametrize(("metre", "quarters"), [("3/4", 3), ("6/8", 3), ("7/8", 3.5), ("2/2", 4)])
def test_a_given_metre_holds_in_every_bar(metre, quarters):
    bars = find_bars(saved(band()), metre=metre)
    assert bars.source == "given" and {"{}/{}".format(*each) for each in bars.metres} == {metre}
    assert np.diff(bars.seconds)[1:] == pytest.approx(0.6 * quarters)


def test_a_given_metre_is_placed_on_the_downbeats():
    whole = band([5] * 12)
    bars = find_bars(played(whole[whole.start >= 3], drifting), metre="5/4")
    assert bars.seconds[1:11] == pytest.approx(drifting(5 * np.arange(1, 11)), abs=0.02)


def test_a_given_compound_metre_counts_triplets_as_eighths():
    bars = find_bars(saved(band(offbeat=2 / 3)), metre="12/8")
    assert bars.seconds == pytest.approx(2.4 * np.arange(17))


@pytest.mark.parametrize(("given", "taken"), [(50, 50), (200, 200), (98, 100), (83, 83)])
def test_a_given_tempo_holds_unless_nearly_that_is_played(given, taken):
    for piece in saved(band()), played(band(), lambda quarters: 0.6 * quarters):
        assert usual_tempo(piece, find_bars(piece, tempo=given).clock) == pytest.approx(taken)


def test_a_given_tempo_gives_free_playing_bars():
    assert find_bars(freely_played(), tempo=80).source == "given"


@pytest.mark.parametrize("metre", ["", "3", "3/5", "0/4", "33/4", "-3/4", "3/4/4", "3\n4", 3])
def test_a_bad_metre_is_refused_in_one_line(metre):
    with pytest.raises(MusicTransformerError, match=r"^metre cannot be .*like 3/4.*$"):
        find_bars(saved(band()), metre=metre)


@pytest.mark.parametrize("tempo", [0, -90, 19, 401, float("nan"), float("inf"), "fast"])
def test_a_bad_tempo_is_refused_in_one_line(tempo):
    with pytest.raises(MusicTransformerError, match=r"^tempo cannot be .*20 to 400.*$"):
        find_bars(saved(band()), tempo=tempo)


def test_smooth_beats_equal_the_dense_least_squares():
    rng = np.random.default_rng(0)
    places, weights, stiffness = rng.uniform(0, 11, 40), rng.uniform(0, 1, 40), 3.0
    seconds = 0.5 * places + rng.normal(0, 0.05, 40)
    between = np.clip(1 - np.abs(places[:, None] - np.arange(12)), 0, 1)
    bends = np.diff(np.eye(12), 2, axis=0)
    weighted = between.T * weights
    dense = np.linalg.solve(weighted @ between + stiffness * bends.T @ bends, weighted @ seconds)
    smooth = smooth_beats(places, seconds, weights, stiffness, 0.5 * np.arange(12))
    assert smooth == pytest.approx(dense, abs=1e-5)
