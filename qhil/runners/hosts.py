"""The host instruments of one run, real or simulated: it steps them, reads them and puts them back."""

from __future__ import annotations

import copy
import logging
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from qhil.devices.host.driver import HostDriver
from qhil.devices.host.output import HostOutput
from qhil.model.hosts import HostChannel, HostInstrument, played_name
from qhil.model.quantities.values import Box
from qhil.model.scan import Scan
from qhil.model.simulated import SimulatedDevice
from qhil.model.wiring import BackendName
from qhil.runners.clock import Clock
from qhil.runners.locks import InstrumentLock
from qhil.support.errors import QhilError

log = logging.getLogger("qhil")


class HostRig:
    def __init__(self, scans: Sequence[Scan], backends: Mapping[str, BackendName], clock: Clock) -> None:
        """The first scan is the run's own, and the others run between its batches."""
        self._scan, self._clock = scans[0], clock
        self._channels = self._scan.wiring.hosts.channels
        self._asked: dict[str, set[Fraction]] = {}
        """This has the values that the run gives each channel that it sets."""
        for scan in scans:
            for name, value in scan.host_values.items():
                self._asked.setdefault(name, set()).update(map(Fraction, value.grid().flat))
        self._read = {each.step for scan in scans for each in scan.readings.values() if each.kind == "reading"}
        self._drivers = {
            each.name: HostDriver(each)
            for scan in scans
            for each in scan.host_instruments
            if backends[each.name] == "hardware"
        }
        self._outputs: dict[str, HostOutput] = {}
        self._targets: dict[str, Fraction] = {}
        """These channels stand at a value that the run has set."""
        self._returned: set[str] = set()
        """These channels have been put back since the last batch, and have yet to settle."""
        self._point: Sequence[int] = ()
        self._abandoned: dict[str, Collection[str]] = {}
        """An earlier run did not put back these channels of each instrument."""
        self._devices: tuple[dict[str, Fraction], Mapping[str, SimulatedDevice]] = {}, self._scan.simulated
        self._has_ended = False
        self.notes = [
            f"'{name}' has no `simulated` value, so it reads 0"
            for name in sorted(self._read)
            if not self._is_real(channel := self._channels[name]) and self._scan.wiring.hosts.is_unmodelled(channel)
        ]

    def twin(self, clock: Clock) -> HostRig:
        """Return simulated instruments as they stand, to be stepped on another clock while these stay."""
        assert not self._drivers
        twin = copy.copy(self)
        twin._clock, twin._targets, twin._returned = clock, dict(self._targets), set(self._returned)
        return twin

    def locks(self) -> list[InstrumentLock]:
        instruments = (self._scan.wiring.hosts.instruments[name] for name in self._drivers)
        return [InstrumentLock(each, _address_of(each)) for each in instruments]

    def set_channels(self, instrument: str) -> list[str]:
        return [name for name in self._asked if self._channels[name].instrument == instrument]

    def take_over(self, lock: InstrumentLock) -> None:
        if (holder := lock.abandoned_by) is not None:
            self._abandoned[lock.instrument.name] = holder.ports

    def is_away(self, instrument: str) -> bool:
        """Tell whether one of its channels may not be where it belongs outside a run."""
        moved = (each.channel for each in self._outputs.values() if each.has_moved and not each.channel.is_kept)
        return instrument in self._abandoned or any(channel.instrument == instrument for channel in moved)

    def connect(self, earlier: Mapping[str, str]) -> None:
        """Open the drivers and check every value. `earlier` is what a resumed run described.

        A channel that an earlier run left away, and this one does not set, is then put back.
        """
        for driver in self._drivers.values():
            driver.connect()
        left = [name for names in self._abandoned.values() for name in names]
        for name, channel in self._channels.items():
            is_output = name in self._asked or (name in left and channel.idle is not None)
            if self._is_real(channel) and (is_output or name in self._read):
                driver, values = self._drivers[channel.instrument], self._asked.get(name, set())
                driver.check(channel, [*values, *([channel.idle] if is_output and channel.idle is not None else [])])
                if is_output:
                    self._outputs[name] = HostOutput(channel, driver, values)
        for name in left:
            self._adopt(name, earlier)
        self._abandoned = {}
        for output in self._outputs.values():
            output.check_home()
        for name, output in self._outputs.items():
            if output.has_moved and name not in self._scan.host_values:
                output.go_home()
                self._returned.add(name)

    def _adopt(self, name: str, earlier: Mapping[str, str]) -> None:
        if (channel := self._channels.get(name)) and channel.is_kept:
            return
        note = f"an earlier run did not put '{name}' back"
        if (output := self._outputs.get(name)) and (output.channel.idle is not None or _key(output) in earlier):
            if output.channel.idle is None:
                output.home = output.found = Fraction(earlier[_key(output)].split()[0]) * output.channel.unit_size
            output.has_moved = True
            note += f"; this one will leave it at {output.channel.shown(output.home)}"
        else:
            note += ", and it has no `idle`; that run's report has the value that it found"
        log.warning("%s", note)
        self.notes.append(note)

    def longest_step_s(self, scan: Scan, box: Box) -> Fraction:
        """Estimate how long `step` may take. A driver that ramps by itself can take up to its timeout."""
        moves = {name: target for name, target in self._moves(scan, box).items() if name in self._outputs}
        timeouts_s = [scan.wiring.hosts.instruments[self._channels[name].instrument].timeout_s for name in moves]
        travel_s = sum(self._travel_s(*move) for move in moves.items())
        return self._settle_s(scan, box, {*moves, *self._returned}) + travel_s + max(timeouts_s, default=0)

    def step(self, scan: Scan, box: Box) -> None:
        """Give the channels the values of a batch, one after another, and let them settle."""
        moves = self._moves(scan, box)
        for name, target in moves.items():
            if name in self._outputs:
                self._outputs[name].move(target)
            else:
                self._clock.count(self._travel_s(name, target))
            self._targets[name] = target
        moved, self._returned = dict.fromkeys([*self._returned, *moves]), set()
        if real := [name for name in moved if name in self._outputs]:
            time.sleep(float(self._settle_s(scan, box, real)))
        self._clock.count(self._settle_s(scan, box, moved))
        for name in real:
            self._outputs[name].read_back(moves.get(name, self._outputs[name].home))
        self._point = [part.start for part in box]

    def _moves(self, scan: Scan, box: Box) -> dict[str, Fraction]:
        point = [part.start for part in box]
        targets = {name: Fraction(value.at(point)) for name, value in scan.host_values.items()}
        return {name: target for name, target in targets.items() if self._targets.get(name) != target}

    def _travel_s(self, name: str, target: Fraction) -> Fraction:
        start = self._targets.get(name, self._outputs[name].found if name in self._outputs else None)
        return self._channels[name].travel_s(target - (self._simulated(name) if start is None else start))

    def _settle_s(self, scan: Scan, box: Box, moved: Collection[str]) -> Fraction:
        axes = {number for name, value in scan.host_values.items() if name in moved for number in value.axes}
        stepped = [scan.axes[number] for number in axes if self._point[number : number + 1] != [box[number].start]]
        return max([Fraction(0), *(self._channels[name].settle_s for name in moved), *(a.settle_s for a in stepped)])

    def read(self, scan: Scan) -> dict[str, float]:
        """Return each reading, and what each channel that is set reads back, under its name in the result."""
        values = {}
        for name in scan.host_values:
            target = self._targets[name]
            values[played_name(name)] = self._outputs[name].read_back(target) if name in self._outputs else target
        for name, reading in scan.readings.items():
            if reading.kind == "reading":
                channel = self._channels[reading.step]
                driver = self._drivers.get(channel.instrument)
                values[name] = driver.get(channel, channel.input) if driver else self._simulated(channel.name)
        return {name: float(value) for name, value in values.items()}

    def _simulated(self, name: str) -> Fraction:
        return self._scan.bench_names.simulated_values(self._targets)[name]

    def devices(self) -> Mapping[str, SimulatedDevice]:
        """Return the bench's device models, with their keys following the host channels as they stand."""
        if self._devices[0] != self._targets:
            names = replace(self._scan.bench_names, host_values=dict(self._targets))
            following = {name: replace(each, names=names) for name, each in self._scan.simulated.items()}
            self._devices = dict(self._targets), following
        return self._devices[1]

    def put_back(self, is_last: bool) -> list[QhilError]:
        """Take the channels home, whichever fail. Until the last time, those of the run's own scan stay."""
        failures: list[QhilError] = []
        names = [] if self._has_ended else list(dict.fromkeys([*self._asked, *self._outputs]))
        self._has_ended, self._point = self._has_ended or is_last, ()
        for name in reversed(names):
            if is_last or not (name in self._scan.host_values or self._channels[name].is_kept):
                if self._targets.pop(name, None) is not None:
                    self._returned.add(name)
                try:
                    if name in self._outputs:
                        self._outputs[name].go_home()
                except QhilError as error:
                    failures.append(error)
        return failures

    def close(self) -> None:
        for driver in self._drivers.values():
            try:
                driver.close()
            except QhilError as error:
                log.warning("%s", error.cause)

    def describe(self) -> dict[str, str]:
        return {
            _key(each): f"{float(each.found / each.channel.unit_size)!r} {each.channel.unit}".rstrip()
            for each in self._outputs.values()
        }

    def _is_real(self, channel: HostChannel) -> bool:
        return channel.instrument in self._drivers


def _key(output: HostOutput) -> str:
    return f"{output.channel.instrument}.{output.channel.name} found"


def _address_of(instrument: HostInstrument) -> str:
    """Where a driver's arguments have no address, its class and its name are all that tell it from others."""
    given = [str(instrument.arguments[key]) for key in ("address", "host", "port") if key in instrument.arguments]
    return " ".join(given or [instrument.driver_name, instrument.name]).lower()[-64:]
