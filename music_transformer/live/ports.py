"""An exchange on mido's ports, by the clock."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import mido
from mido.ports import BaseInput, BaseOutput

from music_transformer.config import require
from music_transformer.live.events import Event, Note, Pedal, Tick
from music_transformer.live.exchange import Exchange
from music_transformer.midi.events import SUSTAIN
from music_transformer.midi.pedals import SILENCERS

_POLL_SECONDS = 0.001
_WATCH_SECONDS = 0.5


def play(
    exchange: Exchange,
    keyboard: BaseInput,
    synthesizer: BaseOutput,
    stop: threading.Event,
    channel: int = 0,
    clock: Callable[[], float] = time.perf_counter,
    sleep: Callable[[float], object] = time.sleep,
) -> None:
    """Until `stop` is set or a port closes. However it ends, every note sent gets its note-off."""
    sounding: set[int] = set()

    def events() -> Iterator[Event]:
        while not (stop.is_set() or keyboard.closed or synthesizer.closed):
            began = clock()
            # All are timed first, so that work on one note of a chord does not delay the next.
            yield from [e for message in keyboard.iter_pending() for e in _events(message, began)]
            yield Tick(clock())
            sleep(max(began + _POLL_SECONDS - clock(), 0))

    def note_off(key: int) -> None:
        synthesizer.send(mido.Message("note_off", channel=channel, note=key))
        sounding.discard(key)

    try:
        for note in exchange.respond(events()):
            if note.velocity:
                sounding.add(note.pitch)
                fields = {"channel": channel, "note": note.pitch, "velocity": note.velocity}
                synthesizer.send(mido.Message("note_on", **fields))
            else:
                note_off(note.pitch)
    finally:
        for key in sorted(sounding):  # our own record, since an error can leave the exchange's torn
            with suppress(OSError, ValueError):  # the port has gone, or is closed
                note_off(key)


def _events(message: mido.Message, time: float) -> list[Event]:
    """From any channel. Clocks, bends and other controllers are left out."""
    if message.type in ("note_on", "note_off"):
        return [Note(time, message.note, message.velocity * (message.type == "note_on"))]
    if message.is_cc(SUSTAIN):
        return [Pedal(time, message.value)]
    if message.is_cc() and message.control in SILENCERS:
        return [Note(time, key, 0) for key in range(128)]
    return []


def find_port(wanted: str, names: Sequence[str], kind: str) -> str:
    """The name that is `wanted`, has that number from 1, or is the only one that contains it."""
    if wanted in names:
        return wanted
    found = [name for number, name in enumerate(names, 1) if str(number) == wanted]
    if not wanted.isdigit():
        found = [name for name in names if wanted.casefold() in name.casefold()]
    problem = f"several {kind}s are" if found else f"no {kind} is"
    require(len(found) == 1, f"{problem} {wanted!r}: choose from {list_ports(names)}")
    return found[0]


def list_ports(names: Sequence[str]) -> str:
    return ", ".join(f"{number} {name}" for number, name in enumerate(names, 1)) or "none"


@contextmanager
def watching(input_name: str, output_name: str, stop: threading.Event) -> Iterator[list[str]]:
    """Sets `stop` when either port leaves the system's list, and adds its name to the result.

    RtMidi does not close a port whose device is unplugged: the port only falls silent. Listing can
    take many milliseconds, so a thread does it.
    """
    gone: list[str] = []

    def watch() -> None:
        while not stop.wait(_WATCH_SECONDS):
            with suppress(OSError):  # it can fail while some other device comes or goes
                if input_name not in mido.get_input_names():
                    gone.append(input_name)
                elif output_name not in mido.get_output_names():
                    gone.append(output_name)
            if gone:
                stop.set()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield gone
    finally:
        stop.set()
        thread.join()
