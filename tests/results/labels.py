"""Finds labels that overlap or are cut off, from the boxes in which matplotlib and Chromium really draw them."""

from contextlib import contextmanager
from itertools import combinations
from typing import NamedTuple
from unittest.mock import patch

from matplotlib.figure import Figure
from matplotlib.text import Text

HOSTILE = [
    "</script><script>alert(1)</script>",
    "<b>bold</b>",
    "$x_^$",
    "@{x} $$a$$",
    'it\'s "q"',
    "Ωмега 量子",
    "_under",
]
LONG = "the_far_detuned_raman_beam_of_the_second_trap_that_comes_through_the_north_window_" + "W" * 40


class Label(NamedTuple):
    text: str
    left: float
    top: float
    right: float
    bottom: float


def faults(labels, width, height):
    found = [
        f"{each.text!r} is cut off"
        for each in labels
        if min(each.left, each.top) < -0.5 or each.right > width + 0.5 or each.bottom > height + 0.5
    ]
    return found + [
        f"{a.text!r} overlaps {b.text!r}"
        for a, b in combinations(labels, 2)
        if min(a.right, b.right) - max(a.left, b.left) > 0.5 and min(a.bottom, b.bottom) - max(a.top, b.top) > 0.5
    ]


class Picture(NamedTuple):
    labels: list
    faults: list

    def has(self, text):
        """Tell whether a label holds all of this text, on however many lines."""
        return any("".join(text.split()) in "".join(each.text.split()) for each in self.labels)


@contextmanager
def pictures():
    """Gives a list, which gains a `Picture` for each figure that is saved."""
    saved, drawn, draw, save = [], {}, Text.draw, Figure.savefig

    def drawing(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            drawn[id(text)] = Label(text.get_text(), *text.get_window_extent(renderer).extents)

    def saving(figure, *arguments, **options):
        drawn.clear()
        save(figure, *arguments, **options)
        saved.append(Picture(labels := list(drawn.values()), faults(labels, *figure.bbox.size)))

    with patch.object(Text, "draw", drawing), patch.object(Figure, "savefig", saving):
        yield saved


RECORD_CANVAS_TEXT = """
window.painted = [];
const {fillText, clearRect} = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.clearRect = function (...all) {
  painted = painted.filter((each) => each.canvas !== this.canvas);
  return clearRect.apply(this, all);
};
CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
  const size = this.measureText(text), at = (x, y) => this.getTransform().transformPoint({x, y});
  const from = at(x - size.actualBoundingBoxLeft, y - size.actualBoundingBoxAscent);
  const to = at(x + size.actualBoundingBoxRight, y + size.actualBoundingBoxDescent);
  painted.push({canvas: this.canvas, text, box: [from.x, from.y, to.x, to.y]});
  return fillText.call(this, text, x, y);
};
"""
"""Add this to a page before it loads, and `page_labels` will have what is written on its canvases too."""

_LABELS = """(root) => {
  const labels = [], cut = [], walker = document.createTreeWalker(document.querySelector(root), NodeFilter.SHOW_TEXT);
  const add = (text, [left, top, right, bottom], frame) => {
    labels.push([text, left + scrollX, top + scrollY, right + scrollX, bottom + scrollY]);
    if (frame && (left < frame.left - 1 || right > frame.right + 1 || top < frame.top - 1 || bottom > frame.bottom + 1))
      cut.push(`'${text}' is cut off`);
  };
  while (walker.nextNode()) {
    const node = walker.currentNode, range = new Range();
    if (!node.data.trim() || !node.parentElement.checkVisibility({visibilityProperty: true})) continue;
    let clip = node.parentElement;
    while (clip && getComputedStyle(clip).overflowX === "visible") clip = clip.parentElement;
    range.selectNode(node);
    for (const box of range.getClientRects())
      add(node.data, [box.left, box.top + 1, box.right, box.bottom - 1], clip?.getBoundingClientRect());
  }
  for (const {canvas, text, box} of root === "body" ? window.painted ?? [] : []) {
    const frame = canvas.getBoundingClientRect();
    add(text, box.map((place, n) => place + (n % 2 ? frame.top : frame.left)), frame);
  }
  return [labels, cut, document.documentElement.scrollHeight];
}"""


def page_labels(page, root="body"):
    found, cut, height = page.evaluate(_LABELS, root)
    labels = [Label(*each) for each in found]
    return Picture(labels, cut + faults(labels, page.viewport_size["width"], height))
