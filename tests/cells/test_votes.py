"""Earlier notes and cells vote on what comes next."""

import numpy as np
from songs import TUNE, pop_bytes

from music_transformer import read_midi
from music_transformer.tokens.cells.codec import song_of
from music_transformer.tokens.cells.features import END_OF_CELL, SHARES
from music_transformer.tokens.cells.song import NOTE
from music_transformer.tokens.cells.task import CellTask
from music_transformer.tokens.cells.walk import Transcript

PHRASE = np.array([60, 67, 63, 65, 74, 61, 69, 66, 59, 71, 70, 62])
ONSETS = np.cumsum([0, 6, 12, 6, 6, 3, 3, 12, 6, 3, 9, 6])  # in slots


def questions(onsets, pitches):
    """Those of positions and of pitches, for one part in 4/4 with no chords."""
    song = song_of(read_midi(pop_bytes(8, [TUNE])))
    notes = np.zeros(len(onsets), NOTE)
    notes["bar"], notes["slot"] = np.divmod(onsets, 48)
    notes["part"], notes["pitch"] = 1, pitches
    transcript = Transcript.blank(200)
    CellTask(song.with_notes(notes), np.array([False, True]), 0, 8).transcribe(transcript, 200)
    used = transcript.used[0]
    return transcript.position[: used["position"]], transcript.pitch[: used["pitch"]]


def winners(values):
    return np.where(values > 0, (values.astype(int) - 1) % SHARES, -1).argmax(axis=1)


def test_a_phrase_that_returns_elsewhere_in_the_bar_is_foretold():
    position, pitch = questions(np.r_[ONSETS, ONSETS + 4 * 48 + 18], np.r_[PHRASE, PHRASE])
    assert (winners(pitch["after_same_pitches"])[-8:] == PHRASE[-8:]).all()
    later = position[-9:-1]
    assert (winners(later["after_same_pitches"]) == later["right"].argmax(axis=1)).all()


def test_a_phrase_that_returns_in_another_key_is_foretold_by_its_intervals():
    _, pitch = questions(np.r_[ONSETS, ONSETS + 4 * 48 + 18], np.r_[PHRASE, PHRASE + 17])
    assert (winners(pitch["after_same_intervals"])[-7:] == PHRASE[-7:] + 17).all()
    assert (winners(pitch["after_same_pitches"])[-7:] != PHRASE[-7:] + 17).all()


def test_a_new_cell_is_told_when_it_would_become_a_known_one():
    position, pitch = questions(np.array([0, 12, 48, 60, 72]), [60, 64, 60, 64, 67])
    assert pitch["still_same"][2:].max(axis=1).tolist() == [2, 1, 0]
    assert pitch["still_same"][2:4].argmax(axis=1).tolist() == [60, 64]
    assert (position["still_same"][3:, END_OF_CELL] > 0).tolist() == [False, False, True, False]
