"""`music-transformer COMMAND`, and what every command does about errors."""

import argparse
import atexit
import gc
import io
import logging
import re
import shlex
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import PurePath
from typing import NoReturn

from music_transformer.errors import MusicTransformerError

COMMANDS = {
    "generate": "continue a MIDI file, accompany a melody or rewrite a span",
    "inspect": "show a file's parts, key, metre, tempo, bars and chords",
    "train": "learn from a folder of MIDI files",
    "evaluate": "measure a model's loss, and its samples",
    "live": "play on a MIDI keyboard, and be answered whenever you pause",
    "studio": "compose on a page in your browser",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line, without the usage."""
        self.exit(2, f"error: {printable(message)} (see --help)\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # which would slow every other command

        say(version("music-transformer"))
        parser.exit()


def printable(text: object) -> str:
    """File names can hold line breaks and terminal escapes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def say(text: str) -> None:
    print(printable(text), flush=True)


def quoted(path: PurePath) -> str:
    """A path to paste into this system's shell. To cmd.exe, single quotes are part of a name."""
    if sys.platform != "win32":
        return shlex.quote(str(path))
    return str(path) if re.fullmatch(r"[\w.:/\\-]+", str(path)) else f'"{path}"'


class _Notices(logging.Handler):
    """Shows what the library logs, such as that a model is being exported, as plain lines."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr, flush=True)


_NOTICES = _Notices()


def _prepare_output() -> None:
    # Redirected on Windows, stdout has a code page, which lacks most of the letters of file names.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("music_transformer")
    logger.setLevel(logging.INFO)
    logger.addHandler(_NOTICES)


def _skip_last_collections() -> None:
    """They add a tenth of a second. But without them, Triton prints a list of leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def run(command: str, argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    _prepare_output()
    atexit.register(_skip_last_collections)
    module = import_module(f"music_transformer.cli.{command}")
    summary = COMMANDS[command]
    parser = Parser(description=f"{summary[0].upper()}{summary[1:]}.")
    parser.allow_abbrev = False
    if parser.prog == "music-transformer":
        parser.prog += f" {command}"
    module.add_arguments(parser)
    try:
        module.main(parser.parse_intermixed_args(argv))
    except MusicTransformerError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    else:
        return 0
    print(f"error: {printable(problem)}", file=sys.stderr)
    return 1


def main() -> int:
    parser = Parser(prog="music-transformer", description="Learn from MIDI files, and compose.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return run(parser.parse_args(sys.argv[1:2]).command, sys.argv[2:])
