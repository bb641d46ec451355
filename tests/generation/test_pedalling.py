import numpy as np
import pytest
from making import CASES, ROOT, SAVED, midi_bytes, note, rows

from music_transformer import Composer, Piece, read_midi
from music_transformer.generation.performance.pedalling import with_pedal
from music_transformer.midi.events import MidiFile
from music_transformer.midi.gap import Gap
from music_transformer.midi.piece import next_of_same
from music_transformer.midi.splice import Primer

NOBODY = Piece.of([], [], [])


def arpeggios(start=0.0, bars=3):
    """Bars of a second, with eight notes that all sound until the bar's end."""
    step = np.arange(8 * bars)
    return Piece.of(41 + 5 * (step % 8) + step // 8 % 2, start + step / 8, start + step // 8 + 1)


def pedal_of(file):
    events = file.events[(file.events["status"] & 0xF0 == 0xB0) & (file.events["a"] == 64)]
    return events[["tick", "track", "b"]].tolist()


def assert_sounds_the_same(file, given):
    """Returns how many keys are shorter."""
    before, after = (read_midi(each.to_bytes()) for each in (file, with_pedal(file, given)))
    assert rows(after.sustained()) == rows(before.sustained())
    assert rows(after[after.is_in(given)]) == rows(before[before.is_in(given)])
    assert after.duration == before.duration and (after.end > after.start).all()
    return (after.end < before.end).sum()


def test_an_arpeggio_is_played_a_key_at_a_time_with_a_pedal_for_each_bar():
    file = with_pedal(Primer.blank().continued(arpeggios(), 3), NOBODY)
    piece = read_midi(file.to_bytes())
    np.testing.assert_allclose(piece.end - piece.start, 0.125)
    np.testing.assert_allclose(piece.release, arpeggios().end)
    ticks, _, values = zip(*pedal_of(file), strict=True)
    assert ticks == (40, 1000, 1040, 2000, 2040, 3000) and values == (127, 0) * 3


def test_a_plain_tune_and_held_chords_get_no_pedal():
    tune = Piece.of([60, 62, 64, 48, 55, 64], [0, 2, 3, 4, 4, 4], [2, 3, 4, 9, 9, 9])
    assert not pedal_of(with_pedal(Primer.blank().continued(tune, 9), NOBODY))


def test_tracks_that_share_a_channel_each_get_the_pedal():
    notes = [(*e, i % 2) for i in range(8) for e in note(50 + i, 200 * i, 2000)]
    file = with_pedal(MidiFile.from_bytes(midi_bytes(*notes)), NOBODY)
    assert sorted(pedal_of(file)) == [(40, 0, 127), (40, 1, 127), (2000, 0, 0), (2000, 1, 0)]


@pytest.mark.parametrize("seed", range(40))
def test_any_notes_sound_the_same_among_a_users_own_notes_and_pedals(seed):
    """On a coarse lattice, so that ends, onsets and the user's pedals often fall on one tick."""
    random = np.random.default_rng(seed)
    start, pitch = np.sort(random.integers(0, 60, 50)) * 100, random.integers(50, 70, 50)
    end = np.where(random.random(50) < 0.9, (start // 1000 + 1) * 1000, start + 100)
    end = np.minimum(end, next_of_same(pitch, start)).astype(int)
    notes = [e for n in zip(pitch, start, end, strict=True) if n[2] > n[1] for e in note(*n)]
    moves = [
        (random.integers(60) * 100, 0xB0, random.choice([64, 64, 66, 121]), value)
        for value in (127, 0, 30, 0)
    ]
    data = midi_bytes(*notes, *moves, (6500, 0xB0, 121, 0))
    piece = read_midi(data)
    assert_sounds_the_same(MidiFile.from_bytes(data), piece[random.random(len(piece)) < 0.2])


@pytest.mark.parametrize(
    "song",
    [
        *(
            CASES / "valid" / name
            for name in ("pedal.mid", "pedal_half.mid", "pedal_own_track.mid")
        ),
        *(CASES / "same" / name for name in ("tpq_24.mid", "tempo_changes.mid")),
        *(SAVED / name for name in ("sostenuto.mid", "mpe.mid")),
    ],
    ids=lambda path: path.stem,
)
def test_a_users_file_is_pedalled_after_its_end_and_inside_a_span(song):
    primer = Primer.open(song)
    continued = primer.continued(arpeggios(primer.join), primer.join + 3)
    assert assert_sounds_the_same(continued, primer.piece) >= 18
    gap = Gap.open(song, 1, 3)
    assert assert_sounds_the_same(gap.filled(arpeggios(1, 2), 1), gap.kept()) >= 4


def test_the_bundled_models_write_pedal_in_every_job():
    composer, primer = Composer.load("piano"), ROOT / "data" / "primer.mid"
    for results in (
        composer.variations(primer, 3, 8, seed=0),
        composer.infills(primer, 4, 12, 3, seed=0),
        composer.accompaniments(ROOT / "data" / "melody.mid", 1, seed=0),
    ):
        new = [result.piece[result.is_new] for result in results]
        assert any((notes.release > notes.end + 0.1).any() for notes in new)
