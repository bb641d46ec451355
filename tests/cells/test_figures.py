import json

import numpy as np
import pytest
from making import command
from songs import BASS, KEYS, TUNE, pop_bytes, pop_notes, song_bytes

from music_transformer import read_midi
from music_transformer.evaluation.cells import measures
from music_transformer.evaluation.cells.classifier import statistics, told_apart
from music_transformer.evaluation.cells.lasting import late_figures
from music_transformer.evaluation.cells.loss import on_twelfths
from music_transformer.evaluation.cells.report import TASKS
from music_transformer.tokens.cells.codec import song_of


def song(notes):
    return song_of(read_midi(song_bytes(notes)))


def test_the_classifier_is_at_chance_unless_the_pairs_differ():
    random = np.random.default_rng(0)

    def figures(shift):
        return [dict(enumerate(row)) for row in random.normal([shift] + [0] * 19, 1, (200, 20))]

    assert told_apart(figures(0), figures(0)) == pytest.approx(0.5, abs=0.08)
    assert told_apart(figures(2), figures(0)) > 0.85


def test_clashes_count_eighths_with_a_semitone_in_any_octave():
    notes = pop_notes(1, [KEYS]) + [(TUNE, 0, 1, 73), (TUNE, 1, 3, 76)]
    assert measures.clashes(song(notes)) == 2 / 8


def test_statistics_say_how_new_bars_stand_to_the_old():
    figures = statistics(song(pop_notes(8, [BASS]) + pop_notes(4, [TUNE], first_bar=4)), 4, 8)
    assert figures["repeated_cells"] == 0.5 and figures["parts_that_enter"] == 1
    assert figures["same_notes"] == pytest.approx(2 / 3)


def test_a_long_continuation_shows_when_it_is_stuck_or_has_frayed():
    going_round = late_figures(song(pop_notes(72, [BASS, KEYS])), 8)
    assert going_round["roots"] == 4 and going_round["repeated_cells"] == 1
    assert going_round["stuck_on_a_root"] == going_round["out_of_range"] == 0

    one_bar = [n for bar in range(60, 72) for n in pop_notes(1, [BASS, KEYS], first_bar=bar)]
    stuck = late_figures(song(pop_notes(60, [BASS, KEYS]) + one_bar), 8)
    assert stuck["stuck_on_a_root"] == 1

    risen = pop_notes(16, [BASS], first_bar=56, moved=24)
    assert late_figures(song(pop_notes(56, [BASS]) + risen), 8)["out_of_range"] == 0.5


def test_the_plain_grid_rounds_to_twelfths_and_takes_only_common_time():
    notes = pop_notes(4, [BASS]) + [(TUNE, 1 + step / 12 + 0.01, 0.05, 80) for step in range(12)]
    plain = on_twelfths(read_midi(song_bytes(notes + pop_notes(16, [KEYS]))))
    assert plain.notes["slot"][plain.notes["pitch"] == 80].tolist() == list(range(12, 24))
    assert on_twelfths(read_midi(pop_bytes(4, beats=3))) is None


def test_evaluate_gives_a_table_for_each_task(tmp_path, capsys):
    (tmp_path / "song.mid").write_bytes(pop_bytes(97))
    options = "--checkpoint band --twelfths --samples 1 --tasks all --json"
    assert command("evaluate", "--data", tmp_path, *options.split()) == 0
    report = json.loads(capsys.readouterr().out)
    assert set(TASKS) - set(report) == {"continuation"}
    assert report["twelfths"]["placing_bits"] == pytest.approx(report["placing_bits"], abs=1e-4)
    assert 0.2 < report["placing_bits"] < report["bits_per_note"] < 2
    assert report["samples"]["again"]["repeated_cells"] == 1
    assert report["long"]["real"]["roots"] == 4 and report["long"]["model"]["pieces"] == 1
    assert report["bass"]["root"]["same_first_note"] == report["drums"]["rock beat"]["f1"] == 1
    assert report["ending"]["model"]["rests_on_tonic"] == 1
