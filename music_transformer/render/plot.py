"""Piano rolls."""

import io
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from music_transformer.midi.instruments import instrument_name
from music_transformer.midi.piece import Piece

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_GIVEN, _NEW = (0.25, 0.28, 0.33), (0.85, 0.33, 0.05)
_LEAST_CONTEXT = 20  # seconds
_DRUM_SECONDS = 0.05
_MOST_NAMED = 18


def piano_roll(piece: Piece, is_new: np.ndarray | None = None) -> "Figure":
    """Louder notes are stronger. Of a long song, only what is around the new notes is shown.

    Given notes are grey and new ones orange. In a band, colour tells the instruments apart, new
    music has a tinted ground, and drums have a strip of their own.
    """
    from matplotlib import colormaps
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    is_new = np.ones(len(piece), bool) if is_new is None else is_new
    new = piece[is_new] if is_new.any() else piece
    first, last = new.start.min(initial=piece.duration), new.release.max(initial=0.1)
    around = max(last - first, _LEAST_CONTEXT)
    left, right = max(first - around, 0), max(min(last + around, piece.duration), last)
    shown = (piece.release >= left) & (piece.start <= right)
    notes, is_new = piece[shown], is_new[shown]
    left = max(left, notes.start.min(initial=right) - 1)
    instruments, which = np.unique(notes.instrument, return_inverse=True)

    figure = Figure(figsize=(12, 4), layout="constrained")
    strips = 1 + bool(notes.is_drum.any())
    axes = figure.subplots(strips, sharex=True, squeeze=False, height_ratios=[4, 1][:strips])[:, 0]
    keys = [Patch(color=c, label=name) for c, name in ((_GIVEN, "Given"), (_NEW, "New"))]
    colours, keys = (
        np.where(is_new[:, None], _NEW, _GIVEN),
        keys[bool(is_new.all()) : 1 + bool(is_new.any())],
    )
    if len(new_instruments := np.unique(notes.instrument[is_new])) > 1 or len(instruments) > 2:
        palette = colormaps["tab20"](np.r_[0:20:2, 1:20:2])[np.arange(len(instruments)) % 20, :3]
        colours = np.where(is_new[:, None], palette[which], 0.55 * palette[which] + 0.25)
        named = zip(palette, instruments[:_MOST_NAMED].tolist(), strict=False)
        keys = [Patch(color=tuple(c), label=instrument_name(number)) for c, number in named]
        if is_new.any():
            keys.insert(0, Patch(color=_NEW, alpha=0.15, label="New"))
            for strip in axes:
                strip.axvspan(first, last, color=_NEW, alpha=0.07, linewidth=0)
    elif len(new_instruments):
        keys[-1].set_label(f"New: {instrument_name(new_instruments[0])}")
    colours = np.column_stack([colours, 0.25 + 0.75 * notes.velocity / 127])

    for strip, own in zip(axes, (~notes.is_drum, notes.is_drum), strict=False):
        _draw(strip, notes[own], colours[own])
    limits = axes[0].get_ylim()
    axes[0].set_yticks(range(0, 128, 12), [f"C{octave}" for octave in range(-1, 10)])
    axes[0].set(xlim=(left, right), ylim=limits)
    axes[0].grid(axis="y", alpha=0.25)
    for strip in axes[1:]:
        strip.set(yticks=[], ylabel="Drums")
    axes[-1].set_xlabel("seconds")
    columns = min(len(keys), 7)
    figure.legend(handles=keys, loc="outside upper left", ncols=columns, fontsize=8, frameon=False)
    figure._repr_png_ = partial(png_of, figure)  # type: ignore[attr-defined]
    return figure


def png_of(figure: "Figure") -> bytes:
    """A notebook asks for this, where pyplot has not taught it to show figures."""
    figure.savefig(picture := io.BytesIO(), format="png", dpi=90)
    return picture.getvalue()


def _draw(axes: "Axes", notes: Piece, colours: np.ndarray) -> None:
    from matplotlib.collections import PolyCollection

    end = np.where(notes.is_drum, notes.start + _DRUM_SECONDS, notes.release)
    half = np.where(notes.is_drum, 0.8, 0.42)
    low, high = notes.pitch - half, notes.pitch + half
    bars = np.transpose(
        [(notes.start, low), (end, low), (end, high), (notes.start, high)], (2, 0, 1)
    )
    edges = {"edgecolors": "white", "linewidths": 0 if notes.is_drum.any() else 0.2}
    axes.add_collection(PolyCollection(bars, facecolors=colours, **edges))  # type: ignore[arg-type]
    pitches = notes.pitch if len(notes) else np.array([48, 72])
    axes.set_ylim(pitches.min() - 3, pitches.max() + 3)
