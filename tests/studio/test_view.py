import json

import pytest
from making import CASES, READABLE, SAVED, midi_bytes, note

from music_transformer import read_midi
from music_transformer.studio.view import view


def test_every_readable_file_has_all_its_notes_in_lanes_under_its_ruler():
    for path in [*(CASES / name for name in READABLE), *SAVED.glob("*.mid")]:
        shown, piece = json.loads(view(path.read_bytes(), None, None)), read_midi(path)
        counts = [len(part["columns"]["pitch"]) for part in shown["parts"]]
        assert sum(counts) == len(piece) and min(counts) > 0, path
        assert len({part["key"] for part in shown["parts"]}) == len(counts), path
        assert not shown["lines"] or shown["lines"][-1] > piece.start[-1], path


def test_controllers_are_steps_in_seconds():
    bend_range = [(0, 0xB0, 101, 0), (0, 0xB0, 100, 0), (0, 0xB0, 6, 12)]
    moves = [(500, 0xE0, 0, 0), (700, 0xB0, 7, 127), (800, 0xB0, 10, 0), (900, 0xB0, 11, 0)]
    data = midi_bytes(*bend_range, *moves, *note(60, 0, 1000))
    [part] = json.loads(view(data, None, None))["parts"]
    controls = part["controls"]
    assert controls["bend"] == {"time": [0, 0.5], "value": [0, -1200]}
    assert controls["pan"] == {"time": [0, 0.8], "value": [0, -1]}
    assert controls["level"]["time"] == [0, 0.7, 0.9]
    assert controls["level"]["value"] == pytest.approx([(100 / 127) ** 2, 1, 0], abs=1e-4)
