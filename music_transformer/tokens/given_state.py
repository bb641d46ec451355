"""OLD NAMES"""

from music_transformer.tokens import PerformanceTokenizer

GivenState = PerformanceTokenizer(echo=True, given=True).state
