"""A stretch of a synthesizer's events that sounds as it does within the whole song."""

import numpy as np

from music_transformer.midi import events as midi
from music_transformer.midi.events import make_events


def excerpt(events: np.ndarray, start: int, stop: int) -> np.ndarray:
    """The channel events from tick `start` to `stop`, moved to begin at 0 and lasting to the end.

    Earlier programs and controllers are set first, and notes that still sound are struck again.
    """
    first, last = np.searchsorted(events["tick"], [start, stop])
    earlier, inside = events[:first], events[first:last].copy()
    inside["tick"] -= start
    settings = earlier[earlier["status"] >= midi.CONTROL]
    settings["tick"] = 0
    ending = make_events(stop - start, 0, midi.CONTROL, midi.SUSTAIN, 0)
    return np.concatenate([settings, _still_sounding(earlier), inside, ending])


def _still_sounding(events: np.ndarray) -> np.ndarray:
    """A strike for each note that a key or the pedal holds, and a release if it is the pedal."""
    keys_down: list[dict[int, int]] = [{} for _ in range(16)]  # each channel's velocities, by key
    pedalled: list[dict[int, int]] = [{} for _ in range(16)]
    pedal_is_down = [False] * 16
    for status, a, b in events[["status", "a", "b"]].tolist():
        kind, channel = status & 0xF0, status & 0x0F
        if kind == midi.NOTE_ON and b:
            keys_down[channel][a] = b
        elif kind in (midi.NOTE_ON, midi.NOTE_OFF):
            velocity = keys_down[channel].pop(a, 0)
            if velocity and pedal_is_down[channel]:
                pedalled[channel][a] = velocity
        elif kind == midi.CONTROL and a in (midi.SUSTAIN, midi.RESET_CONTROLLERS):
            pedal_is_down[channel] = a == midi.SUSTAIN and b >= 64
            if not pedal_is_down[channel]:
                pedalled[channel].clear()
        elif kind == midi.CONTROL and a in (midi.ALL_NOTES_OFF, midi.ALL_SOUND_OFF):
            keys_down[channel].clear()

    rows = []
    for channel in sorted(set(range(16)) - {midi.DRUM_CHANNEL}):  # a drum is not held
        for key, velocity in pedalled[channel].items():
            rows += [(midi.NOTE_ON | channel, key, velocity), (midi.NOTE_OFF | channel, key, 0)]
        for key, velocity in keys_down[channel].items():
            rows.append((midi.NOTE_ON | channel, key, velocity))
    return make_events(0, 0, *np.array(rows, int).reshape(-1, 3).T)
