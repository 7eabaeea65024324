"""Moves one host channel, always within its limits, its `max_step` and its `rate`."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Collection, Iterator
from fractions import Fraction

from qhil.devices.host.driver import HostDriver
from qhil.model.hosts import MOST_RAMP_STEPS, HostChannel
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
        self.found = self._read()
        self._is_astray = False
        """If so, the latest reading was far from what had been set."""
        self._is_exact: bool | None = None
        """If so, it has read back just what was set after every move. One that measures its output does not."""
        self._is_read_back = True
        self.home = self.found if channel.idle is None else channel.idle
        self.has_moved = False
        largest = _largest(*values, channel.idle) or _largest(channel.minimum, channel.maximum)
        self._tolerance = channel.tolerance or largest * _TOLERANCE

    def check_home(self) -> None:
        channel = self.channel
        if not channel.is_kept and (limit := channel.passed_limit(self.home)):
            cause = f"'{channel.name}' is at {channel.shown(self.home)}, past {limit}, and would be put back there"
            raise InstrumentError(cause, "Bring it within its limits by hand.", channel.location)

    def move(self, target: Fraction) -> None:
        self._ramp(self._position() if self.channel.is_ramped else None, target)

    def read_back(self, target: Fraction) -> Fraction:
        channel, found = self.channel, self._read()
        if not self._is_read_back:
            is_exact = float(found / channel.unit_size) == float(target / channel.unit_size)
            self._is_exact, self._is_read_back = is_exact and self._is_exact is not False, True
        if self._tolerance and self._strays(found, target):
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
        last = self._driver.last_set(self.channel)
        if self._driver.has_hung and last is not None and not self._is_astray:
            return last  # The next answer may be to the question that hung.
        try:
            return self._position()
        except InstrumentError:
            if last is None or self._is_astray:
                raise
            return last

    def _position(self) -> Fraction:
        """Return where a ramp starts: at what was last set, unless the instrument shows that it has left that.

        A reading can be noisy, late or wrong, and a ramp from it would begin with a jump. So would a ramp from the last
        value, once a knob has been turned or a supply has tripped.
        """
        found = self._read()
        last = self._driver.last_set(self.channel)
        if last is None or self._strays(found, last):
            time.sleep(float(self.channel.settle_s if self.has_moved else 0))
            found = self._read()
        return found if last is None or self._strays(found, last) or self._is_exact else last

    def _strays(self, found: Fraction, wanted: Fraction) -> bool:
        self._is_astray = abs(found - wanted) > self._tolerance
        return self._is_astray

    def _ramp(self, start: Fraction | None, target: Fraction) -> None:
        """With no `start`, it is one change."""
        before = target if start is None else start
        for value in self._stops(before, target):
            time.sleep(float(self.channel.travel_s(value - before)))
            self.has_moved, self._is_read_back, self._is_astray = True, False, False
            self._driver.set(self.channel, before := value)

    def _stops(self, start: Fraction, target: Fraction) -> Iterator[Fraction]:
        """Whole steps come first and the rest last, so an instrument that counts in such steps can take them all."""
        channel = self.channel
        if start != target:
            rate_step = channel.rate_per_s and channel.rate_per_s * _STEP_S
            size = min(each for each in (channel.max_step, rate_step) if each)
            step, count = size if target > start else -size, math.ceil(abs(target - start) / size)
            limit = channel.passed_limit(start + step) if count > 1 else None
            if limit or count > 2 * MOST_RAMP_STEPS:  # The experiment's own values may need half of these.
                why = f"be past {limit}" if limit else "be too long"
                cause = f"'{channel.name}' reads {channel.shown(start)}, and a ramp from there would {why}"
                raise InstrumentError(cause, "Check it, and bring it within its limits by hand.", channel.location)
            yield from (start + step * number for number in range(1, count))
        yield target

    def _read(self) -> Fraction:
        return self._driver.get(self.channel, str(self.channel.output))
