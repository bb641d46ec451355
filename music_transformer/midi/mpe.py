"""MIDI Polyphonic Expression: one instrument that gives each note a channel of its own.

A zone is a manager channel, 0 or 15, and some member channels beside it. The manager's program and
pedals act on the whole zone.
"""

from dataclasses import dataclass

import numpy as np

from music_transformer.midi import events as midi
from music_transformer.midi.channels import MPE_ZONE, Channels
from music_transformer.midi.events import CHANNELS

MEMBER_BEND_RANGE = 48  # semitones, unless a file says otherwise
_LOWER, _UPPER = 0, CHANNELS - 1
_FEWEST_MEMBERS = 3  # of a zone that is not declared


@dataclass(frozen=True)
class Zone:
    """`channels` includes the manager. `tracks` are those that have the zone's notes."""

    port: int
    manager: int
    channels: range
    tracks: tuple[int, ...]


def find_zones(channels: Channels, played: np.ndarray) -> list[Zone]:
    """A file's zones. `played` says which tracks have notes on which channels, (tracks, 16)."""
    zones = _declared(channels, played)
    taken = {track for zone in zones for track in zone.tracks}
    return zones + [zone for zone in _undeclared(channels, played) if zone.tracks[0] not in taken]


def _zone_channels(manager: int, members: int) -> range:
    members = min(members, CHANNELS - 1)
    return range(members + 1) if manager == _LOWER else range(_UPPER - members, CHANNELS)


def _declared(channels: Channels, played: np.ndarray) -> list[Zone]:
    """A zone is on the track that declares it, or on its whole port if that track has no notes."""
    messages = channels.parameter(MPE_ZONE)
    messages = messages[messages.value > 0]  # 0 turns a zone off
    tracks, managers = channels.events["track"][messages.row], messages.group % CHANNELS
    sizes = np.zeros(played.shape, np.int16)
    np.maximum.at(sizes, (tracks, managers), messages.value)
    sizes[:, _LOWER + 1 : _UPPER] = 0

    zones, whole_ports = [], set()
    for track, manager in np.argwhere(sizes).tolist():
        port = int(channels.port_of_track[track])
        own = _zone_channels(manager, int(sizes[track, manager]))
        if played[track].any():
            zones.append(Zone(port, manager, own, (track,)))
        elif (port, manager) not in whole_ports:
            whole_ports.add((port, manager))
            members = [channel for channel in own if channel != manager]
            inside = (channels.port_of_track == port) & played[:, members].any(axis=1)
            if inside.any():
                zones.append(Zone(port, manager, own, tuple(np.flatnonzero(inside).tolist())))
    return zones


def _undeclared(channels: Channels, played: np.ndarray) -> list[Zone]:
    """DAWs export MPE without declaring it.

    Such a track leaves its manager channel without notes and chooses at most one program. Every
    channel that it plays on has bends, and pressure or brightness.
    """
    candidates = played.sum(axis=1) >= _FEWEST_MEMBERS
    candidates &= ~(played[:, _LOWER] & played[:, _UPPER])
    if not candidates.any():
        return []

    def has(*settings: int) -> np.ndarray:
        rows, found = channels.rows_of(*settings), np.zeros_like(played)
        found[channels.events["track"][rows], channels.events["status"][rows] & 0xF] = True
        return found

    is_expressive = has(midi.BEND) & has(midi.PRESSURE, midi.BRIGHTNESS)
    candidates &= (is_expressive | ~played).all(axis=1)
    rows = channels.rows_of(midi.PROGRAM)
    choices = np.unique(channels.events["track"][rows] * 256 + channels.events["a"][rows])
    candidates &= np.bincount(choices // 256, minlength=len(played)) <= 1

    zones = []
    for track in np.flatnonzero(candidates).tolist():
        manager = _UPPER if played[track, _LOWER] else _LOWER
        members = int(abs(np.flatnonzero(played[track]) - manager).max())
        port = int(channels.port_of_track[track])
        zones.append(Zone(port, manager, _zone_channels(manager, members), (track,)))
    return zones
