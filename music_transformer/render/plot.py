"""Piano rolls."""

import io
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.render.labels import font_families, part_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Legend: TypeAlias = list[tuple[str, Any]]  # labels and their colours

_GIVEN, _NEW = (0.25, 0.28, 0.33), (0.85, 0.33, 0.05)
_LEAST_CONTEXT = 20  # seconds
_DRUM_SECONDS = 0.05
_MOST_NAMED, _LEGEND_COLUMNS = 17, 6


def piano_roll(piece: Piece, is_new: np.ndarray | None = None) -> "Figure":
    """Louder notes are stronger. Of a long song, only what is around the new notes is shown.

    Given notes are grey and new ones orange. In a band, colour tells the parts apart, new music
    has a tinted ground, and drums have a strip of their own.
    """
    from matplotlib.figure import Figure

    if is_new is None:
        is_new = np.ones(len(piece), bool)
    new = piece[is_new] if is_new.any() else piece
    new_span = new.start.min(initial=piece.duration), new.release.max(initial=0.1)
    left, right = _shown_span(piece, *new_span)
    shown = (piece.release >= left) & (piece.start <= right)
    notes, is_new = piece[shown], is_new[shown]
    left = max(left, notes.start.min(initial=right) - 1)

    figure = Figure(figsize=(12, 4), layout="constrained")
    heights = [4, 1] if notes.is_drum.any() else [4]
    strips = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    if _needs_part_colours(notes, is_new):
        colours, legend = _colours_by_part(notes, is_new)
        if is_new.any():
            legend.insert(0, ("New", (*_NEW, 0.15)))
            for strip in strips:
                strip.axvspan(*new_span, color=_NEW, alpha=0.07, linewidth=0)
    else:
        colours, legend = _colours_by_origin(notes, is_new)
    opacity = 0.25 + 0.75 * notes.velocity / 127
    colours = np.column_stack([colours, opacity])

    for strip, own in zip(strips, (~notes.is_drum, notes.is_drum), strict=False):
        _draw_notes(strip, notes[own], colours[own])
    _label_axes(strips, left, right)
    _draw_legend(figure, legend)
    figure._repr_png_ = partial(png_of, figure)  # type: ignore[attr-defined]
    return figure


def png_of(figure: "Figure") -> bytes:
    """A notebook asks for this, where pyplot has not taught it to show figures."""
    figure.savefig(picture := io.BytesIO(), format="png", dpi=90)
    return picture.getvalue()


def _shown_span(piece: Piece, first: float, last: float) -> tuple[float, float]:
    """The new music, and as much again on either side."""
    context = max(last - first, _LEAST_CONTEXT)
    right = min(last + context, piece.duration)
    return max(first - context, 0), max(right, last)


def _needs_part_colours(notes: Piece, is_new: np.ndarray) -> bool:
    """Two colours are enough for one player's two hands, or for a tune and its accompaniment."""
    return len(np.unique(notes.part)) > 2 or len(np.unique(notes.instrument[is_new])) > 1


def _colours_by_origin(notes: Piece, is_new: np.ndarray) -> tuple[np.ndarray, Legend]:
    legend: Legend = [] if is_new.all() else [("Given", _GIVEN)]
    new_parts = np.unique(notes.part[is_new])
    if len(new_parts) == 1:
        legend.append((f"New: {part_label(notes.parts[new_parts[0]])}", _NEW))
    elif len(new_parts) > 1:
        legend.append(("New", _NEW))
    return np.where(is_new[:, None], _NEW, _GIVEN), legend


def _colours_by_part(notes: Piece, is_new: np.ndarray) -> tuple[np.ndarray, Legend]:
    """A part's given notes have its colour, mixed with grey."""
    from matplotlib import colormaps

    strong_then_pale = np.r_[0:20:2, 1:20:2]
    palette = colormaps["tab20"](strong_then_pale)[:, :3]
    parts, rank = np.unique(notes.part, return_inverse=True)
    colours = palette[rank % len(palette)]
    named = parts[:_MOST_NAMED].tolist()
    legend: Legend = [
        (part_label(notes.parts[part]), tuple(colour))
        for part, colour in zip(named, palette, strict=False)
    ]
    return np.where(is_new[:, None], colours, 0.55 * colours + 0.25), legend


def _draw_notes(axes: "Axes", notes: Piece, colours: np.ndarray) -> None:
    from matplotlib.collections import PolyCollection

    end = np.where(notes.is_drum, notes.start + _DRUM_SECONDS, notes.release)
    half_height = np.where(notes.is_drum, 0.8, 0.42)
    low, high = notes.pitch - half_height, notes.pitch + half_height
    corners = [(notes.start, low), (end, low), (end, high), (notes.start, high)]
    rectangles: Any = np.transpose(corners, (2, 0, 1))  # (notes, corners, x and y)
    outline = 0 if notes.is_drum.any() else 0.2
    axes.add_collection(
        PolyCollection(rectangles, facecolors=colours, edgecolors="white", linewidths=outline)
    )
    pitches = notes.pitch if len(notes) else np.array([48, 72])
    axes.set_ylim(pitches.min() - 3, pitches.max() + 3)


def _label_axes(strips: np.ndarray, left: float, right: float) -> None:
    pitched = strips[0]
    pitch_range = pitched.get_ylim()  # setting the ticks widens it
    pitched.set_yticks(range(0, 128, 12), [f"C{octave}" for octave in range(-1, 10)])
    pitched.set(xlim=(left, right), ylim=pitch_range)
    pitched.grid(axis="y", alpha=0.25)
    for drums in strips[1:]:
        drums.set(yticks=[], ylabel="Drums")
    strips[-1].set_xlabel("seconds")


def _draw_legend(figure: "Figure", legend: Legend) -> None:
    """Labels are set afterwards: Matplotlib would drop "_solo", and typeset "$x$" as a formula."""
    from matplotlib.patches import Patch

    drawn = figure.legend(
        [Patch(color=colour) for _, colour in legend],
        [" "] * len(legend),
        loc="outside upper left",
        ncols=_LEGEND_COLUMNS,
        prop={"family": font_families(), "size": 8},
        frameon=False,
    )
    for text, (label, _) in zip(drawn.get_texts(), legend, strict=True):
        text.set(text=label, parse_math=False)
