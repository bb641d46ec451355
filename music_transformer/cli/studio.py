"""The studio command."""

import signal
import threading
import webbrowser
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_data_path

from music_transformer.cli.main import say
from music_transformer.config import require


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--runs", type=Path, nargs="+", default=[], metavar="DIR", help="more folders than runs/")
    add("--port", type=int, metavar="N", help="on this machine (the first free one from 7860)")
    add("--no-browser", action="store_true", help="only print the address")
    add("--songs", type=Path, metavar="DIR", help="where songs are kept (your user data folder)")


def main(args: Namespace) -> None:
    require(
        find_spec("fastapi") and find_spec("uvicorn"),
        "the studio needs FastAPI and Uvicorn: pip install fastapi uvicorn",
    )
    require(args.port is None or 0 < args.port < 2**16, "--port must be from 1 to 65535")
    for folder in args.runs:
        require(folder.is_dir(), f"{folder}: no such folder")
    from music_transformer.studio.server import serve

    songs = args.songs or user_data_path("music-transformer") / "songs"

    def ready(address: str) -> None:
        say(f"The studio is at {address} until you press Ctrl-C")
        say(f"Your songs are kept in {songs}")
        if not args.no_browser:  # with some browsers, this returns only when they are closed
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its workers are stopped
    with suppress(KeyboardInterrupt):
        serve(songs, [Path("runs"), *args.runs], args.port, ready)
