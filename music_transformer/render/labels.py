"""A user's names as the labels of a picture."""

from functools import cache

from music_transformer.midi.instruments import instrument_name
from music_transformer.midi.piece import Part

_LONGEST = 26
# Matplotlib's own font has no Chinese, Japanese or Korean. These come with the usual systems.
_OTHER_FONTS = (
    *("Noto Sans CJK JP", "WenQuanYi Zen Hei"),
    *("Hiragino Sans", "Arial Unicode MS"),
    *("Yu Gothic", "Microsoft YaHei", "Malgun Gothic"),
)


@cache
def font_families() -> tuple[str, ...]:
    from matplotlib.font_manager import fontManager

    installed = set(fontManager.get_font_names())
    return "DejaVu Sans", *(name for name in _OTHER_FONTS if name in installed)


def part_label(part: Part) -> str:
    """The part's name on one short line, or its instrument's if no installed font can draw it."""
    from matplotlib.font_manager import FontProperties, findfont, get_font

    name = " ".join(part.name.split())
    if len(name) > _LONGEST:  # the end tells "..., right hand" from "..., left hand"
        name = f"{name[: _LONGEST // 2]}…{name[-_LONGEST // 2 + 1 :]}"
    fonts = [get_font(findfont(FontProperties(family=[family]))) for family in font_families()]
    can_draw = all(any(font.get_char_index(ord(letter)) for font in fonts) for letter in name)
    return name if name and can_draw else instrument_name(part.instrument)
