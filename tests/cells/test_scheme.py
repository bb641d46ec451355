"""Songs on the grid, their features, and the tasks that training draws from them."""

from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
import torch
from making import rows
from numba import typeof
from songs import BASS, KEYS, TUNE, pop_bytes, pop_notes, song_bytes

from music_transformer import read_midi
from music_transformer.checkpoint import Checkpoint
from music_transformer.config import DataConfig
from music_transformer.datasets.cells import labels, tasks
from music_transformer.datasets.cells.augment import augmented, thinned
from music_transformer.datasets.cells.tasks import random_task
from music_transformer.theory.bars import find_bars
from music_transformer.theory.key import Key
from music_transformer.tokens.cells import features, precompiling
from music_transformer.tokens.cells.board import blank_board
from music_transformer.tokens.cells.codec import CellTokenizer, song_of, to_piece, to_song
from music_transformer.tokens.cells.grid import Grid
from music_transformer.tokens.cells.song import CHORD_PART
from music_transformer.tokens.cells.task import whole_song
from music_transformer.tokens.cells.walk import Transcript, step_inputs


def song(*args, **options):
    return song_of(read_midi(pop_bytes(*args, **options)))


def transcript_of(task, steps=2000):
    transcript = Transcript.blank(steps)
    task.transcribe(transcript, steps)
    return transcript


@pytest.mark.parametrize("metre", [(4, 4), (3, 4), (6, 8), (7, 8), (5, 4), (4, 2)])
def test_triplets_and_thirty_seconds_come_back_exactly_in_any_metre(metre):
    onsets = [quarter + step / 8 for quarter in range(0, 24, 2) for step in range(8)]
    onsets += [quarter + step / 6 for quarter in range(1, 24, 2) for step in range(6)]
    piece = read_midi(song_bytes([(TUNE, onset, 0.1, 70) for onset in onsets], metre))
    bars = find_bars(piece, "{}/{}".format(*metre), 120)
    grid = Grid.of(bars)
    notes = to_song(piece, grid, [0]).notes
    assert rows(to_piece(notes, grid, piece.parts)) == rows(piece)
    assert abs(notes["exact"][:, 2]).max() < 1e-6  # each lies on a slot, and is not just delayed


def test_a_late_sixteenth_is_not_read_as_a_triplet():
    late = np.random.default_rng(0).normal(0.02, 0.03, 256)
    notes = [(TUNE, max(index / 4 + late[index], 0), 0.1, 70) for index in range(256)]
    piece = read_midi(song_bytes(notes + pop_notes(16, [BASS, KEYS])))
    tune = song_of(piece).notes
    assert (tune["slot"][tune["pitch"] == 70] % 3 == 0).mean() > 0.97


def test_a_packed_song_keeps_all_but_its_exact_values():
    piece, tokenizer = read_midi(pop_bytes(beats=3)), CellTokenizer()
    unpacked, whole = tokenizer.unpack(tokenizer.pack(piece)), song_of(piece)
    kept = ["bar", "part", "slot", "pitch", "touch"]
    assert all((unpacked.notes[name] == whole.notes[name]).all() for name in kept)
    assert (unpacked.bars == whole.bars).all() and (unpacked.parts == whole.parts).all()


def test_a_repeated_cell_takes_one_step_and_any_of_its_sources_is_right():
    transcript = transcript_of(whole_song(song(12, [BASS])))
    choices = transcript.choice[: transcript.used["choice"][0]].reshape(12, 2)[:, 1]
    assert choices["right"][:, features.NEW].tolist() == [1] * 4 + [0] * 8
    assert choices["right"][4:].sum(axis=1).tolist() == [1] * 4 + [2] * 4
    assert transcript.length == 4 * (2 + 5) + 8 * 2  # a new cell also takes a step to end


def test_no_feature_can_see_the_notes_that_are_still_to_be_written():
    one = whole_song(song(8))
    notes = one.song.notes.copy()
    is_later = (notes["bar"] > 5) & (notes["part"] != CHORD_PART)
    notes["pitch"][is_later] += 1
    notes["touch"][is_later, :2] -= 1
    other = replace(one, song=replace(one.song, notes=notes))

    steps = transcript_of(replace(one, stop=6)).length
    first, second = transcript_of(one), transcript_of(other)
    assert first.steps[:steps].tobytes() == second.steps[:steps].tobytes()
    assert first.steps.tobytes() != second.steps.tobytes()
    for name in ("choice", "position", "pitch", "chord", "touch"):
        ours, theirs = getattr(first, name), getattr(second, name)
        asked = (ours["step"] < steps) & ours["allowed"].any(axis=1)
        assert asked.any() and (ours[asked] == theirs[asked]).all()


def test_every_training_task_keeps_its_features_in_range_and_allows_its_answers():
    random, songs = np.random.default_rng(0), [song(24), song(5, [TUNE], 3), song(9, [KEYS, TUNE])]
    kinds = set()
    for index in range(90):
        task = random_task(augmented(songs[index % 3], DataConfig(), random), random)
        kinds.add((task.sees_ahead, task.written.all(), task.controls.chords_are_heard))
        transcript = transcript_of(task, 200)
        for name, size in features.LABELS.sizes.items():
            assert transcript.steps[name].min() >= 0 and transcript.steps[name].max() < size, name
        arrays = transcript.questions()
        for name, head in features.HEADS.items():
            sizes = np.array(list(head.scored.sizes.values()))[:, None]
            assert (arrays[f"{name}.scored"] < sizes).all(), name
            assert (arrays[f"{name}.told"] < np.cumsum(list(head.told.sizes.values()))).all(), name
            assert (arrays[f"{name}.right"] & arrays[f"{name}.allowed"]).any(axis=1).all(), name
    assert len(kinds) == 6


def test_augmentation_leaves_drums_on_their_keys_and_instruments_in_their_kind():
    random, original = np.random.default_rng(0), song(4)
    for _ in range(40):
        changed = augmented(original, DataConfig(transpose=6), random)
        instruments = changed.parts["instrument"][changed.notes["part"]]
        assert set(changed.notes["pitch"][instruments == 128]) <= {36, 38, 42}
        if len(changed.parts) == len(original.parts):
            assert changed.parts["instrument"][1 + BASS] in range(32, 40)


def test_thinning_keeps_the_strong_beats_of_the_chosen_notes():
    whole = song(4, [BASS])
    thin = thinned(whole, whole.notes["bar"] >= 2)
    assert thin.counts()[:, 1].tolist() == [4, 4, 2, 2]
    assert thin.cell(3, 1)["slot"].tolist() == [0, 24]


def test_only_a_song_that_holds_its_tonic_is_an_example_of_an_ending():
    def closing(*pitches):
        last = [(KEYS, 32, 4, pitch) for pitch in pitches]
        return labels.closing_key(song_of(read_midi(song_bytes(pop_notes(8) + last))))

    assert closing(48, 64, 67) == Key(0, "major")
    assert closing(43, 62, 71) is None
    assert closing() is None


def test_roles_and_novelty_are_read_from_the_song():
    whole = song(8)
    expected = [features.BASS_ROLE, features.CHORDS_ROLE, features.MELODY_ROLE, 0]
    assert labels.roles(whole)[1:].tolist() == expected
    assert labels.novelties(whole, np.ones(5, bool)).tolist() == [5, 4, 4, 4, 2, 2, 2, 2]


def test_a_part_that_has_gone_astray_has_its_own_cells_in_the_bars_before_and_keeps_its_answers():
    written = np.arange(5) == 1 + BASS
    added = tasks._as_if_added(song(16), written, 8)
    astray = tasks._gone_astray(added, written, 8, np.random.default_rng(1))
    before = astray.counts()[:8, 1 + BASS]
    assert before[-1] == 4 and set(before) == {0, 4}
    assert (astray.between(8, 16).notes == added.between(8, 16).notes).all()
    assert (astray.with_parts(~written).notes == added.with_parts(~written).notes).all()


def test_blank_questions_fill_a_batch_and_cost_nothing():
    transcript = transcript_of(whole_song(song(4)))
    inputs = step_inputs(transcript.steps[None, : transcript.length])
    model, losses = Checkpoint.load("band").build(), []
    for multiple in (1, 128):
        arrays = inputs | transcript.questions(multiple)
        nats = model.nats({name: torch.from_numpy(array) for name, array in arrays.items()})
        losses.append([each.sum().item() for each in nats.values()])
    assert all(len(each) % 128 == 0 for each in nats.values())
    assert losses[0] == pytest.approx(losses[1], abs=1e-3)


def test_weights_from_before_a_scored_feature_give_it_no_score(tmp_path):
    band = Checkpoint.load("band")
    older = {name: w[:-6] for name, w in band.weights.items() if "pitch.output" in name}
    replace(band, weights=band.weights | older).save(tmp_path)
    weight = Checkpoint.load(tmp_path).build().heads["pitch"].output.weight.detach().numpy()
    assert (weight[:-6] == older["heads.pitch.output.weight"]).all() and not weight[-6:].any()


def test_precompiling_makes_the_very_loops_that_composing_calls(band):
    band.continue_(None, bars=2, instruments=["piano", "bass"], seed=0)
    for loop, *arguments in chain(*precompiling._shares()):
        assert loop.signatures == [tuple(map(typeof, (blank_board(1, 1, 1), *arguments)))]
