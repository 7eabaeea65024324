"""Fills a crate's state from its layout: channels, cards, and a `Source` for all that can be seen from outside."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from qhil.artefacts.trace import Source
from qhil.devices.artiq.simulator import state
from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.devices.artiq.simulator.prior import PriorState
from qhil.devices.artiq.simulator.spi import SPI_END, SPI_OFFLINE
from qhil.devices.artiq.simulator.state import Record
from qhil.model.wiring import CoreDevice
from qhil.support.errors import InputError

LOCAL_MARGIN_CYCLES, SATELLITE_MARGIN_CYCLES = 12, 16
_SPI_FIFO_DEPTH = 4


@dataclass(frozen=True)
class Owner:
    """Messages name an RTIO channel by its device, and by the bench's channel if it serves only one."""

    device: str
    channel: str | None


class CardModel(NamedTuple):
    """Channels refer to the card by its `number`, and its state is in the crate's `table`."""

    number: int
    table: str
    assemble: Callable[[Assembly, str], None]
    is_common: bool


class Assembly:
    """Each card's `assemble` adds its own devices through the public methods. `models` is keyed by driver class."""

    def __init__(
        self, crate: Record, layout: CrateLayout, core: CoreDevice, prior: PriorState, models: Mapping[str, CardModel]
    ) -> None:
        self.layout, self.prior = layout, prior
        self.on = {layout.resolve(name) if name in layout.device_db else name for name in prior.on}
        """This is the prior state's `on`, with aliases resolved."""
        self.sources: list[Source] = []
        self.owners: dict[int, Owner] = {}
        """The keys are the channels' slots."""
        self.faulty: dict[str, InputError] = {}
        """These devices were left out for a fault of their entries, which matters only when they are used."""
        self._crate, self._core, self._models = crate, core, models
        self._slots: dict[str, int] = {}
        self._cards: dict[str, int] = {}
        self._ports: dict[str, bool] = {}
        self._used: Counter[str] = Counter()
        self._add_devices()
        crate["channel_count"] = self._used["channels"]

    def add(self, name: str) -> None:
        """Add the device of this name, unless it is there already or has no model."""
        driver = self.layout.driver(name)
        if name in self._slots or name in self._cards:
            return
        if driver == "SPIMaster":
            self._new_channel(name, state.SPI, _SPI_FIFO_DEPTH)["config"] = SPI_OFFLINE | SPI_END
        elif driver in self._models:
            self._crate["has_rare_cards"] |= not self._models[driver].is_common
            self._models[driver].assemble(self, name)

    def add_card(self, name: str) -> Record:
        """Return a fresh record of the card's `state` for this device."""
        table = self._model(name).table
        self._cards[name] = self._next(table, f"{table} cards")
        return self._crate[table][self._cards[name]]

    def card_of(self, name: str) -> tuple[int, Record]:
        """Add another card, which this one is built on, and return its row in its table and its state."""
        self.add(name)
        return self._cards[name], self._crate[self._model(name).table][self._cards[name]]

    def add_channel(self, name: str, fifo_depth: int = 0, number: int | None = None) -> Record:
        """Add an RTIO channel, whose events go to its card's `play`. By default it is the device's `channel` argument.

        If `add_card` has given the device a state, then the channel is wired to that. Its name stands for its last one.
        """
        channel = self._new_channel(name, self._model(name).number, fifo_depth, number)
        return self.wire(name, name) if name in self._cards else channel

    def wire(self, part: str, card: str, role: int = 0, owner: str | None = None) -> Record:
        """Connect the TTL or the bus `part` to a card, whose hooks tell it from the others by its `role`.

        Messages blame the bench's channel on `owner`, or on the card, if there is just one.
        """
        self.add(part)
        channel = self._crate["channels"][self._slots[part]]
        channel["wired_to"], channel["card"], channel["role"] = self._model(card).number, self._cards[card], role
        ports = [port for (device, _), port in self.layout.named.items() if device == (owner or card)]
        self.owners[self._slots[part]] = Owner(part, self.layout.ports[ports[0]] if len(ports) == 1 else None)
        return channel

    def add_output(self, device: str, pin: int | None, steps: Source) -> int:
        """Return the number that the trace's rows give this output. `steps` has its resolution and what was found."""
        return self._add_source(device, pin, steps, drives=True, reads=False)

    def add_sampled_input(self, device: str, pin: int, steps: Source, trigger: str) -> int:
        """Return an input's number. Its readings go to the card's `take_reading`, with the channel of `trigger`."""
        if steps.reads is None:
            steps = replace(steps, reads="level", converter=f"{self._core.name}.{device}")
        source = self._add_source(device, pin, steps, drives=False, reads=True)
        self._crate["inputs"][source] = (self._slots[trigger], pin)
        return source

    def add_digital_port(self, name: str, drives: bool) -> None:
        """Give a channel's level and its gates a source, unless the channel turns out only to serve another card."""
        self._ports[name] = drives

    def _model(self, name: str) -> CardModel:
        return self._models[self.layout.driver(name)]

    def _add_devices(self) -> None:
        layout = self.layout
        for name in [*(device for device, _ in layout.named), *map(layout.resolve, layout.devices or ())]:
            self.add(name)
        for name, _ in layout.shown:
            self.add(name)
        if layout.devices is None:
            for name in layout.devices_of("SPIMaster", *self._models):
                try:
                    self.add(name)
                except InputError as error:
                    self.faulty[name] = error
        for name, drives in self._ports.items():
            self._add_digital_source(name, drives)

    def _next(self, table: str, what: str = "", count: int = 1) -> int:
        """Return the index of the table's next free rows."""
        self._used[table] += count
        if self._used[table] > len(self._crate[table]):
            cause = f"the simulator has room for {len(self._crate[table])} {what or table}, and this crate has more"
            raise InputError(cause, "Use fewer devices.", self._core.location)
        return self._used[table] - count

    def _new_channel(self, name: str, gateware: int, fifo_depth: int, number: int | None = None) -> Record:
        number = self.layout.number(name, "channel") if number is None else number
        self.reach(number >> 16 & 0xFF)
        fifo = self._add_fifo(name, fifo_depth) if fifo_depth else -1
        slot = self._slots[name] = self._next("channels")
        self.owners[slot] = Owner(name, None)
        channel = self._crate["channels"][slot]
        channel["number"], channel["gateware"], channel["fifo"] = number, gateware, fifo
        channel["slot"], channel["source"], channel["gate_opened"] = slot, -1, -1
        return channel

    def reach(self, number: int) -> None:
        """Give the DRTIO destination of this number its lanes."""
        destination = self._crate["destinations"][number]
        if not destination["margin_cycles"]:
            destination["first_lane"] = self._next("lanes", count=self._core.lanes)
            destination["margin_cycles"] = SATELLITE_MARGIN_CYCLES if number else LOCAL_MARGIN_CYCLES

    def _add_fifo(self, name: str, depth: int) -> int:
        index = self._next("fifos")
        fifo = self._crate["fifos"][index]
        fifo["depth"] = depth
        for left, count in self.prior.unread.items():
            if count and self.layout.resolve(left) == name:
                fifo["runs"][0]["count"], fifo["unread"], fifo["tail"] = count, count, 1
        return index

    def _add_source(self, device: str, pin: int | None, steps: Source, drives: bool, reads: bool) -> int:
        port = self.layout.shown.get((device, pin))
        name = f"{self._core.name}.{port or (device if pin is None else f'{device}.{pin}')}"
        channel = self.layout.ports.get(port or "")
        index = self._next("inputs")
        steps = replace(steps, is_bidirectional=drives and reads)
        self.sources.append(
            replace(steps, channel=channel, output=name if drives else None, input=name if reads else None)
        )
        return index

    def _add_digital_source(self, name: str, drives: bool) -> None:
        slot, named = self._slots[name], (name, None) in self.layout.named
        channel = self._crate["channels"][slot]
        if channel["wired_to"] and not named and name not in self._cards:
            return
        reads, shown = bool(channel["gate"]), channel["level"] & channel["driven"]
        steps = Source(None, reading_step=reads * 1.0, reads="counts" if reads else None, found_level=float(shown))
        source = channel["source"] = self._add_source(name, None, steps, drives, reads)
        channel["shown"] = shown if named else -1  # Any write at all to what the program does not name must show.
        self._crate["inputs"][source] = (slot, -1)
        self.owners[slot] = Owner(name, self.sources[source].channel)
