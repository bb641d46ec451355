import numpy as np
import pytest
from making import TOLD, untrained

from music_transformer import Composer, PerformanceTokenizer, Piece
from music_transformer.config import DataConfig
from music_transformer.datasets.examples import make_example
from music_transformer.generation.performance import tasks
from music_transformer.live import Note, Tick
from music_transformer.tokens.performance import features
from music_transformer.tokens.performance.attributes import LABELS, PASSAGE, UNTOLD, Attributes

tokenizer = PerformanceTokenizer(**TOLD)
C_MAJOR = [60, 62, 64, 65, 67, 69, 71, 72]


def run(keys, notes=PASSAGE, rate=8, held=1, velocity=60, begin=0):
    """`keys` round and round, `rate` a second, with `held` of them sounding at once."""
    start = begin + np.arange(notes) / rate
    return Piece.of(np.resize(keys, notes), start, start + held / rate, np.full(notes, velocity))


def joined(*pieces):
    names = "pitch", "start", "end", "velocity"
    return Piece.of(*(np.concatenate([getattr(p, name) for p in pieces]) for name in names))


def told(primer):
    (labels,) = Attributes.like(primer, begin=0).at(np.array([0]))
    return dict(zip((name.removeprefix("coming_") for name in LABELS.sizes), labels, strict=True))


def shown(state, ids):
    """The attributes among the labels that a model reads, (tokens, attributes)."""
    starts = [features.label_table(tokenizer.config)[name] for name in LABELS.sizes]
    return state.read(ids[None])["labels"][0, :, -len(starts) :] - starts


def test_the_classes_of_a_plain_scale():
    # 8 notes a second, all in scale, about F#4, at velocity 60, one at a time, on 8 keys.
    assert told(run(C_MAJOR)) == {
        "density": 6,
        "in_scale": 13,
        "register": 8,
        "loudness": 5,
        "polyphony": 1,
        "variety": 1,
    }


@pytest.mark.parametrize(
    ("changed", "moves"),
    [
        (run(C_MAJOR, rate=16), {"density": 3}),
        (run([60, 61, 64, 65, 67, 70, 71, 72]), {"in_scale": -8}),
        (run(np.add(C_MAJOR, 5)), {"register": 2}),
        (run(C_MAJOR, velocity=72), {"loudness": 2}),
        (run(C_MAJOR, held=4), {"polyphony": 4}),
        (run(np.add.outer([-24, -12, 12, 24], C_MAJOR[:7]).ravel()), {"variety": 4}),
    ],
)
def test_each_attribute_follows_its_own_trait(changed, moves):
    plain, now = told(run(C_MAJOR)), told(changed)
    assert {name: now[name] - plain[name] for name in now if now[name] != plain[name]} == moves


def test_a_short_primer_tells_only_what_it_shows():
    for notes in 0, 1, 7:
        assert set(told(run(C_MAJOR, notes)).values()) == {UNTOLD}
    assert told(run(C_MAJOR, 64)) == told(run(C_MAJOR)) | {"variety": UNTOLD}


def test_only_the_last_passage_counts_and_not_its_long_pauses():
    earlier = run(range(30, 50), rate=20, velocity=100)
    halves = run(C_MAJOR, PASSAGE // 2, begin=100), run(C_MAJOR, PASSAGE // 2, begin=900)
    assert told(joined(earlier, *halves)) == told(run(C_MAJOR))


def test_training_tells_of_the_notes_that_come_next():
    quiet, loud = run(C_MAJOR), run(C_MAJOR, velocity=84, begin=32)
    labels = Attributes.coming(joined(quiet, loud)).at(np.array([0, 1600, 3200]))
    assert labels[:, list(LABELS.sizes).index("coming_loudness")].tolist() == [5, 7, 9]


def test_training_leaves_some_untold_and_a_loss_is_scored_with_none():
    columns = tokenizer.pack(run(C_MAJOR, 2 * PASSAGE))

    def share_told(seed, augment):
        ids, state = make_example(tokenizer, columns, np.random.default_rng(seed), augment)
        return (shown(state, ids) != UNTOLD).mean()

    assert 0.3 < np.mean([share_told(seed, DataConfig()) for seed in range(40)]) < 0.6
    assert not any(share_told(seed, None) for seed in range(10))


def test_a_continuation_is_told_the_primers_attributes_from_the_join():
    primer = run(C_MAJOR)
    task = tasks.continuation(tokenizer, primer, join=32.5, seconds=5)
    second = tokenizer.names.index("shift: 1000 ms")
    labels = shown(task.state, np.append(task.prompt, second))
    assert (labels[:-1] == UNTOLD).all()
    assert labels[-1].tolist() == list(told(primer).values())


def test_a_live_answer_is_told_those_of_the_players_phrase(monkeypatch):
    read, seen = Attributes.at, []
    monkeypatch.setattr(Attributes, "at", lambda *args: seen.append(read(*args)) or seen[-1])
    exchange = Composer(untrained(tokenizer=TOLD), engine="torch").live(pause=1, seed=0)
    phrase = run(C_MAJOR, 32, rate=4)
    notes = zip(phrase.pitch.tolist(), phrase.start, phrase.end, strict=True)
    events = [event for key, on, off in notes for event in (Note(on, key, 60), Note(off, key, 0))]
    list(exchange.respond(events))
    assert (np.concatenate(seen) == UNTOLD).all()
    list(exchange.respond([Tick(9.1)]))
    assert list(told(phrase).values()) in np.concatenate(seen).tolist()
