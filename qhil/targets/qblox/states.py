"""How a Cluster holds each state of the bench, with no program running.

A level is held by the module's own `outN_offset`. A tone is held by a stopped sequencer's static offset, which its NCO
goes on modulating, and a marker by a stopped sequencer's override.
"""

from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass, field, replace
from fractions import Fraction
from functools import cache

from qhil.model.bench_state import Held, IdleTone, Output
from qhil.model.quantities.units import DECIBEL, FREQUENCY, Dimension, format_quantity
from qhil.model.quantities.values import Box, Exact
from qhil.model.scan import Scan
from qhil.model.wiring import Channel, Cluster
from qhil.support.errors import InputError
from qhil.targets.outputs import outputs_of
from qhil.targets.qblox import hardware
from qhil.targets.qblox.hardware import ModulePort, ModuleType, Range, Setting, Settings
from qhil.targets.qblox.home_sequencers import home_sequencers
from qhil.targets.qblox.words import nearest_setting

_Homes = Mapping[str, tuple[int, int]]


@dataclass(frozen=True)
class HoldingSequencer:
    """A holding sequencer is stopped, and plays a channel's idle tone or keeps its marker high."""

    channel: str
    index: int
    settings: Settings
    external_lo_hz: float = 0.0


@dataclass(frozen=True)
class PortState:
    """This is what stands on one port while no pulse plays."""

    module_settings: Settings = field(default_factory=dict)
    holders: tuple[HoldingSequencer, ...] = ()
    as_found: bool = False
    """If this is true, `outN_offset` adds to the level that the driver found on connecting."""


@dataclass(frozen=True)
class PortStates:
    """A port that is not driven is taken to be idle already, and the driver does not touch it."""

    port: str
    """The port is named within its Cluster, as in `2.out0`."""
    is_driven: bool
    idle: PortState
    standing: PortState
    in_batch: PortState
    slew_volts_per_s: float | None = None

    @property
    def connector(self) -> ModulePort:
        connector = hardware.parse_port(self.port)
        assert connector is not None
        return connector

    @property
    def offset_setting(self) -> str | None:
        """A port that holds no level has no such setting. The offsets of an I/Q pair trim a mixer."""
        name = f"out{self.connector.numbers[0]}_offset"
        return name if name in self.in_batch.module_settings else None


def port_states(scan: Scan, cluster: Cluster, box: Box | None = None) -> tuple[PortStates, ...]:
    """List the states of each output of the bench. Raise `InputError` for one that the Cluster cannot hold.

    Given the points of a batch, a stepped bias stands at their value.
    """
    homes = cache(lambda: home_sequencers(scan.wiring, cluster))
    return tuple(_Port(scan, cluster, output, homes).states(box) for output in outputs_of(scan, cluster))


def tone_offset_hz(channel: Channel, lo_hz: Exact) -> Fraction:
    """Return the NCO frequency of a channel's idle tone."""
    nco_hz = Fraction(channel.frequency_hz or 0) - lo_hz
    if abs(nco_hz) > hardware.NCO_RANGE_HZ:
        cause = f"the idle tone of '{channel.name}' is {float(nco_hz) / 1e6:g} MHz from its LO; the NCO reaches 500 MHz"
        raise InputError(cause, "Move its `lo` nearer to its `frequency`.", channel.location)
    return nco_hz


def marker_port(cluster: Cluster, channel: Channel) -> ModulePort:
    """Raise `InputError` unless the channel's output is a marker that reaches the front panel."""
    assert channel.output is not None
    port = hardware.parse_port(channel.output.name)
    kinds = {slot: hardware.MODULE_TYPES[name] for slot, name in cluster.modules.items()}
    markers = [each for slot, kind in kinds.items() for each in hardware.connectors(kind, slot, "marker")]
    if port is not None and port in markers:
        return port
    is_switch = port is not None and port.slot in kinds and port.numbers[0] in kinds[port.slot].reserved_bits
    near = [each for each in markers if port is not None and each.slot == port.slot] or markers
    raise InputError(
        f"'{channel.output}' is {'the bit of an RF switch' if is_switch else f'not a marker of {cluster.name!r}'}",
        f"Use one of {', '.join(f'{cluster.name}.{each}' for each in near)}.",
        channel.location,
    )


class _Port:
    def __init__(self, scan: Scan, cluster: Cluster, output: Output, homes: Callable[[], _Homes]) -> None:
        """Only a port that holds a tone or a marker needs the `homes`."""
        self._channels = scan.wiring.channels
        self._output = output
        self._homes = homes
        is_marker = output.connector.kind == "digital"
        port = marker_port(cluster, output.channels[0]) if is_marker else hardware.parse_port(output.port.name)
        assert port is not None
        self._port = port
        self._kind = hardware.MODULE_TYPES[cluster.modules[port.slot]]

    def states(self, box: Box | None) -> PortStates:
        output, volts = self._output, self._kind.full_scale_volts or 0.0
        slew = None if output.slew_per_s is None else float(output.slew_per_s) * volts
        # A kept port gets back the very level that it was found at.
        idle = Held(tones=output.idle.tones, as_found=True) if output.idle.as_found else output.idle
        standing, in_batch = output.standing, output.in_batch
        if output.is_stepped and box is not None:
            level = Fraction(output.offset.within(box).constant)
            standing, in_batch = replace(standing, level=level), replace(in_batch, level=level)
        rests = self._rest(idle), self._rest(standing), self._rest(in_batch, bool(output.named))
        return PortStates(str(self._port), output.is_driven, *rests, slew)

    def _rest(self, held: Held, is_played: bool = False) -> PortState:
        output, kind, number = self._output, self._kind, self._port.numbers[0]
        if output.connector.kind == "digital":
            if is_played or bool(held.level) == output.inverted:
                return PortState()
            name = output.channels[0].name
            return PortState({}, (HoldingSequencer(name, self._home(name), hardware.marker_settings(1 << number)),))
        settings: dict[str, Setting] = {}
        if output.connector.kind == "level":
            settings[f"out{number}_offset"] = float(held.level) * (kind.full_scale_volts or 0.0)
        elif held.level:
            self._refuse_level()
        for tone in held.tones:
            self._tune(settings, self._channels[tone.channel])
        if output.attenuation_db is not None and kind.attenuation_range_db and (held.tones or not is_played):
            channel = next(each for each in output.channels if each.attenuation_db is not None)
            decibels = nearest_setting(output.attenuation_db, kind.attenuation_range_db)
            _check_setting(channel, "an attenuation", Fraction(decibels), kind.attenuation_range_db, DECIBEL)
            settings[f"out{number}_att"] = decibels
        return PortState(
            settings, tuple(map(self._holder, held.tones)), held.as_found and output.connector.kind == "level"
        )

    def _refuse_level(self) -> None:
        channel = next(each for each in self._output.channels if each.idle == "enabled" and each.frequency_hz is None)
        raise InputError(
            f"'{channel.name}' has `idle: enabled`, and its port can hold a tone but no level",
            "Give it a `frequency` and no `offset`.",
            channel.location,
        )

    def _home(self, name: str) -> int:
        if name not in self._homes():
            raise InputError(
                f"no sequencer is left to hold the idle state of '{name}'",
                "List it before the other channels of its module, or move a channel to another module. "
                "Markers get the sequencers that the other outputs leave.",
                self._channels[name].location,
            )
        return self._homes()[name][1]

    def _holder(self, tone: IdleTone) -> HoldingSequencer:
        channel, kind = self._channels[tone.channel], self._kind
        lo_hz = _lo_hz(channel, kind)
        settings: dict[str, Setting] = {"nco_freq": float(tone_offset_hz(channel, lo_hz))}
        settings |= {"offset_awg_path0": float(tone.amplitude), **hardware.route_settings(kind, self._port)}
        if not kind.always_modulates:
            settings["mod_en_awg"] = True
        return HoldingSequencer(channel.name, self._home(channel.name), settings, 0.0 if kind.is_rf else float(lo_hz))

    def _tune(self, settings: dict[str, Setting], channel: Channel) -> None:
        kind = self._kind
        if kind.lo_range_hz is None:
            return
        lo, lo_hz = kind.lo_names[self._port.numbers[0]], _lo_hz(channel, kind)
        _check_setting(channel, "an LO", lo_hz, kind.lo_range_hz, FREQUENCY)
        if settings.setdefault(f"{lo}_freq", int(lo_hz)) != lo_hz:
            cause = f"the idle tones on the port of '{channel.name}' share an LO, and need it at two frequencies"
            raise InputError(cause, "Give their channels the same `lo`.", channel.location)
        if kind.lo_has_enable:
            settings[f"{lo}_en"] = True


def _lo_hz(channel: Channel, kind: ModuleType) -> Exact:
    if channel.lo_hz is None:
        return 0
    return (channel.lo_hz.rounded() if kind.is_rf else channel.lo_hz).constant


def _check_setting(channel: Channel, what: str, value: Exact, allowed: Range, dimension: Dimension) -> None:
    """An experiment may override the bench's value or leave the channel out, so the compiler need not have seen it."""
    if value % allowed.step or not allowed.lowest <= value <= allowed.highest:
        given, lowest, highest, step = (format_quantity(each, dimension) for each in (value, *astuple(allowed)))
        cause = f"the idle state of '{channel.name}' needs {what} of {given}"
        raise InputError(cause, f"The module takes {lowest} to {highest}, in steps of {step}.", channel.location)
