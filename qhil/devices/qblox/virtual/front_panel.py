"""The Cluster's ports as sources of one endless trace, and the routes that the settings make to them."""

import cmath
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import EVENT, MARK, Events, Source
from qhil.devices.qblox.simulator.markers import steady_rows
from qhil.devices.qblox.virtual.faults import Kind, RefusalError, unmodelled
from qhil.devices.qblox.virtual.memories import WavePool
from qhil.devices.qblox.virtual.modules import ChannelMap, Module, Sequencer
from qhil.devices.qblox.virtual.settings import filter_delay_ns
from qhil.devices.qblox.virtual.signal_paths import (
    GENERATOR,
    LINE,
    MODULE,
    MOST_ROWS,
    REPEAT_TAG,
    ROUTE,
    Part,
    to_ports,
    to_sequencers,
)
from qhil.model.wiring import Channel, Cluster, Wiring
from qhil.targets.qblox.hardware import Direction, ModulePort, connectors

_LEAST_LOOP_NS = 16_384
"""A continuous waveform is laid end to end for this long, so that it takes few rows."""
_MOST_LOOP_NS = 2**15


@dataclass(frozen=True)
class PanelPort:
    """This is a port of the front panel, with what the bench says of it."""

    connector: ModulePort
    name: str
    channels: tuple[Channel, ...]

    @property
    def lo_hz(self) -> int:
        return next((round(each.lo_hz.constant) for each in self.channels if each.lo_hz is not None), 0)

    @property
    def flight_ns(self) -> int:
        return self.channels[0].time_of_flight_ns if self.channels else 0

    def label(self, part: str) -> str:
        """A VCD's scope has this name."""
        return f"{self.channels[0].name if len(self.channels) == 1 else self.name}{part}"


@dataclass(frozen=True)
class InputPath:
    """The signal at an input comes to the ADC mixed down by the LO, which is `shift_hz` from the bench's."""

    port: PanelPort
    shift_hz: int
    gain: float


class FrontPanel:
    """The first sources are the routes, in order. The modules' offsets, markers and scopes follow."""

    def __init__(
        self,
        wiring: Wiring,
        cluster: Cluster,
        modules: Sequence[Module],
        pool: WavePool,
        cut_off: Mapping[str, Sequence[str]],
    ) -> None:
        """`cut_off` maps an input to the outputs of other instruments on which its signal depends."""
        self._pool, self._cut_off = pool, cut_off
        self._channels: dict[str, list[Channel]] = {}
        for channel in wiring.channels.values():
            for port in filter(None, (channel.output, channel.input)):
                self._channels.setdefault(str(port), []).append(channel)
        self._instrument = cluster.name
        self.sources: list[Source] = []
        self._ports: list[PanelPort | None] = []
        self.generators = np.zeros(sum(len(module.sequencers) for module in modules), GENERATOR)
        self.modules = np.zeros(len(modules), MODULE)
        self.modules["overflow_dac"] = -1
        owners = [number for module in modules for each in module.sequencers for number in self._add_routes(each)]
        self._routes = np.zeros(len(owners), ROUTE)
        self._routes["sequencer"] = owners
        self._offsets = {module.slot: self._add_offsets(module) for module in modules}
        self._levels: dict[int, float] = {}
        self._lines = np.array([line for module in modules for line in self._add_lines(module)], LINE)
        ends = np.cumsum([len(module.kind.marker_bits) for module in modules], dtype=np.int64)
        self.modules["first_line"], self.modules["end_line"] = np.append(0, ends)[:-1], ends
        self.scope_sources = {
            port: self._add(_input_source(module, port, ".scope")) for module in modules for port in self.inputs(module)
        }
        self._latest = steady_rows(0, np.zeros(len(self.generators), np.int64), np.zeros(1, np.int64))
        self._heard = self._latest.copy()
        self._out = np.empty(0, EVENT)

    def ports(self, module: Module, direction: Direction) -> list[PanelPort]:
        """List the ports that the bench names, and every other that shares no pin with those."""
        found = connectors(module.kind, module.slot, direction)
        ports = [PanelPort(p, name := f"{self._instrument}.{p}", tuple(self._channels.get(name, ()))) for p in found]
        taken = {number for port in ports if port.channels for number in port.connector.numbers}
        return [
            each
            for each in ports
            if each.channels or (len(each.connector.numbers) == 1 and each.connector.numbers[0] not in taken)
        ]

    def inputs(self, module: Module) -> list[PanelPort]:
        return [port for port in self.ports(module, "in") if port.channels]

    def input_path(self, module: Module, port: PanelPort) -> InputPath:
        """An input whose LO is off has no gain. The two pins of a pair have their mean."""
        numbers, values = port.connector.numbers, module.values
        gains = [10 ** ((values.get(f"in{n}_gain", 0) - values.get(f"in{n}_att", 0)) / 20) for n in numbers]
        lo_hz = module.lo_hz("in", numbers[0]) if module.kind.is_rf else port.lo_hz
        return InputPath(port, lo_hz - port.lo_hz, sum(gains) / len(gains) if lo_hz or not module.kind.is_rf else 0.0)

    def input_sources(self, sequencer: Sequencer) -> dict[int, int]:
        """Map each source at which a sequencer's windows open to the shift of its LO."""
        generator = self.generators[sequencer.number]
        return {n: int(self._routes["shift_hz"][n]) for n in range(generator["first_input"], generator["end"])}

    def route(self, sequencer: Sequencer, time_ns: int) -> None:
        """Follow a sequencer's settings from this time on."""
        generator, module, awg = self.generators[sequencer.number], sequencer.module, sequencer.awg
        outputs = slice(generator["first_output"], generator["first_input"])
        generator["override"] = awg["marker_ovr"]["val"] if awg["marker_ovr"]["en"] else -1
        generator["modulates"], generator["real_mode"] = awg["mixer"]["en"], awg.get("real_mode_en", False)
        generator["dacs_i"], generator["dacs_q"] = (sum(1 << dac for dac in path) for path in sequencer.outputs)
        delay_ns = module.kind.delay_compensation_ns + awg["nco"]["delay_comp"]
        generator["compensated_ns"] = delay_ns * awg["nco"]["delay_comp_en"]
        self._set_loop(sequencer, time_ns)
        for source in range(outputs.start, outputs.stop):
            self._route_output(sequencer, source, is_second=self._ports[source] is self._ports[source - 1])
        for source in range(outputs.stop, generator["end"] - 1):
            self._route_input(sequencer, source)
        if sequencer.can_acquire:
            is_unwired = not self._routes["part"][outputs.stop : generator["end"] - 1].any()
            self._routes["part"][generator["end"] - 1] = Part.WHOLE * is_unwired

    def follow_module(self, module: Module, time_ns: int) -> Events:
        """Follow a module's markers' settings, and return the rows of its offsets that have changed."""
        record = self.modules[module.number]
        for number, line in enumerate(self._lines[record["first_line"] : record["end_line"]]):
            line["inverted"] = module.values.get(f"marker{number}_inv_en", 0)
            line["delay_ns"] = filter_delay_ns(module.filters[f"out{line['bit']}"]["markers"])
        rows = [np.empty(0, EVENT)]
        for number, source in self._offsets[module.slot].items():
            level = module.values[f"out{number}_offset"] / (module.kind.full_scale_volts or 1)
            if level != self._levels.get(source, 0):
                self._levels[source] = level
                rows.append(steady_rows(source, np.array([time_ns]), np.array([level])))
        return np.concatenate(rows)

    def levels(self, module: Module) -> list[str]:
        """List the offsets that hold a level on a port. Those of an I/Q pair trim a mixer instead."""
        return [f"out{number}_offset" for number in self._offsets[module.slot]]

    def refusals(self, sequencer: Sequencer, acquires: bool) -> Iterator[RefusalError]:
        """Yield the connections of a sequencer that the trace cannot show."""
        module, awg = sequencer.module, sequencer.awg
        for port in self.ports(module, "out") if awg.get("real_mode_en") and awg["mixer"]["en"] else ():
            if len(port.connector.numbers) > 1 and set(port.connector.numbers) & set(sequencer.outputs[0]):
                yield unmodelled(f"real mode on the I/Q pair {port.name}", "Name its two outputs singly in the bench.")
        for port in self.inputs(module) if acquires else ():
            pins = _pins(module, port)
            if not set(pins) & {*sequencer.inputs[0], *sequencer.inputs[1]}:
                continue
            if lost := self._cut_off.get(port.name):
                cause = f"it reads {port.name}, which depends on what another instrument plays: {', '.join(lost)}"
                remedy = "Move that to this Cluster in the bench. If the test does not need it, allow `cut_off`."
                yield RefusalError(Kind.CUT_OFF, cause, remedy)
            if len(pins) > 1 and not _is_straight(sequencer.inputs, pins):
                remedy = "Connect I to its first pin and Q to its second, or name its pins singly in the bench."
                yield unmodelled(f"an acquisition that takes the I/Q pair {port.name} crossed, or in part", remedy)

    def repeats(self, from_ns: int, until_ns: int) -> Iterator[Events]:
        """Yield the rows at which continuous waveforms begin again."""
        for number in np.flatnonzero(self.generators["loop_ns"]).tolist():
            start_ns, loop_ns = self.generators[["loop_start_ns", "loop_ns"]][number].tolist()
            times_ns = np.arange(from_ns + (start_ns - from_ns) % loop_ns, until_ns, loop_ns)
            rows = steady_rows(number, times_ns, np.zeros(1, np.int64))
            rows["kind"], rows["tag"] = MARK, REPEAT_TAG
            yield rows

    def to_ports(self, rows: Events, until_ns: int) -> Events:
        """The next call overwrites the rows that this returns."""
        if len(self._out) < MOST_ROWS * len(rows):
            self._out = np.empty(2 * MOST_ROWS * len(rows), EVENT)
        tables = self.generators, self._latest, self._heard, self._routes, self._lines, self.modules
        waves = self._pool.waves
        return self._out[: to_ports(rows, until_ns, *tables, waves.samples, waves.starts, self._pool.peaks, self._out)]

    def to_sequencers(self, rows: Events, heard: NDArray[np.complex128], count: int) -> NDArray[np.complex128]:
        readings = np.zeros(count, np.complex128)
        to_sequencers(rows, heard, self._routes, self.generators, readings)
        return readings

    def _add(self, source: Source) -> int:
        self.sources.append(source)
        return len(self.sources) - 1

    def _add_routes(self, sequencer: Sequencer) -> list[int]:
        """A baseband port takes two routes, as it can carry two tones of a sequencer. The last input is no port."""
        module, generator, first = sequencer.module, self.generators[sequencer.number], len(self.sources)
        kind, name = module.kind, f".sequencer{sequencer.index}"
        record = self.modules[module.number]
        record["first_sequencer"], record["end_sequencer"] = module.sequencers[0].number, sequencer.number + 1
        generator["module"], generator["first_output"] = module.number, first
        step_db = float(kind.attenuation_range_db.step) if kind.attenuation_range_db else 0.0
        for port in self.ports(module, "out"):
            tone = Source(None, port.name, lo_hz=port.lo_hz, frequency_step_hz=0.25, attenuation_step_db=step_db)
            for part in (name,) if kind.is_rf else (name, f"{name}_second"):
                if kind.reaches(sequencer.index, port.connector.numbers[0]):
                    self._add(replace(tone, channel=port.label(part), amplitude_step=2**-15, phase_step_turns=1e-9))
                    self._ports.append(port)
        generator["first_input"] = len(self.sources)
        for port in self.inputs(module) if sequencer.can_acquire else ():
            self._add(_input_source(module, port, f"{name}_in"))
            self._ports.append(port)
        if sequencer.can_acquire:
            self._add(Source(None, input=f"{self._instrument}.{module.slot}{name}_unwired"))
            self._ports.append(None)
        generator["end"] = len(self.sources)
        return [sequencer.number] * (len(self.sources) - first)

    def _add_offsets(self, module: Module) -> dict[int, int]:
        ports = [
            port for port in self.ports(module, "out") if len(port.connector.numbers) == 1 and not module.kind.is_rf
        ]
        return {
            each.connector.numbers[0]: self._add(Source(each.label(".offset"), each.name, amplitude_step=2**-15))
            for each in ports
        }

    def _add_lines(self, module: Module) -> Iterator[tuple[int, ...]]:
        """A line's level is unknown at first, so that it begins with a row."""
        for port in self.ports(module, "marker"):
            yield self._add(Source(port.label(""), port.name)), port.connector.numbers[0], 0, 0, -1, 0

    def _route_output(self, sequencer: Sequencer, source: int, is_second: bool) -> None:
        module, port, route = sequencer.module, self._ports[source], self._routes[source]
        assert port is not None
        number, pins = port.connector.numbers[0], _pins(module, port)
        part, factor = _parts(sequencer, pins)[is_second]
        route["attenuation_db"] = module.values.get(f"out{number}_att", math.nan)
        route["switch_mask"] = 1 << module.kind.switch_bits[number] if module.kind.switch_bits else 0
        route["delay_ns"] = filter_delay_ns(module.filters[f"out{pins[0]}"])
        lo_hz = module.lo_hz("out", number) if module.kind.is_rf else port.lo_hz
        is_on = factor != 0 and (lo_hz or not module.kind.is_rf)
        route["part"], route["shift_hz"] = part if is_on else Part.NOTHING, lo_hz - port.lo_hz
        route["gain"], route["turns"] = abs(factor), cmath.phase(factor) / math.tau

    def _route_input(self, sequencer: Sequencer, source: int) -> None:
        port, route = self._ports[source], self._routes[source]
        assert port is not None
        path, pins = self.input_path(sequencer.module, port), _pins(sequencer.module, port)
        factor = complex(*(pins[0] in each for each in sequencer.inputs))
        part = Part.WHOLE
        if len(pins) > 1:
            factor = _is_straight(sequencer.inputs, pins)
        elif not sequencer.acq["demod"]["en"] and factor != 1 + 1j:  # One pin carries a real signal.
            part = Part.PATH_I if factor.real else Part.PATH_Q
        route["part"], route["shift_hz"], route["delay_ns"] = part * bool(factor), path.shift_hz, port.flight_ns
        route["gain"], route["turns"] = path.gain * abs(factor), cmath.phase(factor) / math.tau

    def _set_loop(self, sequencer: Sequencer, time_ns: int) -> None:
        generator, waves = self.generators[sequencer.number], continuous_waves(sequencer)
        if not generator["continuous"]:
            generator["loop_start_ns"] = time_ns if waves else 0
        shaped = {path: wave for path, wave in waves.items() if len(wave) and np.ptp(wave)}
        period_ns = min(math.lcm(*map(len, shaped.values())), _MOST_LOOP_NS)
        loop_ns = period_ns * -(-_LEAST_LOOP_NS // period_ns) if shaped else 0
        generator["continuous"], generator["loop_ns"] = bool(waves), loop_ns
        generator["flat"] = sum(1j**path * wave[:1].sum() for path, wave in waves.items() if path not in shaped)
        for path, field in enumerate(("loop_i", "loop_q")):
            generator[field] = self._pool.number_of(np.resize(shaped[path], loop_ns)) if path in shaped else -1


def continuous_waves(sequencer: Sequencer) -> Mapping[int, NDArray[np.float64]]:
    """Map each path that is in continuous mode to its waveform, which is empty if it has not been uploaded."""
    mode = sequencer.awg["cont_mode"]
    if not any(mode["en_path"]):
        return {}
    waves = {entry.index: entry.data for entry in sequencer.waveforms.entries.values()}
    return {path: waves.get(mode["wave_idx_path"][path], np.zeros(0)) for path in (0, 1) if mode["en_path"][path]}


def loop_refusal(sequencer: Sequencer) -> RefusalError | None:
    if math.lcm(*(len(wave) or 1 for wave in continuous_waves(sequencer).values())) <= _MOST_LOOP_NS:
        return None
    what = f"two continuous waveforms that take over {_MOST_LOOP_NS:,} ns to repeat together"
    return unmodelled(what, "Give both the same length.")


def _input_source(module: Module, port: PanelPort, part: str) -> Source:
    return Source(port.label(part), input=port.name, lo_hz=port.lo_hz, reads="iq", reads_q=len(_pins(module, port)) > 1)


def _pins(module: Module, port: PanelPort) -> tuple[int, ...]:
    """Return the numbers of the converters behind a port."""
    first = port.connector.numbers[0]
    return (2 * first, 2 * first + 1) if module.kind.is_rf else port.connector.numbers


def _is_straight(paths: ChannelMap, pins: tuple[int, ...]) -> bool:
    return paths == [[pin] for pin in pins]


def _parts(sequencer: Sequencer, pins: tuple[int, ...]) -> tuple[tuple[Part, complex], tuple[Part, complex]]:
    """Return what each of a port's two routes carries, and its factor.

    A tone on one pin stays complex in the trace, and the pin has its real part.
    """
    on_i, on_q = (sum(1j**place for place, pin in enumerate(pins) if pin in path) for path in sequencer.outputs)
    if len(pins) > 1:
        return (Part.WHOLE, (on_i - 1j * on_q) / 2), (Part.CONJUGATE, (on_i + 1j * on_q) / 2)
    if not sequencer.awg["mixer"]["en"]:
        return ((Part.PATH_I, 1) if on_i else (Part.PATH_Q, on_q)), (Part.NOTHING, 0)
    if sequencer.awg.get("real_mode_en"):
        return (Part.PATH_I, on_i), (Part.PATH_Q, on_i)
    return (Part.WHOLE, on_i - 1j * on_q), (Part.NOTHING, 0)
