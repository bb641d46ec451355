"""A track, a port and a channel for each part that is new to a file."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from music_transformer.config import require
from music_transformer.midi import events as midi
from music_transformer.midi.channels import PORTS, Channels
from music_transformer.midi.events import CHANNELS, DRUM_CHANNEL, MidiFile
from music_transformer.midi.mpe import find_zones
from music_transformer.midi.piece import Part
from music_transformer.midi.restoring import choose_program
from music_transformer.midi.timeline import NEVER

_PITCHED_CHANNELS = [channel for channel in range(CHANNELS) if channel != DRUM_CHANNEL]


def place_parts(file: MidiFile, parts: Sequence[Part], tick: int) -> tuple[MidiFile, list[Part]]:
    """The file with a named track for each new part, and the parts as they stand in it.

    A part's program is chosen at `tick`.
    """
    if all(part.track is not None for part in parts):
        return file, list(parts)
    free = _FreeChannels(Channels(file), tick)
    placed = []
    for part in parts:
        if part.track is None:
            address = free.take_drums() if part.is_drum else free.take_pitched(part.program)
            port, channel = divmod(address, CHANNELS)
            part = replace(part, track=file.track_count, port=port, channel=channel)
            file = _with_track(file, part, free.channels)
            if not free.notes[address]:  # new drums may join a kit that is there
                file = file.with_added(choose_program(part, tick))
        placed.append(part)
    return file, placed


def _with_track(file: MidiFile, part: Part, channels: Channels) -> MidiFile:
    """With a track that has a part's name, and names its port as the port's other tracks do."""
    track = file.track_count
    file = file.named(track, part.name.encode())
    devices = channels.file.track_metas(midi.DEVICE_NAME)
    same_port = [
        name for other, name in devices.items() if channels.port_of_track[other] == part.port
    ]
    if same_port:
        file = file.with_meta(0, track, midi.DEVICE_NAME, same_port[0])
    if part.port or channels.file.track_metas(midi.PORT):
        file = file.with_meta(0, track, midi.PORT, bytes([part.port]))
    return file


class _FreeChannels:
    """Hands out addresses, on the file's first port while that has any."""

    def __init__(self, channels: Channels, tick: int) -> None:
        self.channels = channels
        events, addresses = channels.events, np.arange(PORTS * CHANNELS)
        note_ons = np.flatnonzero(channels.is_note_on)
        self.notes = np.bincount(channels.address(note_ons), minlength=len(addresses))
        self.is_touched = np.zeros(len(addresses), bool)
        self.is_touched[channels.address(np.flatnonzero(events["status"] < midi.SYSEX))] = True
        self.programs = channels.value_at(midi.PROGRAM, addresses, NEVER)
        drums_now, drums_at_last = (
            channels.drum_mode_at(addresses, np.full(len(addresses), time))
            for time in (tick, NEVER)
        )
        self.is_drum = drums_now & drums_at_last

        played = np.zeros((channels.file.track_count, CHANNELS), bool)
        played[events["track"][note_ons], events["status"][note_ons] & 0xF] = True
        self.is_taken = (self.notes > 0) | drums_now | drums_at_last
        for zone in find_zones(channels, played):
            members = zone.port * CHANNELS + np.array(zone.channels)
            self.is_taken[members], self.is_drum[members] = True, False
        self.first_port = int(channels.port_of_track.min())

    def take_drums(self) -> int:
        addresses = np.arange(self.first_port, PORTS) * CHANNELS + DRUM_CHANNEL
        addresses = addresses[self.is_drum[addresses]]
        require(len(addresses), "no MIDI channel is left for drums")
        return int(addresses[0])

    def take_pitched(self, program: int) -> int:
        ports = np.arange(self.first_port, PORTS)
        addresses = np.add.outer(ports * CHANNELS, _PITCHED_CHANNELS).ravel()
        addresses = addresses[~self.is_taken[addresses]]
        require(len(addresses), "no MIDI channel is left for a new instrument")
        on_one_port = addresses[addresses // CHANNELS == addresses[0] // CHANNELS]
        address = min(on_one_port.tolist(), key=lambda address: self._harm(address, program))
        self.is_taken[address] = True
        return address

    def _harm(self, address: int, program: int) -> tuple[bool, int, bool]:
        """What speaks against an address.

        A player that ignores ports sends it to the first port's channel, so that one should have
        the same program, or few notes. And a channel is better if no event of the file reaches it.
        """
        twin = self.first_port * CHANNELS + address % CHANNELS
        changes_a_sound = self.notes[twin] > 0 and self.programs[twin] != program
        return bool(changes_a_sound), int(self.notes[twin]), bool(self.is_touched[address])
