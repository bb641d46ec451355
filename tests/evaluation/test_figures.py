import numpy as np
import pytest
from making import CLEAN, GIVEN, TOLD, small_config, small_model

from music_transformer import PerformanceTokenizer, Piece, read_midi
from music_transformer.evaluation import report
from music_transformer.evaluation.copying import longest_copies
from music_transformer.evaluation.given import fit, infill_report, seam
from music_transformer.evaluation.loss import token_losses
from music_transformer.evaluation.statistics import describe, drift, faults
from music_transformer.midi.piece import chroma

RANDOM = np.random.default_rng(0).integers(40, 90, (3, 300))


def line(pitches, step=0.1, begin=0):
    start = begin + step * np.arange(len(pitches))
    return Piece.of(pitches, start, start + step)


def test_a_scale_is_described():
    found = describe(line([62, 64, 66, 67, 69, 71, 73, 74], 0.5), 4)
    assert (found["in_scale"], found["notes_a_second"], found["polyphony"]) == (1, 2, 1)
    assert found["pitch_class_entropy"] == 2.75 and found["velocity_spread"] == 0


def test_drift_is_in_key_density_and_register():
    found = drift(line([60, 64]), line([72, 72, 77, 79]))
    assert found == {"key_drift": 0.5, "density_drift": 1, "register_drift": 13}


@pytest.mark.parametrize(
    ("piece", "wanted"),
    [
        (line(RANDOM[0]), (0, 0)),
        (line([*RANDOM[0, :170], *np.tile(RANDOM[1, :13], 10)]), (0, 1)),
        (line(60 + RANDOM[0] % 3), (0, 1)),
        (line(RANDOM[0, :190]), (1, 0)),
    ],
)
def test_silence_and_loops_are_found(piece, wanted):
    assert tuple(faults(piece, 0, 30).values()) == wanted


def test_a_copy_is_found_in_any_key_and_tempo_but_a_trill_is_none():
    corpus = [line(RANDOM[0]), line([*RANDOM[1], *[60, 62] * 40])]
    copied = line([*RANDOM[2, :50], 1, *RANDOM[1, 100:137] + 4, 1, *RANDOM[0, :20]], 0.3)
    samples = [line(RANDOM[2]), copied, line([60, 62] * 40), line([60])]
    assert longest_copies(samples, corpus) == [0, 37, 0, 0]


def test_chroma_counts_the_seconds_in_each_frame():
    found = chroma(Piece.of([60, 72, 61], [0.25, 0.5, 0.9], [1.25, 0.75, 2]), np.array([0, 0.5, 1]))
    np.testing.assert_allclose(found[:, :3], [[0.25, 0, 0], [0.75, 0.1, 0]])


def test_fit_and_seam_tell_doubling_and_a_jump():
    melody = line([60, 62, 64, 65], 0.5)
    doubled = fit(melody, melody.transposed(-12))
    assert list(doubled.values()) == [1, 2, 0, 1] and fit(melody, line([61]))["harmonic_fit"] == 0
    assert list(seam(melody, line([88, 89], 0.5, 2), 2).values()) == pytest.approx([1, 25.75, 0])


def test_segments_score_each_token_once_and_hear_nothing_before_them(monkeypatch):
    monkeypatch.setattr(report, "SEGMENT", 100)
    config, piece = small_config({"echo": True}), read_midi(CLEAN)
    model, ids = small_model(config), PerformanceTokenizer().encode(piece)
    whole, parts = (
        report.loss_report(model, config, [ids], separate) for separate in (False, True)
    )
    assert whole["tokens"] == parts["tokens"] == len(ids) and whole["nll"] != parts["nll"]
    other = ids.copy()
    other[0] += 5  # the first velocity, which only attention or an echo could bring back
    losses = [[token_losses(model, w) for w in report.segments(config, i)] for i in (ids, other)]
    assert losses[0][0][5] != losses[1][0][5] and np.array_equal(losses[0][1], losses[1][1])


def test_rewritten_spans_are_judged_with_the_models_own_features():
    config = small_config(GIVEN | TOLD)
    tokenizers = []

    def write(task):
        tokenizers.append(task.state.config)
        return line([60, 64], begin=5)

    table = infill_report(small_model(config), config, [line(RANDOM[0])], write)
    assert set(tokenizers) == {config.tokenizer} and table["seeing ahead"]["cases"] == 3
