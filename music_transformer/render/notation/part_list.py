"""A player's entry in the part list: its name, and its program or drums."""

from xml.etree.ElementTree import Element

import numpy as np

from music_transformer.midi.events import DRUM_CHANNEL
from music_transformer.midi.instruments import instrument_name
from music_transformer.render.notation.elements import add
from music_transformer.render.notation.staves import Player

_SHORT_NAME = 16  # letters, for every system after the first


def instrument_id(part_id: str, drum: int = 0) -> str:
    return f"{part_id}-I{drum}"


def list_part(part_list: Element, part_id: str, player: Player) -> None:
    from pretty_midi import note_number_to_drum_name

    entry, name = add(part_list, "score-part", id=part_id), player.name
    add(entry, "part-name", name)
    is_short = len(name) <= _SHORT_NAME
    add(entry, "part-abbreviation", name if is_short else f"{name[: _SHORT_NAME - 1].strip()}.")
    if player.part.is_drum:
        keys = np.unique(player.staves[0].notes.pitch).tolist()
        names = {key: note_number_to_drum_name(key) or f"Drum {key}" for key in keys}
    else:
        names = {0: instrument_name(player.part.program)}
    for key, name in names.items():
        add(add(entry, "score-instrument", id=instrument_id(part_id, key)), "instrument-name", name)
    for key in names:
        instrument = add(entry, "midi-instrument", id=instrument_id(part_id, key))
        if player.part.is_drum:
            add(instrument, "midi-channel", DRUM_CHANNEL + 1)
            add(instrument, "midi-unpitched", key + 1)
        else:
            add(instrument, "midi-program", player.part.program + 1)
