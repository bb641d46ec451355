"""Each kind of guidance, on untrained models: whatever shows here is the guidance's doing."""

import numpy as np
import pytest
from making import GIVEN, band_bytes, midi_bytes, note, untrained

from music_transformer import (
    BandTokenizer,
    Composer,
    PerformanceTokenizer,
    Piece,
    Sampling,
    read_midi,
)
from music_transformer.generation import plans
from music_transformer.generation.performance.anchor import Anchor
from music_transformer.tokens.performance.codec import OFFS, SHIFT, SHIFTS

NO_ANCHOR = Sampling(anchor=0)


@pytest.fixture(scope="module")
def partner():
    return Composer(untrained(tokenizer=GIVEN), engine="torch")


def line(pitches, milliseconds):
    onsets = range(0, len(pitches) * milliseconds, milliseconds)
    notes = (note(p, at, at + milliseconds) for p, at in zip(pitches, onsets, strict=True))
    return midi_bytes(*(event for events in notes for event in events))


def new_notes(results, column):
    return np.concatenate([getattr(result.piece, column)[result.is_new] for result in results])


def guided(task, ids, logits, sampling=NO_ANCHOR):
    """The logits after all of a task's guidance, once its prompt and `ids` have been read."""
    state = task.state.select(np.zeros(1, int))
    state.skip(np.append(task.prompt, ids).astype(int)[None])
    for guidance in task.guidance:
        logits = guidance.apply(logits, state.snapshots(), sampling)
    return logits[0]


def test_the_anchor_keeps_a_continuation_to_the_primers_keys(novice):
    keys = [60, 62, 64, 67, 69]
    primer = line(keys * 40, 130)

    def share_on_those_keys(**sampling):
        results = novice.variations(primer, 4, 15, seed=0, **sampling)
        return np.isin(new_notes(results, "pitch"), keys).mean()

    assert share_on_those_keys(anchor=3) > 3 * share_on_those_keys(anchor=0)


def test_the_anchor_pulls_back_only_the_row_that_strays():
    held, dry = [48, 52, 300, 176, 180], [85, 258, 213, 90, 218]
    anchor = Anchor(np.tile(held, 300)).select(np.zeros(2, int))
    for tokens in zip(held * 60, dry * 60, strict=True):
        anchor.observe(np.array(tokens))
        steady, strayed = anchor.apply(np.zeros((2, 390)), [], Sampling(anchor=1))
    assert abs(steady).max() < 0.02
    assert strayed[held[:3]].min() > 0.5
    assert strayed[[85, 90, 258]].max() < -0.5
    assert strayed[OFFS].max() < -0.2  # fewer keys are down than there were


@pytest.mark.parametrize("job", ["continue", "infill", "accompany"])
def test_new_notes_keep_to_a_quantised_songs_grid(partner, job):
    song = line([60, 64, 67, 72, 57, 60, 64, 69] * 6, 334)
    results = {
        "continue": lambda: partner.variations(song, 4, 10, seed=0),
        "infill": lambda: partner.infills(song, 6, 14, 4, seed=0),
        "accompany": lambda: partner.accompaniments(song, 4, seed=0),
    }[job]()
    lines = new_notes(results, "start") / 0.167
    assert len(lines) > 16
    assert np.mean(abs(lines - lines.round()) < 1e-6) > 0.6  # by chance, 0.3


def test_near_misses_of_a_line_give_it_their_probability_and_nothing_else_changes():
    start = 0.25 * np.arange(16)
    primer = Piece.of(60 + np.arange(16) % 5 * 2, start, start + 0.1)
    task = plans.continuation(PerformanceTokenizer(), primer, 4, 10)
    logits = np.full((1, 390), -50.0)
    logits[0, SHIFT - 1 + np.array([11, 23, 26, 52])] = np.log([0.1, 0.2, 0.3, 0.4])

    after = guided(task, [SHIFT + 14], logits)  # that shift goes from the last release to the join
    shifts = np.exp(after[SHIFTS]).round(6)
    assert {i + 1: shifts[i] for i in np.flatnonzero(shifts)} == {11: 0.1, 25: 0.5, 50: 0.4}
    assert np.array_equal(np.delete(after, SHIFTS), np.delete(logits[0], SHIFTS))


def test_an_accompaniment_favours_the_melodys_pitch_class_over_the_semitones_beside_it(partner):
    results = partner.accompaniments(line([74] * 40, 500), 8, seed=0, anchor=0)
    count = np.bincount(new_notes(results, "pitch") % 12, minlength=12)
    assert count[2] > count[1] + count[3]


def lead_sheet(*symbols):
    """Eight seconds of one note, a G, under each chord symbol."""
    opening = "<attributes><divisions>1</divisions></attributes>"
    whole = "<note><pitch><step>G</step><octave>5</octave></pitch><duration>4</duration></note>"
    bars = [start + whole for symbol in symbols for start in (symbol, "", "", "")]
    bars[0] = opening + bars[0]
    measures = "".join(f'<measure number="{i}">{bar}</measure>' for i, bar in enumerate(bars, 1))
    parts = '<part-list><score-part id="P"><part-name>Tune</part-name></score-part></part-list>'
    return f'<score-partwise>{parts}<part id="P">{measures}</part></score-partwise>'


def symbol(root, kind, bass=None):
    slash = f"<bass><bass-step>{bass}</bass-step></bass>" if bass else ""
    return (
        f"<harmony><root><root-step>{root}</root-step></root><kind>{kind}</kind>{slash}</harmony>"
    )


def test_an_accompaniment_follows_a_scores_chord_symbols_and_their_bass(partner, tmp_path):
    score = tmp_path / "tune.musicxml"
    score.write_text(
        lead_sheet(symbol("D", "minor"), symbol("E", "major", "B"), symbol("C", "none"))
    )
    results = partner.accompaniments(score, 12, seed=0, anchor=0)
    pitch, chord = new_notes(results, "pitch"), (new_notes(results, "start") + 0.05) // 8
    assert np.isin(pitch[chord == 0] % 12, [2, 5, 9]).mean() > 0.7
    assert np.isin(pitch[chord == 1] % 12, [4, 8, 11]).mean() > 0.7
    assert np.mean(pitch[(chord == 1) & (pitch < 48)] % 12 == 11) > 0.55
    assert np.isin(pitch[chord == 2] % 12, [4, 8, 11, 0]).mean() < 0.5  # "N.C." ends the last chord


def test_a_part_that_has_rested_for_over_a_bar_is_recalled():
    tokenizer, primer = BandTokenizer("tsd"), read_midi(band_bytes())
    task = plans.continuation(tokenizer, primer, primer.duration, 10)
    id_of = tokenizer.names.index
    bass_note = ["program: 33", "pitch: 40", "velocity: 79", "length: 24"]
    bass_alone = [id_of(name) for name in ["shift: 24", *bass_note] * 12]

    bias = guided(task, bass_alone, np.zeros((1, len(tokenizer.names))))
    recalled = {tokenizer.names[i]: bias[i] for i in np.flatnonzero(bias)}
    assert recalled == {"program: -1": 6, "program: 73": 6}
