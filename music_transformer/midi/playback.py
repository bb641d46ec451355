"""A file's events for plain General MIDI synthesizers, which know no ports, GS, XG or MPE."""

from dataclasses import dataclass

import numpy as np

from music_transformer.config import require
from music_transformer.midi import events as midi
from music_transformer.midi.channels import (
    BEND_RANGE,
    COARSE_TUNING,
    Channels,
)
from music_transformer.midi.events import CHANNELS, DRUM_CHANNEL, MidiFile, make_events
from music_transformer.midi.mpe import MEMBER_BEND_RANGE
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import Reading

MAX_SYNTHESIZERS = 16
_BANKS = (midi.BANK, midi.BANK_FINE)
_FIRST_SPECIAL_BANK = 120  # drums and effects, in General MIDI 2 and XG
_SHARED_BY_A_ZONE = (midi.VOLUME, midi.PAN, midi.EXPRESSION, midi.SUSTAIN, midi.SOSTENUTO)


@dataclass(frozen=True)
class _Sound:
    """The notes that need one channel of a synthesizer. `manager` is `address` outside MPE."""

    rows: np.ndarray
    address: int
    manager: int
    is_drum: bool


def playback_events(file: MidiFile) -> list[np.ndarray]:
    """Tables of channel events in playing order, with the file's ticks: one for each synthesizer.

    Drums are on channel 9, keys are the pitches that sound, and keyswitches are left out. Most
    files need one synthesizer. The sounds of several are to be added.
    """
    reading = Reading.of(file)
    piece = reading.piece()
    controls = _controls(reading.channels)
    addresses = reading.channels.address(controls)
    synthesizers: list[dict[int, np.ndarray]] = []
    for sound in _sounds(reading, piece):
        synthesizer, channel = _free_channel(synthesizers, sound)
        rows = controls[addresses == sound.address]
        events = _events_of(sound, reading, piece, rows)
        events["status"] = events["status"] & 0xF0 | channel
        synthesizer[channel] = events
    tables = (np.concatenate(list(synthesizer.values())) for synthesizer in synthesizers)
    return [table.take(np.argsort(table["tick"], kind="stable")) for table in tables]


def _controls(channels: Channels) -> np.ndarray:
    """The rows of the events that are passed on. Programs and transpositions follow the notes."""
    rows = channels.rows_of(*channels.used_settings - {midi.PROGRAM})
    return np.setdiff1d(rows, channels.parameter(COARSE_TUNING).row)


def _sounds(reading: Reading, piece: Piece) -> list[_Sound]:
    """Parts that share a channel share a sound too, if they have the same instrument."""
    address, manager = reading.channels.address(reading.notes.on), reading.addresses(slice(None))
    instrument = np.array([part.program + 128 * part.is_drum for part in piece.parts])[piece.part]
    sound = address * 256 + instrument
    order = np.argsort(sound, kind="stable")
    return [
        _Sound(rows, int(address[rows[0]]), int(manager[rows[0]]), bool(instrument[rows[0]] >= 128))
        for rows in np.split(order, np.flatnonzero(np.diff(sound[order])) + 1)
    ]


def _free_channel(
    synthesizers: list[dict[int, np.ndarray]], sound: _Sound
) -> tuple[dict[int, np.ndarray], int]:
    """The first synthesizer with room for a sound, which is appended if need be, and a channel."""
    wanted = [DRUM_CHANNEL]
    if not sound.is_drum:
        in_order = (sound.address % CHANNELS, *range(CHANNELS))
        wanted = [channel for channel in in_order if channel != DRUM_CHANNEL]
    for synthesizer in synthesizers:
        for channel in wanted:
            if channel not in synthesizer:
                return synthesizer, channel
    limit = f"{15 * MAX_SYNTHESIZERS} pitched channels and {MAX_SYNTHESIZERS} drum kits"
    require(len(synthesizers) < MAX_SYNTHESIZERS, f"too many parts for audio: the limit is {limit}")
    synthesizers.append({})
    return synthesizers[-1], wanted[0]


def _events_of(sound: _Sound, reading: Reading, piece: Piece, controls: np.ndarray) -> np.ndarray:
    """A sound's events in playing order. `controls` are the rows of those sent to its channel."""
    channels, events = reading.channels, reading.channels.events
    notes = reading.notes[sound.rows]
    is_bank = np.any([channels.is_controller(controls, bank) for bank in _BANKS], axis=0)
    is_special = sound.is_drum | (events["b"][controls] >= _FIRST_SPECIAL_BANK)
    controls = controls[~(is_bank & is_special)]
    opening = events[:0]
    if sound.manager != sound.address:
        shared = channels.changes(*_SHARED_BY_A_ZONE).since(sound.manager, -1)
        controls = np.concatenate([controls, shared.row])
        selectors = (midi.RPN, midi.RPN_FINE, midi.DATA_ENTRY)
        opening = make_events(0, 0, midi.CONTROL, selectors, (0, BEND_RANGE, MEMBER_BEND_RANGE))

    # A note with no note-off gets one, and a change of program comes just before its first note.
    pitch, program = piece.pitch[sound.rows], piece.program[sound.rows]
    note_ons = events[notes.on]
    note_ons["a"] = pitch
    note_offs = make_events(notes.end, note_ons["track"], midi.NOTE_OFF, pitch, 0)
    changes = np.flatnonzero(np.diff(program, prepend=-1))
    programs = make_events(note_ons["tick"][changes], 0, midi.PROGRAM, program[changes], 0)
    has_length = notes.end > note_ons["tick"]
    ordered = [opening, note_offs[has_length], midi.in_playing_order(events[np.sort(controls)])]
    ordered += [programs, note_ons, note_offs[~has_length]]
    table = np.concatenate(ordered)
    return table.take(np.argsort(table["tick"], kind="stable"))
