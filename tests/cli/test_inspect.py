import json

import numpy as np
import pytest
from making import ROOT, SCORE, band_bytes, command, midi_bytes, note

PRIMER = ROOT / "data" / "primer.mid"


@pytest.fixture
def shown(tmp_path, capsys):
    def show(source, *options):
        if isinstance(source, bytes):
            (tmp_path / "song.mid").write_bytes(source)
            source = tmp_path / "song.mid"
        assert command("inspect", source, *options) == 0
        text = capsys.readouterr().out
        return json.loads(text) if "--json" in options else text

    return show


def free_playing():
    rng = np.random.default_rng(0)
    starts = np.cumsum(rng.integers(40, 500, 200))
    return midi_bytes(*(e for at in starts for e in note(rng.integers(40, 90), at, at + 30)))


def test_json_has_the_parts_and_the_second_at_which_each_bar_begins(shown):
    facts = shown(band_bytes(8), "--json")
    assert [(part["number"], part["notes"]) for part in facts["parts"]] == [
        (1, 24),
        (2, 24),
        (3, 24),
    ]
    assert [part["drums"] for part in facts["parts"]] == [False, False, True]
    assert (facts["metre"], facts["tempo"], facts["bars_from"]) == ("3/4", 100, "file")
    assert facts["bars"] == pytest.approx(1.8 * np.arange(8))
    assert len(facts["chords"]) == len(facts["metres"]) == 8


def test_the_text_names_the_key_the_chords_and_the_source_of_the_bar_lines(shown):
    text = shown(PRIMER)
    assert "Key    F major\nMetre  4/4\nTempo  100 quarter notes a minute\n" in text
    assert "Bars   8; the bar lines are the file's own" in text
    assert "    1     0.0 s  F |" in text and "    5     9.6 s  " in text


def test_metre_and_tempo_overrule_the_file(shown):
    facts = shown(PRIMER, "--json", "--metre", "3/4", "--tempo", "200")
    assert (facts["metre"], facts["tempo"], facts["bars_from"]) == ("3/4", 200, "given")
    assert np.diff(facts["bars"])[1:] == pytest.approx(0.9, abs=1e-3)


def test_free_playing_has_a_key_but_no_bars(shown):
    facts = shown(free_playing(), "--json")
    assert facts["key"] and (facts["bars"], facts["metre"], facts["tempo"]) == ([], None, None)
    assert facts.keys() == shown(PRIMER, "--json").keys()
    assert "no steady pulse" in shown(free_playing())


def test_drums_alone_have_no_key(shown):
    drums = midi_bytes(*(e for i in range(16) for e in note(36, 500 * i, 500 * i + 50, channel=9)))
    assert shown(drums, "--json")["key"] is None and "only drums" in shown(drums)


@pytest.mark.parametrize("option", [("--metre", "waltz"), ("--tempo", "0"), ("--tempo", "nan")])
def test_a_bad_value_is_refused(option, capsys):
    assert command("inspect", PRIMER, *option) == 1
    assert capsys.readouterr().err.startswith(f"error: {option[0][2:]} cannot be")


def test_chords_are_spelt_in_the_key(shown):
    chords = [57, 61, 64], [49, 64, 68], [50, 66, 69], [52, 68, 71]
    notes = [note(p, 2000 * bar, 2000 * bar + 1900) for bar in range(4) for p in chords[bar]]
    facts = shown(midi_bytes(*(event for pair in notes for event in pair)), "--json")
    assert facts["chords"] == [["A"], ["C#m"], ["D"], ["E"]]


def test_a_scores_own_chord_symbols_are_shown_as_they_sound(shown, tmp_path):
    (tmp_path / "clarinet.musicxml").write_text(SCORE)
    assert shown(tmp_path / "clarinet.musicxml", "--json")["chords"] == [["Bb"]] * 4
