"""The paper's chorale tokens: soprano, alto, tenor and bass at each sixteenth."""

from music_transformer.tokens.chorale.codec import REST, VOICES, from_grid

__all__ = ["REST", "VOICES", "from_grid"]
