"""Finds what lies behind each output port of a bench, so that the model can work out the bench's state."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from qhil.model.bench_state import Connector, Output, group_outputs
from qhil.model.scan import Scan
from qhil.model.wiring import Channel, Cluster, CoreDevice, Instrument, Wiring
from qhil.support.errors import InputError
from qhil.targets.artiq import rules
from qhil.targets.artiq.device_db import load_device_db
from qhil.targets.artiq.devices import Dac, Dds, Ttl, find_device
from qhil.targets.qblox import hardware
from qhil.targets.qblox.words import LEVEL_STEPS


def outputs_of(scan: Scan, instrument: Instrument | None = None) -> tuple[Output, ...]:
    """The bench's outputs on one instrument, or on all that the scan uses."""
    instruments = scan.instruments if instrument is None else [instrument]
    return tuple(output for each in instruments for output in bench_outputs(scan.wiring, each, scan.channels))


def unused_outputs(scan: Scan) -> tuple[Output, ...]:
    """Those of the other instruments, as far as the bench alone tells, since their databases need not even load."""
    used = {instrument.name for instrument in scan.instruments}
    ports: dict[str, list[Channel]] = {}
    for channel in scan.wiring.channels.values():
        if channel.output is not None and channel.instrument not in used:
            ports.setdefault(str(channel.output), []).append(channel)
    outputs = []
    for name, channels in ports.items():
        is_analog = any((each.offset, each.amplitude, each.frequency_hz) != (None, None, None) for each in channels)
        connector = Connector((name,), "level" if is_analog else "digital", adds_channels=is_analog)
        outputs.append(Output(connector, tuple(channels), ()))
    return tuple(outputs)


def bench_outputs(wiring: Wiring, instrument: Instrument, named: Mapping[str, Channel]) -> tuple[Output, ...]:
    outputs = group_outputs(_wired(wiring, instrument, named), named)
    if isinstance(instrument, CoreDevice):
        _check_rf_switches(instrument, outputs)
    return outputs


def _check_rf_switches(core: CoreDevice, outputs: Sequence[Output]) -> None:
    """A DDS and the TTL of its RF switch make one signal, so neither may undo the other's idle state or limit."""
    lines = {output.connector: output for output in outputs if output.connector.kind == "digital"}
    for tone in (output for output in outputs if output.connector.kind == "tone"):
        dds = find_device(load_device_db(core), tone.port.name, tone.channels[0].location)
        if not isinstance(dds, Dds) or dds.switch is None or not (line := lines.get(_ttl_connector(core, dds.switch))):
            continue
        is_guarded = tone.idle.tones or any(each.max_amplitude is not None for each in tone.channels)
        is_high = bool(line.idle.level) != line.inverted
        if (line.named and is_guarded) or (tone.named and is_high):
            switch, name = (line.named or line.channels)[0], tone.channels[0].name
            lost = "its idle tone or get round its `max_amplitude`" if line.named else "that line's idle state"
            raise InputError(
                f"'{switch.name}' is the RF switch of '{name}', and this would undo {lost}",
                f"Remove '{switch.name}' from the bench, and give its pulses and its `idle` to '{name}'.",
                switch.location,
            )


def _wired(wiring: Wiring, instrument: Instrument, named: Mapping[str, Channel]) -> Iterator[tuple[Channel, Connector]]:
    for channel in wiring.channels.values():
        if channel.output is None or channel.instrument != instrument.name:
            continue
        if isinstance(instrument, Cluster):
            connector = _qblox_connector(instrument, channel.output.name)
        else:
            connector = _artiq_connector(instrument, channel, channel.output.name)
        if connector is not None:
            yield channel, connector
        elif channel.offset is not None and channel.name not in named:  # The compiler explains a named one.
            cause = f"'{channel.name}' has an `offset`, and '{instrument.name}' has no output '{channel.output.name}'"
            raise InputError(cause, "Correct the `output`, or remove the `offset`.", channel.location)


def _qblox_connector(cluster: Cluster, name: str) -> Connector | None:
    slot, _, rest = name.partition(".")
    if rest.startswith("marker"):
        return Connector((f"{cluster.name}.{name}",), "digital", host_holds=True)
    port = hardware.parse_port(name)
    if port is None or port.slot not in cluster.modules:
        return None
    module = hardware.MODULE_TYPES[cluster.modules[port.slot]]
    if port not in hardware.connectors(module, port.slot, "out"):
        return None
    return Connector(
        tuple(f"{cluster.name}.{slot}.out{number}" for number in port.numbers),
        "tone" if module.is_rf or len(port.numbers) > 1 else "level",
        Fraction(1, LEVEL_STEPS),
        Fraction(module.attenuation_range_db.step) if module.attenuation_range_db else None,
        adds_channels=True,
        host_holds=True,
    )


def _ttl_connector(core: CoreDevice, ttl: Ttl) -> Connector:
    return Connector((f"{core.name}.{ttl.rtio_channel}",), "digital")


def _artiq_connector(core: CoreDevice, channel: Channel, name: str) -> Connector | None:
    devices = load_device_db(core)
    try:
        device = find_device(devices, name, channel.location)
    except InputError:
        if channel.offset is None:  # A driver that qhil does not know is an error only where a run needs it.
            return None
        raise
    match device:
        case Ttl():
            return _ttl_connector(core, device)
        case Dds():
            step = Fraction(1, rules.ASF_FULL_SCALE) if device.chip == "AD9910" else Fraction(1)
            return Connector((f"{core.name}.{device.card.rtio_channel}.{device.index}",), "tone", step, Fraction(1, 8))
        case Dac():
            step = Fraction(2, rules.DAC_TOP_CODE + 1)
            return Connector((f"{core.name}.{device.rtio_channel}.{device.index}",), "level", step)
    return None
