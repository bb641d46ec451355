"""The chorale's note state, with what the piece so far says of the next note.

That is two echoes, of the pitches and of their intervals; how lately each note of the scale and
each of the voice's own pitches was heard; and how long the voice has held its note.
"""

import numpy as np

from music_transformer.config import Layout
from music_transformer.tokens.base import Arrays
from music_transformer.tokens.chorale_state import LAYOUT as PLAIN
from music_transformer.tokens.chorale_state import REST, VOCABULARY, VOICES, ChoraleState
from music_transformer.tokens.echo import KEPT, LIKENESSES, echoes, ragged

_SPAN, _OLDEST, _MOVE = 64, 255, 12
_AGE = (2.5 * np.log2(1 + np.arange(_OLDEST + 1))).astype(np.int64)
_AGES, _MOVES = int(_AGE[-1]) + 1, 2 * _MOVE + 1
_LABEL_SIZES = [LIKENESSES, LIKENESSES, _MOVES, _MOVES, _AGES, _MOVES, _MOVES, _MOVES, _MOVES]
_BUCKET_SIZES = [4, _AGES, _AGES, 12 * VOICES, 12 * VOICES]
*_LABEL_STARTS, _LABELS = np.cumsum([PLAIN.labels, *_LABEL_SIZES]).tolist()
*_BUCKET_STARTS, _BUCKETS = np.cumsum([PLAIN.buckets, *_BUCKET_SIZES]).tolist()
LAYOUT = Layout(VOCABULARY, _LABELS, _BUCKETS)

_CANDIDATES = np.arange(VOCABULARY)
_RECENT = VOICES * (_OLDEST + 1)


def _ages(symbols: np.ndarray, kinds: int, count: int) -> np.ndarray:
    """Sixteenths since each kind of symbol was last seen, after each of the last `count`."""
    symbols = symbols[-count - _RECENT :]
    seen = np.full((count, kinds), -_RECENT)
    np.maximum.at(seen[0], symbols[:-count], np.arange(len(symbols) - count))
    now = np.arange(len(symbols) - count, len(symbols))
    seen[np.arange(count), symbols[-count:]] = now
    return _AGE[np.minimum((now[:, None] - np.maximum.accumulate(seen)) // VOICES, _OLDEST)]


def _hints(heard: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Labels and buckets after each of the last `count` of `heard`: voice * 256 + pitch."""
    voice, pitch = np.divmod(heard, 256)
    now = np.arange(len(heard) - count, len(heard))
    own, coming = pitch[now + 1 - VOICES], (voice[now] + 1) % VOICES
    interval = voice * 256 + np.diff(pitch, prepend=pitch[:1]) % 256
    (same, likeness), (moved, kinship) = (echoes(s, count, _SPAN) for s in (heard, interval))
    expected = pitch[same + 1], pitch[moved + 1] + pitch[now] - pitch[moved]

    line = pitch[np.maximum(now[:, None] + 1 - VOICES * np.arange(1, 33), 0)]  # newest first
    held = (line != own[:, None]).argmax(axis=1)
    moves = [each - own for each in expected]
    moves += [own - line[np.arange(count), held]]
    moves += [pitch[now - back] - pitch[now - back - VOICES] for back in range(VOICES - 1)]
    moves = [np.clip(move, -_MOVE, _MOVE) + _MOVE for move in moves]
    labels = [likeness, kinship, *moves[:2], _AGE[held], *moves[2:]]

    classes = np.where(pitch == REST, 12, pitch % 12)
    by_voice = _ages(voice * VOCABULARY + pitch, VOICES * VOCABULARY, count)
    buckets = [
        sum((each[:, None] == _CANDIDATES) << i for i, each in enumerate(expected)),
        _ages(classes, 13, count)[:, np.where(_CANDIDATES < REST, _CANDIDATES % 12, 12)],
        by_voice.reshape(count, VOICES, VOCABULARY)[np.arange(count), coming],
        *(
            (_CANDIDATES - pitch[now - back, None]) % 12 + 12 * coming[:, None]
            for back in (1, 2)  # the two voices that the plain state does not measure from
        ),
    ]
    planes = np.stack(buckets, axis=1) + np.array(_BUCKET_STARTS)[:, None]
    return np.stack(labels, axis=1) + _LABEL_STARTS, planes.astype(np.int16)


class ChoraleEchoState(ChoraleState):
    def __init__(self) -> None:
        super().__init__()
        silence = (np.arange(2 * VOICES) - 1) % VOICES * 256 + REST
        self.heard = ragged([silence.astype(np.int16)])

    def forget(self) -> None:
        self.heard = ragged(row[-2 * VOICES :] for row in self.heard)

    def skip(self, ids: np.ndarray) -> None:
        self.heard = ragged(row[-KEPT:] for row in self._with(ids))
        super().skip(ids)

    def read(self, ids: np.ndarray) -> Arrays:
        hints = zip(*(_hints(row, ids.shape[1]) for row in self._with(ids)), strict=True)
        arrays = super().read(ids)
        for name, rows in zip(("labels", "buckets"), hints, strict=True):
            arrays[name] = np.concatenate([arrays[name], np.stack(rows)], axis=2)
        return arrays

    def _with(self, ids: np.ndarray) -> list[np.ndarray]:
        voice = (self.count[:, None] + np.arange(ids.shape[1]) - 1) % VOICES
        new = (voice * 256 + np.minimum(ids, REST)).astype(np.int16)
        return [np.concatenate(parts) for parts in zip(self.heard, new, strict=True)]
