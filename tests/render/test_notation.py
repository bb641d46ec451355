"""Scores, read as a musician would: each voice is spelled out as text such as "C4:4 r:8 E4:8~"."""

import io
from collections import Counter
from dataclasses import replace
from xml.etree.ElementTree import fromstring
from zipfile import ZIP_STORED, ZipFile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from making import CASES, SAVED, band_bytes, with_metas

from music_transformer import Composition, MusicTransformerError, read_midi
from music_transformer.midi.musicxml import chord_symbols, read_musicxml
from music_transformer.midi.piece import Part, Piece
from music_transformer.midi.reading import notes_of, open_midi
from music_transformer.render.notation import to_musicxml
from music_transformer.theory.bars import written_bars

FLUTE, PIANO, KIT = Part("Flute", 73), Part("Piano"), Part("Kit", is_drum=True)
SCORES = CASES.parent / "midi" / "scores"
TYPES = {"whole": 1, "half": 2, "quarter": 4, "eighth": 8, "16th": 16, "32nd": 32}
MAJOR = np.array([0, 2, 4, 5, 7, 9, 11, 12, 7, 4, 2, 11, 0, 4, 7, 0])


def piece_of(notes, part=FLUTE, metres=((0, 4, 4),)):
    """From (pitch, start, length) and (start, beats, unit), in quarter notes at 120 a minute."""
    pitch, start, length = np.array(sorted(notes, key=lambda note: note[1])).T
    piece = Piece.of(pitch, start / 2, (start + length) / 2, parts=[part])
    return replace(piece, metres=tuple((at / 2, *metre) for at, *metre in metres))


def line(lengths, pitches=72):
    pitches = np.broadcast_to(pitches, len(lengths))
    return list(zip(pitches, np.cumsum(lengths) - lengths, lengths, strict=True))


def played(piece, seed):
    """With onsets that miss by 15 ms or so, and keys that come up early or late."""
    random = np.random.default_rng(seed)
    start = (piece.start + random.normal(0, 0.015, len(piece))).clip(min=0)
    end = start + (piece.end - piece.start) * random.uniform(0.8, 1.05, len(piece))
    return replace(piece, start=start, end=end, release=end)[np.argsort(start)]


def score(piece):
    return fromstring(to_musicxml(piece, written_bars(piece)))


def score_of_file(source):
    file, piece = open_midi(source)
    return to_musicxml(piece, file=file)


def name_of(note):
    if note.find("pitch") is None:
        return "r"
    alter = int(note.findtext("pitch/alter", "0"))
    return note.findtext("pitch/step") + "#" * alter + "b" * -alter + note.findtext("pitch/octave")


def voice(root, number=1):
    bars = []
    for measure in root.iterfind("part[1]/measure"):
        words = []
        for note in measure.iterfind(f"note[voice='{number}']"):
            if note.find("chord") is not None:
                words[-1] = words[-1].replace(":", f"+{name_of(note)}:")
                continue
            signs = {"dot": ".", "time-modification": "t", "grace": "g", "tie[@type='start']": "~"}
            value = "".join(sign for path, sign in signs.items() if note.find(path) is not None)
            words.append(f"{name_of(note)}:{TYPES.get(note.findtext('type'), '')}{value}")
        bars.append(" ".join(words))
    return " | ".join(bars)


def texts(root, path):
    return [element.text for element in root.iterfind(path)]


def onsets(piece):
    return sorted(zip(piece.start.round(3).tolist(), piece.pitch.tolist(), strict=True))


RHYTHMS = [
    ([1.5, 0.5, 2], (4, 4), "4. 8 2"),
    ([0.5, 1, 1, 1, 0.5], (4, 4), "8 4 8~ 8 4 8"),
    ([0.75, 0.25, 0.25, 0.5, 0.25, 2], (4, 4), "8. 16 16 8 16 2"),
    ([3, 2, 3], (4, 4), "2. 4~ | 4 2."),
    ([1 / 3] * 6 + [2], (4, 4), "8t 8t 8t 8t 8t 8t 2"),
    ([2 / 3] * 3 + [2], (4, 4), "4t 4t 4t 2"),
    ([1, 0.5, 1.5, 3], (6, 8), "4 8 4. | 2."),
    ([1, 1, 1], (6, 8), "4 8~ 8 4"),
    ([1, 1, 1.5], (7, 8), "4 4 4."),
]


@pytest.mark.parametrize(("lengths", "metre", "values"), RHYTHMS)
def test_a_rhythm_shows_its_beats_whether_it_is_exact_gated_or_played(lengths, metre, values):
    exact = piece_of(line(lengths * 4), metres=[(0, *metre)])
    gated_end = exact.start + 0.8 * (exact.end - exact.start)
    gated = replace(exact, end=gated_end, release=gated_end)
    for piece in (exact, gated, played(exact, 0), played(exact, 1)):
        assert voice(score(piece)).replace("C5:", "").startswith(" | ".join([values] * 3))


def test_one_exact_triplet_and_a_fast_run_are_kept_among_straight_notes():
    lengths = [0.5] * 8 + [1 / 3] * 3 + [1 / 8] * 4 + [0.5] + [0.5] + [1 / 6] * 3 + [1]
    bar = voice(score(piece_of(line(lengths)))).replace("C5:", "").split(" | ")[1]
    assert bar == "8t 8t 8t 32 32 32 32 8 8 16t 16t 16t 4"


def test_loosely_played_sixteenths_get_no_tuplets():
    lengths = np.random.default_rng(0).choice([0.25, 0.5, 0.75, 1], 400)
    exact = piece_of(line(lengths))
    written = to_musicxml(played(exact, 0), written_bars(exact))
    assert b"tuplet" not in written and onsets(notes_of(read_musicxml(written))) == onsets(exact)


def test_a_played_continuation_of_an_exact_song_gets_no_finer_values():
    exact = piece_of(line(np.tile([0.5, 0.5, 0.75, 0.25, 1, 1], 100)))
    loose, is_late = played(exact, 0), np.arange(600) >= 500
    start, end = (np.where(is_late, getattr(loose, t), getattr(exact, t)) for t in ("start", "end"))
    mixed = replace(exact, start=start, end=end, release=end)
    assert voice(score(mixed)) == voice(score(exact))


def test_a_strum_is_one_chord_and_a_ringing_arpeggio_one_voice():
    strum = [
        (pitch, late, 1.9 - late) for pitch, late in ((48, 0), (52, 0.03), (55, 0.17), (60, 0.2))
    ]
    ringing = [(pitch, 2 + at / 2, 1.95 - at / 2) for at, pitch in enumerate([48, 55, 60, 64])]
    root = score(piece_of(strum + ringing, Part("Guitar", 25)))
    assert voice(root) == "C3+E3+G3+C4:2 C3:8 G3:8 C4:8 E4:8" and not voice(root, 2)


@pytest.mark.parametrize(("held", "voices"), [(79, ("G5:1", "C5:4")), (64, ("C5:4", "E4:1"))])
def test_a_held_note_has_its_own_voice_on_the_right_side(held, voices):
    exact = piece_of([(held, 0, 4), *line([1] * 4)])
    for root in (score(exact), score(played(exact, 0))):
        assert (voice(root, 1)[:4], voice(root, 2)[:4]) == voices
        assert set(texts(root, ".//note[voice='1']/stem")) == {"up"}


def test_the_hands_of_one_track_part_where_a_pianist_would_and_not_at_middle_c():
    right = [(pitch, beat, 1) for beat in range(4) for pitch in (59, 62, 67)]
    right += [(pitch + 12, 4 + at / 2, 0.5) for at, pitch in enumerate([67, 69, 71, 72] * 2)]
    left = [(43, 0, 4), *((pitch, 4, 4) for pitch in (55, 59, 62))]
    root = score(piece_of(right + left, PIANO))
    assert texts(root, ".//clef/sign") == ["G", "F"]
    assert voice(root).startswith("B3+D4+G4:4") and voice(root, 5) == "G2:1 | G3+B3+D4:1"


@pytest.mark.parametrize(
    ("names", "parts"),
    [
        (("Piano, right hand", "Piano, left hand"), ["Piano"]),
        (("RH", "LH"), ["Piano"]),
        (("Keys 1", "Keys 2"), ["Keys"]),
        (("Melody", "Accompaniment"), ["Melody", "Accompaniment"]),
    ],
)
def test_two_tracks_that_are_two_hands_share_a_grand_staff(names, parts):
    piece = Piece.of([72, 48], [0, 0], [2, 2], part=[0, 1], parts=[Part(name) for name in names])
    root = score(piece)
    assert texts(root, ".//part-name") == parts and texts(root, ".//clef/sign") == ["G", "F"]


def test_a_clef_suits_the_instrument_and_changes_only_for_a_passage():
    bass = score(piece_of(line([1] * 4, 33), Part("Bass", 33)))
    assert texts(bass, ".//clef/*") == ["F", "4", "-1"]
    cello = score(piece_of(line([1] * 32, [43] * 7 + [67] + [43] * 12 + [74] * 12), Part("Vc", 42)))
    changes = [
        bar.get("number") for bar in cello.iter("measure") if bar.find(".//clef") is not None
    ]
    assert changes == ["1", "6"] and texts(cello, ".//clef/sign") == ["F", "G"]


@pytest.mark.parametrize(("tonic", "fifths"), [(60, 0), (64, 4), (63, -3), (66, 6), (61, -5)])
def test_a_major_key_gets_its_signature_and_needs_no_accidental(tonic, fifths):
    root = score(piece_of(line([1] * 16, tonic + MAJOR)))
    assert texts(root, ".//key/*") == [str(fifths), "major"] and not texts(root, ".//accidental")


def test_a_minor_key_has_a_sharp_leading_note_that_is_marked_once_a_bar():
    root = score(piece_of(line([1] * 12, [62, 65, 69, 70, 61, 62, 61, 64, 62, 61, 60, 62])))
    assert texts(root, ".//key/*") == ["-1", "minor"] and "Bb4:4 | C#4:4" in voice(root)
    assert texts(root, ".//accidental") == ["sharp", "sharp", "natural"]


def test_a_chromatic_note_is_named_for_its_chord():
    chords = [(60, 64, 67), (64, 68, 71), (69, 72, 76), (67, 71, 74), (60, 64, 67), (65, 68, 72)]
    notes = [(key, 4 * bar, 4) for bar, keys in enumerate(chords + chords[:1]) for key in keys]
    written = voice(score(piece_of(notes)))
    assert "E4+G#4+B4" in written and "F4+Ab4+C5" in written


def test_a_song_that_moves_up_a_semitone_changes_its_signature_there():
    root = score(piece_of(line([1] * 96, np.r_[np.tile(60 + MAJOR, 3), np.tile(61 + MAJOR, 3)])))
    keys = {bar.get("number"): bar.findtext(".//fifths") for bar in root.iter("measure")}
    assert {bar: key for bar, key in keys.items() if key} == {"1": "0", "13": "-5"}


@pytest.mark.parametrize(("stated", "written"), [(-6, "-6"), (0, "6"), (100, "6")])
def test_the_files_key_signature_stands_only_if_the_notes_fit_it(stated, written):
    file, _ = open_midi(with_metas(band_bytes(1), (0, 0, 0x59, bytes([stated % 256, 0]))))
    piece = piece_of(line([1] * 16, 66 + MAJOR))
    assert texts(fromstring(to_musicxml(piece, written_bars(piece), file)), ".//fifths") == [
        written
    ]


def test_a_pickup_is_bar_0_and_metres_change_where_they_do():
    metres = [(0, 1, 4), (1, 3, 4), (4, 6, 8), (7, 4, 4), (9, 4, 4)]
    root = score(piece_of(line([1, 3, 3, 2, 4]), metres=metres))
    assert voice(root) == "C5:4 | C5:2. | C5:2. | C5:2 | C5:1"
    assert root.find(".//measure").attrib == {"number": "0", "implicit": "yes"}
    assert ["/".join(texts(time, "*")) for time in root.iter("time")] == [
        "3/4",
        "6/8",
        "2/4",
        "4/4",
    ]


def test_drums_have_a_percussion_staff_with_the_usual_places_and_no_ties():
    hits = [(42, at / 2, 0.1) for at in range(8)] + [(36, 0, 3), (38, 1, 0.1), (49, 3.5, 4)]
    root = score(piece_of(hits, KIT))
    assert texts(root, ".//clef/sign") == ["percussion"] and not texts(root, ".//key")
    symbols = {(*texts(n, "unpitched/*"), n.findtext("notehead")) for n in root.iter("note")}
    assert symbols == {("F", "4", "normal"), ("C", "5", "normal"), ("G", "5", "x"), ("A", "5", "x")}
    assert set(texts(root, ".//type")) == {"eighth"} and not texts(root, ".//tie")


@pytest.mark.parametrize(
    "path",
    [
        *(CASES / "valid" / f"{name}.mid" for name in ("band", "triplets", "metre_change")),
        *(CASES / "valid" / f"{name}.mid" for name in ("drums_only", "pickup_eighth", "pedal")),
        *(SCORES / f"{name}.musicxml" for name in ("grace", "drum_kit", "dc_piano", "pedal")),
        SAVED / "two_ports.mid",
    ],
    ids=lambda path: path.name,
)
def test_a_score_is_read_back_with_the_same_pitches_onsets_and_instruments(path):
    piece, back = read_midi(path), notes_of(read_musicxml(score_of_file(path)))
    assert onsets(back) == onsets(piece)
    assert Counter(back.instrument.tolist()) == Counter(piece.instrument.tolist())


def test_a_pedal_is_a_mark_that_holds_the_same_notes():
    piece = read_midi(SCORES / "pedal.musicxml")
    back = notes_of(read_musicxml(to_musicxml(piece)))
    assert (piece.release > piece.end).any() and back.release == pytest.approx(piece.release)


def test_a_scores_chord_symbols_are_kept():
    degree = b"<degree><degree-value>%d</degree-value><degree-alter>%d</degree-alter><degree-type>%b</degree-type></degree>"  # noqa: E501
    altered = b"</kind>" + degree % (5, 1, b"alter") + degree % (9, -1, b"add")
    source = (SCORES / "chord_symbols.musicxml").read_bytes().replace(b"</kind>", altered, 1)
    file = read_musicxml(source)
    symbols = chord_symbols(read_musicxml(to_musicxml(notes_of(file), file=file)))
    assert symbols == chord_symbols(file) and {1, 8} < set(symbols[0].intervals)


def test_tempo_and_dynamics_are_marked_where_they_change_for_long():
    piece = read_midi(with_metas(band_bytes(16), (8 * 1440, 0, 0x51, (400_000).to_bytes(3))))
    velocity = np.where(piece.start < 14.3, 50, 96) + np.arange(len(piece)) % 9
    root = score(replace(piece, velocity=velocity))
    assert texts(root, ".//per-minute") == ["100", "150"]
    assert [mark.tag for mark in root.iterfind("part[1]//dynamics/*")] == ["p", "f"]


def test_music21_reads_the_same_notes_from_a_zipped_score(tmp_path):
    from music21 import converter

    piece = read_midi(data := band_bytes(2))
    Composition(data, 0, 0, "band", piece).write(path := tmp_path / "band.MXL")
    first = ZipFile(io.BytesIO(path.read_bytes())).infolist()[0]
    assert (first.filename, first.compress_type) == ("mimetype", ZIP_STORED)
    notes = converter.parse(path.rename(tmp_path / "band.mxl"), forceSource=True).flatten().notes
    found = [(round(0.6 * note.offset, 3), key.midi) for note in notes for key in note.pitches]
    assert sorted(found) == onsets(piece.pitched()) and len(notes) == len(piece)


def test_a_name_is_text_and_a_huge_piece_is_refused():
    assert texts(score(piece_of(line([4]), Part("<a> & 曲"))), ".//part-name") == ["<a> & 曲"]
    with pytest.raises(MusicTransformerError, match="too large for a score"):
        to_musicxml(Piece.of(np.full(100_001, 60), *np.ones((2, 100_001))))


_TIMES = st.floats(0, 12) | st.integers(0, 144).map(lambda step: step / 12)
_METRES = st.tuples(_TIMES, st.integers(1, 13), st.sampled_from([1, 2, 4, 8, 16, 32, 64]))


@settings(max_examples=100)
@given(
    st.lists(st.tuples(st.integers(1, 127), _TIMES, _TIMES), min_size=1, max_size=25),
    st.lists(_METRES, max_size=3).map(sorted),
    st.sampled_from([FLUTE, PIANO, KIT]),
)
def test_any_notes_give_full_bars_of_true_values_and_keep_their_pitches(notes, metres, part):
    piece = piece_of(notes, part, metres)
    written = to_musicxml(piece, written_bars(piece))
    for measure in fromstring(written).iter("measure"):
        lengths = Counter()
        for note in measure.iterfind("note[duration]"):
            ticks = int(note.findtext("duration"))
            lengths[note.findtext("voice")] += ticks * (note.find("chord") is None)
            if value := TYPES.get(note.findtext("type")):
                dotted, in_tuplet = (
                    note.find(tag) is not None for tag in ("dot", "time-modification")
                )
                assert ticks == pytest.approx(96 / value * 1.5**dotted / 1.5**in_tuplet)
        assert len(set(lengths.values())) == 1
    for tag in (b"tie", b"tuplet"):
        assert written.count(b'<%b type="start"' % tag) == written.count(b'<%b type="stop"' % tag)
    events = read_musicxml(written).events
    raised = piece.pitch + 12 * ((piece.pitch < 12) & ~piece.is_drum)
    assert set(events["a"][events["status"] >> 4 == 9]) == set(raised)
