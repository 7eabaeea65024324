"""Collects the steps of a stretch with no loop or branch in it, channel by channel."""

from __future__ import annotations

from functools import reduce

from qhil.compile.circuits.gaps import Block, Delay, Gap
from qhil.compile.circuits.times import Time, earlier, later, minus, wait
from qhil.model import steps
from qhil.support.errors import Location


class Lanes:
    """Each channel's steps are added in order, with times from the stretch's start."""

    def __init__(self) -> None:
        self.played: Time = 0
        """The last pulse ends at this time."""
        self.free: dict[str, Time] = {}
        self._asked: Time = 0
        self._lanes: dict[str, list[steps.Step]] = {}
        self._starts: dict[str, Time] = {}
        self._delays: list[tuple[Delay, Time | None, Time]] = []

    def add(self, channel: str, step: steps.Step, start: Time, end: Time) -> None:
        if channel in self._lanes:
            self._lanes[channel] += (*wait(minus(start, self.free[channel]), step.location), step)
        else:
            self._lanes[channel], self._starts[channel] = [step], start
        self.free[channel] = end
        self.played = later(self.played, end)

    def delay(self, delay: Delay, since: Time | None, end: Time) -> None:
        """`since` is the end of the last pulse that the delay waits for, if this stretch has one."""
        self._delays.append((delay, since, end))
        self._asked = later(self._asked, end)

    def block(self, location: Location, is_open: bool, lead_ns: Time, ready: Time) -> Block:
        """An open block leaves the time around its pulses to the `Joiner`.

        The instrument needs `lead_ns` before the first pulse, and is `ready` for another stretch at that time.
        """
        end = later(self.played, self._asked)
        if not is_open:
            return Block(self._steps(0, later(end, ready), location))
        if not self._lanes:
            whole = _gap(end, 0, [delay for delay, _, _ in self._delays])
            return Block((), whole, whole)
        start = reduce(earlier, self._starts.values())
        leading = [delay for delay, since, until in self._delays if since is None and until == start]
        trailing = [delay for delay, since, _ in self._delays if since == self.played]
        tail = _gap(minus(end, self.played), later(minus(ready, self.played), 0), trailing)
        return Block(self._steps(start, self.played, location), _gap(start, lead_ns, leading), tail, 1)

    def _steps(self, start: Time, end: Time, location: Location) -> steps.Steps:
        lanes = [
            (*wait(minus(self._starts[name], start), lane[0].location), *lane) for name, lane in self._lanes.items()
        ]
        whole = wait(minus(end, start), location)
        return (steps.Parallel((*lanes, whole), location),) if lanes else whole


def _gap(asked: Time, needed: Time, delays: list[Delay]) -> Gap:
    return Gap(asked, 0, needed, int(bool(delays)), tuple(delays[-1:]))
