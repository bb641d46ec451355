"""Playing with a model in real time.

`exchange` takes turns, `responder` is the model's side of them, and `recording` keeps both sides.
None of these reads a clock. `ports` does, and only it needs mido.
"""

from music_transformer.live.events import Event, Note, Pedal, Tick
from music_transformer.live.exchange import Exchange

__all__ = ["Event", "Exchange", "Note", "Pedal", "Tick"]
