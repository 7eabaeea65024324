"""How many edges an input can count at no cost to the program that reads it."""

from qhil.model.wiring import Channel, CoreDevice, Wiring
from qhil.targets.artiq.device_db import load_device_db
from qhil.targets.artiq.devices import find_device


def gateware_capacity(wiring: Wiring, channel: Channel) -> int | None:
    """Return the most that the gateware counts without saturating, or None where edges are read one by one."""
    core = wiring.instruments[channel.instrument]
    if not isinstance(core, CoreDevice) or channel.input is None:
        return None
    return find_device(load_device_db(core), channel.input.name, channel.location).count_capacity
