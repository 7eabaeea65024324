"""A marker's pulses as edges. Pulses that touch are one, and a shutter's slower edge is played early."""

from __future__ import annotations

from collections.abc import Sequence

from qhil.compile.qblox.affine import Number, below, fixed, lowest
from qhil.compile.qblox.timing.events import (
    AnyEvent,
    Event,
    EventBuilder,
    too_late_to_idle,
)
from qhil.compile.qblox.timing.items import Item, TimedPulse
from qhil.model.quantities.units import format_ns
from qhil.model.steps import Envelope
from qhil.model.wiring import Channel
from qhil.support.errors import InputError
from qhil.targets.qblox.q1_isa import MIN_DURATION_NS

_OUTSIDE_NS = 10**15
"""This is the length of the pulses that stand for the time before and after a shot."""


class MarkerEventBuilder(EventBuilder):
    def __init__(self, channel: Channel) -> None:
        super().__init__(channel.name, bakes=False)
        self._location = channel.location
        self._opening_ns, self._closing_ns = channel.opening_lag_ns, channel.closing_lag_ns
        self._after: TimedPulse | None = None

    def events_between_idles(self, items: Sequence[Item], length_ns: Number) -> list[AnyEvent]:
        """Return the events for a marker that is active until the shot begins, and again from its end."""
        before, self._after = (
            TimedPulse(start_ns, _OUTSIDE_NS, 1, None, Envelope(), (), False, self._location)
            for start_ns in (-_OUTSIDE_NS, length_ns)
        )
        return self.events([before, *items, self._after])[1:-1]

    def _pulse(self, pulse: TimedPulse, waiting: list[Item]) -> list[Event]:
        if not _is_on(pulse):
            return []
        end_ns = pulse.start_ns + pulse.duration_ns
        while waiting and isinstance(following := waiting[-1], TimedPulse):
            if _is_on(following):
                if not below(following.start_ns - end_ns, 1):
                    self._check_gap(following, following.start_ns - end_ns)
                    break
                end_ns = following.start_ns + following.duration_ns
            waiting.pop()
        least_ns = MIN_DURATION_NS + self._closing_ns - self._opening_ns
        if below(end_ns - pulse.start_ns, least_ns):
            raise InputError(
                f"this pulse on '{self._channel}' lasts {format_ns(lowest(end_ns - pulse.start_ns))}, "
                f"and {self._why(self._closing_ns, 'close than to open')}",
                f"Make it {format_ns(least_ns)} or longer.",
                pulse.origin,
            )
        return [
            Event(
                pulse.start_ns - self._opening_ns, "upd_param", pulse.origin, level=1, ends_shot=pulse is self._after
            ),
            Event(end_ns - self._closing_ns, "upd_param", pulse.origin),
        ]

    def _check_gap(self, following: TimedPulse, gap_ns: Number) -> None:
        least_ns = MIN_DURATION_NS + self._opening_ns - self._closing_ns
        if not below(gap_ns, least_ns):
            return
        if following is self._after:
            raise too_late_to_idle(self._channel, least_ns, following.origin)
        raise InputError(
            f"'{self._channel}' is off for only {format_ns(lowest(gap_ns))} before this pulse, "
            f"and {self._why(self._opening_ns, 'open than to close')}",
            f"Add a wait of {format_ns(least_ns)} before it.",
            following.origin,
        )

    def _why(self, lag_ns: int, slower: str) -> str:
        why = f"a marker holds a level for {MIN_DURATION_NS} ns or more"
        return f"its shutter takes {format_ns(lag_ns)} longer to {slower}; {why}" if lag_ns else why


def _is_on(pulse: TimedPulse) -> bool:
    return bool(fixed(pulse.amplitude, "it switches a marker"))
