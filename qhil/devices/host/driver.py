"""Calls a lab's driver of one host instrument: a QCoDeS instrument, or a class with `set`, `get` and `close`.

Every call runs on the instrument's own thread. So one that hangs cannot hold up the run, and Ctrl-C never cuts a
message to the instrument in half.
"""

from __future__ import annotations

import math
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent import futures
from fractions import Fraction
from functools import reduce
from queue import SimpleQueue
from typing import Any

from qhil.model.hosts import HostChannel, HostInstrument
from qhil.model.quantities.units import UNITS
from qhil.support.errors import InputError, InstrumentError, QhilError, suggest
from qhil.support.interrupts import uninterrupted

_Calls = SimpleQueue[tuple[Callable[[], Any], futures.Future[Any]] | None]
_POLL_S = 0.1
"""Windows delivers Ctrl-C only between waits."""
_SCPI_INFINITY = 9.9e37
"""An instrument answers this when it overflows, and a little more for no number."""


class HostDriver:
    def __init__(self, instrument: HostInstrument) -> None:
        self._instrument = instrument
        self._made: Any = None
        self._is_qcodes = False
        self._calls: _Calls | None = None
        self._setting: dict[str, futures.Future[Fraction]] = {}
        """This has the latest call that set each parameter, which gives its value."""
        self.has_hung = False

    def connect(self) -> None:
        instrument = self._instrument
        kind, arguments = instrument.driver.target, dict(instrument.arguments)
        qcodes = sys.modules.get("qcodes.instrument")  # It is slow to import, and one of its drivers has done so.
        self._is_qcodes = qcodes is not None and isinstance(kind, type) and issubclass(kind, qcodes.Instrument)
        if self._is_qcodes:
            arguments = {"name": instrument.name, **arguments}
        elif missing := [name for name in ("set", "get", "close") if not callable(getattr(kind, name, None))]:
            remedy = "Name a QCoDeS driver, or a class with `set(parameter, value)`, `get(parameter)` and `close()`."
            raise instrument.driver.error(f"has no method `{missing[0]}`", remedy)
        self._made = self._call("be opened", lambda: kind(**arguments))

    def check(self, channel: HostChannel, values: Iterable[Fraction]) -> None:
        """Hold a channel to what a QCoDeS driver says of its parameter, before anything is set."""
        if not self._is_qcodes:
            return
        for name in dict.fromkeys(filter(None, (channel.output, channel.input))):
            parameter = self._parameter(name, channel)
            unit = getattr(parameter, "unit", "")
            if channel.unit and unit in UNITS and UNITS[unit] != UNITS[channel.unit]:
                cause = f"the driver's '{name}' is in {unit}, and '{channel.name}' has `unit: {channel.unit}`"
                raise InputError(cause, f"Write `unit: {unit}`.", channel.location)
            if not parameter.gettable or (name == channel.output and not parameter.settable):
                cause = f"the driver's '{name}' cannot be {'set' if parameter.gettable else 'read'}"
                raise InputError(cause, "Name another parameter. An output must be readable too.", channel.location)
        for value in values:
            try:
                self._parameter(str(channel.output), channel).validate(self._number(channel, value))
            except (TypeError, ValueError) as error:
                cause = f"the driver refuses {channel.shown(value)} for '{channel.name}': {error}"
                raise InputError(cause, "Keep within the instrument's range.", channel.location) from None

    def set(self, channel: HostChannel, value: Fraction) -> None:
        name, number = str(channel.output), self._number(channel, value)

        def call() -> Fraction:
            if self._is_qcodes:
                self._parameter(name, channel).set(number)
            else:
                self._made.set(name, number)
            return value

        with uninterrupted():
            self._setting[name] = self._begin(call)
        self._await(f"set '{channel.name}' to {channel.shown(value)}", self._setting[name])

    def get(self, channel: HostChannel, name: str) -> Fraction:
        def call() -> Any:
            return self._parameter(name, channel).get() if self._is_qcodes else self._made.get(name)

        answer = self._call(f"read '{channel.name}'", call)
        try:
            number = float(answer)
        except (TypeError, ValueError):
            number = math.nan
        if not abs(number) < _SCPI_INFINITY:
            cause = f"'{self._instrument.name}' gave {answer!r:.60} for '{channel.name}', which is no finite number"
            raise InstrumentError(cause, "Check the instrument, and the parameter's name.", channel.location)
        return Fraction(repr(number)) * channel.unit_size

    def is_still_setting(self, channel: HostChannel) -> bool:
        """Give a call that is setting the channel one more timeout to end, and tell whether it has not."""
        call = self._setting.get(str(channel.output))
        return call is not None and not self._ends_in_time(call)

    def last_set(self, channel: HostChannel) -> Fraction | None:
        """Return the value that the channel was last given, unless that call has failed or is not over."""
        call = self._setting.get(str(channel.output))
        return call.result() if call and call.done() and not call.cancelled() and not call.exception() else None

    def close(self) -> None:
        made, self._made = self._made, None
        try:
            if made is not None:
                self._call("be closed", made.close)
        finally:
            self._leave_thread()
            if made is not None and self._is_qcodes:  # Otherwise QCoDeS tries again as Python exits, and may hang.
                type(made).remove_instance(made)

    def _number(self, channel: HostChannel, value: Fraction) -> float:
        """A QCoDeS parameter that counts, such as an attenuator's, refuses 3.0."""
        number = value / channel.unit_size
        return int(number) if self._is_qcodes and number.denominator == 1 else float(number)

    def _parameter(self, name: str, channel: HostChannel) -> Any:
        def part_of(owner: Any, part: str) -> Any:
            if not hasattr(owner, part):
                known = [*getattr(owner, "parameters", ()), *getattr(owner, "submodules", ())]
                cause = f"the driver of '{self._instrument.name}' has no '{part}'"
                raise InputError(cause, suggest(part, known), channel.location)
            return getattr(owner, part)

        parameter = reduce(part_of, name.split("."), self._made)
        if not hasattr(parameter, "gettable"):
            remedy = f"Name one of its parameters. {suggest('', getattr(parameter, 'parameters', ()))}"
            raise InputError(f"the driver's '{name}' is no parameter", remedy, channel.location)
        return parameter

    def _call(self, doing: str, call: Callable[[], Any]) -> Any:
        return self._await(doing, self._begin(call))

    def _begin(self, call: Callable[[], Any]) -> futures.Future[Any]:
        if self._calls is None:
            self._calls = SimpleQueue()
            # An executor's threads are waited for at exit, which a driver that hangs would prevent.
            threading.Thread(target=_serve, args=[self._calls], name=self._instrument.name, daemon=True).start()
        future: futures.Future[Any] = futures.Future()
        self._calls.put((call, future))
        return future

    def _await(self, doing: str, future: futures.Future[Any]) -> Any:
        instrument = self._instrument
        if not self._ends_in_time(future):
            cause = f"'{instrument.name}' hangs: it could not {doing} within {float(instrument.timeout_s):g} s"
            raise InstrumentError(cause, "Check the instrument, or raise its `timeout`.", instrument.location)
        if (error := future.exception()) is None:
            return future.result()
        if isinstance(error, QhilError):
            raise error
        cause = f"'{instrument.name}' could not {doing}: {type(error).__name__}: {error}"
        raise InstrumentError(cause, "Check the instrument and its `arguments`.", instrument.location) from error

    def _ends_in_time(self, future: futures.Future[Any]) -> bool:
        deadline = time.monotonic() + self._instrument.timeout_s
        while not future.done() and (left_s := deadline - time.monotonic()) > 0:
            futures.wait([future], min(left_s, _POLL_S))
        if not future.done():
            future.cancel()  # One that waits behind a call that hangs must not happen later.
            self.has_hung = True
            self._leave_thread()
        return future.done() and not future.cancelled()

    def _leave_thread(self) -> None:
        calls, self._calls = self._calls, None
        if calls is not None:
            calls.put(None)


def _serve(calls: _Calls) -> None:
    for call, future in iter(calls.get, None):
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)
