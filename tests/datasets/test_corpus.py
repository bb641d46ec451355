import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from making import CASES, CLEAN, SCORE, midi_bytes, note, tune_bytes

from music_transformer import MusicTransformerError, PerformanceTokenizer, Piece, read_midi
from music_transformer.config import DataConfig, TokenizerConfig
from music_transformer.datasets import sources
from music_transformer.datasets.corpus import Corpus
from music_transformer.datasets.near_duplicates import families
from music_transformer.datasets.packing import build_corpus, open_corpus
from music_transformer.datasets.sources import list_pieces
from music_transformer.datasets.survey import band_share
from music_transformer.storage import cache_folder
from music_transformer.tokens import ChoraleTokenizer
from music_transformer.tokens.notes import pack, unpack

tokenizer = PerformanceTokenizer()


def corpus_of(path, name="folder", tokens="performance"):
    return open_corpus(DataConfig(name), TokenizerConfig(tokens), path)


@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 10**5)), min_size=1, max_size=30))
def test_packing_changes_no_token(times):
    start, length = np.array(times).T * 24 * (1 / 960)  # many fall on the edge of a step
    piece = tokenizer.prepare(Piece.of(np.arange(len(start)) % 5, start, start + length))
    stored = unpack(list(pack(piece)))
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
    assert np.array_equal(tokenizer.unpack(corpus[0]), tokenizer.encode(read_midi(CLEAN)))


def test_the_cache_is_used_until_a_file_changes_and_can_travel(tmp_path):
    (song := tmp_path / "a.mid").write_bytes(midi_bytes(*note(60, 0, 100)))
    first = corpus_of(tmp_path)
    assert corpus_of(tmp_path).folder == first.folder
    moved = shutil.copytree(first.folder, tmp_path / "moved")
    song.write_bytes(midi_bytes(*note(62, 0, 200)))
    assert unpack(corpus_of(tmp_path)[0]).pitch.tolist() == [62]
    assert unpack(corpus_of(moved)[0]).pitch.tolist() == [60] and not first.folder.exists()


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
    assert ChoraleTokenizer().unpack(corpus[0]).tolist() == [72, 67, 64, 128, *steps[1]]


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
        (None, "folder", "give --data"),
        (CASES, "pop909", "no songs of POP909"),
    ],
)
def test_unusable_data_is_refused(path, name, cause):
    with pytest.raises(MusicTransformerError, match=cause):
        corpus_of(path, name)


def test_a_zip_gives_what_its_folder_gives_and_may_lie_in_a_folder(songs, tmp_path):
    archive = shutil.make_archive(tmp_path / "Mes chansons, é", "zip", songs)
    assert corpus_of(tmp_path / archive).digests == corpus_of(songs).digests
    with ZipFile(archive, "a") as opened:
        opened.writestr("__MACOSX/._pedal.mid", b"\0\5\26\7")
        opened.writestr("score.MusicXML", SCORE)
        opened.writestr("other.xml", "<html/>")
    (tmp_path / "half.zip").write_bytes((tmp_path / archive).read_bytes()[:99])
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "gone.mid").symlink_to(tmp_path / "nowhere")
    corpus = corpus_of(tmp_path)
    causes = dict(line.split("/")[-1].split(": ")[:2] for line in corpus.skipped)
    assert len(corpus) == 6 and causes == {
        "._pedal.mid": "not MIDI",
        "other.xml": "not MusicXML that can be played",
        "gone.mid": "not a file, or a link that leads nowhere",
        "half.zip": "damaged zip",
    }


def test_only_files_that_changed_are_read_again(tmp_path, monkeypatch):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        (tmp_path / f"{name}.mid").write_bytes(tune_bytes(seed))
    (tmp_path / "bad.mid").write_text("no")
    corpus_of(tmp_path)
    (tmp_path / "a.mid").unlink()  # so its duplicate takes over
    (tmp_path / "d.mid").write_bytes(tune_bytes(2))
    read, original = [], sources.open_data
    monkeypatch.setattr(sources, "open_data", lambda *a: read.append(a[0]) or original(*a))
    again = corpus_of(tmp_path)
    assert read == [tune_bytes(2)] and again.names == ("b.mid", "c.mid", "d.mid")
    assert len(again.skipped) == 1
    assert np.array_equal(tokenizer.unpack(again[0]), tokenizer.encode(read_midi(tune_bytes(0))))


def test_a_file_that_could_not_be_opened_is_tried_again(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / f"{name}.mid").write_bytes(tune_bytes(ord(name)))
    opened = Path.open

    def denied(path, *arguments, **options):
        if path.name == "b.mid":
            raise PermissionError(13, "Permission denied")
        return opened(path, *arguments, **options)

    with monkeypatch.context() as locked:
        locked.setattr(Path, "open", denied)
        assert corpus_of(tmp_path).skipped == ["b.mid: Permission denied"]
    assert len(corpus_of(tmp_path)) == 2


@pytest.mark.parametrize("tokens", ["performance", "remi"])
def test_versions_of_a_song_never_straddle_the_split(tmp_path, tokens):
    for song in range(10):
        versions = {}, {"moved": 3, "step": 200}, {"notes": 120}
        for i, version in enumerate(versions):
            (tmp_path / f"{song} v{i}.mid").write_bytes(tune_bytes(song, **version))
    corpus = corpus_of(tmp_path, tokens=tokens)
    training, validation = ({corpus.names[i][0] for i in side} for side in corpus.split(0.3))
    assert len(corpus) == 30 and len(validation) == 3 and not training & validation


def test_pop909_is_split_by_number_and_its_test_songs_come_only_when_asked(tmp_path):
    with ZipFile(archive := tmp_path / "POP909.zip", "w") as opened:
        for i, name in enumerate(["809/809", "810/810", "860/860", "809/versions/809-v1"]):
            opened.writestr(f"POP909/{name}.mid", tune_bytes(i))
    assert corpus_of(archive, "pop909").splits == ("train", "validation")
    test = open_corpus(DataConfig("pop909", test=True), TokenizerConfig(), archive)
    assert test.names == ("POP909/860/860.mid",) and test.split(0.1) == ([], [0])


@pytest.mark.parametrize(
    "text", ['{"title": "My songs"}', "[1, 2]", "not JSON", '{"version": 1, "tokenizer": "remi"}']
)
def test_a_corpus_json_of_the_users_own_is_passed_over(songs, tmp_path, text):
    folder = shutil.copytree(songs, tmp_path / "songs")
    (folder / "corpus.json").write_text(text)
    assert len(corpus_of(folder)) == 5


def flipped(data):
    """One bit, which keeps a digit a digit."""
    at = max(len(data) - 3, 0)
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize("damage", [flipped, lambda data: data[: len(data) // 2], lambda _: None])
def test_a_cached_corpus_is_rebuilt_whichever_of_its_files_is_damaged(songs, tmp_path, damage):
    folder = shutil.copytree(songs, tmp_path / "songs")
    cached = corpus_of(folder).folder
    whole = {file: file.read_bytes() for file in cached.iterdir()}
    for file, data in whole.items():
        file.unlink()
        if (damaged := damage(data)) is not None:
            file.write_bytes(damaged)
        corpus_of(folder)
        assert {file: file.read_bytes() for file in cached.iterdir()} == whole, file


def test_a_packed_corpus_that_is_damaged_is_refused_and_left_alone(songs, tmp_path):
    moved = shutil.copytree(corpus_of(songs).folder, tmp_path / "moved")
    for file in (moved / tokenizer.columns[0], moved / "corpus.json"):
        damaged = bytes(file.stat().st_size)
        file.write_bytes(damaged)
        with pytest.raises(MusicTransformerError, match="damaged corpus"):
            corpus_of(moved)
        assert file.read_bytes() == damaged


def test_a_packed_corpus_does_not_pass_its_validation_pieces_off_as_a_test_split(songs):
    with pytest.raises(MusicTransformerError, match="no test split"):
        open_corpus(DataConfig(test=True), TokenizerConfig(), corpus_of(songs).folder)


def test_a_damaged_note_of_a_folders_band_share_is_made_again(songs):
    entries = list_pieces("folder", songs)
    share = band_share(entries)
    for file in cache_folder("shares").iterdir():
        file.write_bytes(bytes(3))
    assert band_share(entries) == share


def test_near_duplicates_of_near_duplicates_are_one_family():
    hashes = [range(100, 164), range(1, 65), range(500, 564), range(50, 114)]
    assert families(np.array(hashes, np.uint64)) == [0, 0, 2, 0]
