"""The live command."""

import gc
import signal
import threading
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from music_transformer.checkpoint import NON_COMMERCIAL
from music_transformer.cli.main import say
from music_transformer.cli.outputs import Outputs
from music_transformer.composer import Composer
from music_transformer.config import require
from music_transformer.destination import names_a_score
from music_transformer.errors import MusicTransformerError
from music_transformer.live.exchange import DEFAULT_PAUSE, Exchange
from music_transformer.midi.events import CHANNELS

_INSTALL = "live needs mido and python-rtmidi: pip install mido python-rtmidi"
_STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--input", metavar="PORT", help="your keyboard: a port's number, or part of its name")
    add("--output", metavar="PORT", help="what plays the answers. With no ports, they are listed")
    add("--channel", type=int, default=1, metavar="N", help="of the answers (1)")
    pause = f"the silence after which you are answered ({DEFAULT_PAUSE:g})"
    add("--pause", type=float, default=DEFAULT_PAUSE, metavar="S", help=pause)
    add("--checkpoint", default="piano", metavar="NAME|DIR", help="a piano model or a run (piano)")
    add("--temperature", type=float, metavar="X", help="below 1 is safer and above 1 wilder")
    add("--seed", type=int, metavar="N")
    add("--out", metavar="FILE", help="save the exchange here (a new name in outputs/)")


def main(args: Namespace) -> None:
    require(find_spec("mido"), _INSTALL)
    import mido

    from music_transformer.live import ports

    inputs, outputs = _port_names()
    if args.input is None and args.output is None:
        _show("Inputs", inputs)
        _show("Outputs", outputs)
        say("Choose one of each, by number or by name: --input 1 --output 1")
        return
    require(args.input and args.output, "give both --input and --output, or neither to list them")
    require(1 <= args.channel <= CHANNELS, f"--channel must be from 1 to {CHANNELS}")
    input_name = ports.find_port(args.input, inputs, "input")
    output_name = ports.find_port(args.output, outputs, "output")
    files = Outputs.numbered("live") if args.out is None else Outputs.named(args.out)
    require(not names_a_score(files.path), "the exchange is saved as MIDI: end --out with .mid")

    sampling = {} if args.temperature is None else {"temperature": args.temperature}
    exchange = Composer.load(args.checkpoint).live(args.pause, args.seed, **sampling)
    terms = " (its weights are for non-commercial use)" if exchange.model in NON_COMMERCIAL else ""
    say(f"Model {exchange.model}, seed {exchange.seed}{terms}")

    with (
        _stopping_on_signals() as stop,
        mido.open_input(input_name) as keyboard,
        mido.open_output(output_name) as synthesizer,
        ports.watching(input_name, output_name, stop) as gone,
    ):
        say(f"Play on {input_name}, and pause for an answer on {output_name}. Ctrl-C ends it")
        gc.freeze()  # a full collection of all that the imports made would delay a note
        try:
            ports.play(exchange, keyboard, synthesizer, stop, args.channel - 1)
        finally:
            gc.unfreeze()
            _save(exchange, files)
        for name, port in ((input_name, keyboard), (output_name, synthesizer)):
            require(name not in gone and not port.closed, f"{name} was disconnected")


def _port_names() -> tuple[list[str], list[str]]:
    import mido

    try:
        return mido.get_input_names(), mido.get_output_names()
    except ImportError as error:  # of the back end, or of a system library that it needs
        raise MusicTransformerError(f"{_INSTALL} ({error})") from error
    except OSError as error:
        raise MusicTransformerError(f"this system's MIDI cannot be opened: {error}") from error


def _show(title: str, names: list[str]) -> None:
    say(f"{title}:" if names else f"{title}: none")
    for number, name in enumerate(names, 1):
        say(f"  {number}  {name}")


@contextmanager
def _stopping_on_signals() -> Iterator[threading.Event]:
    """Ctrl-C only asks the exchange to stop, so that no number of them can spoil the saving."""
    stop = threading.Event()
    before = [signal.signal(number, lambda *_: stop.set()) for number in _STOP_SIGNALS]
    try:
        yield stop
    finally:
        for number, handler in zip(_STOP_SIGNALS, before, strict=True):
            signal.signal(number, handler)


def _save(exchange: Exchange, files: Outputs) -> None:
    result = exchange.composition()
    if result is None:
        say("Nothing was played, so nothing is saved")
        return
    if files.path.is_file():  # it may be an earlier exchange, which cannot be made again
        files = Outputs(files.path, is_named=False)
    say(f"Wrote {files.write(result)}: the exchange, with a track for each side")
