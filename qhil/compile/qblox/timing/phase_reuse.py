"""Keeps a gate at one instruction when its phases are too many to have a waveform each.

A virtual Z of an odd angle gives every later gate a new phase. Counted from the NCO's phase, which is moved along now
and then, the same few recur.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction

from qhil.compile.qblox.affine import Affine
from qhil.compile.qblox.timing.events import Event, EventBuilder
from qhil.compile.qblox.timing.items import TimedPulse
from qhil.compile.qblox.waves import Wave
from qhil.model.quantities.values import Exact
from qhil.targets.qblox.hardware import WAVEFORM_SAMPLES, WAVEFORMS

_QUARTER = Fraction(1, 4)
_PATHS = 4
"""Phases that are whole quarter turns apart share four paths: I, Q and their negatives."""


def phases_that_fit(waves: Iterable[Wave]) -> int:
    """Return how many phases within a quarter turn each of these pulses could have."""
    pulses = {
        tuple((segment.envelope, round(abs(segment.factor), 9)) for segment in wave.segments): wave for wave in waves
    }
    samples = sum(wave.length_ns for wave in pulses.values())
    return min(WAVEFORM_SAMPLES // samples, WAVEFORMS // len(pulses)) // _PATHS


class PhaseReusingEventBuilder(EventBuilder):
    """This moves the NCO's phase each time that the waveforms have had `most_phases` within a quarter turn."""

    def __init__(self, channel: str, most_phases: int) -> None:
        super().__init__(channel, bakes=True)
        self._most_phases = most_phases
        self._base_turns: Exact = 0
        self._seen: set[Exact] = set()

    def _play(self, pulse: TimedPulse, may_bake: bool = True) -> Event:
        if pulse.carrier is None or pulse.measured or not may_bake:
            return super()._play(pulse, may_bake)
        phase = pulse.carrier.phase_turns
        self._seen.add(rest := (phase.constant if isinstance(phase, Affine) else phase) % _QUARTER)
        if len(self._seen) > self._most_phases:
            self._base_turns, self._seen = rest, {rest}
        event = super()._play(replace(pulse, carrier=pulse.carrier._replace(phase_turns=phase - self._base_turns)))
        assert event.carrier is not None
        event.carrier = event.carrier._replace(phase_turns=event.carrier.phase_turns + self._base_turns)
        return event
