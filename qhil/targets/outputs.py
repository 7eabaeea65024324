"""Asks each kind of instrument what lies behind the ports of a bench."""

from collections.abc import Mapping
from importlib import import_module
from typing import Protocol, cast

from qhil.model.bench_state import Connector, Output
from qhil.model.scan import Scan
from qhil.model.wiring import Channel, FullScale, Instrument, Wiring


class Target(Protocol):
    """The module `targets/KIND/outputs.py` provides these for its own kind of instrument."""

    def address_of(self, instrument: Instrument, /) -> str | None: ...

    def full_scale(self, instrument: Instrument, port: str, /) -> FullScale | None: ...

    def bench_outputs(
        self, wiring: Wiring, instrument: Instrument, named: Mapping[str, Channel], /
    ) -> tuple[Output, ...]: ...


def target_of(instrument: Instrument) -> Target:
    return cast(Target, import_module(f"qhil.targets.{instrument.kind}.outputs"))


def bench_outputs(wiring: Wiring, instrument: Instrument, named: Mapping[str, Channel]) -> tuple[Output, ...]:
    return target_of(instrument).bench_outputs(wiring, instrument, named)


def outputs_of(scan: Scan, instrument: Instrument | None = None) -> tuple[Output, ...]:
    """Return the bench's outputs on one instrument, or on all that the scan uses."""
    instruments = scan.instruments if instrument is None else [instrument]
    for each in instruments:
        if each.name not in scan.known_outputs:
            scan.known_outputs[each.name] = bench_outputs(scan.wiring, each, scan.channels)
    return tuple(output for each in instruments for output in scan.known_outputs[each.name])


def unused_outputs(scan: Scan) -> tuple[Output, ...]:
    """The other instruments' outputs come from the bench alone, since their databases need not even load."""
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
