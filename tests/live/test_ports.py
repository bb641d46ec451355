"""The command, on mido's socket ports over loopback. Time passes only when the loop sleeps."""

import select
import signal
import socket
import threading
from functools import partial

import mido
import pytest
from making import command
from mido.sockets import SocketPort

from music_transformer import Composer, MusicTransformerError, read_midi
from music_transformer.live import Exchange, ports

PATIENCE = 60  # real seconds, after which a wait counts as a hang
PHRASE = [
    (0.5 * i + late, mido.Message("note_on", channel=3, note=key, velocity=velocity))
    for i, key in enumerate((60, 64, 67, 72))
    for late, velocity in ((0, 70), (0.25, 0))
]  # so the pause is over at 2.75 s


class Cable:
    """A port for the command, and one for the device at the far end."""

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            self.far_socket = socket.create_connection(server.getsockname())
            self.near_socket, address = server.accept()
        self.near = SocketPort(*address, conn=self.near_socket)
        self.far = SocketPort(*address, conn=self.far_socket)

    def wait_for_the_command(self):
        assert select.select([self.near_socket], [], [], PATIENCE)[0]


class Stage:
    """A keyboard that plays a script of (second, message or function), and a synthesizer."""

    STEP = 1 / 256

    def __init__(self):
        self.keyboard, self.synthesizer = Cable(), Cable()
        self.inputs, self.outputs = ["Midi Through", "Stage Keys"], ["Synth A", "Synth B"]
        self.now, self.script, self.sent_at = 0.0, [], []
        send = self.synthesizer.near.send
        self.synthesizer.near.send = lambda message: (send(message), self.sent_at.append(self.now))

    def sleep(self, _):
        self.now += self.STEP
        assert self.now < 20
        while self.script and self.script[0][0] <= self.now:
            _, action = self.script.pop(0)
            if callable(action):
                action()
            else:
                self.keyboard.far.send(action)
                self.keyboard.wait_for_the_command()

    def run(self, script, *options):
        self.script = list(script)
        return command("live", "--input", "keys", "--output", 2, "--seed", 0, *options)

    def unplug(self):
        self.keyboard.far_socket.shutdown(socket.SHUT_RDWR)
        self.keyboard.wait_for_the_command()

    def heard(self):
        """(second, message) for all that reached the synthesizer, which has to be silent again."""
        messages = [self.synthesizer.far.receive() for _ in self.sent_at]
        sounding = set()
        for message in messages:
            assert (message.note in sounding) == (message.type == "note_off")
            sounding ^= {message.note}
        assert not sounding
        return list(zip(self.sent_at, messages, strict=True))


@pytest.fixture
def stage(novice, tmp_path, monkeypatch):
    stage = Stage()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Composer, "load", lambda _: novice)
    monkeypatch.setattr(mido, "get_input_names", lambda: stage.inputs)
    monkeypatch.setattr(mido, "get_output_names", lambda: stage.outputs)
    monkeypatch.setattr(mido, "open_input", {"Stage Keys": stage.keyboard.near}.__getitem__)
    monkeypatch.setattr(mido, "open_output", {"Synth B": stage.synthesizer.near}.__getitem__)
    on_stage_time = partial(ports.play, clock=lambda: stage.now, sleep=stage.sleep)
    monkeypatch.setattr(ports, "play", on_stage_time)
    return stage


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


def test_a_performance_is_answered_on_time_and_saved(stage):
    noise = [(1.8, mido.Message("clock")), (2.5, mido.Message("pitchwheel", pitch=99))]
    assert stage.run([*PHRASE, *noise, (6, press_ctrl_c)], "--channel", 5) == 0
    heard = stage.heard()
    onsets = [second for second, message in heard if message.type == "note_on"]
    assert 2.75 < onsets[0] < 2.85 and 1.75 <= heard[-1][0] - onsets[0] < 2.4
    assert {message.channel for _, message in heard} == {4}

    piece = read_midi("outputs/live-1.mid")
    assert piece.pitch[piece.track == 0].tolist() == [60, 64, 67, 72]
    assert piece.start[piece.track == 1].tolist() == pytest.approx(onsets, abs=0.01)


def test_playing_again_silences_the_answer(stage):
    assert stage.run([*PHRASE, (3.5, PHRASE[0][1]), (4.2, press_ctrl_c)]) == 0
    second, message = stage.heard()[-1]
    assert (second, message.type) == (3.5, "note_off")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_the_middle_of_an_answer_leaves_nothing_sounding(stage, number):
    before = signal.getsignal(number)
    assert stage.run([*PHRASE, *[(3.5, partial(signal.raise_signal, number))] * 2]) == 0
    assert stage.heard()[-1][0] == 3.5 and signal.getsignal(number) == before
    assert read_midi("outputs/live-1.mid").release.max() == pytest.approx(3.5, abs=0.01)


def test_an_unplugged_keyboard_leaves_nothing_sounding_and_loses_nothing(stage, capsys):
    assert stage.run([*PHRASE, (3.5, stage.unplug)]) == 1
    assert stage.heard()[-1][0] == pytest.approx(3.5, abs=0.01)
    assert capsys.readouterr().err == "error: Stage Keys was disconnected\n"
    assert set(read_midi("outputs/live-1.mid").track) == {0, 1}


def test_an_error_in_the_model_leaves_nothing_sounding_and_loses_nothing(stage, monkeypatch):
    def fail(_):
        raise MusicTransformerError("damaged")

    assert (
        stage.run([*PHRASE, (3.5, lambda: monkeypatch.setattr(Exchange, "_work_ahead", fail))]) == 1
    )
    assert stage.heard()[-1][0] == 3.5 and set(read_midi("outputs/live-1.mid").track) == {0, 1}


def test_a_port_that_leaves_the_list_stops_the_exchange(stage, monkeypatch):
    monkeypatch.setattr(ports, "_WATCH_SECONDS", 0.001)
    stop = threading.Event()
    with ports.watching("Stage Keys", "Synth B", stop) as gone:
        stage.outputs = ["Synth A"]
        assert stop.wait(PATIENCE)
    assert gone == ["Synth B"]


def test_an_earlier_exchange_is_never_replaced(stage, tmp_path):
    (tmp_path / "jam.mid").write_bytes(b"MThd, and precious")
    assert stage.run([*PHRASE, (2, press_ctrl_c)], "--out", "jam.mid") == 0
    assert (tmp_path / "jam.mid").read_bytes() == b"MThd, and precious"
    assert len(read_midi("jam-1.mid")) == 4


def test_silence_is_not_saved(stage, tmp_path):
    assert stage.run([(0.1, press_ctrl_c)]) == 0 and not list(tmp_path.iterdir())


def test_with_no_ports_named_they_are_listed(stage, capsys):
    assert command("live") == 0
    assert (
        "Inputs:\n  1  Midi Through\n  2  Stage Keys\nOutputs:\n  1  Synth A\n"
        in capsys.readouterr().out
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--input 1", "both --input and --output"),
        ("--input 3 --output 1", "no input is '3': choose from 1 Midi Through, 2 Stage Keys"),
        ("--input 2 --output synth", "several outputs are 'synth'"),
        ("--input 2 --output 2 --channel 17", "--channel"),
        ("--input 2 --output 2 --pause 0", "pause"),
        ("--input 2 --output 2 --out jam.musicxml", "saved as MIDI"),
    ],
)
def test_bad_options_get_one_line(stage, capsys, line, cause):
    assert command("live", *line.split()) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert cause in error


def test_a_missing_back_end_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setattr(mido, "get_input_names", mido.Backend("not_installed").get_input_names)
    assert command("live") == 1 and "pip install mido" in capsys.readouterr().err
