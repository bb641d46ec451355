"""A piece's bar lines: the file's if the notes fit them, or else found from the notes.

finding    the entry points, and which source wins
lines      `Bars`, and a file's bar lines as written
trust      whether the notes bear out the file
periods    the length of a beat, when the file's tempo is wrong
pulse      the time of each beat, likewise
beats      which step of a grid is the beat
downbeats  which beats begin a bar
accents    the evidence for all four, which small linear models weigh
fitted     their weights
"""

from music_transformer.theory.bars.finding import file_bars, find_bars, forced_bars
from music_transformer.theory.bars.lines import SLACK, Bars, usual_tempo, written_bars
from music_transformer.theory.bars.metre import Metre

__all__ = [
    "SLACK",
    "Bars",
    "Metre",
    "file_bars",
    "find_bars",
    "forced_bars",
    "usual_tempo",
    "written_bars",
]
