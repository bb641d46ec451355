"""Cutting a file so that a player that repeats it leaves no gap."""

from dataclasses import replace

import numpy as np

from music_transformer.generation.spans import EARLIEST
from music_transformer.midi.channels import Channels
from music_transformer.midi.events import END_OF_TRACK, METRE, MidiFile, is_meta, metre_payload
from music_transformer.midi.reading import notes_of
from music_transformer.midi.splice import Primer
from music_transformer.midi.timeline import NEVER
from music_transformer.theory.bars import Bars


def without_opening_silence(primer: Primer, bars: Bars) -> Primer:
    """From the first bar that has a note. If that bar's first half is silent, it becomes a pickup.

    Events from before then, such as the choice of instruments, move to the start.
    """
    first_note = float(bars.clock.quarters(primer.piece.start[0])) + EARLIEST
    bar = max(int(bars.starts.searchsorted(first_note, "right")) - 1, 0)
    line, next_line = bars.starts[bar : bar + 2]
    pickup_eighths = int(np.ceil(2 * (next_line - first_note)))
    has_pickup = pickup_eighths <= next_line - line and bar + 1 < len(bars)
    start = next_line - pickup_eighths / 2 if has_pickup else line

    seconds = bars.clock.seconds(np.array([start, next_line]) * bars.clock.ticks_per_quarter)
    tick, next_tick = np.rint(primer.piece.tempo.ticks(seconds)).astype(np.int64).tolist()
    if tick <= 0:
        return primer
    events = primer.file.events.copy()
    # At one tick, tracks play in their order. What followed a reset must still follow it.
    resets = Channels(primer.file).resets.tick
    last_reset = resets[resets < tick].max() if (resets < tick).any() else NEVER
    earliest = (events["tick"] > last_reset) & ~is_meta(events, METRE)
    events["tick"] = np.maximum(events["tick"] - tick, earliest)
    file = primer.file.with_events(events)
    if has_pickup and bars.source == "file":
        file = file.with_events(events[~is_meta(events, METRE) | (events["tick"] > 0)])
        file = file.with_meta(0, 0, METRE, metre_payload(pickup_eighths, 8))
        file = file.with_meta(next_tick - tick, 0, METRE, metre_payload(*bars.metres[bar + 1]))

    silence, piece = float(primer.piece.tempo.seconds(tick)), notes_of(file)
    end = np.minimum(piece.end, primer.piece.duration - silence)
    clock = piece.tempo
    if bars.source != "file":
        ticks = bars.clock.tick - start * bars.clock.ticks_per_quarter
        clock = replace(bars.clock, tick=ticks, second=bars.clock.second - silence)
    starts = np.append(start, bars.starts[bar + 1 :]) - start
    shifted = replace(bars, starts=starts, metres=bars.metres[bar:], clock=clock)
    return Primer(file, replace(piece, end=end), primer.join - silence, shifted)


def ending_at(file: MidiFile, tick: int) -> MidiFile:
    """The file with nothing after a tick."""
    events = file.events[~is_meta(file.events, END_OF_TRACK)]
    events["tick"] = np.minimum(events["tick"], tick)
    tracks = np.unique(file.events["track"])
    return file.with_events(events).with_meta(tick, tracks, END_OF_TRACK, b"")
