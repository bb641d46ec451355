import pytest

from music_transformer import MusicTransformerError
from music_transformer.theory.chord_symbols import read_chord, read_key, read_progression
from music_transformer.theory.chords import chord_name


@pytest.mark.parametrize(
    ("typed", "read"),
    {
        "C Cmaj CM Cmajor C6 C6/9 Cadd9 C(add2) C5 Csus2 c": "C",
        "Am Amin Ami A- Aminor am Am6 Am(maj7) Amadd9": "Am",
        "G7 G9 G13 G7(b9) G7#9": "G7",
        "Fmaj7 FM7 FΔ FΔ7 FMaj7 Fma7 Fmaj9 F^7": "Fmaj7",
        "Dm7 D-7 Dmin7 Dm9 Dm11": "Dm7",
        "Bdim B° Bo B°7 Bdim7 Bø Bø7 Bm7b5 Bm7(b5)": "Bdim",
        "Esus Esus4 E7sus4 E7sus": "Esus4",
        "C+ Caug C+7 Caug7 C7#5 C7alt": "Caug",
        "Bb bb A#": "Bb",
        "G7/B G7/b G7/Cb": "G7/B",
    }.items(),
)
def test_a_symbol_is_read_however_it_is_spelt(typed, read):
    assert {each: chord_name(*read_chord(each)) for each in typed.split()} == dict.fromkeys(
        typed.split(), read
    )


@pytest.mark.parametrize(
    ("text", "bars"),
    [
        ("Am F | C | G7/B", "Am F|C|G7/B"),
        ("Am F C G", "Am|F|C|G"),
        ("Am - F - C", "Am|F|C"),
        ("Am, F, C7(b9,#11)", "Am|F|C7"),
        ("|: B♭ / / F♯m :| % |", "Bb Bb Bb F#m|Bb Bb Bb F#m"),
        ("C | N.C.", "C|-"),
    ],
)
def test_a_progression_has_the_bars_that_were_typed(text, bars):
    read = read_progression(text)
    assert "|".join(" ".join(chord_name(*c) if c else "-" for c in bar) for bar in read) == bars


@pytest.mark.parametrize("text", ["", "|", "H", "Cfoo", "C/7", "% C", "N.C.", "C(", 7])
def test_what_is_no_chord_is_refused(text):
    with pytest.raises(MusicTransformerError, match="chord"):
        read_progression(text)


def test_a_key_is_read_however_it_is_spelt():
    typed = ["D minor", "dm", "Bb", "b minor", "B flat major", "F♯m", "e-flat min", "CM"]
    names = ["D minor"] * 2 + ["Bb major", "B minor", "Bb major", "F# minor", "Eb minor", "C major"]
    assert [read_key(text).name for text in typed] == names
