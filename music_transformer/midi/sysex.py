"""The system-exclusive messages of General MIDI, Roland's GS and Yamaha's XG that matter here.

A payload is what follows the status byte F0. `dd` is a device number, which may be anything.

                       Universal              GS (41 dd 42 12)    XG (43 1d 4C)
    reset              7E dd 09 01, 02 or 03  40 00 7F, 00 00 7F  00 00 7E, 00 00 7F
    master volume      7F dd 04 01 ll vv      40 00 04 vv         00 00 04 vv
    master transpose   7F dd 04 04 00 vv      40 00 05 vv         00 00 06 vv
    drum mode                                 40 1p 15 vv         08 cc 07 vv
    channel transpose                         40 1p 16 vv         08 cc 08 vv
"""

from enum import IntEnum, auto
from typing import NamedTuple

from music_transformer.midi.events import CHANNELS

NO_TRANSPOSITION = 0x40
_ROLAND, _YAMAHA, _END = 0x41, 0x43, 0xF7
_GS_CHANNELS = (9, *range(9), *range(10, CHANNELS))  # GS counts its drum part first


class Kind(IntEnum):
    RESET = auto()
    MASTER_VOLUME = auto()
    MASTER_TRANSPOSE = auto()
    DRUM_MODE = auto()  # 0 is pitched, and the other values are drums
    CHANNEL_TRANSPOSE = auto()
    OTHER = auto()


class Standard(IntEnum):
    """The value of a reset: what it turns on."""

    GM = auto()
    GM2 = auto()
    GS = auto()
    XG = auto()


class Message(NamedTuple):
    kind: Kind
    value: int = 0
    channel: int = 0  # 0 for a message to the whole synthesizer


def decode(payload: bytes) -> Message:
    match tuple(payload[:8]):
        case (0x7E, _, 0x09, 0x01 | 0x02, *_):
            return Message(Kind.RESET, Standard.GM)
        case (0x7E, _, 0x09, 0x03, *_):
            return Message(Kind.RESET, Standard.GM2)
        case (0x7F, _, 0x04, 0x01, _, value, *_):
            return Message(Kind.MASTER_VOLUME, value)
        case (0x7F, _, 0x04, 0x04, _, value, *_):
            return Message(Kind.MASTER_TRANSPOSE, value)
        case (0x41, _, 0x42, 0x12, high, middle, low, value):
            return _decode_gs((high, middle, low), value)
        case (0x43, device, 0x4C, high, middle, low, value, *_) if device >> 4 == 1:
            return _decode_xg((high, middle, low), value)
    return Message(Kind.OTHER)


def _decode_gs(address: tuple[int, int, int], value: int) -> Message:
    match address:
        case (0x40 | 0x00, 0x00, 0x7F):
            return Message(Kind.RESET, Standard.GS)
        case (0x40, 0x00, 0x04):
            return Message(Kind.MASTER_VOLUME, value)
        case (0x40, 0x00, 0x05):
            return Message(Kind.MASTER_TRANSPOSE, value)
        case (0x40, part, 0x15) if part >> 4 == 1:
            return Message(Kind.DRUM_MODE, value, _GS_CHANNELS[part & 0xF])
        case (0x40, part, 0x16) if part >> 4 == 1:
            return Message(Kind.CHANNEL_TRANSPOSE, value, _GS_CHANNELS[part & 0xF])
    return Message(Kind.OTHER)


def _decode_xg(address: tuple[int, int, int], value: int) -> Message:
    match address:
        case (0x00, 0x00, 0x7E | 0x7F):
            return Message(Kind.RESET, Standard.XG)
        case (0x00, 0x00, 0x04):
            return Message(Kind.MASTER_VOLUME, value)
        case (0x00, 0x00, 0x06):
            return Message(Kind.MASTER_TRANSPOSE, value)
        case (0x08, channel, 0x07) if channel < CHANNELS:
            return Message(Kind.DRUM_MODE, value, channel)
        case (0x08, channel, 0x08) if channel < CHANNELS:
            return Message(Kind.CHANNEL_TRANSPOSE, value, channel)
    return Message(Kind.OTHER)


def with_volume(payload: bytes, volume: int) -> bytes:
    """A message that sets the master volume, in the same standard as the one in `payload`."""
    if payload[0] == _ROLAND:
        checksum = -(sum(payload[4:7]) + volume) % 128
        return payload[:7] + bytes([volume, checksum, _END])
    if payload[0] == _YAMAHA:
        return payload[:6] + bytes([volume, _END])
    return payload[:4] + bytes([volume, volume, _END])
