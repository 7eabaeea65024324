"""A hardware configuration, as a bench's instruments and channels."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from qhil.targets.qblox.hardware import MODULE_TYPES, ModulePort, ModuleType, connectors
from qhil.targets.qblox.scheduler_files.entries import Entry

_ROLES = {"mw": "drive", "res": "readout", "fl": "flux"}
_CONNECTOR = re.compile(r"(.+)\.module(\d{1,2})\.((complex|real|digital)_(output|input)_(\d))", re.ASCII)
_FIRST_MARKER = {"QCM-RF": (3, 2)}
"""The schedulers number this module's markers against the order of their bits."""


@dataclass(frozen=True)
class Connector:
    cluster: str
    module: ModuleType
    port: ModulePort
    is_complex: bool
    is_mixed: bool
    """An LO, inside the module or outside it, moves its signal to the qubit's frequency."""

    def __str__(self) -> str:
        return f"{self.cluster}.{self.port}"


@dataclass
class DraftChannel:
    """A channel stands for one of the scheduler's ports. Its numbers are in SI units and dB."""

    name: str
    output: Connector | None = None
    input: Connector | None = None
    lo: float | None = None
    attenuation: float | None = None
    latency: float | None = None
    time_of_flight: float | None = None
    settings: dict[str, Any] = field(default_factory=dict)


class Names:
    """This gives each of the scheduler's names one that an expression can hold, and no two the same."""

    def __init__(self) -> None:
        self._given: dict[str, str] = {}
        self._taken: set[str] = set()

    def __getitem__(self, theirs: str) -> str:
        if theirs not in self._given:
            name = re.sub(r"\W", "_", theirs, flags=re.ASCII)
            name = name if name[:1].isalpha() else f"q{name}"
            while name in self._taken:
                name += "_"
            self._given[theirs] = name
            self._taken.add(name)
        return self._given[theirs]


class Hardware:
    def __init__(self, config: Entry, clocks: Mapping[str, float], names: Names) -> None:
        """`clocks` has the frequencies that the device file gives, such as that of `q0.01`."""
        self._described, self._options = config["hardware_description"], config["hardware_options"]
        self._names, self._cluster_names = names, Names()
        self.instruments: dict[str, dict[str, Any]] = {}
        self.channels: dict[str, DraftChannel] = {}
        """They stand under the scheduler's names of their ports."""
        for name, instrument in self._described.items():
            match instrument["instrument_type"].data:
                case "Cluster":
                    self._add_cluster(name, instrument)
                case "IQMixer":
                    instrument.use()
                case "LocalOscillator":
                    instrument.leave_out("qhil does not set an external LO")
        if not self.instruments:
            self._described.refuse("has no Cluster with a module that qhil drives", "Give the file of one that has.")
        self._wire(config["connectivity"]["graph"])
        self._tune(clocks)
        self._correct_mixers()
        self._set_inputs()
        self._align()
        for step in config["compilation_passes"].elements():
            if str(step["compilation_func"].data).startswith(("qblox_scheduler.", "quantify_scheduler.")):
                step.use()

    def _add_cluster(self, name: str, cluster: Entry) -> None:
        modules = {}
        for slot, module in cluster["modules"].items():
            kind = module["instrument_type"].text().replace("_", "-")
            if kind in MODULE_TYPES and re.fullmatch(r"[1-9][0-9]?", slot):
                modules[int(slot)] = kind
            else:
                remedy = "qblox-scheduler connects to a virtual Cluster only once this entry is removed"
                module.leave_out(f"qhil does not drive a {kind} in slot {slot}, and {remedy}")
        if modules:
            cluster["instrument_type"].use()
            address, reference = cluster["ip"].text(), cluster["ref"].text()
            self.instruments[self._cluster_names[name]] = {
                "type": "qblox",
                **({"address": address} if address else {}),
                "modules": modules,
                **({"settings": {"reference_source": reference}} if reference else {}),
            }

    def _wire(self, graph: Entry) -> None:
        """The tools write an edge in either direction, and either end may be a list."""
        edges = [(edge, ends) for edge in graph.elements() for ends in _pairs(edge)]
        neighbours: dict[str, list[str]] = {}
        for _, (near, far) in edges:
            neighbours.setdefault(near, []).append(far)
        for edge, (near, far) in edges:
            if self._described[near.rpartition(".")[0]]["instrument_type"].data == "IQMixer":
                edge.use()
            if not (match := _CONNECTOR.fullmatch(near)):
                continue
            mixer = far.removesuffix(".if")
            is_through_mixer = self._described[mixer]["instrument_type"].data == "IQMixer"
            connector = self._connector(match, is_through_mixer)
            if isinstance(connector, str):
                edge.leave_out(f"{near} to {far}, as {connector}")
                continue
            for port in neighbours.get(f"{mixer}.rf", []) if is_through_mixer else [far]:
                self._connect(port, connector, edge)
        for port, channel in self.channels.items():
            if port.endswith(":res"):
                self.listen(channel)

    def _connector(self, match: re.Match[str], is_through_mixer: bool) -> Connector | str:
        """Return the connector, or why it cannot be used."""
        cluster, slot, name, mode, direction, number = match.groups()
        kind = self.instruments.get(self._cluster_names[cluster], {}).get("modules", {}).get(int(slot))
        if kind is None:
            return "the bench has no such module"
        module, described = MODULE_TYPES[kind], self._described[cluster]["modules"][slot][name]
        if described["downconverter_freq"] or described["mix_lo"].data == "false":
            return "qhil would play another frequency than the scheduler does"
        if is_through_mixer and (mode != "complex" or module.is_rf):
            return "qhil takes an external mixer only on an I/Q pair"
        numbers: tuple[int, ...] = (int(number),)
        if mode == "digital":
            numbers = _FIRST_MARKER.get(kind, module.marker_bits)[int(number) : int(number) + 1]
        elif mode == "complex" and not module.is_rf:
            numbers = (2 * int(number), 2 * int(number) + 1)
        port = ModulePort(
            int(slot), "in" if direction == "input" else "marker" if mode == "digital" else "out", numbers
        )
        if port not in connectors(module, port.slot, port.direction) or (mode, direction) == ("digital", "input"):
            return f"a {kind} has no such connector"
        is_mixed = is_through_mixer or (module.is_rf and mode != "digital")
        return Connector(self._cluster_names[cluster], module, port, mode == "complex", is_mixed)

    def _connect(self, port: str, connector: Connector, edge: Entry) -> None:
        if port not in self.channels:
            owner, _, role = port.partition(":")
            role = _ROLES.get(role) or re.sub(r"\W", "_", role, flags=re.ASCII)
            name = f"{self._names[owner]}.{role if role[:1].isalpha() else f'port{role}'}"
            while any(each.name == name for each in self.channels.values()):
                name += "_"
            self.channels[port] = DraftChannel(name)
        channel, side = self.channels[port], "input" if connector.port.direction == "in" else "output"
        other = channel.input or channel.output
        if getattr(channel, side) not in (None, connector) or (other and other.cluster != connector.cluster):
            edge.leave_out(f"{port} is on {getattr(channel, side) or other} already")
        else:
            setattr(channel, side, connector)
            edge.use()

    def listen(self, channel: DraftChannel) -> None:
        """The schedulers measure a QRM's complex output at its complex input, even where no edge says so."""
        output = channel.output
        if channel.input is None and output and output.is_complex and output.module.name in ("QRM", "QRM-RF"):
            port = ModulePort(output.port.slot, "in", output.port.numbers)
            channel.input = Connector(output.cluster, output.module, port, True, output.is_mixed)

    def _option(self, name: str) -> Iterator[tuple[DraftChannel, str, Entry]]:
        """Give each entry of an option with its channel and clock. A port's first clock, such as 01, comes first."""
        for key, entry in sorted(self._options[name].items(), key=lambda item: item[0]):
            port = max((port for port in self.channels if key.startswith(f"{port}-")), key=len, default=None)
            if port is not None and entry:
                yield self.channels[port], key.removeprefix(f"{port}-"), entry

    def _tune(self, clocks: Mapping[str, float]) -> None:
        """Channels on one connector share its LO and its attenuator."""
        oscillators: dict[str, float] = {}
        attenuators: dict[str, float] = {}
        for channel, clock, entry in self._option("modulation_frequencies"):
            if not (connector := channel.output or channel.input) or not connector.is_mixed:
                continue
            lo, intermediate = entry["lo_freq"].peek_number(), entry["interm_freq"].peek_number()
            if lo is None and intermediate is not None and clock in clocks:
                lo = clocks[clock] - intermediate
            if lo is None:
                entry.leave_out(f"the LO follows from the frequency of {clock}, which no device file gives")
            else:
                _settle(oscillators, _oscillator(connector), float(round(lo)), entry)
        for channel, _, entry in self._option("output_att"):
            if channel.output and channel.output.module.attenuation_range_db:
                _settle(attenuators, str(channel.output), entry.peek_number(), entry)
        for channel in self.channels.values():
            if connector := channel.output or channel.input:
                channel.lo, channel.attenuation = (
                    oscillators.get(_oscillator(connector)),
                    attenuators.get(str(connector)),
                )

    def _correct_mixers(self) -> None:
        of_modules: dict[str, float] = {}
        for channel, _, entry in self._option("mixer_corrections"):
            if not (output := channel.output) or not output.is_complex or output.module.always_modulates:
                continue
            for key, name in (
                ("amp_ratio", "mixer_corr_gain_ratio"),
                ("phase_error", "mixer_corr_phase_offset_degree"),
            ):
                _settle(channel.settings, name, entry[key].peek_number(), entry[key])
            for path, key in enumerate(("dc_offset_i", "dc_offset_q")):
                if (offset := entry[key].peek_number()) is None:
                    continue
                if output.module.is_rf:  # Its offsets are in millivolts.
                    name, offset = f"out{output.port.numbers[0]}_offset_path{path}", round(offset * 1e3, 9)
                else:
                    name = f"out{output.port.numbers[path]}_offset"
                if _settle(of_modules, f"{output.cluster}.{output.port.slot}.{name}", offset, entry[key]):
                    channel.settings[name] = offset

    def _set_inputs(self) -> None:
        given: dict[str, float] = {}
        for option, kind in (("input_att", "att"), ("input_gain", "gain")):
            for channel, _, entry in self._option(option):
                if not channel.input or channel.input.module.is_rf != (kind == "att"):
                    continue
                paths = (entry["gain_I"], entry["gain_Q"]) if isinstance(entry.data, dict) else (entry,)
                for number, path in zip(channel.input.port.numbers, paths, strict=False):
                    key = f"{channel.input.cluster}.{channel.input.port.slot}.in{number}_{kind}"
                    _settle(given, key, path.peek_number(), path)
        for channel in self.channels.values():
            if wired := channel.input:
                for name in (f"in{number}_{kind}" for number in wired.port.numbers for kind in ("att", "gain")):
                    if (decibels := given.get(f"{wired.cluster}.{wired.port.slot}.{name}")) is not None:
                        channel.settings[name] = int(decibels) if decibels.is_integer() else decibels

    def _align(self) -> None:
        """A correction delays its port, and a latency plays its channel early."""
        delays: dict[str, float] = {}
        for channel, _, entry in self._option("latency_corrections"):
            _settle(delays, channel.name, entry.peek_number(), entry)
        latest = max((delays.get(channel.name, 0.0) for channel in self.channels.values()), default=0.0)
        for channel in self.channels.values():
            channel.latency = latest - delays.get(channel.name, 0.0) or None


def _pairs(edge: Entry) -> Iterator[tuple[str, str]]:
    ends = [
        [each.data for each in end.elements()] if isinstance(end.data, list) else [end.data] for end in edge.elements()
    ]
    if len(ends) != 2 or not all(isinstance(node, str) for end in ends for node in end):
        edge.refuse("should be a pair of ports")
    for first in ends[0]:
        for second in ends[1]:
            yield from ((str(first), str(second)), (str(second), str(first)))


def _oscillator(connector: Connector) -> str:
    """An input shares the LO of the output with its number."""
    return f"{connector.cluster}.{connector.port.slot}.{connector.port.numbers}" if connector.is_mixed else ""


def _settle(values: dict[str, Any], key: str, value: float | None, entry: Entry) -> bool:
    """Keep the first value for a key, and list an entry that gives another. Tell whether this one holds."""
    if value is None:
        return False
    if values.setdefault(key, value) != value:
        entry.leave_out(f"an earlier entry gives {values[key]:.12g} to the same connector or channel")
        return False
    entry.use()
    return True
