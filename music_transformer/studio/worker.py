"""A process that does one job at a time, so that no model or synthesizer stalls the server."""

import logging
import multiprocessing
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Literal

from music_transformer.errors import MusicTransformerError
from music_transformer.workers import prepare_worker

type Progress = Callable[[float], None]

_POLL_SECONDS = 0.05
_PROGRESS_STEP = 0.01

logger = logging.getLogger(__name__)


@dataclass
class Job:
    """A cancelled job shows as such at once, even while its worker is still winding down."""

    label: str
    state: Literal["waiting", "running", "done", "failed", "cancelled"] = "waiting"
    progress: float = 0
    error: str | None = None

    @property
    def is_active(self) -> bool:
        return self.state in ("waiting", "running")

    def cancel(self) -> None:
        if self.is_active:
            self.state = "cancelled"


class Cancelled(Exception):
    """Raised through a job's function by its `progress`."""


class Worker:
    """Jobs take turns. The process starts when it is first needed, and again if it has died.

    A cancelled job stops when it next reports its progress, so that loaded models stay loaded. For
    work that reports none, `kills` ends the process instead.
    """

    def __init__(self, kills: bool = False) -> None:
        self._kills = kills
        self._turns = ThreadPoolExecutor(1)
        self._process: BaseProcess | None = None
        self._is_closed = False

    def submit(
        self, job: Job, function: Callable[[Progress], Any], then: Callable[[Any], Any]
    ) -> Future[None]:
        """Call `function` in the process, and `then` here with its result. `job` shows the rest."""
        return self._turns.submit(self._run, job, function, then)

    def close(self) -> None:
        self._is_closed = True
        self._turns.shutdown(cancel_futures=True)
        self._stop()

    def _run(
        self, job: Job, function: Callable[[Progress], Any], then: Callable[[Any], Any]
    ) -> None:
        if not job.is_active:
            return
        job.state = "running"
        try:
            then(self._call(job, function))
        except Cancelled:
            job.cancel()
        except Exception as error:
            if job.is_active:
                job.error, job.state = _explained(error), "failed"
        else:
            if job.is_active:
                job.progress, job.state = 1, "done"

    def _call(self, job: Job, function: Callable[[Progress], Any]) -> Any:
        if self._process is None or not self._process.is_alive():
            self._start()
        try:
            self._connection.send(function)
            kind, value = self._last_message(job)
        except (EOFError, OSError) as error:
            self._stop()
            problem = "the work stopped halfway, perhaps for lack of memory: try again"
            raise MusicTransformerError(problem) from error
        if kind == "error":
            raise MusicTransformerError(value)
        if not job.is_active:
            raise Cancelled
        return value

    def _last_message(self, job: Job) -> tuple[str, Any]:
        is_told = False
        while True:
            if self._is_closed or (self._kills and not job.is_active):
                self._stop()
                raise Cancelled
            if not job.is_active and not is_told:
                self._connection.send(None)
                is_told = True
            if self._connection.poll(_POLL_SECONDS):
                kind, value = self._connection.recv()
                if kind != "progress":
                    return kind, value
                job.progress = value

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would copy other threads' locks
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()

    def _stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._process = None


def _explained(error: Exception) -> str:
    """One line for the page. The traceback of a bug goes to the terminal."""
    if isinstance(error, MusicTransformerError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    logger.error("A job failed: %r", error, exc_info=error)
    return f"something unexpected went wrong ({error!r})"


def _work(connection: Connection) -> None:
    """The process's loop. None means "cancel", and is ignored if it comes after the job's end."""
    prepare_worker()
    with suppress(EOFError, OSError):  # the server has gone
        while True:
            if (function := connection.recv()) is not None:
                connection.send(_outcome(function, connection))


def _outcome(function: Callable[[Progress], Any], connection: Connection) -> tuple[str, Any]:
    reported = 0.0

    def progress(share: float) -> None:
        nonlocal reported
        if connection.poll():
            raise Cancelled
        if share >= reported + _PROGRESS_STEP:
            reported = share
            connection.send(("progress", float(share)))

    try:
        return "result", function(progress)
    except Cancelled:
        return "cancelled", None
    except Exception as error:
        return "error", _explained(error)
