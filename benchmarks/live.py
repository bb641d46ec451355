"""How promptly `live` answers, at the start of an exchange and after an hour of it.

The timed minutes run by the real clock, through the command's own loop and mido's socket ports on
loopback. The hour between them is fed as fast as the model can take it.
"""

import gc
import socket
import threading
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import mido
import numpy as np
import psutil
from mido.sockets import SocketPort

from music_transformer import Composer, read_midi
from music_transformer.live import Event, Exchange, Note, Tick, ports
from music_transformer.live.exchange import DEFAULT_PAUSE

PRIMER = Path(__file__).parents[1] / "data" / "primer.mid"
PHRASE = 3.0  # seconds
TURN = 2 * PHRASE + DEFAULT_PAUSE + 1  # a phrase, its pause and its answer


def phrases(song: Path) -> Iterator[list[Note]]:
    """A song's notes, in endless phrases that each begin at 0 and last PHRASE seconds."""
    piece = read_midi(song).pitched().sustained()
    for first in cycle(np.arange(piece.start[0], piece.start[-1] - PHRASE, PHRASE)):
        part = piece[(piece.start >= first) & (piece.start < first + PHRASE - 0.1)]
        start, end = part.start - first, np.minimum(part.end - first, PHRASE)
        ups = map(Note, end.tolist(), part.pitch.tolist(), [0] * len(part))
        downs = map(Note, start.tolist(), part.pitch.tolist(), part.velocity.tolist())
        if len(part):
            yield sorted([*ups, *downs], key=lambda note: note.time)


def turns(source: Iterator[list[Note]], start: float, seconds: float) -> list[list[Note]]:
    starts = start + TURN * np.arange(max(round(seconds / TURN), 1))
    return [[replace(n, time=at + n.time) for n in next(source)] for at in starts.tolist()]


def cable() -> tuple[SocketPort, SocketPort]:
    with socket.create_server(("127.0.0.1", 0)) as server:
        one = socket.create_connection(server.getsockname())
        other, address = server.accept()
    for end in (one, other):
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return SocketPort(*address, conn=one), SocketPort(*address, conn=other)


def perform(exchange: Exchange, script: list[list[Note]]) -> dict[str, str]:
    """Play phrases by the real clock, on a thread that also times what the synthesizer receives."""
    (keys, keyboard), (synthesizer, ear), stop = cable(), cable(), threading.Event()
    origin = time.perf_counter() - script[0][0].time + 0.1
    answer: list[Note] = []
    arrivals: list[float] = []

    def clock() -> float:
        return time.perf_counter() - origin

    def listen(until: float) -> None:
        while clock() < until:
            arrivals.extend(clock() for _ in ear.iter_pending())
            time.sleep(0.0005)

    def player() -> None:
        for note in (note for phrase in script for note in phrase):
            listen(note.time)
            keys.send(mido.Message("note_on", note=note.pitch, velocity=note.velocity))
        listen(clock() + TURN - PHRASE)
        stop.set()

    class Tapped:
        """Keeps the time at which each note was due."""

        def respond(self, events: Iterator[Event]) -> Iterator[Note]:
            for note in exchange.respond(events):
                answer.append(note)
                yield note

    thread = threading.Thread(target=player)
    thread.start()
    ports.play(Tapped(), keyboard, synthesizer, stop, clock=clock)  # type: ignore[arg-type]
    thread.join()

    late = 1000 * (np.array(arrivals) - [note.time for note in answer])
    pauses = np.array([phrase[-1].time + exchange.pause for phrase in script])
    waits = 1000 * (np.take(arrivals, np.searchsorted(arrivals, pauses)) - pauses)
    return {
        "Answers; their note-ons and note-offs": f"{len(pauses)}; {len(late)}",
        "From the pause to the first note, at worst": f"{waits.max():.0f} ms",
        "Messages within 10 ms of their time": f"{np.mean(abs(late) <= 10):.1%}",
        "Late by: the median; at worst": f"{np.median(late):.1f} ms; {late.max():.1f} ms",
        "The process's memory": f"{psutil.Process().memory_info().rss / 1e6:.0f} MB",
    }


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.live", description=__doc__)
    add = parser.add_argument
    add("--song", type=Path, default=PRIMER, help="what the player plays")
    add("--timed", type=float, default=24, metavar="S", help="seconds, at each end")
    add("--minutes", type=float, default=60, help="between the two")
    args = parser.parse_args()

    exchange, source = Composer.load("piano").live(seed=0), phrases(args.song)
    gc.freeze()  # as the command does
    early = perform(exchange, turns(source, 0, args.timed))
    now = args.timed + 2 * TURN
    for _ in range(round(60 * args.minutes / TURN)):
        (phrase,) = turns(source, now, TURN)
        now += TURN
        list(exchange.respond([*phrase, Tick(now)]))
    late = perform(exchange, turns(source, now + 1, args.timed))

    print(f"| | At the start | After {args.minutes:g} minutes |\n|---|--:|--:|")
    for name, figure in early.items():
        print(f"| {name} | {figure} | {late[name]} |")


if __name__ == "__main__":
    main()
