"""A repeated bar brings its bends and controllers with it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from music_transformer.midi import events as midi
from music_transformer.midi.channels import Channels, setting_events
from music_transformer.midi.events import MidiFile
from music_transformer.midi.piece import Part
from music_transformer.midi.tempo import TempoMap

# Volume is left out: it holds the mix, and the fade at a song's end.
GESTURES = (midi.BEND, midi.MODULATION, midi.BREATH, midi.EXPRESSION, midi.PRESSURE)

# In seconds: the start and stop of a source, and the start and stop of its copy.
Move = tuple[float, float, float, float]


def copy_expression(
    file: MidiFile, moves: Mapping[Part, Sequence[Move]], settings: Sequence[int] = GESTURES
) -> MidiFile:
    """The file, with each source's changes of some settings played again in its copy.

    At the end of a copy, a setting goes back to what it would have been.
    """
    if not moves:
        return file
    channels, tempo = Channels(file), TempoMap.of(file)
    copies: list[np.ndarray] = []
    for part, spans in moves.items():
        ticks = np.rint(tempo.ticks(np.array(spans))).astype(np.int64)
        for setting in sorted(channels.used_settings.intersection(settings)):
            copies += _copies(channels, part, setting, ticks)
    return file.with_added(*copies)


def _copies(
    channels: Channels, part: Part, setting: int, moves: np.ndarray
) -> Iterator[np.ndarray]:
    """The events for one setting. `moves` is (moves, 4), in ticks."""
    changes = channels.changes(setting).since(part.address, 0)
    change_ticks, channel = changes.tick, part.address % midi.CHANNELS
    for source, source_stop, start, stop in moves.tolist():
        first, last = change_ticks.searchsorted([source, source_stop])
        if first == last or stop - start < 2:
            continue
        before, after = channels.value_at(setting, part.address, [source, stop - 1]).tolist()
        events = channels.events[changes.row[first:last]]
        share = (events["tick"] - source) / (source_stop - source)
        events["tick"] = np.minimum(start + np.rint(share * (stop - start)), stop - 1)
        events["track"] = part.track
        yield setting_events(start, part.track or 0, channel, setting, before)
        yield events
        yield setting_events(stop - 1, part.track or 0, channel, setting, after)
