"""What is in a crate, as its device database and a program's ports tell it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from qhil.model.wiring import CoreDevice
from qhil.support.errors import InputError, suggest
from qhil.targets.artiq.costs import CPU_COSTS, CpuCosts
from qhil.targets.artiq.entries import resolve_alias

TTLS = ("TTLOut", "TTLInOut")
"""A card's digital lines are devices of these classes."""


@dataclass(frozen=True)
class CrateLayout:
    device_db: Mapping[str, Any]
    ports: Mapping[str, str | None]
    devices: tuple[str, ...] | None = None
    """A kernel asks for these. It is None if the kernel may use any."""
    bench_ports: tuple[str, ...] = ()
    """These are the bench's outputs, which get a source whether the program uses them or not."""

    def resolve(self, name: str) -> str:
        return resolve_alias(self.device_db, name)

    def driver(self, name: str) -> str:
        entry = self.device_db[self.resolve(name)]
        return str(entry.get("class", entry.get("type")))

    def setting(self, name: str, argument: str, default: Any = None) -> Any:
        value = self.device_db[self.resolve(name)].get("arguments", {}).get(argument)
        return default if value is None else value

    def number(self, name: str, argument: str, default: int | None = None) -> int:
        value = self.setting(name, argument, default)
        if not isinstance(value, int):
            raise InputError(f"'{name}' needs a whole number as its `{argument}`", "Correct the device database.")
        return value

    def part(self, name: str, argument: str, *drivers: str) -> str:
        """Return the device that one of this device's arguments names."""
        part = self.optional_part(name, argument, *drivers)
        if part is None:
            raise InputError(f"'{name}' has no `{argument}`", "Correct the device database.")
        return part

    def optional_part(self, name: str, argument: str, *drivers: str) -> str | None:
        if not (part := self.setting(name, argument)):
            return None
        self.require_driver(name, argument, part, *drivers)
        return self.resolve(part)

    def require_driver(self, name: str, argument: str, part: str, *drivers: str) -> None:
        if (found := self.driver(part)) not in drivers:
            cause = f"the `{argument}` of '{name}' is a {found}, not a {' or '.join(drivers)}"
            raise InputError(cause, "If it behaves as one, say so in the bench's `acts_as`.")

    def devices_of(self, *drivers: str) -> list[str]:
        entries = self.device_db.items()
        return [name for name, entry in entries if isinstance(entry, dict) and entry.get("class") in drivers]

    def place_of(self, port: str) -> tuple[str, int | None]:
        """Return a port's device, and its pin if that is a card."""
        device, _, pin = port.rpartition(".")
        on_card = port not in self.device_db and pin.isdecimal()
        return (self.resolve(device), int(pin)) if on_card else (self.resolve(port), None)

    @cached_property
    def named(self) -> dict[tuple[str, int | None], str]:
        """It maps a device and a pin to the program's port."""
        return {self.place_of(port): port for port in self.ports}

    @cached_property
    def shown(self) -> dict[tuple[str, int | None], str]:
        """It maps a device and a pin to the program's port, or else to the bench's output."""
        return self.named | {self.place_of(port): port for port in self.bench_ports} | self.named

    def switch_of(self, name: str) -> str:
        """Return the device that turns this one on: its `sw_device`, or else itself."""
        return self.resolve(self.setting(name, "sw_device") or name)

    @cached_property
    def cycle_ns(self) -> int:
        if (period := self.setting("core", "ref_period", 1e-9)) != 1e-9:
            cause = f"the simulator needs a machine unit of 1 ns, and `ref_period` is {period}"
            raise InputError(cause, "Other RTIO clocks are not supported.")
        return self.number("core", "ref_multiplier", 8)

    def costs(self, core: CoreDevice) -> CpuCosts:
        target = self.setting("core", "target", "rv32g")
        if target not in CPU_COSTS:
            raise InputError(f"'{target}' is not a CPU target", suggest(str(target), CPU_COSTS), core.location)
        known = vars(CPU_COSTS[target])
        for name in core.cpu_costs_ns:
            if name not in known:
                raise InputError(f"'{name}' is not a CPU cost", suggest(name, known), core.location)
        return replace(CPU_COSTS[target], **core.cpu_costs_ns)
