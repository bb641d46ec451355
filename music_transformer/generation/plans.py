"""Which task each scheme of ids has for a job."""

from collections.abc import Sequence

from music_transformer.generation import chorale
from music_transformer.generation.miditok import tasks as miditok
from music_transformer.generation.performance import tasks as performance
from music_transformer.generation.task import Task
from music_transformer.midi.piece import Piece
from music_transformer.tokens import BandTokenizer, ChoraleTokenizer, PerformanceTokenizer
from music_transformer.tokens.stream import StreamTokenizer


def continuation(
    tokenizer: StreamTokenizer,
    primer: Piece,
    join: float,
    seconds: float,
    instruments: Sequence[int] = (),
) -> Task:
    """`seconds` of music from the second `join`. Only MidiTok's schemes heed `instruments`."""
    match tokenizer:
        case PerformanceTokenizer():
            return performance.continuation(tokenizer, primer, join, seconds)
        case ChoraleTokenizer():
            return chorale.continuation(tokenizer, primer, join, seconds)
        case BandTokenizer():
            return miditok.continuation(tokenizer, primer, join, seconds, instruments)
    raise TypeError(f"{type(tokenizer).__name__} has no task for continuing")
