"""Collects the steps of a basic block, channel by channel. A basic block has no loop or branch in it."""

from __future__ import annotations

from functools import reduce

from qhil.compile.circuits.exact_delays import Delay, Gap, PaddedSteps
from qhil.compile.circuits.times import Time, earlier, later, minus, wait
from qhil.model import steps
from qhil.support.errors import Location


class ChannelSteps:
    """Each channel's steps are added in order, with times from the basic block's start."""

    def __init__(self) -> None:
        self.played: Time = 0
        """The last pulse ends at this time."""
        self.free: dict[str, Time] = {}
        self._asked: Time = 0
        self._by_channel: dict[str, list[steps.Step]] = {}
        self._starts: dict[str, Time] = {}
        self._delays: list[tuple[Delay, Time | None, Time]] = []

    def add(self, channel: str, step: steps.Step, start: Time, end: Time) -> None:
        if own := self._by_channel.get(channel):
            own += wait(minus(start, self.free[channel]), step.location)
            own.append(step)
        else:
            self._by_channel[channel], self._starts[channel] = [step], start
        self.free[channel] = end
        self.played = later(self.played, end)

    def delay(self, delay: Delay, since: Time | None, end: Time) -> None:
        """`since` is the end of the last pulse that the delay waits for, if this basic block has one."""
        self._delays.append((delay, since, end))
        self._asked = later(self._asked, end)

    def block(self, location: Location, is_open: bool, lead_ns: Time, ready: Time) -> PaddedSteps:
        """An open block leaves the time around its pulses to the `DelayJoiner`.

        The instrument needs `lead_ns` before the first pulse, and is `ready` for another basic block at that time.
        """
        end = later(self.played, self._asked)
        if not is_open:
            return PaddedSteps(self._steps(0, later(end, ready), location))
        if not self._by_channel:
            whole = _gap(end, 0, [delay for delay, _, _ in self._delays])
            return PaddedSteps((), whole, whole)
        start = reduce(earlier, self._starts.values())
        leading = [delay for delay, since, until in self._delays if since is None and until == start]
        trailing = [delay for delay, since, _ in self._delays if since == self.played]
        tail = _gap(minus(end, self.played), later(minus(ready, self.played), 0), trailing)
        return PaddedSteps(self._steps(start, self.played, location), _gap(start, lead_ns, leading), tail, 1)

    def _steps(self, start: Time, end: Time, location: Location) -> steps.Steps:
        branches = [
            (*wait(minus(self._starts[name], start), own[0].location), *own) for name, own in self._by_channel.items()
        ]
        whole = wait(minus(end, start), location)
        return (steps.Parallel((*branches, whole), location),) if branches else whole


def _gap(asked: Time, needed: Time, delays: list[Delay]) -> Gap:
    return Gap(asked, 0, needed, int(bool(delays)), tuple(delays[-1:]))
