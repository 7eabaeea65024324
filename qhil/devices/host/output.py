"""Moves one host channel, always within its `max_step` and its `rate`."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Collection
from fractions import Fraction

from qhil.devices.host.driver import HostDriver
from qhil.model.hosts import HostChannel
from qhil.support.errors import InstrumentError

log = logging.getLogger("qhil")

_STEP_S = Fraction(1, 20)
"""Under a `rate`, a step covers this much time at most, so that the change is even."""

_TOLERANCE = Fraction(1, 20)
"""By default, a value that is read back may be off by this share of the largest that the channel is to take."""

_TOLD_ABOVE_S = 2


def _largest(*numbers: Fraction | None) -> Fraction:
    return max((abs(each) for each in numbers if each is not None), default=Fraction(0))


class HostOutput:
    def __init__(self, channel: HostChannel, driver: HostDriver, values: Collection[Fraction]) -> None:
        """This reads the instrument and sets nothing. `values` are all that the run will ask for."""
        self.channel, self._driver = channel, driver
        self._last: Fraction | None = self._read()
        """This is None while it is not known whether a change reached the instrument."""
        self.found = self._last
        self.home = self.found if channel.idle is None else channel.idle
        self.has_moved = False
        largest = _largest(*values, channel.idle) or _largest(channel.minimum, channel.maximum)
        self._tolerance = channel.tolerance or largest * _TOLERANCE

    def check_home(self) -> None:
        channel = self.channel
        if not channel.is_kept and (limit := channel.passed_limit(self.home)):
            cause = f"'{channel.name}' is at {channel.shown(self.home)}, past {limit}, and would be put back there"
            raise InstrumentError(cause, "Bring it within its limits, or give it an `idle`.", channel.location)

    def move(self, target: Fraction) -> None:
        """It starts from what the instrument says, as someone may have turned its knob."""
        self._ramp(self._read() if self.channel.is_ramped else None, target)

    def read_back(self, target: Fraction) -> Fraction:
        channel, found = self.channel, self._read()
        if self._tolerance and abs(found - target) > self._tolerance:
            cause = f"'{channel.name}' was set to {channel.shown(target)}, and reads {channel.shown(found)}"
            remedy = "Check the instrument. If it is only slow or coarse, raise the channel's `settle` or `tolerance`."
            raise InstrumentError(cause, remedy, channel.location)
        return found

    def go_home(self) -> None:
        channel = self.channel
        if not self.has_moved or channel.is_kept:
            return
        try:
            start = self._start_of_the_way_home() if channel.is_ramped else None
            if start is not None and (seconds := channel.travel_s(self.home - start)) > _TOLD_ABOVE_S:
                log.info("taking '%s' back to %s, which takes %.0f s", channel.name, channel.shown(self.home), seconds)
            self._ramp(start, self.home)
        except InstrumentError as error:
            cause = f"'{channel.name}' is not back at {channel.shown(self.home)}: {error.cause}"
            raise InstrumentError(cause, "Check it by hand.", channel.location) from error
        self.has_moved = False

    def _start_of_the_way_home(self) -> Fraction:
        if self._driver.is_still_setting(self.channel):
            raise InstrumentError("a change of it still hangs, and would be a jump if it arrived after the way back")
        if self._driver.has_hung and self._last is not None:  # The next answer may be to the question that hung.
            return self._last
        try:
            return self._read()
        except InstrumentError:
            if self._last is None:
                raise
            return self._last

    def _ramp(self, start: Fraction | None, target: Fraction) -> None:
        """With no `start`, it is one change."""
        channel = self.channel
        bounds = [each for each in (channel.max_step, channel.rate_per_s and channel.rate_per_s * _STEP_S) if each]
        distance = Fraction(0) if start is None else target - start
        count = max(1, math.ceil(abs(distance) / min(bounds))) if bounds else 1
        for remaining in reversed(range(count)):
            time.sleep(float(channel.travel_s(distance / count)))
            value = target - distance * remaining / count
            self.has_moved, self._last = True, None
            self._driver.set(channel, value)
            self._last = value

    def _read(self) -> Fraction:
        return self._driver.get(self.channel, str(self.channel.output))
