"""Writing band events after a primer: on its grid, at its tempo and with its instruments."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from music_transformer.midi.bars import bar_start
from music_transformer.midi.parts import last_parts
from music_transformer.midi.piece import DRUMS, Piece
from music_transformer.tokens import band_events as band
from music_transformer.tokens.band_encoding import encode, metres_of
from music_transformer.tokens.band_events import CLOCK, ID, INSTRUMENT, TICKS, Kind
from music_transformer.tokens.band_state import BandState
from music_transformer.tokens.base import State, Take
from music_transformer.tokens.echo import KEPT

# Limits, in ticks.
FIRST_NOTE_WITHIN, LONGEST_WAIT, LONGEST_NOTE = 2 * TICKS, 4 * TICKS, 16 * TICKS
ENTRIES_WITHIN = 8 * TICKS
TOKEN_RATE, TOKEN_MARGIN = 3, 200  # tokens for each tick, and a margin for chords
MOST_INSTRUMENTS = 8  # where the model chooses them
MOST_KEYS = 8  # that one instrument strikes at once
_CALL = 6  # nats at most, one for each quarter note of rest beyond four
_KNOWN_FROM, _BEYOND = 32, 5  # notes that show an instrument's compass, and semitones outside it
_DRUMS_FIRST = np.arange(DRUMS, 128)  # the instruments, in the order of their tokens


def _compasses(primer: Piece) -> np.ndarray:
    """The keys that each instrument may strike, (instruments, 128 pitches and then 128 drums)."""
    keys = np.zeros((band.INSTRUMENTS, 256), bool)
    keys[:DRUMS, 21:109] = keys[DRUMS, 128 + 35 : 128 + 82] = True  # a piano's, and General MIDI's
    for number in np.unique(primer.instrument):
        if len(own := primer.pitch[primer.instrument == number]) >= _KNOWN_FROM:
            around = np.arange(own.min() - _BEYOND, own.max() + _BEYOND + 1).clip(0, 127)
            keys[number] = np.isin(np.arange(256), own + 128 if number == DRUMS else around)
    return keys


class BandTake(Take):
    """Each of `instruments` has to be heard. Without them, two of the primer's have to be."""

    def __init__(
        self, scheme: str, primer: Piece, join: float, seconds: float, instruments: Sequence[int]
    ) -> None:
        self.events, self.primer = band.events_of(scheme), primer
        tail = primer.start[-KEPT // 4 :].min(initial=join)
        self.origin = bar_start(primer, float(primer.tempo.quarters(tail)))
        heard = primer[primer.tempo.quarters(primer.start) >= self.origin - 1e-6]
        ids = encode(scheme, heard, self.origin)
        walk = self.events.walk(ids, self.events.origin)
        begin, stop = (primer.tempo.quarters([join, join + seconds]) - self.origin) * TICKS
        last_strike = walk[CLOCK, self.events.kind[ids] <= Kind.DRUM].max(initial=-1)
        self.begin = max(int(np.ceil(begin - 1e-3)), last_strike + 1)
        self.length = max(round(stop) - self.begin, 2 * int(band.step_of(walk[:, -1])))
        self.prompt = ids[: max(np.searchsorted(walk[CLOCK], self.begin), self._opening(ids))]

        self.changes, self.metres = metres_of(primer, self.origin, self.origin + stop / TICKS)

        chosen = list(instruments) or list(last_parts(primer))
        self.needed = len(instruments) or min(2, len(chosen))
        self.chosen = np.isin(_DRUMS_FIRST, chosen) | (not chosen)
        self.most = len(chosen) or MOST_INSTRUMENTS
        self.keys = _compasses(primer)
        lately = primer.tempo.quarters(primer.release) * TICKS > (
            self.origin * TICKS + begin - LONGEST_WAIT
        )
        playing = list(instruments) or primer.instrument[lately]
        self.playing = self.chosen & np.isin(_DRUMS_FIRST, playing)

    def _opening(self, ids: np.ndarray) -> int:
        """The tokens up to the first tempo, which a blank primer has too."""
        return int((self.events.kind[ids] == Kind.TEMPO).argmax()) + 1

    def lean(self, state: State) -> np.ndarray:
        """The model forgets a part that has rested for a bar, so that part is called back."""
        assert isinstance(state, BandState)
        played = state.seen[:, :-1, self.events[Kind.VELOCITY]].max(axis=2)
        rest = state.moment[:, CLOCK, None] - np.maximum(played, self.begin - LONGEST_WAIT)
        bias = np.zeros((len(rest), len(self.events)))
        call = np.minimum(np.maximum(rest / TICKS - 4, 0), _CALL)
        bias[:, self.events[Kind.PROGRAM]] = self.playing * call
        return bias

    def restrict(self, allowed: np.ndarray, state: State) -> np.ndarray:
        assert isinstance(state, BandState)
        narrowed = allowed.copy()
        for row, tokens in enumerate(narrowed):
            self._restrict(tokens, state, row)
        return narrowed

    def _restrict(self, allowed: np.ndarray, state: BandState, row: int) -> None:
        events, moment, seen = self.events, state.moment[row], state.seen[row]
        clock, kind = moment[CLOCK], events.kind[moment[ID]]
        allowed[events[Kind.TEMPO]] = False
        if kind == Kind.BAR:
            metre = self.metres[self.changes.searchsorted(clock, side="right") - 1]
            allowed[events[Kind.METRE]] &= events.value[events[Kind.METRE]] == metre
            return
        allowed[events[Kind.METRE]] = False
        if kind not in (Kind.PROGRAM, Kind.METRE) and not allowed[events[Kind.PROGRAM]].any():
            return  # within a note
        keys = slice(events[Kind.PITCH].start, events[Kind.DRUM].stop)
        played = seen[:-1, events[Kind.VELOCITY]].max(axis=1)  # when each instrument last struck
        present, overdue = played >= self.begin, self._overdue(state, row)
        spent = state.count[row] - len(self.prompt) - TOKEN_RATE * (clock - self.begin)
        welcome = self.chosen & (present | (present.sum() < self.most))
        welcome &= clock >= self.begin and (spent < TOKEN_MARGIN or played.max() < clock)
        late = clock - self.begin >= min(ENTRIES_WITHIN, self.length // 2)
        if late and played.max() < clock and present.sum() < self.needed:
            welcome &= ~present
        # As in the training data, the notes of one moment go up by instrument and then by key.
        number, free = moment[INSTRUMENT], self.keys[moment[INSTRUMENT]].copy()
        if played.max() == clock:
            struck = np.flatnonzero(seen[number + 1, keys] == clock)
            free[: struck.max(initial=-1) + 1] = False
            welcome[: number + 1] = False
            welcome[number + 1] &= len(struck) < MOST_KEYS and free.any()
        if kind == Kind.PROGRAM:
            allowed[keys] &= free & np.concatenate([state.held[row, number] <= 0] * 2)
            allowed[keys] &= welcome[number + 1] and not overdue[number + 1]
        else:
            holding = state.held[row].any(axis=1)[_DRUMS_FIRST] & (clock >= self.begin)
            overdue &= holding
            allowed[events[Kind.PROGRAM]] &= overdue if overdue.any() else welcome | holding
            may_wait = not overdue.any() or not allowed[events[Kind.PROGRAM]].any()
            self._keep_time(allowed, moment, self._deadline(played.max()) if may_wait else clock)

    def _overdue(self, state: BandState, row: int) -> np.ndarray:
        """The instruments that hold a key for too long, in MIDI-Like."""
        found = np.zeros(len(self.chosen), bool)
        if self.events.has(Kind.OFF):
            number, key = np.divmod(np.flatnonzero(state.held[row] > 0), 128)
            table = (number + 1) % len(found)
            age = state.moment[row, CLOCK] - state.seen[row, table, key + 128 * (table == 0)]
            found[table[age >= LONGEST_NOTE]] = True
        return found

    def _deadline(self, last_strike: int) -> int:
        """The tick by which a key has to be struck."""
        if last_strike < self.begin:
            return self.begin + min(FIRST_NOTE_WITHIN, self.length // 2)
        return last_strike + LONGEST_WAIT

    def _keep_time(self, allowed: np.ndarray, moment: np.ndarray, deadline: int) -> None:
        """Time moves on, to the join at least and to the deadline at most, unless it has to."""
        events, clock, step = self.events, moment[CLOCK], band.step_of(moment)
        kind = Kind.POSITION if events.has(Kind.BAR) else Kind.SHIFT
        base = clock - band.place_of(moment) if kind == Kind.POSITION else clock
        lands = base + events.value[events[kind]] * step
        fresh = events.kind[moment[ID]] == Kind.METRE  # a bar's first position is still to come
        fits = (lands >= max(self.begin, clock + (not fresh))) & allowed[events[kind]]
        before = allowed.copy()
        allowed[events[kind]] = fits & (lands <= deadline)
        allowed[events[Kind.BAR]] &= base + band.bar_of(moment) <= deadline
        if not allowed.any():
            if fits.any():
                allowed[events[kind].start + fits.argmax()] = True
            elif kind == Kind.SHIFT:
                allowed[events[kind].stop - 1] = True
            else:
                allowed[events[Kind.BAR]] = before[events[Kind.BAR]]

    def progress(self, state: State) -> np.ndarray:
        assert isinstance(state, BandState)
        return np.maximum(state.moment[:, CLOCK] - self.begin, 0) / self.length

    def notes(self, ids: np.ndarray) -> Piece:
        new, tempo = self.events.decode(np.concatenate([self.prompt, ids])), self.primer.tempo
        start, end = (np.rint(new.tempo.ticks(time)) for time in (new.start, new.end))
        kept = (start >= self.begin) & (start < self.begin + self.length)
        start, end = (
            tempo.seconds((self.origin + ticks / TICKS) * tempo.ticks_per_quarter)
            for ticks in (
                start,
                end.clip(max=np.minimum(start + LONGEST_NOTE, self.begin + self.length)),
            )
        )
        # A key that the primer still holds cannot be struck.
        free_at = np.zeros((band.INSTRUMENTS, 128))
        np.maximum.at(free_at, (self.primer.instrument, self.primer.pitch), self.primer.end)
        kept &= start >= free_at[new.instrument, new.pitch] - 1e-6
        return replace(new, start=start, end=end, release=end)[kept]
