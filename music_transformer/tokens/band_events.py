"""OLD NAMES"""

from music_transformer.tokens.miditok.events import SCHEMES, STEPS, Kind  # noqa: F401
