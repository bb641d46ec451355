"""Numba compiles this scheme's loops on their first use, and keeps them in the cache folder."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.types.scalars import Integer

from music_transformer.storage import cache_folder

logger = logging.getLogger(__name__)
_njit: Any = numba.njit
_config: Any = numba.config


def _folder() -> Path:
    """Named after all of the scheme's source, since Numba notices changes to one file only."""
    here = Path(__file__).parent
    sources = [*sorted(here.rglob("*.py")), here.parents[1] / "theory" / "chords.py"]
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    return cache_folder("compiled") / digest.hexdigest()[:16]


FOLDER = _folder()
# These loops allocate nothing. Without the runtime that counts references, they are twice as fast.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _Notice(event.Listener):
    """Explains the wait, once, if the cache does not have the loops."""

    is_said = False

    def say(self) -> None:
        if not self.is_said:
            self.is_said = True
            logger.info("Compiling the band model's loops, which takes up to half a minute, once")

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.say()

    def on_end(self, ended: event.Event) -> None:
        pass


NOTICE = _Notice()
event.register("numba:compile", NOTICE)


class _Cache(FunctionCache):
    def load_overload(self, signature: object, context: object) -> object:
        """As Numba's own, but without readying its compiler, which takes a third of a second."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that Python calls."""
    dispatcher = _njit(function, **_OPTIONS)
    usual, _config.CACHE_DIR = _config.CACHE_DIR, str(FOLDER)
    try:
        dispatcher._cache = _Cache(function)
    finally:
        _config.CACHE_DIR = usual
    return dispatcher


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only compiled ones call, which makes it quicker to compile."""
    return _compiled_once(_njit(function, no_cpython_wrapper=True, **_OPTIONS))


def _compiled_once(dispatcher: Any) -> Any:
    """Numba would compile it again for each constant and each width of integer that it is given."""
    template_for = dispatcher.get_call_template

    def for_any_integers(arguments: Sequence[object], keywords: object) -> object:
        widened = (numba.int64 if isinstance(each, Integer) else each for each in arguments)
        return template_for(tuple(widened), keywords)

    dispatcher.get_call_template = for_any_integers
    return dispatcher
