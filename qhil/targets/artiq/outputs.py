"""What lies behind each port of a core device, and where that device is."""

from collections.abc import Mapping, Sequence

from qhil.model.bench_state import Connector, Output, group_outputs
from qhil.model.wiring import Channel, CoreDevice, FullScale, Wiring
from qhil.support.errors import InputError
from qhil.targets.artiq.device_db import load_device_db
from qhil.targets.artiq.devices import find_device
from qhil.targets.artiq.entries import resolve_alias


def address_of(core: CoreDevice) -> str | None:
    devices = load_device_db(core)
    host: str | None = devices[resolve_alias(devices, "core", core.location)].get("arguments", {}).get("host")
    return host


def full_scale(core: CoreDevice, port: str) -> FullScale | None:
    devices = load_device_db(core)
    try:
        volts = find_device(devices, port, core.location).full_scale_volts
    except InputError:  # A driver that qhil does not know is an error only where a run needs it.
        return None
    return None if volts is None else (volts, volts)


def bench_outputs(wiring: Wiring, core: CoreDevice, named: Mapping[str, Channel]) -> tuple[Output, ...]:
    outputs = group_outputs(wiring, core.name, named, lambda channel, port: _connector(core, channel, port))
    _check_rf_switches(core, outputs)
    return outputs


def _check_rf_switches(core: CoreDevice, outputs: Sequence[Output]) -> None:
    """A DDS and the TTL of its RF switch make one signal, so neither may undo the other's idle state or limit."""
    digital = {output.connector: output for output in outputs if output.connector.kind == "digital"}
    for tone in (output for output in outputs if output.connector.kind == "tone"):
        device = find_device(load_device_db(core), tone.port.name, tone.channels[0].location)
        if not (connector := device.switch_connector(core.name)) or not (ttl := digital.get(connector)):
            continue
        is_guarded = tone.idle.tones or any(each.max_amplitude is not None for each in tone.channels)
        is_high = bool(ttl.idle.level) != ttl.inverted
        if (ttl.named and is_guarded) or (tone.named and is_high):
            switch, name = (ttl.named or ttl.channels)[0], tone.channels[0].name
            lost = "its idle tone or get round its `max_amplitude`" if ttl.named else "that line's idle state"
            raise InputError(
                f"'{switch.name}' is the RF switch of '{name}', and this would undo {lost}",
                f"Remove '{switch.name}' from the bench, and give its pulses and its `idle` to '{name}'.",
                switch.location,
            )


def _connector(core: CoreDevice, channel: Channel, name: str) -> Connector | None:
    devices = load_device_db(core)
    try:
        device = find_device(devices, name, channel.location)
    except InputError:
        if channel.offset is None:  # A driver that qhil does not know is an error only where a run needs it.
            return None
        raise
    return device.connector(core.name)
