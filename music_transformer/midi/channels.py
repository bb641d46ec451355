"""What a file tells each of its channels: programs, controllers, tuning, and which are drums.

Each port is a synthesizer with 16 channels of its own. An *address* names a channel of a port:
`port * 16 + channel`. A *setting* is a controller's number, or PROGRAM, PRESSURE or BEND.
"""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from music_transformer.midi import events as midi
from music_transformer.midi import sysex
from music_transformer.midi.events import CHANNELS, MidiFile, make_events
from music_transformer.midi.timeline import Timeline

PORTS = 256
NO_BEND = 0x2000
PEDAL_DOWN = 64  # and above
BEND_RANGE, COARSE_TUNING, MPE_ZONE = 0, 2, 6  # registered parameters
PARAMETER_CONTROLLERS = (
    *(midi.DATA_ENTRY, midi.DATA_ENTRY_FINE),
    *(midi.NRPN_FINE, midi.NRPN, midi.RPN_FINE, midi.RPN),
)
XG_DRUM_BANKS, _GM2_DRUM_BANK, _GM2_PITCHED_BANK = (126, 127), 120, 121

# General MIDI 2's values at the start. The others are 0.
_DEFAULTS = {midi.VOLUME: 100, midi.EXPRESSION: 127, midi.BEND: NO_BEND, 91: 40}  # 91 is reverb
_DEFAULTS |= dict.fromkeys((8, midi.PAN, *range(71, 79)), 64)  # balance, pan and the tone controls
_CLEARED_BY_RESET_CONTROLLERS = (
    *(midi.MODULATION, midi.EXPRESSION, *range(midi.SUSTAIN, midi.SOFT_PEDAL + 1)),
    *(midi.PRESSURE, midi.BEND),
)
_MESSAGE = np.dtype([("row", "i4"), ("kind", "u1"), ("value", "u1"), ("channel", "u1")])


def default_of(setting: int) -> int:
    return _DEFAULTS.get(setting, 0)


def setting_events(
    tick: ArrayLike, track: ArrayLike, channel: int, setting: int, value: int
) -> np.ndarray:
    """Events that give a setting a value, at each tick and track."""
    if setting == midi.BEND:
        return make_events(tick, track, midi.BEND | channel, value & 0x7F, value >> 7)
    if setting in (midi.PROGRAM, midi.PRESSURE):
        return make_events(tick, track, setting | channel, value, 0)
    return make_events(tick, track, midi.CONTROL | channel, setting, value)


class Channels:
    """A file's settings over time."""

    def __init__(self, file: MidiFile) -> None:
        self.file, self.events = file, file.events
        status = file.events["status"]
        kind = status & 0xF0
        self.is_note_on = (kind == midi.NOTE_ON) & (file.events["b"] > 0)
        self.port_of_track = _ports(file, self.is_note_on)

        # The events that change a setting, and which setting each changes.
        self._rows = np.flatnonzero((kind >= midi.CONTROL) & (kind < midi.SYSEX)).astype(np.int32)
        kind, controller = kind[self._rows], file.events["a"][self._rows] & 0x7F
        self._settings = np.where(kind == midi.CONTROL, controller, kind)
        self.used_settings = set(np.flatnonzero(np.bincount(self._settings)).tolist())
        self._timelines: dict[int, Timeline] = {}

    def address(self, rows: np.ndarray) -> np.ndarray:
        """Where each of some channel events goes."""
        first_of_port = self.port_of_track * CHANNELS
        return first_of_port[self.events["track"][rows]] + (self.events["status"][rows] & 0xF)

    def rows_of(self, *settings: int) -> np.ndarray:
        """The events that change any of some settings."""
        wanted = np.zeros(256, bool)
        wanted[list(settings)] = True
        return self._rows[wanted[self._settings]]

    def changes(self, *settings: int) -> Timeline:
        """The events of some settings, by address."""
        rows = self.rows_of(*settings)
        return Timeline.of(self.events, rows, self.address(rows), self._values(rows))

    def timeline(self, setting: int) -> Timeline:
        """A setting's values by address, with the effect of Reset All Controllers."""
        if setting not in self._timelines:
            if setting in _CLEARED_BY_RESET_CONTROLLERS:
                changes = self.changes(setting, midi.RESET_CONTROLLERS)
                is_reset = self.is_controller(changes.row, midi.RESET_CONTROLLERS)
                changes.value[is_reset] = default_of(setting)
            else:
                changes = self.changes(setting)
            self._timelines[setting] = changes
        return self._timelines[setting]

    def value_at(self, setting: int, address: ArrayLike, tick: ArrayLike) -> np.ndarray:
        return self.timeline(setting).value_at(address, tick, default_of(setting))

    def is_controller(self, rows: np.ndarray, controller: int) -> np.ndarray:
        is_control = self.events["status"][rows] & 0xF0 == midi.CONTROL
        return is_control & (self.events["a"][rows] == controller)

    def _values(self, rows: np.ndarray) -> np.ndarray:
        kind = self.events["status"][rows] & 0xF0
        a = (self.events["a"][rows] & 0x7F).astype(np.int16)
        b = np.minimum(self.events["b"][rows], 127).astype(np.int16)
        return np.where(kind == midi.CONTROL, b, a | b << 7)  # only a bend has both bytes

    def program_at(self, address: np.ndarray, track: np.ndarray, tick: np.ndarray) -> np.ndarray:
        """The program that a note's own track has chosen, or else the one that its channel has.

        A DAW gives each track an instrument of its own, and may export them all on one channel.
        """
        slot = track * CHANNELS + address % CHANNELS
        program = self._programs_by_slot().value_at(slot, tick, -1)
        unset = np.flatnonzero(program < 0)
        if len(unset):
            program[unset] = self.changes(midi.PROGRAM).value_at(address[unset], tick[unset], 0)
        return program

    def _programs_by_slot(self) -> Timeline:
        """Changes of program by `track * 16 + channel`."""
        rows = self.rows_of(midi.PROGRAM)
        slot = self.events["track"][rows] * CHANNELS + (self.events["status"][rows] & 0xF)
        return Timeline.of(self.events, rows, slot, self._values(rows))

    def parameter(self, number: int) -> Timeline:
        """A registered parameter's values by address."""
        entries, numbers = self._data_entries
        return entries[numbers == number]

    @cached_property
    def _data_entries(self) -> tuple[Timeline, np.ndarray]:
        """The parameters' controllers, and the registered parameter that each sets, or -1."""
        changes = self.changes(*PARAMETER_CONTROLLERS)
        controller, address = self.events["a"][changes.row], changes.group.astype(np.int16)

        def latest(is_wanted: np.ndarray) -> np.ndarray:
            """For each change, the last wanted one so far on its channel, or -1."""
            found = np.arange(len(changes), dtype=np.int32)
            found[~is_wanted] = -1
            np.maximum.accumulate(found, out=found)
            found[address[found] != address] = -1
            return found

        coarse, fine = latest(controller == midi.RPN), latest(controller == midi.RPN_FINE)
        unregistered = latest((controller == midi.NRPN) | (controller == midi.NRPN_FINE))
        is_selected = (coarse >= 0) & (fine >= 0) & (np.maximum(coarse, fine) > unregistered)
        numbers = changes.value[coarse] << 7 | changes.value[fine]
        numbers[~is_selected | (controller != midi.DATA_ENTRY)] = -1
        return changes, numbers

    @cached_property
    def _messages(self) -> np.ndarray:
        rows = np.flatnonzero(self.events["status"] == midi.SYSEX)
        payloads = (self.file.payloads[index] for index in self.events["payload"][rows].tolist())
        decoded = zip(rows.tolist(), map(sysex.decode, payloads), strict=True)
        return np.fromiter(((row, *message) for row, message in decoded), _MESSAGE)

    def messages(self, *kinds: sysex.Kind) -> Timeline:
        """System-exclusive messages by address. One to a whole port has its first channel's."""
        wanted = np.zeros(max(sysex.Kind) + 1, bool)
        wanted[list(kinds)] = True
        found = self._messages[wanted[self._messages["kind"]]]
        rows = found["row"]
        address = self.port_of_track[self.events["track"][rows]] * CHANNELS + found["channel"]
        return Timeline.of(self.events, rows, address, found["value"])

    @cached_property
    def resets(self) -> Timeline:
        """Resets of a whole port, by the address of its first channel."""
        return self.messages(sysex.Kind.RESET)

    def drum_mode_at(self, address: np.ndarray, tick: np.ndarray) -> np.ndarray:
        """Whether a channel plays drums, by General MIDI, GS or XG."""
        is_drum = address % CHANNELS == midi.DRUM_CHANNEL
        banks = self.timeline(midi.BANK)
        if (banks.value >= _GM2_DRUM_BANK).any():
            bank = banks.value_at(address, tick, 0)
            standard = self.resets.value_at(port_address(address), tick, 0)
            is_drum |= bank == _GM2_DRUM_BANK
            is_drum |= np.isin(bank, XG_DRUM_BANKS) & (standard == sysex.Standard.XG)
            is_drum &= (bank != _GM2_PITCHED_BANK) | (standard != sysex.Standard.GM2)
        if len(modes := self.messages(sysex.Kind.DRUM_MODE)):
            is_drum = self._since_reset(modes, address, tick, is_drum) > 0
        return is_drum

    def transposition_at(self, address: np.ndarray, tick: np.ndarray) -> np.ndarray:
        """The semitones by which a pitched channel sounds above its keys."""
        semitones = np.zeros(len(tick), np.int16)
        for changes, group in (
            (self.parameter(COARSE_TUNING), address),
            (self.messages(sysex.Kind.CHANNEL_TRANSPOSE), address),
            (self.messages(sysex.Kind.MASTER_TRANSPOSE), port_address(address)),
        ):
            if (changes.value != sysex.NO_TRANSPOSITION).any():
                value = self._since_reset(changes, group, tick, sysex.NO_TRANSPOSITION)
                semitones += value - sysex.NO_TRANSPOSITION
        return semitones

    def _since_reset(
        self, changes: Timeline, address: np.ndarray, tick: np.ndarray, default: ArrayLike
    ) -> np.ndarray:
        """The value in force, which a reset of the port at a later tick returns to `default`."""
        reset = self.resets.last_tick(port_address(address), tick)
        stands = changes.last_tick(address, tick) >= reset
        return np.where(stands, changes.value_at(address, tick, default), default)


def port_address(address: ArrayLike) -> np.ndarray:
    """The address of the first channel of the same port, which stands for the whole port."""
    return np.asarray(address) // CHANNELS * CHANNELS


def _ports(file: MidiFile, is_note_on: np.ndarray) -> np.ndarray:
    """Each track's port, by its number or by the name of its device."""
    ports = np.zeros(file.track_count, np.int32)
    numbered, named = file.track_metas(midi.PORT), file.track_metas(midi.DEVICE_NAME)
    devices: dict[bytes, int] = {}
    for track, name in named.items():
        ports[track] = devices.setdefault(name, len(devices) % PORTS)
    for track, number in numbered.items():
        ports[track] = number[0]

    # A track of set-up messages often names no port, or one that has no notes.
    if ports.any() and is_note_on.any():
        sounding = np.unique(ports[file.events["track"][is_note_on]])
        ports[~np.isin(ports, sounding)] = sounding[0]
    return ports
