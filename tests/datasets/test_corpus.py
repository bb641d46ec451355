import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from making import CASES, CLEAN, midi_bytes, note

from music_transformer import MusicTransformerError, PerformanceTokenizer, Piece, read_midi
from music_transformer.config import DataConfig, TokenizerConfig
from music_transformer.datasets.corpus import Corpus, _pack, _unpack, build_corpus, open_corpus
from music_transformer.datasets.sources import list_pieces
from music_transformer.tokens import ChoraleTokenizer

tokenizer = PerformanceTokenizer()


def corpus_of(path, name="folder", tokens="performance"):
    return open_corpus(DataConfig(name), TokenizerConfig(tokens), path)


@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 10**5)), min_size=1, max_size=30))
def test_packing_changes_no_token(times):
    start, length = np.array(times).T * 24 * (1 / 960)  # many fall on the edge of a step
    piece = tokenizer.prepare(Piece.of(np.arange(len(start)) % 5, start, start + length))
    stored = _unpack(list(_pack(piece)))
    assert np.array_equal(tokenizer.encode_prepared(stored), tokenizer.encode_prepared(piece))


def test_an_untidy_folder_gives_its_pieces_and_the_cause_of_each_skip(tmp_path):
    (tmp_path / "deep, er").mkdir()
    shutil.copy(CLEAN, tmp_path / "deep, er" / "É.MID")
    for name in ("same/type0.mid", "refuse/._clean.mid", "valid/drums_only.mid", "valid/pedal.mid"):
        shutil.copy(CASES / name, tmp_path)
    corpus = corpus_of(tmp_path)
    assert [name[-5:] for name in corpus.names] == ["É.MID", "l.mid"]
    assert [line.split(": ")[1][:10] for line in corpus.skipped] == [
        "not MIDI",
        "only drums",
        "the same n",
    ]
    assert np.array_equal(tokenizer.encode_prepared(corpus[0]), tokenizer.encode(read_midi(CLEAN)))


def test_the_cache_is_used_until_a_file_changes_and_can_travel(tmp_path):
    (song := tmp_path / "a.mid").write_bytes(midi_bytes(*note(60, 0, 100)))
    first = corpus_of(tmp_path)
    assert corpus_of(tmp_path).folder == first.folder
    moved = shutil.copytree(first.folder, tmp_path / "moved")
    song.write_bytes(midi_bytes(*note(62, 0, 200)))
    assert corpus_of(tmp_path)[0].pitch.tolist() == [62]
    assert corpus_of(moved)[0].pitch.tolist() == [60] and not first.folder.exists()


def test_worker_processes_build_the_same_corpus(songs, tmp_path):
    build_corpus(list_pieces("folder", songs), TokenizerConfig(), tmp_path, processes=2)
    for file in corpus_of(songs).folder.iterdir():
        assert (tmp_path / file.name).read_bytes() == file.read_bytes()
    assert len(Corpus(tmp_path)) == 5


def test_the_split_is_by_piece_and_leaves_one_to_train_on(songs):
    training, validation = corpus_of(songs).split(0.1)
    assert len(validation) == 1 and sorted(training + validation) == list(range(5))
    assert corpus_of(CLEAN).split(0.5) == ([0], [])


def test_maestro_keeps_its_splits_and_its_test_pieces_are_never_read(songs, tmp_path):
    shutil.copytree(songs, tmp_path / "2004")
    table = (
        "split,midi_filename\nvalidation,2004/pedal.mid\ntest,gone.mid\ntrain,2004/triplets.mid\n"
    )
    (tmp_path / "maestro-v3.0.0.csv").write_text(table)
    corpus = corpus_of(tmp_path, "maestro")
    assert corpus.split(0.5) == ([1], [0]) and not corpus.skipped


def test_jsb_gives_its_grid_as_tokens(tmp_path):
    steps = [[72, 67, 64, -1], [72, 65, 69, 48]]
    splits = {"train": [steps], "valid": [steps[::-1]], "test": [steps]}
    (tmp_path / "Jsb16thSeparated.json").write_text(json.dumps(splits))
    corpus = corpus_of(tmp_path, "jsb", "chorale")
    assert len(corpus) == 2
    assert ChoraleTokenizer().encode_prepared(corpus[0]).tolist() == [72, 67, 64, 128, *steps[1]]


def test_a_chorale_of_music21_is_read_with_its_ties():
    piece = next(e for e in list_pieces("bach", None) if e.name == "bwv66.6").read()
    assert len(piece) == 163  # 165 written notes, two of them tied
    assert ChoraleTokenizer().encode(piece)[:4].tolist() == [73, 64, 57, 57]


@pytest.mark.parametrize(
    ("path", "name", "cause"),
    [
        (CASES / "refuse", "folder", "none of the 10 files"),
        (CASES / "nowhere", "folder", "No such file"),
        (CASES.parent / "nn", "folder", "no MIDI files"),
        (CASES, "maestro", "no maestro"),
        (CLEAN, "jsb", "not the JSB"),
        (None, "maestro", "needs --data"),
    ],
)
def test_unusable_data_is_refused(path, name, cause):
    with pytest.raises(MusicTransformerError, match=cause):
        corpus_of(path, name)
