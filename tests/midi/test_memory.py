import tracemalloc

import pytest
from making import CLEAN

from music_transformer import MusicTransformerError, read_midi
from music_transformer.midi.events import MAX_BYTES
from music_transformer.midi.gap import Gap
from music_transformer.midi.splice import Primer
from music_transformer.midi.tune import Tune

SIZE = 2**18
ALLOWED = 550 * 2**20 / MAX_BYTES  # for each byte, so that a file at the limit takes under 600 MB


@pytest.mark.parametrize(
    "events", [b"\1\x3c\0\1\x3c\x40", b"\1\x3c\x40\1\x3e\x40"], ids=["notes", "note-ons"]
)
def test_memory_is_in_proportion_to_the_file(events, monkeypatch):
    monkeypatch.setattr("music_transformer.midi.events._BLOCK", SIZE // 64)
    body = b"\0\xb0\x40\x7f\0\x90\x3c\x40" + events * (SIZE // len(events))
    data = b"MThd\0\0\0\6\0\0\0\1\x7f\xffMTrk" + len(body).to_bytes(4) + body
    read_midi(data)  # for its imports
    tracemalloc.start()
    try:
        read_midi(data)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < ALLOWED * SIZE


@pytest.mark.parametrize("open_song", [Primer.open, Tune.open, lambda song: Gap.open(song, 1, 2)])
def test_a_huge_song_can_be_read_but_not_added_to(open_song, monkeypatch):
    monkeypatch.setattr("music_transformer.midi.reading.MAX_EVENTS_TO_EDIT", 20)
    assert len(read_midi(CLEAN)) > 10
    with pytest.raises(MusicTransformerError, match="too large to add to"):
        open_song(CLEAN)
