"""Sorting a file's notes into parts, and telling drums and keyswitches from pitches."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from music_transformer.config import require
from music_transformer.midi import events as midi
from music_transformer.midi.channels import XG_DRUM_BANKS, Channels
from music_transformer.midi.events import CHANNELS, blocks
from music_transformer.midi.keyswitches import are_switches, keys_far_below
from music_transformer.midi.mpe import Zone, find_zones
from music_transformer.midi.naming import named, track_names
from music_transformer.midi.pairing import Pairs
from music_transformer.midi.piece import Part
from music_transformer.midi.tempo import TempoMap
from music_transformer.midi.timeline import NEVER

MAX_PARTS = 10_000
_SAMPLED_NOTES = 10_000  # of a part, to tell keyswitches by

_DRUM_NAME = re.compile(
    r"drum|schlagzeug|batteri|bater[ií]a|ドラム|\b(kits?|perc|percussions?|kicks?|snares?|"
    r"(hi.?)?hats?|toms|cymbals?|claps?|shakers?|congas?|bongos?|tambourine)(\b|\d)",
    re.IGNORECASE,
)
_PITCHED_NAME = re.compile(r"steel|synth|taiko|melodic|pitched|tuned|bass(?!.?drum)", re.IGNORECASE)
_LONGEST_DRUM_NAME = 3  # words; more are a title or a remark
_DRUM_KEYS, _KIT_KEYS = slice(27, 88), slice(35, 60)  # all of GS's; kick to ride cymbal
_FEW_DRUM_KEYS = 4


@dataclass(frozen=True)
class Grouping:
    """A file's parts, and for each of its notes the part, the program and whether it is music."""

    parts: tuple[Part, ...]
    zones: list[Zone]
    part: np.ndarray
    program: np.ndarray
    is_switch: np.ndarray

    def without_switches(self) -> Self:
        music = ~self.is_switch
        columns = self.part[music], self.program[music], self.is_switch[music]
        return type(self)(self.parts, self.zones, *columns)


def group_notes(channels: Channels, notes: Pairs, tempo: TempoMap) -> Grouping:
    """The pitched parts come first and then the drums, each in order of track and channel."""
    events = channels.events
    track, channel = events["track"][notes.on], events["status"][notes.on] & 0xF
    played = np.zeros((channels.file.track_count, CHANNELS), bool)
    played[track, channel] = True
    zones = find_zones(channels, played)

    # A slot is `track * 16 + channel`. All the notes of a zone count as in its manager's.
    home, in_zone = np.arange(played.size, dtype=np.int32), np.zeros(played.size, bool)
    for zone in zones:
        members = np.add.outer(np.array(zone.tracks) * CHANNELS, zone.channels)
        home[members], in_zone[members] = zone.tracks[0] * CHANNELS + zone.manager, True

    # A group is `slot * 2 + is_drum`, since a channel can turn to drums in the course of a song.
    group, program = np.empty(len(notes), np.int32), np.empty(len(notes), np.uint8)
    first_tick = np.full(2 * played.size, NEVER)  # of each group
    for block in blocks(len(notes)):
        own_slot = track[block] * CHANNELS + channel[block]
        slot, start = home[own_slot], events["tick"][notes.on[block]]
        address = channels.port_of_track[slot // CHANNELS] * CHANNELS + slot % CHANNELS
        group[block] = slot * 2 + (channels.drum_mode_at(address, start) & ~in_zone[own_slot])
        program[block] = channels.program_at(address, slot // CHANNELS, start)
        np.minimum.at(first_tick, group[block], start)
    groups = np.flatnonzero(np.bincount(group))
    require(len(groups) <= MAX_PARTS, f"too large: the limit is {MAX_PARTS:,} parts")
    index_of_group = np.zeros(groups[-1] + 1, np.int32)
    index_of_group[groups] = np.arange(len(groups))
    part = index_of_group[group]

    key = events["a"][notes.on]
    key_counts = _counts(part, key, len(groups))
    programs = _counts(part, program, len(groups)).argmax(axis=1)
    parts = _plain_parts(channels, groups, programs)
    is_switch = np.zeros(key_counts.shape, bool)
    for index, each in enumerate(parts):
        bank = int(channels.value_at(midi.BANK, each.address, first_tick[groups[[index]]])[0])
        if not each.is_drum and _is_unmarked_kit(each, key_counts[index], bank):
            parts[index] = replace(each, is_drum=True)
        elif not each.is_drum and len(low_keys := keys_far_below(key_counts[index])):
            sample = notes[np.flatnonzero(part == index)[:_SAMPLED_NOTES]]
            start, end = tempo.seconds(events["tick"][sample.on]), tempo.seconds(sample.end)
            if are_switches(low_keys, each, events["a"][sample.on], start, end):
                parts[index] = replace(each, keyswitches=tuple(low_keys.tolist()))
                is_switch[index, low_keys] = True

    order = np.argsort([each.is_drum for each in parts], kind="stable")
    new_index = np.argsort(order).astype(np.int32)
    ordered = named([parts[index] for index in order], channels.file)
    return Grouping(ordered, zones, new_index[part], program, is_switch[part, key])


def _counts(part: np.ndarray, value: np.ndarray, parts: int) -> np.ndarray:
    """How many notes of each part have each value, (parts, 128)."""
    return np.bincount(part * 128 + value, minlength=parts * 128).reshape(parts, 128)


def _plain_parts(channels: Channels, groups: np.ndarray, programs: np.ndarray) -> list[Part]:
    """A part for each group, as yet without a name."""
    names = track_names(channels.file)
    tracks, drums = (groups // 2 // CHANNELS).tolist(), (groups % 2 == 1).tolist()
    of_a_kind = Counter(zip(tracks, drums, strict=True))
    return [
        Part(
            name="",
            program=int(programs[index]),
            is_drum=is_drum,
            track=track,
            port=int(channels.port_of_track[track]),
            channel=int(groups[index]) // 2 % CHANNELS,
            track_name=names.get(track, "") if of_a_kind[track, is_drum] == 1 else "",
        )
        for index, (track, is_drum) in enumerate(zip(tracks, drums, strict=True))
    ]


def _is_unmarked_kit(part: Part, key_counts: np.ndarray, bank: int) -> bool:
    """Whether a part is drums by its name and keys, as when a DAW exports all on one channel.

    XG's drum `bank` at the first note serves as a name too. Without XG's reset it proves nothing,
    since GS has pitched sounds there.
    """
    if part.program != 0:
        return False
    name = part.track_name
    is_short = len(re.findall(r"[^\W\d_]+", name)) <= _LONGEST_DRUM_NAME
    is_named = is_short and _DRUM_NAME.search(name) and not _PITCHED_NAME.search(name)
    if not is_named and bank not in XG_DRUM_BANKS:
        return False
    notes = key_counts.sum()
    is_a_kit = key_counts[_KIT_KEYS].sum() >= notes / 2
    has_few_keys = np.count_nonzero(key_counts) <= _FEW_DRUM_KEYS
    return bool(key_counts[_DRUM_KEYS].sum() >= 0.9 * notes and (is_a_kit or has_few_keys))
