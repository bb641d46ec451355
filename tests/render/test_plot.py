from dataclasses import replace

import numpy as np
import pytest
from making import CLEAN, band_bytes

from music_transformer import Composition, read_midi
from music_transformer.midi.piece import Part, Piece
from music_transformer.render.plot import piano_roll, png_of
from music_transformer.theory.bars import forced_bars

TRIO = Piece.of(
    [72, 64, 36],
    [0, 1, 2],
    [1, 2, 3],
    part=[0, 1, 2],
    parts=[Part("Lead", 29), Part("Rhythm", 29), Part("Kit", is_drum=True)],
)


def texts(labels):
    return [label.get_text() for label in labels]


def note_colours(figure):
    return figure.axes[0].collections[0].get_facecolors()


def triads(roots, lift=(0, 4, 7)):
    """One chord a bar, struck on every beat, at 120 quarter notes a minute."""
    start = np.arange(4 * len(roots)).repeat(3) / 2
    return Piece.of((np.repeat(roots, 4)[:, None] + lift).ravel(), start, start + 0.5)


def test_a_roll_tells_given_from_new_and_loud_from_soft():
    piece = read_midi(CLEAN)
    colours = note_colours(piano_roll(piece, piece.start >= 8))
    assert np.array_equal(colours[:, 0] > 0.5, piece.start >= 8)
    assert np.corrcoef(colours[:, 3], piece.velocity)[0, 1] > 0.99


def test_each_part_of_a_band_has_a_named_lane():
    axes = piano_roll(TRIO).axes[0]
    assert texts(axes.get_yticklabels()) == ["Lead", "Rhythm", "Kit"]
    heights = [path.vertices[:4, 1].mean() for path in axes.collections[0].get_paths()]
    assert heights == pytest.approx(axes.get_yticks())


def test_an_instrument_has_the_same_colour_in_any_band():
    other = replace(TRIO, parts=(Part("Bass", 33), Part("Flute", 73), Part("Solo", 29)))
    (guitar, *_), (bass, flute, solo) = (note_colours(piano_roll(band)) for band in (TRIO, other))
    assert np.array_equal(guitar, solo) and len({tuple(bass), tuple(flute), tuple(solo)}) == 3


def test_four_new_bars_of_a_long_song_are_marked_in_their_own_lane():
    piece = read_midi(band_bytes(bars=200))
    bar = 1.8  # seconds
    is_new = (piece.program == 33) & (piece.start > 99.9 * bar) & (piece.start < 103.9 * bar)
    axes = piano_roll(piece, is_new).axes[0]
    assert texts(axes.get_xticklabels()) == [str(number) for number in range(93, 113)]
    assert axes.get_xticks()[8] == pytest.approx(100 * bar)
    [ground] = axes.collections[1].get_paths()
    marked = [ground.contains_point((102 * bar, middle)) for middle in axes.get_yticks()]
    assert texts(np.array(axes.get_yticklabels())[marked]) == ["Bass"]
    assert ground.get_extents().intervalx == pytest.approx([100 * bar, 104 * bar])


def test_chords_stand_over_their_bars_and_are_spelled_in_the_key():
    axes = piano_roll(triads([59, 64, 66, 59, 61, 66, 59, 59])).axes[0]
    assert texts(axes.texts) == ["B", "E", "F#", "B", "C#", "F#", "B"]
    assert [text.xy[0] for text in axes.texts] == pytest.approx(range(0, 14, 2))


def test_freely_played_music_has_seconds_and_no_chords():
    random = np.random.default_rng(0)
    start = random.uniform(0.1, 0.9, 80).cumsum()
    axes = piano_roll(Piece.of(random.integers(50, 80, 80), start, start + 0.3)).axes[0]
    assert axes.get_xlabel() == "seconds" and not axes.texts


def test_a_composition_is_drawn_on_its_own_bars_even_past_their_end():
    piece = read_midi(data := band_bytes(bars=8))
    in_six = forced_bars(piece.before(7), "6/4")
    axes = Composition(data, 0, 0, "band", piece, bars=in_six).plot().axes[0]
    assert np.diff(axes.get_xticks())[1:] == pytest.approx(3.6) and axes.get_xticks()[-1] > 10


@pytest.mark.parametrize("kits", [0, 1, 50])
def test_a_roll_of_no_notes_or_of_drums_alone_is_drawn(kits):
    time, parts = np.arange(kits) / 2, [Part("Kit", is_drum=True)] * 50
    drums = Piece.of(np.full(kits, 38), time, time + 0.1, part=np.arange(kits), parts=parts)
    assert png_of(piano_roll(drums)).startswith(b"\x89PNG")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "label"),
    [(r"_solo $\frac$", r"_solo $\frac$"), ("Étude\n2", "Étude 2"), ("\x01", "Overdriven Guitar")],
)
def test_a_name_is_drawn_as_text_or_gives_way_to_the_instruments(name, label):
    band = replace(TRIO, parts=(Part(name, 29), *TRIO.parts[1:]))
    in_lanes, alone = piano_roll(band), piano_roll(band[:1])
    assert texts(in_lanes.axes[0].get_yticklabels())[0] == label
    assert texts(alone.legends[0].texts) == [f"New: {label}"]
    assert png_of(in_lanes).startswith(b"\x89PNG") and png_of(alone).startswith(b"\x89PNG")
