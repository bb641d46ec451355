"""Features from two echoes of the tokens: as they are, and with intervals in place of pitches.

The second finds a riff that returns in another key. Each expects the token that came next.
"""

import numpy as np

from music_transformer.tokens.base import Arrays
from music_transformer.tokens.features import FeatureTable
from music_transformer.tokens.miditok.ensemble import Passage
from music_transformer.tokens.miditok.events import Events, Kind
from music_transformer.tokens.repeats import LIKENESSES, History, find_echoes
from music_transformer.tokens.stream import Batched

VOTES = 4  # for a token: by no echo, the first, the second, or both
_TOKEN_SPAN, _INTERVAL_SPAN = 32, 16  # tokens that are compared
_HISTORY = "token symbols", "interval symbols", "ids", "intervals", "places"


def label_table(events: Events) -> FeatureTable:
    # A likeness is doubled, plus 1 if the echo is at the same place in its bar.
    of_one = FeatureTable(likeness=2 * LIKENESSES, expects=len(events))
    return of_one.prefixed("token_echo") + of_one.prefixed("interval_echo")


class EchoFeatures(Batched):
    def __init__(self, events: Events) -> None:
        self.events = events
        self.history = History(np.zeros((len(_HISTORY), 1), np.int16))

    def extend(self, row: int, passage: Passage) -> np.ndarray:
        """Take in one row's tokens. Returns its history."""
        ids, kind = passage.ids, passage.timeline.kind
        # A symbol is a hash of the token with its instrument and its place in the bar.
        setting = passage.timeline.instrument * 9973 + passage.place * 389
        without_velocity = ids * (kind != Kind.VELOCITY)
        shape = np.where(kind == Kind.PITCH, passage.interval + 2000, without_velocity)
        symbols = (setting + ids) % 32749, (setting + shape) % 32749
        new = np.array([*symbols, ids, passage.interval, passage.place], np.int16)
        return self.history.extend(row, new)

    def read(self, row: int, passage: Passage) -> tuple[Arrays, np.ndarray]:
        """The labels, (tokens,), and each next token's votes, (tokens, vocabulary)."""
        token_symbols, interval_symbols, ids, intervals, places = self.extend(row, passage)
        count = len(passage.ids)
        by_token = find_echoes(token_symbols, count, _TOKEN_SPAN)
        by_interval = find_echoes(interval_symbols, count, _INTERVAL_SPAN)

        token_expects = ids[by_token.at + 1]
        followed = ids[by_interval.at + 1]
        transposed = (passage.pitch + intervals[by_interval.at + 1]) % 128
        interval_expects = np.where(self.events.kind[followed] == Kind.PITCH, transposed, followed)

        votes = np.zeros((count, len(self.events)), np.int16)
        token = np.arange(count)
        votes[token, token_expects] = 1
        votes[token, interval_expects] += 2
        token_in_place = places[by_token.at] == passage.place
        interval_in_place = places[by_interval.at] == passage.place
        labels = {
            "token_echo_likeness": 2 * by_token.likeness + token_in_place,
            "token_echo_expects": token_expects,
            "interval_echo_likeness": 2 * by_interval.likeness + interval_in_place,
            "interval_echo_expects": interval_expects,
        }
        return labels, votes
