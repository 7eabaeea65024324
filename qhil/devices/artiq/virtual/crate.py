"""A simulated crate that lives on from kernel to kernel."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.faults import ProgramFault
from qhil.artefacts.trace import FOREVER
from qhil.devices.artiq.simulator.crate import Crate
from qhil.devices.artiq.simulator.faults import Finding
from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.devices.artiq.simulator.playback import play_through
from qhil.devices.artiq.simulator.state import FORCED, QUEUE_SIZE, SPI, WIDE_WORD, ErrorKind, Record
from qhil.devices.artiq.virtual.capture import Capture
from qhil.devices.artiq.virtual.i2c import I2cBus
from qhil.devices.artiq.virtual.memory import KernelCrashError
from qhil.devices.artiq.virtual.unmodelled import ChannelOwners
from qhil.model.bench_state import Output
from qhil.model.wiring import CoreDevice
from qhil.targets.artiq.clocks import PLL_N_OF_ARTIQ_8
from qhil.targets.artiq.costs import FASTER_IN_ARTIQ_9

_REFUSED, _MODELLED, _LEFT = range(3)
_CHANNEL_MASK = 0xFF_FFFF


class LiveCrate(Crate):
    def __init__(
        self,
        core: CoreDevice,
        device_db: Mapping[str, Any],
        ports: Mapping[str, str | None],
        major_version: int,
        outputs: Sequence[Output] = (),
    ) -> None:
        layout = CrateLayout(with_old_urukuls(device_db) if major_version == 8 else device_db, ports)
        if major_version == 9:
            faster = FASTER_IN_ARTIQ_9.get(layout.setting("core", "target", "rv32g"), {})
            core = replace(core, cpu_costs_ns={**faster, **core.cpu_costs_ns})
        super().__init__(layout, core, outputs=outputs)
        self.owners = ChannelOwners(layout, core.unmodelled, core.location, self._assembly.faulty)
        self.dropped: Counter[str] = Counter()
        """It counts the writes to each device that the bench leaves unmodelled."""
        self._by_number = {int(channel["number"]): channel for channel in self._channels}
        self._fates = np.zeros(_CHANNEL_MASK + 1, np.uint8)
        for number in self.owners.names:
            self._assembly.reach(number >> 16)
            self._fates[number] = _LEFT if self.owners.is_left(number) else _REFUSED
        has_card = (self._channels["gateware"] != SPI) | (self._channels["wired_to"] != 0)
        self._fates[[*(self._channels["number"][has_card] & _CHANNEL_MASK), WIDE_WORD & _CHANNEL_MASK]] = _MODELLED
        self.is_idle = False
        """The core device is waiting for its host."""
        self._refusals: list[Finding] = []
        self._refused: Finding | None = None
        self.capture = Capture(1 + max((number for number in self.owners.names if number < 1 << 16), default=0))
        self.i2c = I2cBus(layout, self.spend, self._use_unmodelled)

    @property
    def exception(self) -> Finding | None:
        return self._refused or super().exception

    def submit(self, rows: NDArray[np.int64]) -> int:
        """A write to a channel with no model raises, unless the bench leaves its device unmodelled."""
        self._refused, numbers = None, rows[:, 1] >> 8 & _CHANNEL_MASK
        fates, allowed = self._fates[numbers], len(rows)
        is_plain = bool((fates == _MODELLED).all())
        if not is_plain and len(refused := np.flatnonzero(fates == _REFUSED)):
            allowed = int(refused[0])
            allowed += not self.reaches(int(numbers[allowed]) >> 16)  # The gateware raises its own error for that.
        taken = super().submit(rows[:allowed])
        self.capture.add_outputs(rows[:taken])
        if not is_plain:
            for number, count in Counter(numbers[:taken][fates[:taken] == _LEFT].tolist()).items():
                self.dropped[next(name for name in self.owners.names[number] if name in self.owners.left)] += count
            if taken == allowed < len(rows):
                self._crate["wide_count"] = 0
                self._refuse(self.owners.channel_refusal(int(numbers[taken]), reads=False))
        return taken

    def read(self, channel: int, deadline_ns: int = FOREVER) -> tuple[int, int] | None:
        self._refused = None
        if self._fates[channel & _CHANNEL_MASK] != _MODELLED:
            self._refuse(self.owners.channel_refusal(channel, reads=True))
            return None
        event = super().read(channel, deadline_ns)
        if event is not None and event[0] >= 0:
            self.capture.add_input(channel, *event, self.clock_ns)
        return event

    def _refuse(self, fault: ProgramFault) -> None:
        """It is a finding too, so that the job fails even if the experiment catches the kernel's exception."""
        self._refused = Finding(ErrorKind.UNMODELLED, -1, self.clock_ns, 0, fault)
        self._refusals.append(self._refused)

    def _use_unmodelled(self, name: str, reads: bool) -> None:
        if reads or name not in self.owners.left:
            self._refuse(fault := self.owners.refusal(name, reads))
            raise KernelCrashError(fault.cause)
        self.dropped[name] += 1

    def findings(self) -> list[Finding]:
        refusals, self._refusals = self._refusals, []
        return super().findings() + refusals

    def is_modelled(self, name: str) -> bool:
        numbers = [number for number, names in self.owners.names.items() if name in names]
        return bool(numbers) and bool((self._fates[numbers] == _MODELLED).all())

    def channel(self, number: int) -> Record | None:
        return self._by_number.get(number)

    def channel_title(self, number: int) -> str:
        """Name a channel as the firmware does."""
        return f"{number:#06x}:{self.owners.names.get(number, ['unknown'])[-1]}"

    def force(self, channel: Record, address: int, data: int) -> None:
        """Have an event played ahead of the kernel's. It replaces one of its kind that is still waiting."""
        crate = self._crate
        time_ns = self.horizon_ns
        for position in range(crate["head"], crate["tail"]):
            event = crate["queue"][position % QUEUE_SIZE]
            time_ns = min(time_ns, event["time"])
            if event["state"] != FORCED:
                break
            if (event["slot"], event["address"]) == (channel["slot"], address):
                event["data"] = data
                return
        crate["head"] -= 1
        event = crate["queue"][crate["head"] % QUEUE_SIZE]
        event["time"], event["slot"], event["address"], event["data"] = time_ns, channel["slot"], address, data
        event["state"] = FORCED

    def idle_for(self, duration_ns: int) -> None:
        """Let time pass, unless a kernel is computing, whose slack that would take."""
        if self.is_idle:
            self.spend(duration_ns)
            self.catch_up()

    def allow(self, duration_ns: int | None) -> None:
        """Take no more events after this long."""
        self._crate["stop_at"] = FOREVER if duration_ns is None else min(self.clock_ns + duration_ns, FOREVER - 1)

    def use_up(self, duration_ns: int) -> None:
        """Take this from the time that is allowed, and leave the wall clock alone."""
        if self._crate["stop_at"] != FOREVER:
            self._crate["stop_at"] -= duration_ns

    @property
    def is_time_up(self) -> bool:
        return bool(self._crate["clock"] >= self._crate["stop_at"])

    def stop(self) -> None:
        """Drop the events that lie beyond the time allowed."""
        crate = self._crate
        for position in range(crate["tail"] - 1, crate["head"] - 1, -1):
            event = crate["queue"][position % QUEUE_SIZE]
            if event["time"] >= crate["stop_at"]:
                crate["tail"] = position
        crate["clock"] = crate["earliest_clock"] = crate["stop_at"]

    def reaches(self, destination: int) -> bool:
        return 0 <= destination < 256 and bool(self.states[0]["destinations"][destination]["margin_cycles"])

    def catch_up(self) -> bool:
        """Fire the events that the wall clock has passed. Return False if the trace must be taken first."""
        return play_through(self.states, self.counter())


def with_old_urukuls(device_db: Mapping[str, Any]) -> dict[str, Any]:
    """ARTIQ 8 drives only the CPLD's revision 8, so its databases do not name one."""
    return _with_defaults(with_old_pll_n(device_db), "proto_rev", {"CPLD": 8})


def with_old_pll_n(device_db: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in `pll_n` as ARTIQ did up to the release of 9."""
    return _with_defaults(device_db, "pll_n", PLL_N_OF_ARTIQ_8)


def _with_defaults(device_db: Mapping[str, Any], argument: str, by_class: Mapping[str, int]) -> dict[str, Any]:
    return {
        name: entry | {"arguments": {argument: by_class[entry["class"]], **entry.get("arguments", {})}}
        if isinstance(entry, dict) and str(entry.get("class")) in by_class
        else entry
        for name, entry in device_db.items()
    }
