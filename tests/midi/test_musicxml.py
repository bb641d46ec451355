import io
import re
import struct
import tracemalloc
from pathlib import Path
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_LZMA, ZipFile

import numpy as np
import pytest

from music_transformer import MusicTransformerError, read_midi
from music_transformer.midi.events import MidiFile
from music_transformer.midi.musicxml import chord_symbols, read_musicxml
from music_transformer.midi.reading import notes_of
from music_transformer.theory.bars import find_bars

SAVED = Path(__file__).with_name("scores")
TIME = "<time><beats>{}</beats><beat-type>{}</beat-type></time>"
OPEN = '<barline location="left"><repeat direction="forward"/></barline>'
CLOSE = '<barline><repeat direction="backward"/></barline>'
EARLIER = '<offset sound="yes">-1</offset></direction>'
TIE, TIED = '<tie type="start"/>', '<tie type="stop"/>'


def note(name, quarters=4, more=""):
    """A note such as "C" or "C5"."""
    pitch = f"<pitch><step>{name[0]}</step><octave>{name[1:] or 4}</octave></pitch>"
    return f"<note>{pitch}<duration>{quarters}</duration>{more}</note>"


def direction(content, sound=""):
    return f"<direction><direction-type>{content}</direction-type>{sound}</direction>"


def words(text):
    return direction(f"<words>{text}</words>")


def dynamic(name):
    return direction(f"<dynamics><{name}/></dynamics>")


def ending(numbers, content):
    start = f'<barline location="left"><ending number="{numbers}" type="start"/></barline>'
    return f'{start}{content}<barline><ending number="{numbers}" type="stop"/></barline>'


def score(*measures, names=("Piano",), metre=(4, 4)):
    """Each of the named parts has the same measures."""
    attributes = f"<attributes><divisions>1</divisions>{TIME.format(*metre)}</attributes>"
    music = f"<measure>{attributes}" + "</measure><measure>".join(measures) + "</measure>"
    listed = parts = ""
    for number, name in enumerate(names):
        listed += f'<score-part id="P{number}"><part-name>{name}</part-name></score-part>'
        parts += f'<part id="P{number}">{music}</part>'
    return f"<score-partwise><part-list>{listed}</part-list>{parts}</score-partwise>".encode()


def played(*measures, **options):
    return notes_of(read_musicxml(score(*measures, **options)))


def letters(piece):
    return "".join("C.D.EF.G.A.B"[pitch % 12] for pitch in piece.pitch)


def in_quarters(piece):
    start, end = (piece.tempo.quarters(times).round(2) for times in (piece.start, piece.end))
    return list(zip(piece.pitch.tolist(), start.tolist(), end.tolist(), strict=True))


def saved(name):
    return read_midi(SAVED / f"{name}.musicxml")


def zipped(data, method=ZIP_DEFLATED):
    with ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        archive.writestr("score.xml", data)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "notes"),
    [
        ("ds_with_endings", "CDEDFDG"),
        ("two_end_repeats", "CDCDEFEF"),
        ("repeat_never_closed", "CDE"),
        ("dc_piano", "CCDDEECCDD"),
        ("cue", "C"),
        ("notation_and_tab", "EGBE" * 4),
        ("chord_symbols", "CEGE" * 4),
    ],
)
def test_a_saved_score_plays_its_notes_in_order(name, notes):
    assert letters(saved(name)) == notes


C, D, E, F, G = map(note, "CDEFG")
CODA = direction("<coda/>")


@pytest.mark.parametrize(
    ("measures", "notes"),
    [
        ([C + CLOSE.replace("/>", ' times="3"/>'), D], "CCCD"),
        ([OPEN + C, OPEN + D + CLOSE, E + CLOSE], "CDDECDDE"),
        ([C + OPEN.replace("left", "right"), D + CLOSE], "CDD"),
        ([C, ending("1, 2", D + CLOSE), ending(3, E)], "CDCDCE"),
        ([C, ending(1, D + CLOSE), ending(2, E + CLOSE), ending(3, F)], "CDCECF"),
        ([C, ending(1, D), E + CLOSE, ending(2, F)], "CDECF"),
        ([C, ending(1, D + CLOSE), E], "CDCE"),
        ([C, ending(1, D), ending(2, E)], "CDE"),
        ([C, ending(1, D + CLOSE), ending(2, E), F + CLOSE], "CDCEFF"),
        ([C + CLOSE, D + words("Fine"), E + words("D.C. al Fine")], "CCDECD"),
        ([C + words("Fine"), OPEN + D + words("D.C. al Fine") + CLOSE], "CDDC"),
        ([C, ending(1, D + CLOSE), ending(2, E), F + words("Da Capo")], "CDCEFCEF"),
        ([C + CLOSE.replace("/>", ' after-jump="yes"/>'), D + words("D.C.")], "CCDCCD"),
        ([C, direction("<segno/>") + D + CODA, E + words("D.S. al Coda"), CODA + F], "CDEDF"),
        ([C + words("To Coda"), D + words("D.C."), CODA + OPEN + E + CLOSE], "CDCEE"),
        ([C + words("rall. al fine"), D + words("D.S.")], "CD"),
    ],
)
def test_repeats_and_jumps_are_followed(measures, notes):
    assert letters(played(*measures)) == notes


def test_a_grace_note_is_brief_and_leaves_the_beat_where_it_is():
    assert in_quarters(saved("grace"))[:2] == [(74, 0, 0.08), (72, 0.08, 1)]
    piece = played(note("C", 2) + note("D", 0, "<grace/>") + note("E", 2))
    assert in_quarters(piece) == [(60, 0, 1.92), (62, 1.92, 2), (64, 2, 4)]


def test_a_kit_has_its_drums_and_the_piano_is_not_one():
    piece = saved("drum_kit")
    assert set(piece.pitch[piece.is_drum]) == {36, 38, 42}
    assert letters(piece.pitched()) == "CEGE" * 4


def test_a_drum_without_a_key_goes_by_its_name_or_its_place():
    place = "<display-step>F</display-step><display-octave>4</display-octave>"
    hit = f"<note><unpitched>{place}</unpitched><duration>4</duration></note>"
    piece = played(hit, names=("Drum Set", "Triangle"))
    assert piece.pitch.tolist() == [36, 81] and piece.is_drum.all()


def test_a_pianos_hands_are_two_parts_with_one_pedal():
    piece = saved("dc_piano")
    assert [part.name for part in piece.parts] == ["Piano, right hand", "Piano, left hand"]
    assert piece.parts[0].channel == piece.parts[1].channel


def test_the_pedal_holds_each_bar_and_no_longer():
    assert saved("pedal").release.tolist() == pytest.approx([2] * 4 + [4] * 4)


def test_the_end_of_a_pedal_line_lifts_the_pedal_that_began_it():
    press, lift = (direction(f'<pedal type="{kind}"/>') for kind in ("sostenuto", "stop"))
    piece = played(note("C", 2) + press.replace("</direction>", EARLIER) + note("D", 2), lift + E)
    assert piece.release.tolist() == pytest.approx([2, 2, 4])


def test_a_part_without_a_program_goes_by_its_name():
    names = "Clarinet in Bb 2", "Violin II", "Alto", "Bass", "Part 1"
    assert [part.program for part in played(C, names=names).parts] == [71, 40, 52, 52, 0]


def test_a_large_score_has_no_drums_and_no_shared_channel():
    names = ["Flute"] * 10 + ["Oboe"] * 10
    piece = played(C, names=names)
    assert not piece.is_drum.any()
    assert len({(part.port, part.channel) for part in piece.parts}) == 20
    assert [part.program for part in piece.parts] == [73] * 10 + [68] * 10


def test_ties_join_notes_but_a_stray_one_holds_nothing():
    assert in_quarters(played(note("C", 4, TIE), note("C", 4, TIED))) == [(60, 0, 8)]
    assert in_quarters(played(note("C", 4, TIE), C)) == [(60, 0, 8)]
    assert letters(played(note("C", 4, TIE), D, note("C", 4, TIED))) == "CDC"


def test_tremolos_are_played_out():
    mark = '<notations><ornaments><tremolo type="{}">1</tremolo></ornaments></notations>'
    chord = note("C", 1) + note("E", 1, "<chord/>" + mark.format("single"))
    assert in_quarters(played(chord)) == [(60, 0, 0.5), (64, 0, 0.5), (60, 0.5, 1), (64, 0.5, 1)]
    pair = note("C", 1, mark.format("start")) + note("G", 1, mark.format("stop"))
    assert in_quarters(played(pair)) == [(60, 0, 0.5), (67, 0.5, 1), (60, 1, 1.5), (67, 1.5, 2)]


def test_dynamics_hold_hairpins_lead_to_the_next_and_a_sforzando_passes():
    crescendo = direction('<wedge type="crescendo"/>')
    bars = dynamic("p") + C, dynamic("sf") + C, crescendo + C, C, dynamic("f") + C
    assert played(*bars).velocity.tolist() == [49, 105, 49, 72, 96]


def test_a_repeat_goes_back_to_the_tempo_and_dynamics_of_its_start():
    dotted = "<beat-unit>quarter</beat-unit><beat-unit-dot/><per-minute>c. 40</per-minute>"
    slower = direction("<words>rit.</words>", '<sound tempo="30" dynamics="50"/>')
    piece = played(direction(f"<metronome>{dotted}</metronome>") + C, OPEN + D, slower + E + CLOSE)
    assert (piece.end - piece.start).tolist() == pytest.approx([4, 4, 8, 4, 8])
    assert piece.velocity.tolist() == [80, 80, 45, 80, 45]


@pytest.mark.parametrize(
    ("lengths", "metres"),
    [
        ([1, 4, 4], [(0, 4, 4), (1, 4, 4)]),  # a pickup
        ([4, 3, 1, 4], [(0, 4, 4)]),  # one bar, written in two pieces
        ([4, 5.5, 4], [(0, 4, 4), (4, 11, 8), (9.5, 4, 4)]),  # a cadenza
    ],
)
def test_time_signatures_give_the_scores_bar_lines(lengths, metres):
    piece = played(*(note("C", length) for length in lengths))
    assert [(round(2 * second, 3), *metre) for second, *metre in piece.metres] == metres


def test_a_scores_bar_lines_hold_whatever_its_rhythms_and_after_saving():
    sevens = "".join(note(name, 4 / 7) for name in "CDEFGAB")
    piece = read_midi(read_musicxml(score(*[sevens] * 8)).to_bytes())
    bars = find_bars(piece)
    assert bars.source == "file" and bars.starts.tolist() == list(range(0, 33, 4))


def test_chord_symbols_are_kept_with_their_repeats_through_saving():
    root = "<harmony><root><root-step>{}</root-step></root><kind>{}</kind>{}</harmony>"
    over_g = "<bass><bass-step>G</bass-step></bass>"
    flat_five = "<degree-value>5</degree-value><degree-alter>-1</degree-alter>"
    flat_five = f"<degree>{flat_five}<degree-type>alter</degree-type></degree>"
    first = root.format("A", "minor-seventh", over_g) + C
    second = note("D", 2) + root.format("D", "dominant", flat_five) + note("D", 2) + CLOSE
    file = MidiFile.from_bytes(read_musicxml(score(first, second)).to_bytes())
    symbols = chord_symbols(file)
    assert [symbol.second for symbol in symbols] == pytest.approx([0, 3, 4, 7])
    assert (symbols[2].root, symbols[2].kind, symbols[2].bass) == (9, "minor-seventh", 7)
    assert symbols[3].pitch_classes == {2, 6, 8, 0}


TUNE = score(C, D, names=["曲"])
TIMEWISE = f"""<score-timewise><part-list><score-part id="P"><part-name>曲</part-name></score-part>
</part-list><measure><part id="P">{C}</part></measure><measure><part id="P">{D}</part></measure>
</score-timewise>"""


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(b"\xef\xbb\xbf\n" + TUNE, id="byte order mark"),
        pytest.param(TUNE.decode().encode("utf-16"), id="UTF-16"),
        pytest.param(
            b'<?xml version="1.0" encoding="Shift_JIS"?>' + TUNE.decode().encode("shift_jis"),
            id="Shift JIS",
        ),
        pytest.param(TIMEWISE.encode(), id="timewise"),
        pytest.param(zipped(TUNE), id="deflate"),
        pytest.param(zipped(TUNE, ZIP_BZIP2), id="bzip2"),
        pytest.param(zipped(TUNE, ZIP_LZMA), id="LZMA"),
    ],
)
def test_a_score_is_the_same_however_it_is_saved(data):
    piece = notes_of(read_musicxml(data))
    assert in_quarters(piece) == [(60, 0, 4), (62, 4, 8)] and piece.parts[0].name == "曲"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ((SAVED / "repeat_a_million.musicxml").read_bytes(), "too long"),
        (score(note("C", 0.01) * 100 + CLOSE.replace("/>", ' times="9000"/>')), "too long"),
        (score(note("C", 10**30)), "too long"),
        (score(note("C", "long")), "not MusicXML"),
        (score(note("C", "inf")), "not MusicXML"),
        (score(note("H")), "no note is called"),
        (TUNE[:-30], "not MusicXML"),
        (b'<!DOCTYPE a [<!ENTITY b "c">]>' + TUNE, "entities"),
        (zipped(TUNE)[:-30], "damaged zip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_score_that_cannot_be_played_is_refused(data, cause):
    with pytest.raises(MusicTransformerError, match=cause):
        read_musicxml(data)


@pytest.mark.parametrize("method", [ZIP_DEFLATED, ZIP_BZIP2, ZIP_LZMA])
def test_a_zip_that_understates_its_size_is_not_unpacked(method):
    size = 20_000_000
    lying = zipped(bytes(size), method).replace(struct.pack("<I", size), struct.pack("<I", 999))
    tracemalloc.start()
    with pytest.raises(MusicTransformerError, match="damaged zip"):
        read_musicxml(lying)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 2


def test_a_score_with_any_value_spoilt_is_played_or_refused_in_a_line():
    random = np.random.default_rng(0)
    spoilers = b"", b"0", b"-1", b"1e300", b"nan", b"x", b"99999999999"
    outcomes = set()
    for path in sorted(SAVED.glob("[c-p]*.musicxml")):
        pieces = re.split(rb'(?<=[>"])([\w.]+)(?=[<"])', path.read_bytes())
        for _ in range(25):
            spoilt = list(pieces)
            spoilt[2 * random.integers(len(pieces) // 2) + 1] = spoilers[random.integers(7)]
            try:
                notes_of(read_musicxml(b"".join(spoilt)))
                outcomes.add("played")
            except MusicTransformerError as error:
                assert "\n" not in str(error)
                outcomes.add("refused")
    assert outcomes == {"played", "refused"}
