"""The one way in which new notes get into a file."""

import numpy as np

from music_transformer.midi import events as midi
from music_transformer.midi import restoring
from music_transformer.midi.channels import Channels, port_address
from music_transformer.midi.events import MidiFile, make_events
from music_transformer.midi.keyswitches import CLEARANCE
from music_transformer.midi.pairing import key_of, pair_notes
from music_transformer.midi.parts import playing_parts
from music_transformer.midi.pedals import SILENCERS
from music_transformer.midi.piece import Part, Piece, next_of_same
from music_transformer.midi.placing import place_parts
from music_transformer.midi.reading import fold_by_octaves
from music_transformer.midi.tempo import TempoMap
from music_transformer.midi.timeline import NEVER

_NOTE_OFF_VELOCITY = 64


def add_notes(file: MidiFile, new: Piece, first: int = 0, last: int = NEVER) -> MidiFile:
    """The file with new notes, which are kept between the ticks `first` and `last`.

    `new` has its times in seconds on the file's clock, and its pitches as they should sound. Each
    of its parts is one that was read from the file, or a new one, which gets a named track and a
    free channel if it has notes. No event of the file is changed.
    """
    playing = playing_parts(new)
    file, parts = place_parts(file, [new.parts[index] for index in playing], first)
    channels = Channels(file)
    setups = [
        _shield(channels, part, first)
        for index, part in zip(playing, parts, strict=True)
        if new.parts[index].track is None
    ]
    notes = new.with_parts(np.searchsorted(playing, new.part), parts)
    notes = notes[np.argsort(notes.start, kind="stable")]
    return file.with_added(*setups, _note_events(channels, notes, first, last))


def note_offs(note_ons: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """An event that ends each of some notes, at its tick."""
    status = midi.NOTE_OFF | note_ons["status"] & 0xF
    return make_events(ticks, note_ons["track"], status, note_ons["a"], _NOTE_OFF_VELOCITY)


def _shield(channels: Channels, part: Part, tick: int) -> np.ndarray:
    """Events that keep a new part as it should sound, whatever the file sends to its channel."""
    if (channels.address(np.flatnonzero(channels.is_note_on)) == part.address).any():
        return channels.events[:0]  # drums that join a kit share its settings
    settings = restoring.default_settings(channels, part.program)
    after_resets = restoring.repeat_channel_setup(channels, part, settings, tick, tick)
    return np.concatenate([after_resets, restoring.hold_settings(channels, part, settings, tick)])


def _note_events(channels: Channels, notes: Piece, first: int, last: int) -> np.ndarray:
    """Note-offs and then note-ons, so that a key can be played again at the tick that it ends."""
    tempo = TempoMap.of(channels.file)
    start = np.maximum(np.rint(tempo.ticks(notes.start)).astype(np.int64), first)
    end = np.maximum(np.rint(tempo.ticks(notes.end)).astype(np.int64), start + 1)
    end = np.minimum(end, last)

    address = np.array([part.address for part in notes.parts], int)[notes.part]
    lowest = np.array([_lowest_key(part) for part in notes.parts], int)
    semitones = channels.transposition_at(address, start) * ~notes.is_drum
    key = fold_by_octaves(notes.pitch - semitones, lowest[notes.part])
    velocity = np.clip(notes.velocity, 1, 127)
    note_ons = make_events(start, notes.track, midi.NOTE_ON | notes.channel, key, velocity)

    end = _one_at_a_time(note_ons, end)
    note_ons, end = _around_silencers(channels, note_ons, end, address)
    note_ons, end = _around_old_notes(channels.events, note_ons, end)
    return np.concatenate([note_offs(note_ons, end), note_ons])


def _lowest_key(part: Part) -> int:
    return max(part.keyswitches) + CLEARANCE + 1 if part.keyswitches else 0


def _one_at_a_time(note_ons: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Ends for notes in order of start, such that each takes over from the note on its key.

    Voices meet in unisons, and a file's ticks may be coarser than the model's steps.
    """
    _, key = np.unique(key_of(note_ons, slice(None)), return_inverse=True)
    order = np.argsort(key, kind="stable")
    offset = key * (end.max(initial=0) + 1)  # so that one running maximum serves all keys
    latest_end = np.empty_like(end)
    latest_end[order] = np.maximum.accumulate((end + offset)[order])
    return np.minimum(latest_end - offset, next_of_same(key, note_ons["tick"])).astype(np.int64)


def _around_silencers(
    channels: Channels, note_ons: np.ndarray, end: np.ndarray, address: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Notes that the file's resets and All Notes Off messages do not swallow.

    A note that would be stopped in its first half starts after the message instead.
    """
    note_ons = note_ons.copy()
    start = note_ons["tick"]
    middle = (start + end) // 2
    for silencers, group in (
        (channels.changes(*SILENCERS), address),
        (channels.resets, port_address(address)),
    ):
        if len(silencers):
            tick = silencers.last_tick(group, middle)
            # At one tick, tracks play in their order, and new events come last on their track.
            is_later_track = channels.events["track"][silencers.row].max() > note_ons["track"]
            np.maximum(start, np.where(tick < 0, 0, tick + is_later_track), out=start)
    return note_ons, end


def _around_old_notes(
    events: np.ndarray, note_ons: np.ndarray, end: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The notes that have any length left, once they give way to the file's own on their key.

    Two notes at once on one key would change where the old one ends.
    """
    old = pair_notes(events)
    old = old[(old.off >= 0) & (old.end > note_ons["tick"].min(initial=NEVER))]
    old_key, old_start = key_of(events, old.on), events["tick"][old.on]
    note_ons, end = note_ons.copy(), end.copy()
    key = key_of(note_ons, slice(None))
    for shared in np.intersect1d(key, old_key):
        rows, mine = np.flatnonzero(key == shared), old_key == shared
        starts, ends = old_start[mine], np.maximum.accumulate(old.end[mine])
        begun = starts.searchsorted(note_ons["tick"][rows], side="right")
        note_ons["tick"][rows] = np.maximum(note_ons["tick"][rows], np.append(0, ends)[begun])
        end[rows] = np.minimum(end[rows], np.append(starts - 1, NEVER)[begun])
    sounds = end > note_ons["tick"]
    return note_ons[sounds], end[sounds]
