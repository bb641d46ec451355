"""Keeping a file's own events from spoiling new notes.

A song often closes with a fade, a bend, a pedal left down or a reset. None of those events is
removed or moved. Each is answered, at its own tick or where the new music begins, by an event that
puts the setting back.
"""

from collections.abc import Mapping

import numpy as np

from music_transformer.midi import events as midi
from music_transformer.midi import sysex
from music_transformer.midi.channels import (
    PARAMETER_CONTROLLERS,
    PEDAL_DOWN,
    Channels,
    default_of,
    port_address,
    setting_events,
)
from music_transformer.midi.events import MidiFile
from music_transformer.midi.piece import Part
from music_transformer.midi.timeline import Timeline

_HOLDING_PEDALS = (midi.SUSTAIN, midi.SOSTENUTO, midi.HOLD)
_AT_REST = (midi.SOFT_PEDAL, midi.BEND)
_GESTURES = (midi.MODULATION, midi.PRESSURE)
_LEVELS = (midi.VOLUME, midi.EXPRESSION, midi.BREATH)
_FADED = 0.75  # of a level's usual value
_BANKS = (midi.BANK, midi.BANK_FINE)
# These controllers are commands, and have no value that lasts. 84 glides into the next note.
_NOT_SETTINGS = {*PARAMETER_CONTROLLERS, 84, 88, 96, 97, *range(midi.ALL_SOUND_OFF, 128)}
_MOST_RESETS = 16  # each is answered with the whole set-up, so their number must be bounded
_FULL_VOLUME = 127


def usual_settings(channels: Channels, part: Part, onsets: np.ndarray) -> dict[int, int]:
    """The settings with which a part goes on, from the ticks of its notes so far.

    They are those of its last note, except that a bend and the soft pedal are at rest, and that
    modulation, pressure and a level that has faded have their median values.
    """
    settings = {}
    for setting in sorted(channels.used_settings - _NOT_SETTINGS - set(_HOLDING_PEDALS)):
        if setting in _AT_REST:
            settings[setting] = default_of(setting)
            continue
        heard_at = onsets if setting in _GESTURES + _LEVELS else onsets[-1:]
        heard = channels.value_at(setting, part.address, heard_at)
        usual, last = int(np.median(heard)), int(heard[-1])
        is_passing = setting in _GESTURES or last < _FADED * usual
        settings[setting] = usual if is_passing else last
    return settings


def default_settings(channels: Channels, program: int) -> dict[int, int]:
    """The settings of a part that has played nothing yet."""
    settings = channels.used_settings - _NOT_SETTINGS
    return {setting: default_of(setting) for setting in sorted(settings)} | {midi.PROGRAM: program}


def choose_program(part: Part, tick: int) -> np.ndarray:
    """The event that selects a part's program, on its own track."""
    channel = part.address % midi.CHANNELS
    return setting_events(tick, part.track or 0, channel, midi.PROGRAM, part.program)


def hold_settings(
    channels: Channels, part: Part, settings: Mapping[int, int], tick: int
) -> np.ndarray:
    """Events that keep the settings of a part's channel at these values from a tick on."""
    channel = part.address % midi.CHANNELS
    answers = [channels.events[:0]]
    for setting, value in settings.items():
        changes = channels.timeline(setting).since(part.address, tick)
        places = _places_of_answers(channels, changes[changes.value != value], tick)
        answers.append(setting_events(*places, channel, setting, value))
        if setting in _BANKS:  # a bank takes effect with the next change of program
            program = settings.get(midi.PROGRAM, 0)
            answers.append(setting_events(*places, channel, midi.PROGRAM, program))
    return np.concatenate(answers)


def lift_pedals(channels: Channels, tick: int) -> np.ndarray:
    """Events that lift each pedal that holds notes at a tick, or is pressed later."""
    answers = [channels.events[:0]]
    for pedal in sorted(channels.used_settings.intersection(_HOLDING_PEDALS)):
        moves = channels.timeline(pedal)
        for address in np.unique(moves.group).tolist():
            later = moves.since(address, tick)
            places = _places_of_answers(channels, later[later.value >= PEDAL_DOWN], tick)
            answers.append(setting_events(*places, address % midi.CHANNELS, pedal, 0))
    return np.concatenate(answers)


def _places_of_answers(
    channels: Channels, wrong: Timeline, tick: int
) -> tuple[np.ndarray, np.ndarray]:
    """The ticks and tracks for answers. On the same track, an answer is sure to be played later."""
    return np.maximum(wrong.tick, tick), channels.events["track"][wrong.row]


def _resets_after(channels: Channels, address: int, since: int) -> Timeline:
    resets = channels.resets.since(int(port_address(address)), since)
    return resets[resets.tick > since][-_MOST_RESETS:]


def repeat_system_setup(channels: Channels, port: int, since: int, tick: int) -> np.ndarray:
    """After each reset of a port that is later than `since`, its system messages as they were.

    The answers come no sooner than `tick`.
    """
    address = port * midi.CHANNELS
    closing = _resets_after(channels, address, since)
    opening = channels.resets.since(address, since)
    opening = opening[opening.tick <= since]
    messages = channels.messages(*set(sysex.Kind) - {sysex.Kind.RESET, sysex.Kind.MASTER_VOLUME})
    in_force = (port_address(messages.group) == address) & (messages.tick <= since)
    in_force &= messages.tick >= opening.tick.max(initial=0)
    setup = midi.in_playing_order(channels.events[np.sort(messages.row[in_force])])
    setup = setup[[channels.file.payloads[i].endswith(b"\xf7") for i in setup["payload"]]]
    answers = [channels.events[:0]]
    for index, place in enumerate(zip(*_places_of_answers(channels, closing, tick), strict=True)):
        if len(opening) and closing.value[index] != opening.value[0]:  # back to GS or XG
            answers.append(_copied(channels.events[opening.row], *place))
        answers.append(_copied(setup, *place))
    return np.concatenate(answers)


def repeat_channel_setup(
    channels: Channels, part: Part, settings: Mapping[int, int], since: int, tick: int
) -> np.ndarray:
    """After each reset that is later than `since`, a part's settings and parameters again.

    The answers come no sooner than `tick`.
    """
    channel = part.address % midi.CHANNELS
    resets = _resets_after(channels, part.address, since)
    if not len(resets):
        return channels.events[:0]
    parameters = channels.changes(*PARAMETER_CONTROLLERS).since(part.address, -1)
    setup = [channels.events[parameters.row[parameters.tick <= since]]]
    setup += [
        setting_events(0, 0, channel, setting, value)
        for setting, value in settings.items()
        if value != default_of(setting) or setting == midi.PROGRAM
    ]
    ticks, tracks = _places_of_answers(channels, resets, tick)
    places = zip(ticks, np.maximum(tracks, part.track or 0), strict=True)
    return np.concatenate([_copied(np.concatenate(setup), *place) for place in places])


def _copied(events: np.ndarray, tick: int, track: int) -> np.ndarray:
    copies = events.copy()
    copies["tick"], copies["track"] = tick, track
    return copies


def with_master_volume(
    file: MidiFile, channels: Channels, onsets: np.ndarray, tick: int
) -> MidiFile:
    """The file, with each port's master volume back at its usual level from a tick on."""
    changes = channels.messages(sysex.Kind.MASTER_VOLUME)
    for address in np.unique(changes.group).tolist():
        usual = min(int(np.median(changes.value_at(address, onsets, _FULL_VOLUME))), _FULL_VOLUME)
        later = changes.since(address, tick)
        faded = later[later.value < _FADED * usual]
        if len(faded):
            payload = file.payloads[channels.events["payload"][faded.row[-1]]]
            places = _places_of_answers(channels, faded, tick)
            file = file.with_sysex(*places, sysex.with_volume(payload, usual))
    return file
