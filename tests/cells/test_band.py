"""What the bundled `band` has learnt. An untrained model misses each mark."""

import numpy as np
import pytest
from songs import BASS, KEYS, TUNE, played, pop_bytes, pop_notes, song_bytes

from music_transformer import read_midi
from music_transformer.evaluation.cells.measures import f1, longest_stay
from music_transformer.midi.channels import NO_BEND, Channels, setting_events
from music_transformer.midi.events import BEND, MidiFile
from music_transformer.tokens.cells.codec import song_of

SONG = pop_bytes(16)  # a bar lasts two seconds


def onsets(piece, since=0):
    return set(zip((piece.start - since).round(3).tolist(), piece.pitch.tolist(), strict=True))


def keeps_the_groove(composer):
    real = onsets(played(read_midi(SONG), "Bass", 0, 8))
    results = composer.variations(SONG, 3, bars=4, seed=0)
    return np.mean([f1(onsets(played(r.piece, "Bass", 32), 32), real) for r in results])


def adds_the_usual_drums(composer):
    results = composer.arrangements(pop_bytes(8, [BASS, KEYS, TUNE]), 3, add=["drums"], seed=0)
    drums = [played(result.piece, "Drums") for result in results]
    return np.mean([np.isin(each.pitch, (35, 36, 37, 38, 40, 42, 44, 46)).mean() for each in drums])


def follows_given_chords(composer):
    result = composer.continue_(SONG, bars=4, chords="Eb | Ab", seed=0)
    new = result.piece[result.is_new].pitched()
    roots = np.where((new.start + 0.1) // 2 % 2, 8, 3)
    return np.isin((new.pitch - roots) % 12, (0, 4, 7)).mean()


def test_the_drums_go_on_after_a_closing_chord(band):
    closed = song_bytes(pop_notes(16) + [(KEYS, 64, 8, pitch) for pitch in (48, 64, 67)])
    result = band.continue_(closed, bars=4, seed=0)
    real = onsets(played(read_midi(SONG), "Drums", 0, 8))
    assert f1(onsets(played(result.piece, "Drums", 36), 36), real) > 0.7


@pytest.mark.parametrize(
    ("measure", "mark"),
    [
        (keeps_the_groove, 0.7),
        (adds_the_usual_drums, 0.6),
        (follows_given_chords, 0.7),
    ],
)
def test_band_passes_a_mark_that_an_untrained_model_misses(band, beginner, measure, mark):
    assert measure(band) > mark > measure(beginner)


def test_novelty_and_density_move_the_music_their_way(band):
    def mean(measure, **directions):
        results = band.variations(SONG, 3, bars=4, seed=0, **directions)
        return np.mean([measure(result.piece[result.is_new]) for result in results])

    def like_the_song(new):
        return f1(onsets(new, 32), onsets(read_midi(SONG).before(8)))

    assert mean(like_the_song, novelty=0) > mean(like_the_song, novelty=1) + 0.15
    assert mean(len, density=2) > 1.5 * mean(len, density=0.5)


def test_a_repeated_bar_brings_its_bends(band):
    file = MidiFile.from_bytes(pop_bytes(8, [BASS]))
    [part] = read_midi(file.to_bytes()).parts
    lines = np.arange(8) * 1920
    bends = [
        setting_events(lines + offset, part.track, part.channel, BEND, value)
        for offset, value in ((600, 9000), (900, NO_BEND))
    ]
    result = band.continue_(file.with_added(*bends).to_bytes(), bars=1, novelty=0, seed=0)
    channels = Channels(MidiFile.from_bytes(result.data))
    values = channels.value_at(BEND, part.address, 8 * 1920 + np.array([0, 700, 1000]))
    assert values.tolist() == [NO_BEND, 9000, NO_BEND]


def test_the_chords_move_on_unless_the_song_itself_stays(band):
    def stay_after(bars):
        one_chord = [n for bar in range(bars) for n in pop_notes(1, [BASS, KEYS], first_bar=bar)]
        result = band.continue_(song_bytes(one_chord), bars=16, temperature=0)
        return longest_stay(song_of(result.piece).between(bars, bars + 16))

    assert stay_after(8) == 8 and stay_after(16) == 16
