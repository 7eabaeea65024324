"""What a scheduler must allow for on some channels of a crate, so that it need know no card."""

from collections.abc import Sequence

from qhil.model.wiring import Channel, CoreDevice
from qhil.support.errors import InputError
from qhil.targets.artiq import gaps
from qhil.targets.artiq.cards.urukul import AD9910_SET_MU, DDS_SETTLE_MU, Dds
from qhil.targets.artiq.device_db import load_device_db
from qhil.targets.artiq.devices import cpu_costs, find_device


class CrateRules:
    retune_events = 8
    retune_bus_ns = AD9910_SET_MU
    settle_ns = DDS_SETTLE_MU
    """A retune frees its bus this long before its pulse starts."""

    def __init__(self, core: CoreDevice, channels: Sequence[Channel]) -> None:
        devices = load_device_db(core)
        self._costs = cpu_costs(core, devices)
        self.buses: dict[str, str] = {}
        """This names the SPI bus of each channel that must be retuned."""
        self.edge_inputs: set[str] = set()
        """These channels have no counter in the gateware, so their edges are read one by one."""
        self.extra_settle_ns = 0
        """The DDS with the slowest clock takes this much longer than `settle_ns`."""
        for channel in channels:
            if channel.output and isinstance(dds := find_device(devices, channel.output.name, channel.location), Dds):
                _refuse_slow_switch(dds, channel)
                self.buses[channel.name] = dds.card.name
                self.extra_settle_ns = max(self.extra_settle_ns, dds.settle_mu - DDS_SETTLE_MU)
            if channel.input and find_device(devices, channel.input.name, channel.location).count_capacity is None:
                self.edge_inputs.add(channel.name)

    def retune_gap_ns(self, retunes: int, on_one_card: int | None = None, pulse_ns: int = 0) -> int:
        return gaps.retune_gap_ns(self._costs, retunes, on_one_card, pulse_ns)

    def feedback_gap_ns(self, reads: int, edges: int = 0) -> int:
        return gaps.feedback_gap_ns(self._costs, reads, 0, edges)


def _refuse_slow_switch(dds: Dds, channel: Channel) -> None:
    if dds.switch is None:
        cause = f"'{channel.name}' is switched through its Urukul's CPLD, which cannot time a gate to the nanosecond"
        raise InputError(cause, f"Give '{dds.name}' a `sw_device` in the device database.", channel.location)
