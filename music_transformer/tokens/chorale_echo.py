"""The chorale's note state, with what the piece so far says of the next note.

That is four echoes: of all voices, of their intervals, of the tune and of the voice itself. And it
is the harmony in terms that hold in any key, which spares a model learning it once for each.
"""

import numpy as np

from music_transformer.config import Layout
from music_transformer.tokens.base import Arrays
from music_transformer.tokens.bearings import SCALE_FITS
from music_transformer.tokens.chorale_state import LAYOUT as PLAIN
from music_transformer.tokens.chorale_state import REST, VOCABULARY, VOICES, ChoraleState
from music_transformer.tokens.echo import KEPT, LIKENESSES, echoes, ragged

_SPAN, _LINE_SPAN, _ECHOES, _OLDEST, _MOVE = 64, 32, 4, 255, 12
_AGE = (2.5 * np.log2(1 + np.arange(_OLDEST + 1))).astype(np.int64)
_AGES, _MOVES, _CLASSES = int(_AGE[-1]) + 1, 2 * _MOVE + 1, 13 * VOICES
_LABEL_SIZES = [*[LIKENESSES] * _ECHOES, _AGES, *[_MOVES] * (_ECHOES + VOICES), *[_CLASSES] * 7]
_BUCKET_SIZES = [*[LIKENESSES + 1] * _ECHOES, _AGES, _AGES, *[_CLASSES] * 3]
*_LABEL_STARTS, _LABELS = np.cumsum([PLAIN.labels, *_LABEL_SIZES]).tolist()
*_BUCKET_STARTS, _BUCKETS = np.cumsum([PLAIN.buckets, *_BUCKET_SIZES]).tolist()
LAYOUT = Layout(VOCABULARY, _LABELS, _BUCKETS)

_FITS = np.pad(SCALE_FITS, ((0, 1), (0, 0)))  # a rest fits no scale
_CANDIDATES = np.arange(VOCABULARY)
_RECENT, _LEAST = VOICES * (_OLDEST + 1), 3 * VOICES


def _ages(symbols: np.ndarray, kinds: int, count: int) -> np.ndarray:
    """Sixteenths since each kind of symbol was last seen, after each of the last `count`."""
    symbols = symbols[-count - _RECENT :]
    seen = np.full((count, kinds), -_RECENT)
    np.maximum.at(seen[0], symbols[:-count], np.arange(len(symbols) - count))
    now = np.arange(len(symbols) - count, len(symbols))
    seen[np.arange(count), symbols[-count:]] = now
    return _AGE[np.minimum((now[:, None] - np.maximum.accumulate(seen)) // VOICES, _OLDEST)]


def _expected(heard: np.ndarray, now: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each echo's next pitch, and its likeness: (_ECHOES, moments) each."""
    voice, pitch = np.divmod(heard, 256)
    interval = voice * 256 + np.diff(pitch, prepend=pitch[:1]) % 256
    whole = [echoes(symbols, len(now), _SPAN) for symbols in (heard, interval)]
    lag, likeness = np.zeros((2, len(heard)), np.int64)  # of each token, within its own voice
    for first in range(VOICES):
        own = np.arange(first, len(heard), VOICES)
        recent = own[own > now[0] - VOICES]
        index, likeness[recent] = echoes(heard[own], len(recent), _LINE_SPAN)
        lag[recent] = recent - own[index]
    lines = now - voice[now], now + 1 - VOICES  # the latest soprano, and the coming voice's last
    found = whole + [(now - np.maximum(lag[at], VOICES), likeness[at]) for at in lines]
    echo, alike = np.array(found).transpose(1, 0, 2)
    expected = pitch[echo + 1]
    expected[1] += pitch[now] - pitch[echo[1]]
    return expected, alike


def _key(classes: np.ndarray, count: int) -> np.ndarray:
    """The tonic of the major scale that best fits the recent notes, after each of the last."""
    running = _FITS[np.append(12, classes[-count - _RECENT :])].cumsum(axis=0)
    since = np.maximum(np.arange(len(running) - count, len(running)) - _RECENT, 0)
    return (running[-count:] - running[since]).argmax(axis=1)


def _hints(heard: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Labels and buckets after each of the last `count` of `heard`: voice * 256 + pitch."""
    voice, pitch = np.divmod(heard, 256)
    now, rows = np.arange(len(heard) - count, len(heard)), np.arange(count)
    chord = pitch[now - np.arange(VOICES)[:, None]]  # newest first, so the coming voice is last
    own, coming = chord[-1], (voice[now] + 1) % VOICES
    classes = np.where(pitch == REST, 12, pitch % 12)
    key, (expected, likeness) = _key(classes, count), _expected(heard, now)

    def above(pitches: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """A class of interval for each coming voice. Moments are on the last axis."""
        return np.where(pitches >= REST, 12, (pitches - origin) % 12) + 13 * coming

    line = pitch[np.maximum(now[:, None] + 1 - VOICES * np.arange(1, 33), 0)]  # newest first
    held = (line != own[:, None]).argmax(axis=1)
    steps = chord[:-1] - pitch[now - VOICES - np.arange(VOICES - 1)[:, None]]
    moves = np.clip([*(expected - own), *steps, own - line[rows, held]], -_MOVE, _MOVE) + _MOVE
    labels = [*likeness, _AGE[held], *moves, *above(chord, key), *above(chord[:-1], own)]

    by_voice = _ages(voice * VOCABULARY + pitch, VOICES * VOCABULARY, count)
    buckets = [
        *(expected[..., None] == _CANDIDATES) * (1 + likeness[..., None]),
        _ages(classes, 13, count)[:, np.where(_CANDIDATES < REST, _CANDIDATES % 12, 12)],
        by_voice.reshape(count, VOICES, VOCABULARY)[rows, coming],
        # The plain state measures from the other two voices.
        *(above(_CANDIDATES[:, None], origin).T for origin in (key, chord[1], chord[2])),
    ]
    planes = np.stack(buckets, axis=1) + np.array(_BUCKET_STARTS)[:, None]
    return np.stack(labels, axis=1) + _LABEL_STARTS, planes.astype(np.int16)


class ChoraleEchoState(ChoraleState):
    def __init__(self) -> None:
        super().__init__()
        silence = (np.arange(_LEAST) - 1) % VOICES * 256 + REST
        self.heard = ragged([silence.astype(np.int16)])

    def forget(self) -> None:
        self.heard = ragged(row[-_LEAST:] for row in self.heard)

    def skip(self, ids: np.ndarray) -> None:
        self.heard = ragged(row[-VOICES * KEPT :] for row in self._with(ids))
        super().skip(ids)

    def read(self, ids: np.ndarray) -> Arrays:
        hints = zip(*[_hints(row, ids.shape[1]) for row in self._with(ids)], strict=True)
        arrays = super().read(ids)
        for name, found in zip(("labels", "buckets"), hints, strict=True):
            arrays[name] = np.concatenate([arrays[name], np.stack(found)], axis=2)
        return arrays

    def _with(self, ids: np.ndarray) -> list[np.ndarray]:
        voice = (self.count[:, None] + np.arange(ids.shape[1]) - 1) % VOICES
        new = (voice * 256 + np.minimum(ids, REST)).astype(np.int16)
        return [np.concatenate(parts) for parts in zip(self.heard, new, strict=True)]
