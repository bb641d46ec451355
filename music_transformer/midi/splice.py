"""Going on from a user's file, which keeps its own events, tracks and clock."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from music_transformer.config import require
from music_transformer.midi import assigning, restoring
from music_transformer.midi import events as midi
from music_transformer.midi.channels import Channels
from music_transformer.midi.events import MidiFile
from music_transformer.midi.pairing import key_of, pair_notes
from music_transformer.midi.parts import playing_parts
from music_transformer.midi.piece import Piece
from music_transformer.midi.reading import MidiSource, notes_of, read_to_edit
from music_transformer.midi.tempo import TempoMap
from music_transformer.midi.writing import add_notes, note_offs

if TYPE_CHECKING:
    from music_transformer.theory.bars import Bars

_HUNG_SECONDS = 4  # after the last note-on, a note with no note-off stops delaying the join
_SAME_TEMPO = 1e-6


@dataclass(frozen=True)
class Primer:
    """The events to keep, their notes, and the second at which new music may begin.

    From the join on, the file and `piece.tempo` have the tempo that prevailed before it.
    """

    file: MidiFile
    piece: Piece
    join: float
    bars: "Bars | None" = None  # those of the song that it was cut from

    @classmethod
    def blank(cls, tempo: float = 120, metre: tuple[int, int] | None = None) -> Self:
        file = MidiFile.blank(tempo, metre)
        metres = () if metre is None else ((0.0, *metre),)
        silence = Piece.of([], [], [], parts=())
        return cls(file, replace(silence, tempo=TempoMap.of(file), metres=metres), 0.0)

    @classmethod
    def open(cls, source: MidiSource, seconds: float | None = None) -> Self:
        """All of a song, up to its last note, or its first `seconds`."""
        reading = read_to_edit(source)
        file, piece, is_hung = reading.file, reading.piece(), reading.notes.off < 0
        last_note_off = piece.end[~is_hung].max(initial=0)
        join = float(min(piece.duration, max(last_note_off, piece.start[-1] + _HUNG_SECONDS)))
        if seconds is not None and not seconds >= join:
            return cls._cut(file, piece, is_hung, seconds)
        in_tempo = _with_prevailing_tempo(file, piece, piece.tempo.tick_from(join))
        if in_tempo is not file:
            piece = notes_of(in_tempo)
        return cls(in_tempo, replace(piece, end=np.minimum(piece.end, join)), join)

    @classmethod
    def _cut(cls, file: MidiFile, piece: Piece, is_hung: np.ndarray, seconds: float) -> Self:
        """The events before a time, and the note-offs of the notes that are held across it."""
        require(seconds > 0, f"the primer cannot be cut at {seconds:g} seconds")
        tick = piece.tempo.tick_from(seconds)
        cut_second = float(piece.tempo.seconds(tick))
        kept = piece.before(cut_second)
        problem = f"the primer has no notes in its first {seconds:g} seconds"
        require(len(kept), f"{problem}: they start at {piece.start[0]:.1f}")

        events = file.events.copy()
        ends_track = midi.is_meta(events, midi.END_OF_TRACK)
        events["tick"][ends_track] = np.minimum(events["tick"][ends_track], tick)
        stays = (events["tick"] < tick) | ends_track
        cut = _with_prevailing_tempo(file.with_events(events[stays]), kept, tick)
        tempo = TempoMap.of(cut)

        notes = pair_notes(file.events)
        held = events[np.sort(notes.off[(notes.off >= 0) & stays[notes.on] & ~stays[notes.off]])]
        held["tick"] = np.rint(tempo.ticks(piece.tempo.seconds(held["tick"])))  # at the same second
        stops_here = is_hung[: len(kept)] & (kept.end > cut_second)
        end = np.where(stops_here, cut_second, kept.end)
        release = np.where(stops_here, cut_second, kept.release)
        return cls(
            cut.with_added(held), replace(kept, end=end, release=release, tempo=tempo), seconds
        )

    def with_notes(self, new: Piece, until: float) -> MidiFile:
        """The file with new notes after the join, whose parts are as `add_notes` takes them.

        Whatever closed the song is undone, and its own notes stop by the second `until`.
        """
        tempo = self.piece.tempo
        join = tempo.tick_from(self.join)
        stop = max(tempo.tick_from(until), join + 1)
        file = self._with_notes_ended(join, stop)
        if len(self.piece):
            first_note = max(round(float(tempo.ticks(new.start.min(initial=until)))), join)
            file = self._reopened(file, new, join, first_note)
        return add_notes(file, new, join)

    def continued(self, new: Piece, until: float, voices: int | None = 1) -> MidiFile:
        """`with_notes`, for a model that writes some `voices`, or with None writes instruments."""
        if voices is None:
            return self.with_notes(assigning.by_instrument(new, self.piece), until)
        return self.with_notes(assigning.by_voice(new, self.piece, voices), until)

    def _with_notes_ended(self, join: int, stop: int) -> MidiFile:
        """The file, with no note sounding after `stop` and none left without a note-off."""
        events = self.file.events.copy()
        notes = pair_notes(events)
        if self.piece.duration > self.join:  # it was cut
            events["tick"][notes.off[(notes.off >= 0) & (notes.end > stop)]] = stop
        is_last_of_key = np.diff(key_of(events, notes.on), append=-1) != 0
        hung = notes[(notes.off < 0) & is_last_of_key]  # its note-off stops the earlier ones too
        return self.file.with_events(events, note_offs(events[hung.on], np.minimum(hung.end, join)))

    def _reopened(self, file: MidiFile, new: Piece, join: int, first_note: int) -> MidiFile:
        """The file, with the parts that go on set up as they were before the song closed."""
        channels = Channels(file)
        onsets = np.rint(self.piece.tempo.ticks(self.piece.start)).astype(np.int64)
        last_onset = int(onsets[-1])
        answers = [
            restoring.repeat_system_setup(channels, port, last_onset, join)
            for port in np.unique(channels.port_of_track).tolist()
        ]
        going_on = {new.parts[index] for index in playing_parts(new)}
        on_channel: dict[int, list[int]] = {}
        for index, part in enumerate(self.piece.parts):
            if part in going_on:
                on_channel.setdefault(part.address, []).append(index)
        for indices in on_channel.values():
            part = self.piece.parts[indices[0]]
            own_onsets = onsets[np.isin(self.piece.part, indices)]
            if len(own_onsets):
                settings = restoring.usual_settings(channels, part, own_onsets)
            else:  # it enters after the cut
                settings = restoring.usual_settings(channels, part, onsets[-1:])
                settings[midi.PROGRAM] = part.program
                answers.append(restoring.choose_program(part, join))
            answers.append(
                restoring.repeat_channel_setup(channels, part, settings, last_onset, join)
            )
            answers.append(restoring.hold_settings(channels, part, settings, join))
        answers.append(restoring.lift_pedals(channels, first_note))
        return restoring.with_master_volume(file.with_added(*answers), channels, onsets, join)


def _with_prevailing_tempo(file: MidiFile, piece: Piece, join: int) -> MidiFile:
    """The file, with a closing ritardando undone from the tick `join` on. Or the same file."""
    tempo = TempoMap.of(file)
    quarter = tempo.prevailing_quarter_length(round(float(tempo.ticks(piece.start[-1]))))
    ticks = np.append(join, tempo.tick[tempo.tick > join])
    wrong = ticks[abs(tempo.quarter_length(ticks) / quarter - 1) > _SAME_TEMPO]
    if not len(wrong):
        return file
    # Of several tempos at one tick, the one on the last track counts.
    track = file.events["track"][midi.is_meta(file.events, midi.TEMPO)].max()
    return file.with_meta(wrong, track, midi.TEMPO, round(quarter * 1e6).to_bytes(3))
