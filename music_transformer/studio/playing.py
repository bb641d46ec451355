"""Playing in: exchanges with a model, which a worker holds, and the file of what was played."""

import secrets
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from music_transformer.composer import AUTO
from music_transformer.config import require
from music_transformer.live import Exchange, Note, Pedal, Tick
from music_transformer.live.exchange import DEFAULT_PAUSE
from music_transformer.live.recording import ANSWER, PLAYER, Recording
from music_transformer.midi.reading import MAX_SECONDS
from music_transformer.studio.tasks import Seed, composer_named
from music_transformer.studio.worker import Progress

type Second = Annotated[float, Field(ge=0, le=MAX_SECONDS)]
type Notes = list[tuple[Second, int, int]]  # with the pitch, and the velocity or 0 for "up"

_MOST_EXCHANGES = 8  # no client has to end its own: the one longest unused makes room
_exchanges: dict[str, Exchange] = {}  # in the worker's process, in the order of their last use


class _Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Settings(_Fields):
    """Of an exchange. The fields are named after the options of `live`."""

    model: str = AUTO
    pause: float = DEFAULT_PAUSE
    seed: Seed | None = None
    temperature: float | None = None


class _Played(_Fields):
    notes: Notes = []
    pedals: list[tuple[Second, int]] = []

    def events(self) -> list[Note | Pedal]:
        notes = [Note(*note) for note in self.notes]
        pedals = [Pedal(*pedal) for pedal in self.pedals]
        return sorted([*notes, *pedals], key=lambda event: event.time)


class Batch(_Played):
    """All that the player has done since the last batch, up to the second `until`."""

    until: Second


class Take(_Played):
    """All that the player did, and as much of any answers as was heard."""

    answers: Notes = []

    def to_midi(self) -> bytes:
        require(any(velocity for *_, velocity in self.notes), "no note was played")
        events = [(PLAYER, event) for event in self.events()]
        events += [(ANSWER, Note(*note)) for note in self.answers]
        events.sort(key=lambda pair: pair[1].time)
        recording = Recording()
        for side, event in events:
            recording.add(side, event)
        file, _ = recording.file(now=events[-1][1].time)
        return file.to_bytes()


def begin(settings: Settings, _progress: Progress) -> dict[str, Any]:
    """A new exchange's id, model and seed."""
    composer = composer_named("piano" if settings.model == AUTO else settings.model)
    exchange = composer.live(**settings.model_dump(exclude={"model"}, exclude_none=True))
    exchange_id = secrets.token_hex(8)
    _exchanges[exchange_id] = exchange
    if len(_exchanges) > _MOST_EXCHANGES:
        del _exchanges[next(iter(_exchanges))]
    return {"id": exchange_id, "model": exchange.model, "seed": exchange.seed}


def respond(exchange_id: str, batch: Batch, progress: Progress) -> Notes:
    """The notes of the answers that have fallen due."""
    require(exchange_id in _exchanges, "the server no longer has this exchange: begin another")
    exchange = _exchanges[exchange_id] = _exchanges.pop(exchange_id)
    due = []
    for note in exchange.respond([*batch.events(), Tick(batch.until)]):
        progress(0)  # stops here if the client has hung up
        due.append((note.time, note.pitch, note.velocity))
    return due
