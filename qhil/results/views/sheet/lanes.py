"""A sheet's lanes, as both the picture and the page draw them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.sheet import PlayedPulse, PlayedShot, Span, sample_times_ns
from qhil.model.quantities.units import format_ns
from qhil.results.views.sheet.text import held_words

PULSE, QUADRATURE = "#2166ac", "#762a83"
QUADRATURE_WORDS = "Q of a pulse"
SPANS = {
    "window": ("#1b7837", "acquisition window"),
    "programming": ("#e08214", "DDS or DAC being written"),
    "trigger": ("#b2182b", "trigger"),
}
SLACK_NAME = "RTIO slack"
_LEAST_Q = 1e-4
"""The rounding of a real shape leaves less than this in Q."""


class Outline(NamedTuple):
    """A pulse has each of these samples from that time after its start. No two in a row are equal."""

    times_ns: NDArray[np.int64]
    samples: NDArray[np.complex128]
    has_q: bool


@dataclass(frozen=True)
class DrawnLane:
    name: str
    captions: Sequence[str]
    offset: float
    pulses: Sequence[PlayedPulse]
    outlines: Sequence[Outline]
    """Each pulse has one. Pulses that share their envelope share this too."""
    spans: Sequence[Span]
    low: float
    high: float
    has_scale: bool


def lanes_of(sheet: PlayedShot) -> list[DrawnLane]:
    pulses, spans = defaultdict[str, list[PlayedPulse]](list), defaultdict[str, list[Span]](list)
    for pulse in sheet.pulses:
        pulses[pulse.channel].append(pulse)
    for span in sheet.spans:
        spans[span.channel].append(span)
    lanes = []
    for lane in sheet.lanes:
        own = pulses[lane.name]
        keys = [(id(pulse.envelope), pulse.duration_ns) for pulse in own]
        known = {key: _outline(pulse) for key, pulse in dict(zip(keys, own, strict=True)).items()}
        samples = np.concatenate([np.zeros(1), *(each.samples for each in known.values())])
        levels = np.concatenate([[0], lane.offset + samples.real, samples.imag[np.abs(samples.imag) > _LEAST_Q]])
        held = [" ".join(filter(None, _with_at(*held_words(each)))) for each in sheet.held if each.channel == lane.name]
        lanes.append(
            DrawnLane(
                lane.name,
                [lane.port, *(f"held: {words or 'on'}" for words in held)],
                lane.offset,
                own,
                [known[key] for key in keys],
                spans[lane.name],
                float(levels.min()),
                float(levels.max()),
                any(pulse.amplitude is not None for pulse in own) or bool(lane.offset),
            )
        )
    return lanes


def _with_at(amplitude: str, frequency: str) -> tuple[str, str, str]:
    return amplitude, "at" if amplitude and frequency else "", frequency


def _outline(pulse: PlayedPulse) -> Outline:
    samples = pulse.envelope
    changes = np.flatnonzero(np.append(True, samples[1:] != samples[:-1]))
    times_ns = sample_times_ns(len(samples), pulse.duration_ns)[changes]
    return Outline(times_ns, samples[changes], bool(np.abs(samples.imag).max() > _LEAST_Q))


def legend_of(lanes: Sequence[DrawnLane]) -> list[tuple[str, str]]:
    """Give the colours that need words, with those words."""
    kinds = {span.kind for lane in lanes for span in lane.spans}
    has_q = any(outline.has_q for lane in lanes for outline in lane.outlines)
    return [(QUADRATURE, QUADRATURE_WORDS)] * has_q + [key for kind, key in SPANS.items() if kind in kinds]


def slack_caption(sheet: PlayedShot) -> str:
    return f"least {format_ns(min(slack_ns for _, slack_ns in sheet.slack), 3)} (estimate)"
