"""Cuts a flat top into a rising waveform, a level and a falling waveform, so that its length takes no memory.

The instruction that starts each part also ends the part before it, and the level's word is the waveforms' gain. So the
parts join with no gap and no step.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

from qhil.compile.qblox.affine import Number, below, fixed
from qhil.compile.qblox.timing.items import TimedPulse, TimedWindow
from qhil.model.shapes.protocol import Samples, Shape
from qhil.model.steps import Envelope
from qhil.targets.qblox.q1_isa import MIN_DURATION_NS

_SHORTEST_PART_NS = 16
"""A shorter edge takes in some of the top, which leaves room for both arms of an `if` to act at each end of it."""
_CHANGES = "it changes a waveform"


@dataclass(frozen=True)
class _Edge(Shape):
    """This is one edge of a shape, with as much of the top as its length leaves room for."""

    name = "edge"

    whole: Shape
    rises: bool

    def sample(self, length_ns: int, parameters: Mapping[str, float]) -> Samples:
        both = self.whole.sample(2 * length_ns, parameters)
        return both[:length_ns] if self.rises else both[length_ns:]


@cache
def _edge(whole: Shape, rises: bool) -> Envelope:
    return Envelope(_Edge(whole, rises))


def falls_near(window: TimedWindow, time_ns: Number) -> bool:
    """Return whether the window opens too near this time for both to have an instruction."""
    apart_ns = window.start_ns - time_ns
    return below(apart_ns, MIN_DURATION_NS) and not below(apart_ns, 1 - MIN_DURATION_NS)


def in_parts(pulse: TimedPulse, window: TimedWindow | None) -> list[TimedPulse]:
    """Return the parts of a flat top, whose joints keep clear of the window's opening, or else the pulse alone."""
    if not pulse.parameters:
        return [pulse]
    shape, start_ns, length_ns = pulse.envelope.shape, pulse.start_ns, pulse.duration_ns
    edge_ns = shape.edge_ns({name: float(fixed(number, _CHANGES)) for name, number in pulse.parameters})
    if edge_ns is None:
        return [pulse]
    head_ns = tail_ns = max(edge_ns, _SHORTEST_PART_NS)
    if window is not None and falls_near(window, start_ns + head_ns):
        head_ns = int(fixed(window.start_ns - start_ns, _CHANGES)) + MIN_DURATION_NS
    if window is not None and falls_near(window, start_ns + length_ns - tail_ns):
        tail_ns = int(fixed(start_ns + length_ns - window.start_ns, _CHANGES)) + MIN_DURATION_NS
    top_ns = length_ns - head_ns - tail_ns
    if below(top_ns, 0):
        return [pulse]
    if below(top_ns, MIN_DURATION_NS):
        head_ns, top_ns = head_ns + int(fixed(top_ns, _CHANGES)), 0
    head = replace(pulse, duration_ns=head_ns, envelope=_edge(shape, True))
    top = replace(pulse, start_ns=start_ns + head_ns, duration_ns=top_ns, is_held=True)
    tail = replace(pulse, start_ns=top.start_ns + top_ns, duration_ns=tail_ns, envelope=_edge(shape, False))
    return [head, tail] if top_ns == 0 else [head, top, tail]
