"""What the bundled models have learnt.

They write with no guidance, and each mark that they pass is one that an untrained model misses.
"""

from dataclasses import replace

import numpy as np
import pytest
from making import GIVEN, TOLD, small_config

from music_transformer import Composer, Piece
from music_transformer.checkpoint import Checkpoint
from music_transformer.evaluation.given import fit
from music_transformer.evaluation.loss import excerpt, log_probs
from music_transformer.generation import plans
from music_transformer.generation.performance import tasks
from music_transformer.networks import new_network
from music_transformer.tokens.performance.attributes import Attributes
from music_transformer.tokens.performance.codec import LEVELS, VELOCITIES

E_MAJOR = [4, 6, 8, 9, 11, 1, 3]
ARPEGGIOS = [52, 59, 64, 68, 49, 56, 61, 64, 45, 52, 57, 61, 47, 54, 59, 63] * 3  # in E major
TUNE = [76, 76, 77, 79, 79, 77, 76, 74, 72, 72, 74, 76, 76, 74, 74, 74]  # in C major


def line(pitches, seconds, begin=0):
    start = begin + seconds * np.arange(len(pitches))
    return Piece.of(pitches, start, start + seconds)


def unguided(composer, task, count=4):
    rows = composer.session(seed=0).write(replace(task, guidance=[]), count)
    return [task.notes(ids) for ids in rows]


def share_in(scale, pieces):
    return np.isin(np.concatenate([piece.pitch for piece in pieces]) % 12, scale).mean()


def stays_in_the_primers_key(composer):
    primer = line(ARPEGGIOS, 0.3)
    task = plans.continuation(composer.tokenizer, primer, primer.duration, 5)
    return share_in(E_MAJOR, unguided(composer, task))


def expects_the_loudness_that_it_is_told(composer):
    """How many levels louder it expects the same notes when told loud than when told soft."""
    passage = line(ARPEGGIOS, 0.3)
    touch = np.random.default_rng(0).integers(-12, 12, len(passage))
    ids = composer.tokenizer.encode(replace(passage, velocity=64 + touch))

    def expected_level(velocity):
        told = Attributes.like(replace(passage, velocity=velocity + touch), begin=0)
        walk = excerpt(composer.config, ids, state=composer.tokenizer.state(attributes=told))
        ((scores, targets),) = log_probs(composer.model, walk)
        is_velocity = (targets >= VELOCITIES.start) & (targets < VELOCITIES.stop)
        return (scores[is_velocity, VELOCITIES].softmax(-1).numpy() @ np.arange(LEVELS)).mean()

    return expected_level(90) - expected_level(40)


def finds_the_key_beyond_a_gap(composer):
    after = line(ARPEGGIOS, 0.3, begin=5)
    task = tasks.infill(composer.tokenizer, after[:0], 0, 5, after)
    return share_in(E_MAJOR, unguided(composer, task))


def suits_its_own_melody(composer):
    """Better than the same a semitone away. Both get a turn, which cancels any favourite key."""
    melodies = line(TUNE, 0.5), line(TUNE, 0.5).transposed(1)
    gains = []
    for own, other in (melodies, melodies[::-1]):
        for new in unguided(composer, tasks.accompaniment(composer.tokenizer, own), count=2):
            gains.append(fit(own, new)["harmonic_fit"] - fit(other, new)["harmonic_fit"])
    return np.mean(gains)


def keeps_its_melodys_pulse(composer):
    """The share of its onsets on sixteenths. Those within 25 ms of one are moved there anyway."""
    melody = line(TUNE, 0.668)
    written = unguided(composer, tasks.accompaniment(composer.tokenizer, melody))
    return np.mean([tasks.melody_grid(melody).share_on(new) for new in written])


def writes_triads(composer):
    task = plans.continuation(composer.tokenizer, line([], 1), 0, 4)
    rows = composer.session(seed=0).write(replace(task, guidance=[]), 4)
    triads = [
        {root, (root + third) % 12, (root + 7) % 12} for root in range(12) for third in (3, 4)
    ]
    return np.mean([set(chord % 12) in triads for chord in np.reshape(rows, (-1, 4))])


@pytest.mark.parametrize(
    ("name", "tokenizer", "measure", "mark"),
    [
        ("piano", {"echo": True}, stays_in_the_primers_key, 0.8),
        ("piano", TOLD, expects_the_loudness_that_it_is_told, 0.08),
        ("partner", GIVEN, finds_the_key_beyond_a_gap, 0.8),
        ("partner", GIVEN, suits_its_own_melody, 0.12),
        ("partner", GIVEN, keeps_its_melodys_pulse, 0.5),
        ("chorales", "chorale", writes_triads, 0.2),
    ],
    ids=lambda value: value if isinstance(value, str) else getattr(value, "__name__", ""),
)
def test_a_bundled_model_passes_a_mark_that_an_untrained_one_misses(name, tokenizer, measure, mark):
    trained = measure(Composer.load(name))
    config = small_config(tokenizer)
    control = measure(Composer(Checkpoint.of(new_network(config), config), engine="torch"))
    assert trained > mark > control
