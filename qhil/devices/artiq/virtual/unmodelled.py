"""Tells which card is behind an RTIO channel that the simulator has no model of."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from qhil.artefacts.faults import ProgramFault
from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.model.yaml_text import location_of
from qhil.support.errors import InputError, Location, suggest

_MOST_CHANNELS_OF_A_CARD = 8
"""A database gives only the first channel of a card such as Phaser."""


class ChannelOwners:
    """`listed` has the names of the devices, or of the classes, that the bench leaves unmodelled.

    `faulty` says why each device of a known class could not be modelled.
    """

    def __init__(
        self, layout: CrateLayout, listed: Sequence[str], location: Location, faulty: Mapping[str, InputError]
    ) -> None:
        self._layout, self._faulty = layout, faulty
        entries = {name: entry for name, entry in layout.device_db.items() if isinstance(entry, dict)}
        self._arguments: dict[str, Mapping[str, Any]] = {
            name: arguments for name, entry in entries.items() if isinstance(arguments := entry.get("arguments"), dict)
        }
        self.names: dict[int, list[str]] = {}
        """It has the devices on each channel. A card that hangs on an SPI bus comes before the bus."""
        for name in self._arguments:
            for number in self._channels_of(name):
                self.names.setdefault(number, []).extend([*self._cards_on(name), name])
        for name, arguments in self._arguments.items():
            if isinstance(first := arguments.get("channel_base"), int):
                for number in range(first + 1, first + _MOST_CHANNELS_OF_A_CARD):
                    if self.names.setdefault(number, [name]) != [name]:
                        break
        self.left: set[str] = set()
        for wanted in listed:
            of_class = [name for name, entry in entries.items() if entry.get("class") == wanted]
            if wanted not in layout.device_db and not of_class:
                cause = f"`unmodelled` names '{wanted}', which is neither a device nor a class in the device database"
                known = [*layout.device_db, *map(layout.driver, entries)]
                raise InputError(cause, suggest(wanted, known), location_of(wanted, location))
            self.left |= {layout.resolve(wanted)} if wanted in layout.device_db else set(of_class)

    def _channels_of(self, name: str) -> list[int]:
        arguments = self._arguments[name]
        keys = ["bus_channel"] if "bus_channel" in arguments else [key for key in arguments if "channel" in key]
        is_pin_of_a_card = any(key.startswith("host_") or key == "cpld_device" for key in arguments)
        numbers = (arguments[key] for key in keys if not is_pin_of_a_card)
        return [number for number in numbers if isinstance(number, int) and 0 <= number < 1 << 24]

    def _cards_on(self, bus: str) -> Iterator[str]:
        if self._layout.driver(bus) == "SPIMaster":
            names = [bus, *(alias for alias, target in self._layout.device_db.items() if target == bus)]
            yield from (
                card for card, given in self._arguments.items() if any(each in names for each in given.values())
            )

    def is_left(self, number: int) -> bool:
        return not self.left.isdisjoint(self.names.get(number, ()))

    def title(self, name: str) -> str:
        return f"'{name}' ({self._layout.driver(name)})"

    def refusal(self, name: str, reads: bool) -> ProgramFault:
        cause = f"the kernel {'reads' if reads else 'writes to'} {self.title(name)}, which qhil does not model"
        if error := self._faulty.get(name):
            return ProgramFault(f"{cause}, as {error.cause}", error.remedy)
        if reads:
            return ProgramFault(cause, "qhil makes up no answer, even for a device in `unmodelled`: skip that call.")
        remedy = f"To drop its writes on purpose, put `unmodelled: [{name}]` on the instrument in a bench."
        return ProgramFault(cause, f"{remedy} If it behaves as a known card, say so in `acts_as`.")

    def channel_refusal(self, number: int, reads: bool) -> ProgramFault:
        if number in self.names:
            return self.refusal(self.names[number][0], reads)
        cause = f"the kernel {'reads' if reads else 'writes to'} RTIO channel {number:#x}, which no device has"
        return ProgramFault(cause, "Correct the channel's number, or add its device to the device database.")
