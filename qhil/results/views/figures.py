"""What every picture shares: its style, its rendering, and text that fits. None uses pyplot or a user's style."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

DPI = 144
STAMP_INCHES = 0.22
"""A picture leaves this much free at its top, where one of simulated data says so."""

_OTHER_SCRIPTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI"),
    *("Hiragino Sans", "Arial Unicode MS", "Droid Sans Fallback"),
)
_FAMILIES = ["DejaVu Sans", *(name for name in _OTHER_SCRIPTS if name in fontManager.get_font_names())]
_STYLE = {
    "text.parse_math": False,  # users' text stays text
    "text.hinting": "no_hinting",  # so that `width_inches` holds at any resolution
    "font.family": _FAMILIES,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "legend.fontsize": 9,
    "agg.path.chunksize": 10_000,
}
_WIDTH_MARGIN = 1.03
_WORD = re.compile(r"[^ _./]*[ _./]?")


def rendered(make: Callable[[], Figure], kind: str, simulated: bool, style: Mapping[str, Any] | None = None) -> bytes:
    with matplotlib.style.context(["default", {**_STYLE, **(style or {})}]):
        figure, image = make(), io.BytesIO()
        if simulated:
            x, y = 1 - 0.06 / figure.get_size_inches()
            figure.text(x, y, "SIMULATED", ha="right", va="top", color="#b45309", weight="bold", size=9)
        figure.savefig(image, format=kind, metadata={"Software": None} if kind == "png" else None)
    return image.getvalue()


@cache
def _advance(character: str, is_bold: bool) -> float | None:
    """Give a character's width as a fraction of the font's size, or None if no font can draw it."""
    for family in _FAMILIES if character.isprintable() else ():
        font = get_font(findfont(FontProperties(family=[family], weight="bold" if is_bold else "normal")))
        if font.get_char_index(ord(character)):
            font.set_size(100, 72)
            return float(font.load_char(ord(character)).linearHoriAdvance) / 65536 / 100
    return None


def legible(text: str, is_bold: bool = False) -> str:
    """A character that no font has is spelt as in Python, since names that were all boxes could not be told apart."""
    return "".join(each if _advance(each, is_bold) is not None else ascii(each)[1:-1] for each in text)


def width_inches(text: str, points: float, is_bold: bool = False) -> float:
    """`text` is legible, and may have several lines."""
    widest = max(sum(_advance(each, is_bold) or 0 for each in line) for line in text.split("\n"))
    return _WIDTH_MARGIN * widest * points / 72


def wrapped(text: str, inches: float, points: float, is_bold: bool = False) -> str:
    """Give all of a text, legible, in lines of at most this width. They break between words where they can."""
    lines = [""]
    for word in _WORD.findall(legible(text, is_bold)):
        for piece in [word] if width_inches(word, points, is_bold) <= inches else word:
            if lines[-1] and width_inches(lines[-1] + piece.rstrip(), points, is_bold) > inches:
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)
