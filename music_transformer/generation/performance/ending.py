"""Bringing a performance to its end: it slows, closes on its tonic and rings out.

    | the body ...  | back into the key ... | subdominant | dominant | tonic, ringing |
                                       |------- ritardando --------|

A small model seldom ends a piece by itself, and never on time. So it writes the body freely, and
then the close, under guidance towards a cadence in the key of all that came before. It writes both
in tempo. The ritardando and the last chord are added by rule.
"""

from dataclasses import replace

import numpy as np

from music_transformer.generation.performance.cadence import THIRDS, ChangeChords, KeepToKey
from music_transformer.generation.performance.guidance import FollowChords
from music_transformer.generation.performance.tasks import Stretch
from music_transformer.generation.task import Span, Task, with_times
from music_transformer.midi.musicxml import ChordSymbol
from music_transformer.midi.piece import Piece
from music_transformer.theory.key import Key, best_key, pitch_class_histogram
from music_transformer.tokens import PerformanceTokenizer
from music_transformer.tokens.performance import codec
from music_transformer.tokens.performance.codec import to_steps
from music_transformer.tokens.performance.keyboard import KeyboardSnapshot

# Seconds as the model writes them, before any slowing. All shrink alike if the ending is short.
_CLOSE = 14.0  # from where the key begins to pull, until the last chord is due
_CHORD = 1.6  # each of the two before the last
_RITARDANDO = 6.0
_LEEWAY = 0.5  # by which the last chord may come late, to fall where the model would play
_RING = 3.0  # at least
_BREATH = 0.1  # before the last chord
_FULL_SIZE = 13.0  # the shortest ending for which nothing shrinks
_SLOWEST = 2.0  # times as long, at the end of the ritardando

_CHORD_SPREAD = 0.05  # seconds between the notes of one chord, at most
_RECENT_NOTES = 64  # which set the last chords' register and loudness
_LOWEST_BASS = 28  # E1
_LATELY = 60.0  # seconds, which have a third of the say in the key
_INNER_NOTES = 0.85  # of the velocity of the last chord's bass and top


class Ending:
    """`seconds` of music from the second `join`, as two tasks: the `body`, and its `close`."""

    def __init__(
        self, tokenizer: PerformanceTokenizer, primer: Piece, join: float, seconds: float
    ) -> None:
        self.stretch = Stretch.after(primer, join, seconds)
        self.endless = self.stretch.task(tokenizer)
        self.stop = join + seconds
        self.scale = min(seconds / _FULL_SIZE, 1)

    @property
    def last_chord_due(self) -> float:
        """On the primer's clock, before any slowing."""
        latest_delay = _LEEWAY + _delay(_RITARDANDO + _LEEWAY)
        return self.stop - self.scale * float(latest_delay + _BREATH + _RING)

    def body(self) -> Task[KeyboardSnapshot] | None:
        """None if the close takes all of the time."""
        steps = int(to_steps(self.last_chord_due - _CLOSE - self.stretch.join))
        if steps <= 0:
            return None
        return replace(self.endless, span=replace(self.endless.span, length=steps))

    def close(self, body: np.ndarray) -> Task[KeyboardSnapshot]:
        """What follows the ids of one body. Its `notes` include the body's."""
        stretch, task = self.stretch, self.endless
        so_far = _joined(stretch.primer, task.notes(body))
        key, recent = _closing_key(so_far), so_far[-_RECENT_NOTES:]
        chords = self._cadence(key)
        changes = to_steps(np.array([chord.second for chord in chords]) + stretch.clock_shift)
        changes = np.maximum(changes, task.span.begin)
        basses = [_bass_key(chord.bass, recent) for chord in chords]
        within = int(to_steps(self.scale * _CHORD / 2))

        prompt = np.concatenate([task.prompt, body])
        begin = max(int(codec.STEPS[prompt].sum()), task.span.begin)
        end = int(to_steps(self.last_chord_due + self.scale * _LEEWAY + stretch.clock_shift))
        span = Span(begin, max(end - begin, 1))
        guidance = [KeepToKey(key, span), FollowChords(chords, stretch.clock_shift)]
        return replace(
            task,
            prompt=prompt,
            span=span,
            constraints=[*task.constraints, ChangeChords(changes, basses, within)],
            guidance=[*stretch.guidance(prompt), *guidance],
            notes=lambda ids: self._closed(task.notes(np.append(body, ids)), key),
        )

    def _cadence(self, key: Key) -> list[ChordSymbol]:
        """The subdominant with its sixth, and then the dominant seventh."""
        fourth, fifth = (key.tonic + 5) % 12, (key.tonic + 7) % 12
        sixth_chord = (0, THIRDS[key.mode], 7, 9)
        due, length = self.last_chord_due, self.scale * _CHORD
        return [
            ChordSymbol(due - 2 * length, fourth, f"{key.mode}-sixth", fourth, sixth_chord),
            ChordSymbol(due - length, fifth, "dominant", fifth, (0, 4, 7, 10)),
        ]

    def _closed(self, new: Piece, key: Key) -> Piece:
        """The notes up to the last chord, slowed, and that chord."""
        moment = self._last_chord_moment(new)
        new = new[new.start < moment]
        start = float(self._slowed(np.array(moment))) + self.scale * _BREATH
        end = np.where(new.end < moment, self._slowed(new.end), start)
        slowed = with_times(new, self._slowed(new.start), end)

        recent = _joined(self.stretch.primer, slowed)[-_RECENT_NOTES:]
        keys = _last_chord(key, recent)
        velocity = np.full(len(keys), np.quantile(recent.velocity, 0.7) if len(recent) else 64.0)
        velocity[1:-1] *= _INNER_NOTES
        starts, ends = np.full(len(keys), start), np.full(len(keys), self.stop)
        return _joined(slowed, Piece.of(keys, starts, ends, velocity.round()))

    def _last_chord_moment(self, new: Piece) -> float:
        """That of the lowest note within the leeway, since a bass note marks a beat."""
        latest = self.last_chord_due + self.scale * _LEEWAY
        late = new[(new.start >= self.last_chord_due) & (new.start <= latest)]
        if not len(late):
            return latest
        bass_start = late.start[late.pitch.argmin()]
        return float(late.start[late.start > bass_start - _CHORD_SPREAD].min())

    def _slowed(self, seconds: np.ndarray) -> np.ndarray:
        begin = self.last_chord_due - self.scale * _RITARDANDO
        return seconds + self.scale * _delay(np.maximum(seconds - begin, 0) / self.scale)


def _delay(seconds: np.ndarray | float) -> np.ndarray | float:
    """How late a note is, so far into the ritardando. The beat lengthens along a parabola."""
    return (_SLOWEST - 1) * seconds**3 / (3 * _RITARDANDO**2)


def _joined(first: Piece, second: Piece) -> Piece:
    """As one piano's notes, with no pedal."""
    columns = ("pitch", "start", "end", "velocity")
    return Piece.of(*(np.append(getattr(first, name), getattr(second, name)) for name in columns))


def _closing_key(piece: Piece) -> Key:
    """The key of the whole piece, with more weight on its last minute.

    A note counts by the root of its length, so that a few long notes do not outvote the rest.
    """
    piece = piece[piece.end > piece.start]
    if not len(piece):
        return Key(0, "major")
    is_late = piece.start >= piece.start.max() - _LATELY
    weight = np.sqrt(piece.end - piece.start)
    whole, late = (pitch_class_histogram(piece.pitch, w) for w in (weight, weight * is_late))
    return best_key(2 * whole / whole.sum() + late / late.sum())


def _nearest_key(pitch_class: int, pitch: float) -> int:
    return pitch_class + 12 * round((pitch - pitch_class) / 12)


def _bass_key(pitch_class: int, recent: Piece) -> int:
    """In the register of the lowest recent notes, or a little under them."""
    low = np.quantile(recent.pitch, 0.05) - 2 if len(recent) else 43
    return _nearest_key(pitch_class, np.clip(low, _LOWEST_BASS + 6, 66))


def _last_chord(key: Key, recent: Piece) -> list[int]:
    """For two hands: the tonic in the bass, and the triad under the tonic nearest to the tune."""
    bass = _bass_key(key.tonic, recent)
    tune = recent.pitch[-8:].max() if len(recent) else 72
    top = max(_nearest_key(key.tonic, min(tune, 96)), bass + 12, _nearest_key(key.tonic, 62))
    right_hand = [top - 12 + THIRDS[key.mode], top - 5, top]
    left_hand = [bass, bass + 12] if top > bass + 12 else [bass]
    return left_hand + right_hand
