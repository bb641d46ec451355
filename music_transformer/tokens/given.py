"""OLD NAMES"""

from music_transformer.tokens.performance.given import Given  # noqa: F401
