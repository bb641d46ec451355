import tracemalloc

import pytest

from music_transformer import read_midi
from music_transformer.midi.events import MAX_BYTES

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
