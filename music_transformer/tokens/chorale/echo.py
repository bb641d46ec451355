"""What a chorale so far says of its next note.

That is four echoes: of all voices, of their intervals, of the soprano and of the voice itself. And
it is the harmony in terms that hold in any key, which spares a model learning it once for each.

"Own" is the voice that the next token belongs to. "Back 1" is the last token, which is the voice
above it, "back 2" the token before that, and so on.
"""

import numpy as np

from music_transformer.theory.key import WEIGHTED_MAJOR_SCALE
from music_transformer.tokens.base import Arrays
from music_transformer.tokens.chorale.codec import REST, VOCABULARY, VOICES
from music_transformer.tokens.features import FeatureTable, centred
from music_transformer.tokens.repeats import KEPT, LIKENESSES, History, find_echoes
from music_transformer.tokens.stream import Batched

_ECHOES = "pitch_echo", "interval_echo", "soprano_echo", "own_echo"
_SPAN = 64  # tokens that an echo of all voices compares
_LINE_SPAN = 32  # sixteenths that an echo of one voice compares
_OLDEST = 255  # sixteenths
_RECENT = VOICES * (_OLDEST + 1)  # tokens that count for ages and for the key
_AGE = (2.5 * np.log2(1 + np.arange(_OLDEST + 1))).astype(np.int64)  # coarser when older
_AGES = int(_AGE[-1]) + 1
_LONGEST_HOLD = 32  # sixteenths
_WIDEST_MOVE = 12  # semitones
_MOVES = 2 * _WIDEST_MOVE + 1
_REST_CLASS = 12
_CLASSES = 13 * VOICES  # of a pitch or an interval, or a rest, for each own voice

LABELS = FeatureTable(
    **{f"{echo}_likeness": LIKENESSES for echo in _ECHOES},
    own_held_for=_AGES,
    **{f"{echo}_move": _MOVES for echo in _ECHOES},  # that the echo expects of the own voice
    **{f"back_{n}_move": _MOVES for n in (1, 2, 3)},  # since the sixteenth before
    own_last_move=_MOVES,
    **{f"back_{n}_degree": _CLASSES for n in (1, 2, 3, 4)},
    **{f"back_{n}_above_own": _CLASSES for n in (1, 2, 3)},
)
BUCKETS = FeatureTable(
    **{f"{echo}_expects": LIKENESSES + 1 for echo in _ECHOES},  # 0 for any other token
    class_recency=_AGES,
    own_pitch_recency=_AGES,
    degree=_CLASSES,
    above_back_2=_CLASSES,  # features.py measures from back 1, and from the own voice
    above_back_3=_CLASSES,
)

_TOKENS = np.arange(VOCABULARY)
_CLASS_OF_TOKEN = np.where(_TOKENS < REST, _TOKENS % 12, _REST_CLASS)
_ONE_HOT_CLASS = np.eye(13, 12, dtype=np.int64)  # a rest counts for none
# (an origin's pitch class, each token)
_CLASS_ABOVE = np.where(_TOKENS < REST, (_TOKENS - np.arange(12)[:, None]) % 12, _REST_CLASS)


def _symbols(voice: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """What the history holds and the echoes search."""
    return (voice * 256 + pitch).astype(np.int16)


# Three sixteenths of rests, which end where the start token stands in for a bass.
_OPENING = _symbols(np.arange(-1, 3 * VOICES - 1) % VOICES, np.array(REST))


class EchoFeatures(Batched):
    def __init__(self) -> None:
        self.history = History(_OPENING, kept=VOICES * KEPT)

    def extend(self, ids: np.ndarray, voice: np.ndarray) -> list[np.ndarray]:
        """Take in tokens. Returns each row's history."""
        new = _symbols(voice, np.minimum(ids, REST))
        return [self.history.extend(row, symbols) for row, symbols in enumerate(new)]

    def read(self, ids: np.ndarray, voice: np.ndarray) -> tuple[Arrays, Arrays]:
        """The labels, (batch, tokens), and the buckets, (batch, tokens, vocabulary)."""
        rows = [_features(history, ids.shape[1]) for history in self.extend(ids, voice)]
        labels, buckets = zip(*rows, strict=True)
        return _stacked(labels), _stacked(buckets)


def _stacked(rows: tuple[Arrays, ...]) -> Arrays:
    if len(rows) == 1:
        return {name: value[None] for name, value in rows[0].items()}
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _features(history: np.ndarray, count: int) -> tuple[Arrays, Arrays]:
    """The labels and buckets after each of the last `count` symbols of one row."""
    voice, pitch = np.divmod(history, 256)
    now, moment = np.arange(len(history) - count, len(history)), np.arange(count)
    back = now - np.arange(VOICES)[:, None]  # (4, count): back 1 first, and the own voice last
    chord = pitch[back]
    own, own_voice = chord[-1], (voice[now] + 1) % VOICES
    classes = _CLASS_OF_TOKEN[pitch[-count - _RECENT :]]
    tonic = _tonics(classes, count)
    expected, likeness = _expectations(history, voice, pitch, now)

    own_line = pitch[np.maximum(now[:, None] + 1 - VOICES * np.arange(1, _LONGEST_HOLD + 1), 0)]
    held_for = (own_line != own[:, None]).argmax(axis=1)
    expected_moves = centred(expected - own, _WIDEST_MOVE)
    other_moves = centred(chord[:-1] - pitch[back[:-1] - VOICES], _WIDEST_MOVE)
    voice_start = 13 * own_voice
    degrees = _CLASS_ABOVE[tonic, chord] + voice_start
    above_own = _CLASS_ABOVE[own % 12, chord[:-1]] + voice_start

    labels = {
        "own_held_for": _AGE[held_for],
        "own_last_move": centred(own - own_line[moment, held_for], _WIDEST_MOVE),
        "back_4_degree": degrees[3],
    }
    for i in range(VOICES - 1):
        labels[f"back_{i + 1}_move"] = other_moves[i]
        labels[f"back_{i + 1}_degree"] = degrees[i]
        labels[f"back_{i + 1}_above_own"] = above_own[i]

    pitch_ages = _ages(voice * VOCABULARY + pitch, VOICES * VOCABULARY, count)
    buckets = {
        "class_recency": _ages(classes, 13, count)[:, _CLASS_OF_TOKEN],
        "own_pitch_recency": pitch_ages.reshape(count, VOICES, VOCABULARY)[moment, own_voice],
        "degree": _CLASS_ABOVE[tonic] + voice_start[:, None],
        "above_back_2": _CLASS_ABOVE[chord[1] % 12] + voice_start[:, None],
        "above_back_3": _CLASS_ABOVE[chord[2] % 12] + voice_start[:, None],
    }
    expects = (expected[..., None] == _TOKENS) * (1 + likeness[..., None])
    for i, echo in enumerate(_ECHOES):
        labels[f"{echo}_likeness"] = likeness[i]
        labels[f"{echo}_move"] = expected_moves[i]
        buckets[f"{echo}_expects"] = expects[i]
    return labels, buckets


def _expectations(
    history: np.ndarray, voice: np.ndarray, pitch: np.ndarray, now: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pitch that followed each echo, and the echo's likeness: (echoes, moments) each."""
    intervals = _symbols(voice, np.diff(pitch, prepend=pitch[:1]) % 256)
    found = [tuple(find_echoes(symbols, len(now), _SPAN)) for symbols in (history, intervals)]

    # Each recent token's echo within its own voice, as a distance in tokens.
    distance, line_likeness = np.zeros((2, len(history)), np.int64)
    for first in range(VOICES):
        line = np.arange(first, len(history), VOICES)
        recent = line[line > now[0] - VOICES]
        index, line_likeness[recent] = find_echoes(history[line], len(recent), _LINE_SPAN)
        distance[recent] = recent - line[index]
    last_soprano, own_last = now - voice[now], now + 1 - VOICES
    for token in (last_soprano, own_last):
        found.append((now - np.maximum(distance[token], VOICES), line_likeness[token]))

    echo, likeness = np.array(found).transpose(1, 0, 2)
    expected = pitch[echo + 1]
    transposed = _ECHOES.index("interval_echo")
    expected[transposed] += pitch[now] - pitch[echo[transposed]]
    return expected, likeness


def _ages(symbols: np.ndarray, kinds: int, count: int) -> np.ndarray:
    """How long ago each kind of symbol was last seen, after each of the last: (count, kinds)."""
    symbols = symbols[-count - _RECENT :]
    now = np.arange(len(symbols) - count, len(symbols))
    last_seen = np.full((count, kinds), -_RECENT)
    np.maximum.at(last_seen[0], symbols[:-count], np.arange(now[0]))
    last_seen[np.arange(count), symbols[-count:]] = now
    sixteenths = (now[:, None] - np.maximum.accumulate(last_seen)) // VOICES
    return _AGE[np.minimum(sixteenths, _OLDEST)]


def _tonics(classes: np.ndarray, count: int) -> np.ndarray:
    """The major scale that best fits the recent pitch classes, after each of the last `count`."""
    totals = _ONE_HOT_CLASS[np.append(_REST_CLASS, classes)].cumsum(axis=0)
    since = np.maximum(np.arange(len(totals) - count, len(totals)) - _RECENT, 0)
    return WEIGHTED_MAJOR_SCALE.best_tonic(totals[-count:] - totals[since])
