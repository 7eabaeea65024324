"""How many edges an input can count at no cost to the program that reads it."""

from qhil.model.wiring import Channel, CoreDevice, Wiring
from qhil.targets.artiq.device_db import load_device_db, resolve_alias


def gateware_capacity(wiring: Wiring, channel: Channel) -> int | None:
    """The most that an EdgeCounter counts without saturating. None for an input whose edges are read one by one."""
    core = wiring.instruments[channel.instrument]
    if not isinstance(core, CoreDevice) or channel.input is None:
        return None
    devices = load_device_db(core)
    entry = devices[resolve_alias(devices, channel.input.name, channel.location)]
    if entry.get("class") != "EdgeCounter":
        return None
    width = (entry.get("arguments") or {}).get("gateware_width", 31)
    return (1 << (min(int(width), 31) - 1)) - 2
