import json

import pytest

from music_transformer.errors import MusicTransformerError

pytest.importorskip("pydantic")

from music_transformer.studio.store import NotFound, Offer, Store, Version, version_id  # noqa: E402


def offer(store, song_id, *files):
    versions = [Version(id=version_id(data)) for data in files]
    with store.editing(song_id, list(files)) as song:
        song.step.offer = Offer(label="Go on", task={}, model="band", seed=7, variations=versions)


def stored(store, song_id):
    return {file.read_bytes() for file in (store.root / song_id).glob("*.mid")}


def test_only_the_files_that_the_history_leads_to_are_kept(tmp_path):
    song_id = (store := Store(tmp_path)).create("song", b"first")
    offer(store, song_id, b"a", b"b")
    with store.editing(song_id) as song:
        song.keep(version_id(b"b"))
    offer(store, song_id, b"c")
    with store.editing(song_id) as song:
        song.undo()
    offer(store, song_id, b"d")
    assert stored(store, song_id) == {b"first", b"b", b"c", b"d"}  # Redo still leads to b and c
    with store.editing(song_id) as song:
        song.keep(version_id(b"d"))
    assert stored(store, song_id) == {b"first", b"d"}
    labels = [step.label for step in Store(tmp_path).read(song_id).steps]
    assert labels == ["Opened", "Go on (variation 1, seed 7)"]


def test_a_refused_change_saves_nothing(tmp_path):
    song_id = (store := Store(tmp_path)).create("song", b"first")
    refusal = pytest.raises(MusicTransformerError, match="no longer on offer")
    with refusal, store.editing(song_id, [b"new"]) as song:
        song.name = "other"
        song.keep(version_id(b"new"))
    assert store.read(song_id).name == "song" and stored(store, song_id) == {b"first"}


def test_a_record_of_format_1_opens(tmp_path):
    (folder := tmp_path / ("0" * 16)).mkdir()
    steps = [{"label": "Opened", "version": {"id": "a" * 16, "loop": 8.0}, "offer": None}]
    record = {"format": 1, "name": "old", "position": 0, "steps": steps}
    (folder / "song.json").write_text(json.dumps(record))
    assert Store(tmp_path).read(folder.name).step.version.loop == 8


@pytest.mark.parametrize(
    ("record", "problem"),
    [
        ('{"format": 2}', "newer release"),
        ('{"format": 1, "na', "damaged"),
        ('{"format": 1, "name": "", "position": 1, "steps": [{"label": ""}]}', "damaged"),
    ],
)
def test_a_record_that_cannot_be_read_is_left_alone(tmp_path, record, problem):
    store = Store(tmp_path)
    good, bad = store.create("good", b"a"), store.create("bad", b"b")
    (tmp_path / bad / "song.json").write_text(record)
    with pytest.raises(MusicTransformerError, match=problem), store.editing(bad):
        pass
    assert (tmp_path / bad / "song.json").read_text() == record
    assert [song["id"] for song in store.listing()] == [good]


def test_an_id_cannot_name_another_folder(tmp_path):
    with pytest.raises(NotFound):
        Store(tmp_path / "songs").delete("..")
