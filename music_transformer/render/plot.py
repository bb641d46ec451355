"""Piano rolls."""

import io
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from music_transformer.midi.piece import Piece
from music_transformer.render.colours import instrument_colour
from music_transformer.render.labels import font_families, part_label
from music_transformer.render.lanes import Lanes
from music_transformer.render.ruler import draw_bars, draw_chords
from music_transformer.theory.bars import Bars, find_bars

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_GIVEN, _NEW, _NEW_GROUND = "#404754", "#d9540d", "#ffeebf"
_CONTEXT_SECONDS, _CONTEXT_BARS = 20, 8  # at least
_DRUM_SECONDS = 0.07
_INCHES_A_BAR, _WIDTHS = 0.25, (12, 30)
_INCHES_A_ROW, _HEIGHTS = 0.032, (4, 12)
_LABELS_INCHES = 1.5  # beside the notes


def piano_roll(
    piece: Piece,
    is_new: np.ndarray | None = None,
    bars: Bars | None = None,
    size: tuple[float, float] | None = None,
) -> "Figure":
    """Louder notes are stronger. Of a long song, only what is around the new notes is shown.

    In a band, each part has a lane and its instrument's colour, and new notes are darker, on a
    yellow ground. Otherwise given notes are grey, and new ones orange. `bars` are found if they
    are not given, and freely played music has seconds instead. `size` is in inches.
    """
    from matplotlib.figure import Figure

    is_new = np.ones(len(piece), bool) if is_new is None else is_new
    bars = find_bars(piece) if bars is None else bars
    left, right = _shown_span(piece, is_new, bars)
    shown = (piece.release > left) & (piece.start < right) | is_new
    notes, is_new = piece[shown], is_new[shown]
    lanes = Lanes.of(notes, is_new)

    width, height = size or _size(lanes, bars, left, right)
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    if len(lanes.parts):
        _draw_band(axes, notes, is_new, lanes, bars)
    else:
        _draw_keyboard(axes, notes, is_new, lanes)
    axes.set(xlim=(left, right), ylim=(lanes.edges[-1], 0), xlabel="seconds")
    if bars is not None:
        draw_bars(axes, bars, width - _LABELS_INCHES)
        draw_chords(axes, piece, bars, width - _LABELS_INCHES)
    figure._repr_png_ = partial(png_of, figure)  # type: ignore[attr-defined]
    return figure


def png_of(figure: "Figure") -> bytes:
    """A notebook asks for this, where pyplot has not taught it to show figures."""
    figure.savefig(picture := io.BytesIO(), format="png", dpi=90)
    return picture.getvalue()


def _shown_span(piece: Piece, is_new: np.ndarray, bars: Bars | None) -> tuple[float, float]:
    """The new music and as much again on either side, in whole bars."""
    new = piece[is_new] if is_new.any() else piece
    first, last = new.start.min(initial=piece.duration), new.release.max(initial=0.1)
    least = _CONTEXT_SECONDS if bars is None else _CONTEXT_BARS * np.median(np.diff(bars.seconds))
    context = max(last - first, least)
    left = max(first - context, 0)
    left = max(left, piece.start[piece.release >= left].min(initial=last) - 1)
    right = max(min(last + context, piece.duration), last)
    if bars is None:
        return left, right
    left, right = _whole_bars(bars, left, right)
    return left, max(right, last)


def _whole_bars(bars: Bars, first: float, last: float) -> tuple[float, float]:
    """The bar lines around a span. A note that is a little early or late needs no further bar."""
    lines = bars.seconds
    start = np.clip(lines.searchsorted(first + 0.08) - 1, 0, len(bars) - 1)
    stop = np.clip(lines.searchsorted(last - 0.08), start + 1, len(bars))
    return lines[start], lines[stop]


def _size(lanes: Lanes, bars: Bars | None, left: float, right: float) -> tuple[float, float]:
    count = 0 if bars is None else np.ptp(bars.seconds.searchsorted([left, right]))
    width = np.clip(count * _INCHES_A_BAR, *_WIDTHS)
    return width, np.clip(1 - lanes.edges[-1] * _INCHES_A_ROW, *_HEIGHTS)


def _draw_keyboard(axes: "Axes", notes: Piece, is_new: np.ndarray, lanes: Lanes) -> None:
    from matplotlib.colors import to_rgb

    colours = np.where(is_new[:, None], to_rgb(_NEW), to_rgb(_GIVEN))
    _draw_notes(axes, notes, lanes, colours, least_opacity=0.25)
    axes.set_yticks([row for row, _ in lanes.octaves], [name for _, name in lanes.octaves])
    axes.grid(axis="y", alpha=0.25)

    legend = []
    for origin, own, colour in (("Given", ~is_new, _GIVEN), ("New", is_new, _NEW)):
        names = [part_label(notes.parts[part]) for part in np.unique(notes.part[own])]
        if names:
            legend.append(
                (f"{origin}: {' and '.join(names)}" if len(names) < 3 else origin, colour)
            )
    _draw_legend(axes, legend)


def _draw_band(
    axes: "Axes", notes: Piece, is_new: np.ndarray, lanes: Lanes, bars: Bars | None
) -> None:
    from matplotlib.colors import to_rgba_array

    part_colours = to_rgba_array([instrument_colour(part.instrument) for part in notes.parts])[
        :, :3
    ]
    colours = part_colours[notes.part]
    if is_new.any():
        colours[~is_new] = 0.55 * colours[~is_new] + 0.45 * 0.8  # mixed with light grey
    _draw_notes(axes, notes, lanes, colours, least_opacity=0.55)

    for lane in np.unique(lanes.lane[is_new]):
        new = notes[is_new & (lanes.lane == lane)]
        first, last = new.start.min(), max(new.start.max() + 0.1, new.end.max())
        first, last = (first, last) if bars is None else _whole_bars(bars, first, last)
        top, bottom = lanes.edges[lane : lane + 2]
        axes.fill_between([first, last], bottom, top, color=_NEW_GROUND, linewidth=0, zorder=0)
    _draw_legend(axes, [("New", _NEW_GROUND)] if is_new.any() else [])
    _label_lanes(axes, notes, lanes, part_colours)


def _label_lanes(axes: "Axes", notes: Piece, lanes: Lanes, part_colours: np.ndarray) -> None:
    """Names on the left, and octaves on the right."""
    across = axes.get_yaxis_transform()
    axes.hlines(lanes.edges[1:-1], 0, 1, transform=across, colors="0.55", linewidths=0.6)
    middles = (lanes.edges[1:] + lanes.edges[:-1]) / 2
    names = [part_label(notes.parts[part]) for part in lanes.parts]
    axes.set_yticks(middles, names, family=font_families(), size=9, parse_math=False)
    axes.tick_params(axis="y", length=0)
    for label, part in zip(axes.get_yticklabels(), lanes.parts, strict=True):
        label.set_color(part_colours[part])
    rows = [row for row, _ in lanes.octaves]
    axes.hlines(rows, 0, 1, transform=across, colors="0.9", linewidths=0.5, zorder=0.5)
    for row, name in lanes.octaves:
        axes.text(1.003, row, name, transform=across, size=6, color="0.45", va="center")


def _draw_notes(
    axes: "Axes", notes: Piece, lanes: Lanes, colours: np.ndarray, least_opacity: float
) -> None:
    from matplotlib.collections import PolyCollection

    end = np.where(notes.is_drum, notes.start + _DRUM_SECONDS, notes.release)
    half_height = np.where(notes.is_drum, 0.9, 0.55 if len(lanes.parts) else 0.45)
    low, high = lanes.row - half_height, lanes.row + half_height
    corners = [(notes.start, low), (end, low), (end, high), (notes.start, high)]
    rectangles: Any = np.transpose(corners, (2, 0, 1))  # (notes, corners, x and y)
    opacity = least_opacity + (1 - least_opacity) * notes.velocity / 127
    faces = np.column_stack([colours, opacity])
    outline = np.where(notes.is_drum, 0, 0.2)
    axes.add_collection(
        PolyCollection(rectangles, facecolors=faces, edgecolors="white", linewidths=outline)
    )


def _draw_legend(axes: "Axes", legend: list[tuple[str, str]]) -> None:
    """From labels and their colours. A label is plain text, even one such as "$x$"."""
    from matplotlib.patches import Patch

    drawn = axes.figure.legend(
        [Patch(color=colour) for _, colour in legend],
        [label for label, _ in legend],
        loc="outside upper left",
        ncols=2,
        prop={"family": font_families(), "size": 8},
        frameon=False,
    )
    for text in drawn.get_texts():
        text.set_parse_math(False)
