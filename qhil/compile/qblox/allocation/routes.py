"""Where each channel is wired to on a Cluster, and whether that module can do what the experiment asks."""

from __future__ import annotations

import bisect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

from qhil.compile.qblox.allocation.waiting import check_waits, is_trigger_input
from qhil.model import steps
from qhil.model.bench_state import Held, Output, bias_of
from qhil.model.quantities.units import DECIBEL, FREQUENCY, NUMBER, Dimension, format_ns, format_quantity
from qhil.model.quantities.values import ZERO, Exact, Value, pointwise
from qhil.model.resolve.shot.checks import needs_frequency
from qhil.model.scan import Scan
from qhil.model.wiring import Channel, Cluster, Port
from qhil.support.errors import InputError, Location, suggest
from qhil.targets.outputs import outputs_of
from qhil.targets.qblox import hardware
from qhil.targets.qblox.hardware import ModulePort, ModuleType
from qhil.targets.qblox.states import marker_port


@dataclass(frozen=True)
class WiredPort:
    kind: ModuleType
    connector: ModulePort

    @property
    def slot(self) -> int:
        return self.connector.slot

    @property
    def number(self) -> int:
        return self.connector.numbers[0]


@dataclass(frozen=True)
class Route:
    channel: Channel
    output: WiredPort | None
    input: WiredPort | None
    modulated: bool
    """This says whether its pulses have a frequency."""
    lo_hz: Value
    offset: Value
    """Its sequencer adds this to the bias that the module holds."""
    slew_per_s: Fraction | None = None
    standing: Held = Held()  # noqa: RUF009
    """Its sequencer would add this to give the channel's state between batches."""
    between: Held | None = None
    """This is `standing` again, where the sequencer must play that between shots."""
    has_ramps: bool = False

    @property
    def marker(self) -> int | None:
        return self.output.number if self.output and self.output.connector.direction == "marker" else None


def find_routes(scan: Scan, cluster: Cluster) -> Mapping[str, Route]:
    """Return the routes of the channels of the scan that are on this Cluster, checked at every point."""
    pulses: dict[str, list[steps.Pulse]] = {
        name: [] for name, channel in scan.channels.items() if channel.instrument == cluster.name
    }
    check_waits(scan, cluster)
    measures, ramps = [], []
    for step in scan.distinct_steps:
        if isinstance(step, steps.Pulse) and step.channel in pulses:
            pulses[step.channel].append(step)
        elif isinstance(step, steps.Measure) and step.pulse.channel in pulses:
            measures.append(step)
        elif isinstance(step, steps.Ramp) and step.channel in pulses:
            ramps.append(step)
        elif isinstance(step, steps.Count | steps.Sample) and step.channel in pulses:
            raise InputError(
                f"'{type(step).__name__.lower()}' is not supported on '{step.channel}', which is on a Qblox Cluster",
                "Use 'measure' there, or an input of an ARTIQ core device.",
                step.location,
            )
    pulses = {name: each for name, each in pulses.items() if not is_trigger_input(scan.channels[name])}
    outputs = outputs_of(scan, cluster)
    shared = {channel.name: output for output in outputs for channel in output.named}
    for ramp in ramps:
        if ramp.channel in shared and shared[ramp.channel].connector.kind == "digital":
            cause = f"'{ramp.channel}' is a marker, which cannot `ramp`"
            raise InputError(cause, "Use a `pulse`, or an analog output.", ramp.location)
    routes = {name: _route(scan, cluster, scan.channels[name], shared.get(name), each) for name, each in pulses.items()}
    routes |= {ramp.channel: replace(routes[ramp.channel], has_ramps=True) for ramp in ramps}
    for output in outputs:
        _check_sharing(output, [routes[channel.name] for channel in output.named])
    for measure in measures:
        _check_measure(scan, routes[measure.pulse.channel], measure)
    return routes


def _route(scan: Scan, cluster: Cluster, channel: Channel, shared: Output | None, pulses: list[steps.Pulse]) -> Route:
    if shared is not None and shared.connector.kind == "digital":
        return _marker_route(scan, cluster, channel, shared, pulses)
    output = _wired_port(cluster, channel.output, "out", channel.location)
    source = _wired_port(cluster, channel.input, "in", channel.location)
    wired = scan.wiring.channels[channel.name]
    standing = shared.standing_of(wired) + Held(-bias_of(wired)) if shared else Held()
    between = standing if scan.idle_between_shots and (standing.level or standing.tones) else None
    modulated = any(pulse.frequency_hz is not None for pulse in pulses) or bool(between and between.tones)
    for wired_port in filter(None, (output, source)):
        _check_lo(scan, channel, wired_port, needed=bool(pulses))
    _check_attenuation(scan, channel, output)
    offset = (channel.offset or ZERO) - bias_of(wired)
    _check_offset(channel, offset, output, modulated)
    is_stepped = shared is not None and shared.is_stepped
    _check_idle_tones(scan, channel, source)
    is_rf = any(wired_port and wired_port.kind.is_rf for wired_port in (output, source))
    lo_hz = ZERO if channel.lo_hz is None else channel.lo_hz.rounded() if is_rf else channel.lo_hz
    slew_per_s = shared.slew_per_s if shared else None
    route = Route(
        channel, output, source, modulated, lo_hz, ZERO if is_stepped else offset, slew_per_s, standing, between
    )
    for pulse in {(pulse.frequency_hz, _outline(pulse)): pulse for pulse in reversed(pulses)}.values():
        _check_pulse(scan, route, pulse)
    if between is not None:
        _check_between(scan, route, wired, pulses)
    if bias_of(wired):
        _check_reach(scan, route, wired, pulses)
    return route


def _outline(pulse: steps.Pulse) -> object:
    """Return what a pulse's bounds depend on. That includes its duration only where its shape states none."""
    return pulse.envelope if pulse.envelope.stated_bounds else (pulse.envelope, pulse.duration_ns)


def _marker_route(scan: Scan, cluster: Cluster, channel: Channel, shared: Output, pulses: list[steps.Pulse]) -> Route:
    port = marker_port(cluster, channel)
    for key, value in (("lo", channel.lo_hz), ("attenuation", channel.attenuation_db), ("offset", channel.offset)):
        if value is not None and (key != "offset" or value != ZERO):
            raise InputError(f"'{channel.name}' is a marker, which has no `{key}`", "Remove it.", channel.location)
    for pulse in pulses:
        is_switched = pulse.amplitude.is_whole and 0 <= pulse.amplitude.minimum <= pulse.amplitude.maximum <= 1
        if pulse.frequency_hz is not None or not pulse.envelope.is_square or not is_switched:
            cause = f"'{channel.name}' is a marker, which is only on or off"
            raise InputError(
                cause, "Give the pulse no `frequency` or `shape`, and no `amplitude` but 0 or 1.", pulse.location
            )
    between = shared.standing if scan.idle_between_shots and shared.standing.level else None
    wired_port = WiredPort(hardware.MODULE_TYPES[cluster.modules[port.slot]], port)
    return Route(channel, wired_port, None, False, ZERO, ZERO, None, shared.standing, between)


def _check_sharing(output: Output, routes: list[Route]) -> None:
    moving = [route.channel for route in routes if route.offset != ZERO]
    if output.connector.kind == "digital" and len(routes) > 1:
        first, second = output.named[:2]
        cause = f"'{first.name}' and '{second.name}' are one marker"
        raise InputError(cause, "Use only one of its names in an experiment.", second.location)
    if output.slew_per_s is not None and len(moving) > 1:
        cause = f"'{moving[0].name}' and '{moving[1].name}' both move the level of a port that has a `slew`"
        raise InputError(cause, "Under the experiment's `channels`, give the whole change to one.", moving[1].location)


def _check_between(scan: Scan, route: Route, wired: Channel, pulses: list[steps.Pulse]) -> None:
    channel = route.channel
    for tone in route.standing.tones:
        _check_frequency(scan, route, Value(tone.frequency_hz), channel.location)
        if channel.attenuation_db != wired.attenuation_db:
            raise InputError(
                f"the idle tone of '{channel.name}' would play between shots at this experiment's attenuation",
                "Remove `between_shots: idle`, or leave the attenuation as the bench has it.",
                channel.location,
            )
    if route.modulated and not route.standing.tones:
        cause = f"'{channel.name}' plays tones, so its sequencer cannot hold a level between shots"
        raise InputError(cause, "Play the tones on a second channel of the same port.", pulses[0].location)


def _check_reach(scan: Scan, route: Route, wired: Channel, pulses: list[steps.Pulse]) -> None:
    """The module holds the bias, and the sequencer can add no more than full scale to it."""
    levels = [(route.offset, route.channel.location)]
    for pulse in {(pulse.amplitude, _outline(pulse)): pulse for pulse in reversed(pulses)}.values():
        bounds = pulse.envelope.bounds(pulse.duration_ns)
        extremes = Fraction(repr(bounds.least)), Fraction(repr(bounds.most))
        levels += [(route.offset + pulse.amplitude * extreme, pulse.location) for extreme in extremes]
    for level, location in levels:
        if (point := _first_outside(scan, level, -1, 1)) is not None:
            raise InputError(
                f"'{wired.name}' would be {abs(float(level.at(point))):g} from its bias of {float(bias_of(wired)):g}"
                f"{scan.describe_point(point)}; a sequencer reaches 1 to either side",
                f"Stay within 1 of the bias, or move the bench's `offset` nearer to 0 ({wired.location}).",
                location,
            )


def _wired_port(
    cluster: Cluster, port: Port | None, direction: Literal["out", "in"], location: Location
) -> WiredPort | None:
    if port is None:
        return None
    kinds = {slot: hardware.MODULE_TYPES[kind] for slot, kind in cluster.modules.items()}
    named = hardware.parse_port(port.name)
    if named and named.slot in kinds and named in hardware.connectors(kinds[named.slot], named.slot, direction):
        return WiredPort(kinds[named.slot], named)
    known = (each for slot, kind in kinds.items() for each in hardware.connectors(kind, slot, direction))
    modules = ", ".join(f"a {kind} in slot {slot}" for slot, kind in cluster.modules.items())
    cause = f"'{port}' is not an {direction}put of '{cluster.name}', which has {modules or 'no modules'}"
    raise InputError(cause, suggest(str(port), (f"{cluster.name}.{each}" for each in known)), location)


def _check_lo(scan: Scan, channel: Channel, wired_port: WiredPort, needed: bool) -> None:
    allowed, lo_hz, name = wired_port.kind.lo_range_hz, channel.lo_hz, channel.name
    if lo_hz is None:
        if allowed and needed:
            remedy = "Give the channel an 'lo' within 500 MHz of its frequencies."
            raise InputError(f"'{name}' is on a {wired_port.kind.name} and has no 'lo'", remedy, channel.location)
    elif allowed is None:
        if not lo_hz.is_constant:
            module = wired_port.kind.name
            cause = f"the LO of '{name}' is swept, but a {module} has none, and qhil cannot set an external one"
            raise InputError(cause, "Sweep the frequency instead.", channel.location)
    else:
        what = f"the LO of '{name}'"
        _check_range(scan, lo_hz, allowed.lowest, allowed.highest, FREQUENCY, what, channel.location)
        if allowed.step > 1 and not (lo_hz * Fraction(1, allowed.step)).is_whole:
            off_grid = pointwise(lambda hz: hz % allowed.step, lo_hz)
            point = _first_outside(scan, off_grid, 0, 0) or ()
            raise InputError(
                f"{what} is {format_quantity(lo_hz.at(point), FREQUENCY)}{scan.describe_point(point)}",
                f"A {wired_port.kind.name} takes multiples of {format_quantity(allowed.step, FREQUENCY)}.",
                channel.location,
            )


def _check_attenuation(scan: Scan, channel: Channel, output: WiredPort | None) -> None:
    if channel.attenuation_db is None:
        return
    allowed = output.kind.attenuation_range_db if output else None
    if allowed is None:
        cause = f"'{channel.name}' has an attenuation, but only the outputs of RF modules have an attenuator"
        raise InputError(cause, "Remove it, and lower the amplitude instead.", channel.location)
    what = f"the attenuation of '{channel.name}'"
    _check_range(scan, channel.attenuation_db, allowed.lowest, allowed.highest, DECIBEL, what, channel.location)


def _check_offset(channel: Channel, offset: Value, output: WiredPort | None, modulated: bool) -> None:
    if offset != ZERO and (modulated or output is None or output.kind.is_rf):
        raise InputError(
            f"'{channel.name}' has an offset, which needs a QCM or QRM output whose pulses have no frequency",
            "Give the offset a baseband channel of its own. Two channels may share a port.",
            channel.location,
        )


def _tuned_outputs(channel: Channel, source: WiredPort | None) -> list[str]:
    """Return the channel's own output, and the one that shares the LO of its input."""
    beside = [f"{channel.instrument}.{source.slot}.out{source.number}"] if source and source.kind.is_rf else []
    return [str(channel.output), *beside] if channel.output else beside


def _check_idle_tones(scan: Scan, channel: Channel, source: WiredPort | None) -> None:
    """The tone of a channel that the experiment does not name plays on, and would move with its port's settings."""
    for other in scan.wiring.channels.values():
        if other.name in scan.channels or str(other.output) not in _tuned_outputs(channel, source):
            continue
        shared = {"LO": (channel.lo_hz, other.lo_hz), "attenuation": (channel.attenuation_db, other.attenuation_db)}
        for what, (wanted, held) in shared.items():
            if other.idle == "enabled" and other.frequency_hz is not None and wanted not in (None, held):
                raise InputError(
                    f"the {what} of '{channel.name}' would change the idle tone of '{other.name}' on the same port",
                    f"Give both the same {what} in the bench and leave it so, or give this one `idle: disabled`.",
                    other.location,
                )


def _check_pulse(scan: Scan, route: Route, pulse: steps.Pulse) -> None:
    name = pulse.channel
    if route.output is None:
        raise InputError(f"'{name}' has no output to play this on", "Give the channel an 'output'.", pulse.location)
    if pulse.frequency_hz is not None:
        _check_frequency(scan, route, pulse.frequency_hz, pulse.location)
    elif route.modulated or route.output.kind.is_rf or route.channel.lo_hz is not None:
        raise InputError(
            f"this pulse has no frequency, but '{name}' has an LO, is on an RF module, or plays pulses that have one",
            "Give it a 'frequency', or play it on a baseband channel of its own.",
            pulse.location,
        )
    elif pulse.envelope.bounds(pulse.duration_ns).has_q:
        raise needs_frequency(pulse)


def _check_frequency(scan: Scan, route: Route, frequency_hz: Value, location: Location) -> None:
    point = _first_outside(scan, frequency_hz - route.lo_hz, -hardware.NCO_RANGE_HZ, hardware.NCO_RANGE_HZ)
    if point is not None:
        frequency, lo = frequency_hz.at(point), route.lo_hz.at(point)
        away = max(frequency - lo, lo - frequency)
        raise InputError(
            f"{format_quantity(frequency, FREQUENCY)} on '{route.channel.name}' is "
            f"{format_quantity(away, FREQUENCY)} from its LO of {format_quantity(lo, FREQUENCY)}"
            f"{scan.describe_point(point)}; the NCO reaches {format_quantity(hardware.NCO_RANGE_HZ, FREQUENCY)}",
            "Move the channel's 'lo', or sweep it with the frequency.",
            location,
        )


def _check_measure(scan: Scan, route: Route, measure: steps.Measure) -> None:
    name, length_ns, location = measure.name, measure.window_ns, measure.location
    if route.marker is not None:
        cause = f"'{route.channel.name}' is a marker, which cannot play the pulse of a measurement"
        raise InputError(cause, "Measure on a channel with an analog output, in `parallel` with the marker.", location)
    if route.input is None:
        raise InputError(f"'{route.channel.name}' has no input to measure", "Give the channel an 'input'.", location)
    longest_ns = hardware.SCOPE_SAMPLES if measure.trace else hardware.MAX_INTEGRATION_NS
    if measure.weights:
        longest_ns = min(longest_ns, hardware.WEIGHT_SAMPLES // len({measure.weights, measure.weights_q}))
    point = _first_outside(scan, length_ns, hardware.INTEGRATION_GRID_NS, longest_ns)
    if point is None:
        point = _first_outside(scan, pointwise(lambda ns: ns % hardware.INTEGRATION_GRID_NS, length_ns), 0, 0)
    if point is not None:
        raise InputError(
            f"'{name}' lasts {format_ns(length_ns.at(point))}{scan.describe_point(point)}",
            f"Its window must be a multiple of {hardware.INTEGRATION_GRID_NS} ns, "
            f"from {hardware.INTEGRATION_GRID_NS} ns to {format_ns(longest_ns)}. "
            "With `window: {duration: ...}`, the pulse may have another length.",
            location,
        )
    if any(abs(weight) > 1 for weight in measure.weights + measure.weights_q):
        raise InputError(f"a weight of '{name}' is outside -1 to 1", "Scale the weights down.", location)
    if measure.threshold is not None:
        most = Fraction(hardware.MAX_INTEGRATION_NS, length_ns.maximum)
        _check_range(scan, measure.threshold, -most, most, NUMBER, f"the threshold of '{name}'", location)


def _check_range(
    scan: Scan, value: Value, least: Exact, most: Exact, dimension: Dimension, what: str, location: Location
) -> None:
    if (point := _first_outside(scan, value, least, most)) is not None:
        raise InputError(
            f"{what} is {format_quantity(value.at(point), dimension)}{scan.describe_point(point)}",
            f"The module takes {format_quantity(least, dimension)} to {format_quantity(most, dimension)}.",
            location,
        )


def _first_outside(scan: Scan, value: Value, least: Exact, most: Exact) -> tuple[int, ...] | None:
    """Return the first point played at which a value is out of range; empty for a constant."""

    def strays(part: Value) -> bool:
        return part.minimum < least or part.maximum > most

    if not strays(value):
        return None
    point: list[int] = []
    for axis, size in enumerate(value.shape):
        before, after = tuple(range(index, index + 1) for index in point), scan.box[axis + 1 :]

        def strays_by(index: int, before: tuple[range, ...] = before, after: tuple[range, ...] = after) -> bool:
            return strays(value.within((*before, range(index + 1), *after)))

        point.append(bisect.bisect_left(range(size), True, key=strays_by))
    return tuple(point)
