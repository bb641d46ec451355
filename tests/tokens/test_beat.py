import numpy as np
import pytest
from making import ROOT, midi_bytes, note

from music_transformer import Composer, PerformanceTokenizer, Piece, read_midi
from music_transformer.tokens.beat import Beat
from music_transformer.tokens.performance_events import SHIFTS


def played(starts):
    return Piece.of(60 + np.arange(len(starts)) % 5 * 2, starts, np.add(starts, 0.1))


@pytest.mark.parametrize(
    ("gap", "pulse"), [(0.25, 0.125), (0.75, 0.125), (1 / 6, 1 / 6), (30 / 119.8, 15 / 119.8)]
)
def test_the_grid_is_the_files_own_if_the_notes_keep_to_it_and_else_theirs(gap, pulse):
    beat = Beat.of(piece := played(0.3 + gap * np.arange(128)))
    assert beat.pulse == pytest.approx(pulse) and beat.share_on(piece) == 1


def test_free_playing_and_a_few_notes_have_no_grid():
    assert Beat.of(read_midi(ROOT / "data" / "primer.mid")) is None
    assert Beat.of(played([0, 0.5, 1])) is None and Beat.of(played([])) is None


def test_steering_moves_near_misses_onto_the_lines_in_use_and_loses_no_time():
    tokenizer = PerformanceTokenizer()
    take, state = tokenizer.take(played(0.25 * np.arange(16)), 4, 10), tokenizer.state()
    state.skip(np.append(take.prompt, 256 + 14)[None])  # from the last release to the join
    logits = np.full((1, 390), -50.0)
    logits[0, 255 + np.array([11, 23, 26, 52])] = np.log([0.1, 0.2, 0.3, 0.4])
    steered = take.steer(logits, state)
    found = np.exp(steered[0, SHIFTS]).round(6)
    assert {i + 1: found[i] for i in np.flatnonzero(found)} == {11: 0.1, 25: 0.5, 50: 0.4}
    assert np.array_equal(np.delete(steered, SHIFTS, 1), np.delete(logits, SHIFTS, 1))


def test_the_bundled_models_stay_on_a_quantised_songs_grid():
    line = [60, 64, 67, 72, 57, 60, 64, 69, 53, 57, 60, 65, 55, 59, 62, 67] * 3
    song = midi_bytes(*(e for i, p in enumerate(line) for e in note(p, 334 * i, 334 * i + 334)))
    composer = Composer.load("piano")
    for results in (
        composer.variations(song, 4, 10, seed=0),
        composer.infills(song, 5, 11, 4, seed=0),
        composer.accompaniments(song, 4, seed=0),
    ):
        lines = np.concatenate([r.piece.start[r.is_new] for r in results]) / 0.167
        assert len(lines) > 16 and np.mean(abs(lines - lines.round()) < 1e-6) > 0.8
