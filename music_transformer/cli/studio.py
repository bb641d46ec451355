"""The studio command."""

import signal
import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from music_transformer.cli.main import say
from music_transformer.config import require
from music_transformer.studio.server import serve


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--runs", type=Path, nargs="+", default=[], metavar="DIR", help="more folders than runs/")
    add("--port", type=int, metavar="N", help="on this machine (the first free one from 7860)")
    add("--no-browser", action="store_true", help="only print the address")


def main(args: Namespace) -> None:
    require(find_spec("gradio"), 'the studio needs Gradio: in the clone, pip install ".[studio]"')
    require(args.port is None or 0 < args.port < 2**16, "--port must be from 1 to 65535")
    for folder in args.runs:
        require(folder.is_dir(), f"{folder}: no such folder")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its files are deleted
    with serve([Path("runs"), *args.runs], args.port, not args.no_browser) as address:
        say(f"The studio is at {address} until you press Ctrl-C")
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(3600)
