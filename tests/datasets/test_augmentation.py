import numpy as np

from music_transformer import BandTokenizer, Piece
from music_transformer.config import DataConfig
from music_transformer.datasets.examples import make_example
from music_transformer.midi.piece import Part
from music_transformer.theory.instruments import related_programs

VIOLIN, VIOLA, TIMPANI, TRUMPET = 40, 41, 47, 56


def augmented(programs, count=20):
    """The programs of several augmented versions of a chord, from its lowest note up."""
    part = np.arange(len(programs))
    parts = [Part(str(program), program) for program in programs]
    chord = Piece.of(50 + 5 * part, 0 * part, 0 * part + 1, part=part, parts=parts)
    tokenizer, random = BandTokenizer(), np.random.default_rng(0)
    examples = (
        make_example(tokenizer, tokenizer.pack(chord), random, DataConfig()) for _ in range(count)
    )
    return {tuple(tokenizer.decode(example.ids).program.tolist()) for example in examples}


def test_a_violin_becomes_a_viola_at_most_and_timpani_stay_timpani():
    assert augmented([VIOLIN, TIMPANI, TRUMPET]) == {
        (VIOLIN, TIMPANI, TRUMPET),
        (VIOLA, TIMPANI, TRUMPET),
    }


def test_related_instruments_stay_apart_and_in_order():
    versions = augmented([32, 33, 34])
    assert len(versions) > 3
    assert all(32 <= low < middle < high < 40 for low, middle, high in versions)


def test_being_related_goes_both_ways():
    for program in range(128):
        related = related_programs(program)
        assert program in related
        assert all(related_programs(other) == related for other in related)
