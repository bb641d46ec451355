"""The JSON routes, which the page and scripts call alike. docs/studio.md lists them."""

import re
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Body, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict

from music_transformer.composer import AUTO
from music_transformer.config import require
from music_transformer.errors import MusicTransformerError
from music_transformer.midi.events import MAX_BYTES
from music_transformer.midi.instruments import GENERAL_MIDI
from music_transformer.midi.reading import open_data
from music_transformer.render.audio import read_soundfont
from music_transformer.studio import playing, tasks
from music_transformer.studio.store import Offer, Song, Store
from music_transformer.studio.view import view
from music_transformer.studio.worker import Job, Progress, Worker

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the example inside the package; a checkout has it in data/.
_EXAMPLES = _PACKAGE / "primer.mid", _PACKAGE.parent / "data" / "primer.mid"
_LONGEST_NAME = 60
_POLL_SECONDS = 0.05
_WATCH_SECONDS = 0.25
_MEDIA_TYPES = {
    "mid": "audio/midi",
    "musicxml": "application/vnd.recordare.musicxml+xml",
    "wav": "audio/wav",
}


class Studio:
    """What the routes share: the store, the workers, and each song's latest job."""

    def __init__(self, store: Store, run_folders: list[Path]) -> None:
        self.store, self.run_folders = store, run_folders
        self.composing, self.exporting = Worker(), Worker(kills=True)
        self.answering = Worker()  # a live answer cannot wait behind a job
        self.jobs: dict[str, Job] = {}
        self.endings: dict[str, Future[None]] = {}  # of those jobs

    def warm_up(self, model: str = AUTO) -> None:
        self.composing.submit(Job("Warm up"), partial(tasks.warm_up, model), lambda _: None)

    def close(self) -> None:
        self.composing.close()
        self.exporting.close()
        self.answering.close()

    def check_model(self, name: str) -> None:
        known = tasks.models(self.run_folders)
        require(name in known, f"no model is {name!r}: choose from {', '.join(known)}")

    def state(self, song_id: str) -> dict[str, Any]:
        job = self.jobs.get(song_id)
        shown_job = job and asdict(job)  # read first: once it is done, the song has its variations
        song = self.store.read(song_id)
        return {
            "id": song_id,
            "name": song.name,
            "metre": song.metre,
            "tempo": song.tempo,
            "history": [step.label for step in song.steps],
            "position": song.position,
            "version": song.step.version,
            "offer": song.step.offer,
            "job": shown_job,
        }

    def cancel(self, song_id: str) -> None:
        with self.store.lock:
            if song_id in self.jobs:
                self.jobs[song_id].cancel()

    @contextmanager
    def changing(self, song_id: str) -> Iterator[Song]:
        """A job's variations would be those of the song as it was, so a change cancels it."""
        with self.store.editing(song_id) as song:
            yield song
            self.cancel(song_id)

    def compose(self, song_id: str, task: tasks.Task) -> tuple[Job, Future[None]]:
        """Start a job, in place of any that the song has. Gives it, and its ending."""
        self.check_model(task.model)
        with self.store.lock:
            song = self.store.read(song_id)
            version = song.step.version
            bars = {"metre": song.metre, "tempo": song.tempo}
            task = tasks.Task.model_validate(bars | task.given())
            require(version or task.task == "continue", "the song has no music yet: start it first")
            data = self.store.midi(song_id, version.id) if version else None
            self.cancel(song_id)
            job = self.jobs[song_id] = Job(task.label(has_music=data is not None))

        def save(result: tuple[Offer, list[bytes]]) -> None:
            offer, files = result
            with self.store.lock:
                with self.store.editing(song_id, files) as song:
                    is_wanted = job.is_active and song.step.version == version
                    require(is_wanted, "the song was changed meanwhile: compose again")
                    song.step.offer = offer
                    if version and task.task != "continue":  # a loop that is rewritten stays one
                        for variation in offer.variations:
                            variation.loop = version.loop
                job.progress, job.state = 1, "done"

        ending = self.composing.submit(job, partial(tasks.compose, data, task), save)
        self.endings[song_id] = ending
        return job, ending


class GivenBars(BaseModel):
    """None leaves it to be found."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    metre: str | None = None
    tempo: float | None = None


async def _studio(request: Request) -> Studio:
    return request.app.state.studio


TheStudio = Annotated[Studio, Depends(_studio)]
router = APIRouter(prefix="/api")


@router.get("/choices")
def choices(studio: TheStudio) -> dict[str, Any]:
    models = tasks.models(studio.run_folders)
    return {"models": models, "instruments": GENERAL_MIDI, "most_bytes": MAX_BYTES}


@router.post("/prepare", status_code=202)
def prepare(studio: TheStudio, model: Annotated[str, Body(embed=True)]) -> None:
    studio.check_model(model)
    studio.warm_up(model)


@router.get("/soundfont")
def soundfont() -> Response:
    return Response(read_soundfont(None), media_type="application/octet-stream")


@router.get("/example")
def example() -> Response:
    path = next(path for path in _EXAMPLES if path.exists())
    return Response(path.read_bytes(), media_type=_MEDIA_TYPES["mid"])


@router.get("/songs")
def list_songs(studio: TheStudio) -> list[dict[str, Any]]:
    return studio.store.listing()


@router.post("/songs", status_code=201)
async def create_song(studio: TheStudio, request: Request, file: str = "") -> dict[str, Any]:
    """The body is the file called `file`. With neither, the song is empty."""
    upload = bytearray()
    async for chunk in request.stream():  # all of it, or the client would not see a refusal
        upload += chunk[: MAX_BYTES + 1 - len(upload)]
    return await run_in_threadpool(_create, studio, PureWindowsPath(file), bytes(upload))


def _create(studio: Studio, file: PureWindowsPath, upload: bytes) -> dict[str, Any]:
    data = None
    if file.name or upload:
        try:
            require(len(upload) <= MAX_BYTES, f"too large: the limit is {MAX_BYTES // 2**20} MB")
            data = open_data(upload, file.suffix.lower())[0].to_bytes()
            view(data, None, None)  # a song that cannot be shown is not stored
        except MusicTransformerError as error:
            raise MusicTransformerError(f"{file.name or 'the upload'}: {error}") from error
    return studio.state(studio.store.create(file.stem[:_LONGEST_NAME] or "Untitled", data))


@router.get("/songs/{song_id}")
def read_song(studio: TheStudio, song_id: str, watch: bool = False) -> dict[str, Any]:
    """With `watch`, it answers the moment that a job ends, or else soon enough to show progress."""
    if watch and song_id in studio.endings:
        futures.wait([studio.endings[song_id]], _WATCH_SECONDS)
    return studio.state(song_id)


@router.delete("/songs/{song_id}", status_code=204)
def delete_song(studio: TheStudio, song_id: str) -> None:
    studio.cancel(song_id)
    studio.store.delete(song_id)


@router.post("/songs/{song_id}/copy", status_code=201)
def copy_song(studio: TheStudio, song_id: str) -> dict[str, Any]:
    return studio.state(studio.store.copy(song_id))


@router.post("/songs/{song_id}/rename")
def rename(
    studio: TheStudio, song_id: str, name: Annotated[str, Body(embed=True)]
) -> dict[str, Any]:
    require(name.strip(), "a song needs a name")
    with studio.store.editing(song_id) as song:
        song.name = name.strip()[:_LONGEST_NAME]
    return studio.state(song_id)


@router.post("/songs/{song_id}/bars")
def overrule_bars(studio: TheStudio, song_id: str, given: GivenBars) -> dict[str, Any]:
    with studio.changing(song_id) as song:
        versions = song.versions()
        require(versions, "the song has no music yet: start it first")
        version = song.step.version.id if song.step.version else next(iter(versions))
        view(studio.store.midi(song_id, version), given.metre, given.tempo)  # it may refuse them
        song.metre, song.tempo = given.metre, given.tempo
    return studio.state(song_id)


@router.post("/songs/{song_id}/compose")
async def compose(
    studio: TheStudio, song_id: str, task: tasks.Task, request: Request, wait: bool = False
) -> dict[str, Any]:
    job, ending = await run_in_threadpool(studio.compose, song_id, task)
    if wait:
        await _finished(job, ending, request)
    return await run_in_threadpool(studio.state, song_id)


@router.post("/songs/{song_id}/cancel")
def cancel(studio: TheStudio, song_id: str) -> dict[str, Any]:
    studio.cancel(song_id)
    return studio.state(song_id)


@router.post("/songs/{song_id}/keep")
def keep(
    studio: TheStudio, song_id: str, version: Annotated[str, Body(embed=True)]
) -> dict[str, Any]:
    with studio.changing(song_id) as song:
        song.keep(version)
    return studio.state(song_id)


@router.post("/songs/{song_id}/undo")
def undo(studio: TheStudio, song_id: str) -> dict[str, Any]:
    with studio.changing(song_id) as song:
        song.undo()
    return studio.state(song_id)


@router.post("/songs/{song_id}/redo")
def redo(studio: TheStudio, song_id: str) -> dict[str, Any]:
    with studio.changing(song_id) as song:
        song.redo()
    return studio.state(song_id)


@router.get("/songs/{song_id}/versions/{version}.json")
def read_version(studio: TheStudio, song_id: str, version: str) -> Response:
    song, data = studio.store.read(song_id), studio.store.midi(song_id, version)
    return Response(view(data, song.metre, song.tempo), media_type="application/json")


@router.get("/songs/{song_id}/versions/{version}.{suffix}")
async def download(
    studio: TheStudio,
    song_id: str,
    version: str,
    suffix: Literal["mid", "musicxml", "wav"],
    request: Request,
) -> Response:
    """Made in memory while the client waits, so that no file is ever left behind."""
    song = await run_in_threadpool(studio.store.read, song_id)
    data = await run_in_threadpool(studio.store.midi, song_id, version)
    if suffix != "mid":
        export = partial(tasks.export, data, song, version, suffix)
        data = await _result(studio.exporting, export, request)
    name = re.sub(r"[^\w ()-]+", "_", song.name)
    disposition = f"attachment; filename*=UTF-8''{quote(f'{name}-{version[:6]}.{suffix}')}"
    headers = {"Content-Disposition": disposition}
    return Response(data, media_type=_MEDIA_TYPES[suffix], headers=headers)


@router.post("/recordings", status_code=201)
def create_recording(studio: TheStudio, take: playing.Take) -> dict[str, Any]:
    file = PureWindowsPath("Exchange.mid" if take.answers else "Recording.mid")
    return _create(studio, file, take.to_midi())


@router.post("/exchanges", status_code=201)
async def begin_exchange(
    studio: TheStudio, settings: playing.Settings, request: Request
) -> dict[str, Any]:
    await run_in_threadpool(studio.check_model, settings.model)
    return await _result(studio.answering, partial(playing.begin, settings), request)


@router.post("/exchanges/{exchange_id}")
async def respond(
    studio: TheStudio, exchange_id: str, batch: playing.Batch, request: Request
) -> dict[str, Any]:
    due = partial(playing.respond, exchange_id, batch)
    return {"notes": await _result(studio.answering, due, request)}


async def _result(worker: Worker, function: Callable[[Progress], Any], request: Request) -> Any:
    """What a function returns in a worker, while the client waits."""
    job, result = Job(request.url.path), Future[Any]()
    await _finished(job, worker.submit(job, function, result.set_result), request)
    return result.result()


async def _finished(job: Job, ending: Future[None], request: Request) -> None:
    """Raises unless the job ends well. A client that hangs up cancels it."""
    while job.is_active:
        await run_in_threadpool(futures.wait, [ending], _POLL_SECONDS)
        if job.is_active and await request.is_disconnected():
            job.cancel()
    require(job.state == "done", job.error or "cancelled")
