"""From a bench's host instruments as written to their limits, and from an experiment to what it asks of them."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from operator import is_
from pathlib import Path
from typing import Any

from qhil.model.hosts import MOST_RAMP_STEPS, HostChannel, HostInstrument, Hosts, played_name
from qhil.model.quantities.scope import Scope, check_name
from qhil.model.quantities.units import FREQUENCY, UNITS, Dimension
from qhil.model.quantities.values import Value
from qhil.model.resolve.axes import MOST_WAIT_S, wait_s
from qhil.model.resolve.expand.substitution import changed
from qhil.model.scan import Axis, ResultSpec, Scan
from qhil.model.spec import experiment, sequence
from qhil.model.spec import hosts as spec
from qhil.model.spec.bench import Bench
from qhil.model.spec.files import Files
from qhil.model.spec.schema import Model
from qhil.support.errors import InputError, Location, suggest
from qhil.support.plugins import is_plugin_name

_OUTPUT_KEYS = ("min", "max", "max_step", "rate", "settle", "tolerance", "idle")


def resolve_hosts(bench: Bench, folder: Path, scope: Scope, files: Files) -> Hosts:
    """Nothing is imported here. `scope` holds the calibration alone."""
    instruments = {
        str(name): _instrument(name, each, folder, scope, files)
        for name, each in bench.instruments.items()
        if isinstance(each, spec.HostInstrument)
    }
    channels: dict[str, HostChannel] = {}
    for name, written in bench.channels.items():
        if isinstance(written, spec.HostChannel):
            channel = _channel(name, written, instruments, scope)
            for other in channels.values():
                if channel.output and (other.instrument, other.output) == (channel.instrument, channel.output):
                    cause = f"'{name}' and '{other.name}' set one parameter, so neither's limits would hold"
                    raise InputError(cause, "Keep one of them.", channel.location)
            channels[str(name)] = channel
    return Hosts(instruments, channels)


def _instrument(name: str, written: spec.HostInstrument, folder: Path, scope: Scope, files: Files) -> HostInstrument:
    location = written.where(name)
    if not name.isidentifier() or name == "passes":
        raise InputError(f"'{name}' cannot name a host instrument", "Use letters, digits and '_'.", location)
    if not is_plugin_name(written.driver):
        remedy = "Write it as `package.module:Class`, with a colon before the class."
        raise InputError(f"`driver: {written.driver}` names no class", remedy, written.where(written.driver))
    if not (timeout_s := wait_s("timeout", written.timeout, location, scope)):
        raise InputError("`timeout` must be above 0", "Give a time, such as 30 s.", location)
    driver = files.plugin(written.driver, folder, written.where(written.driver))
    return HostInstrument(str(name), location, str(written.driver), written.arguments, timeout_s, driver)


def _channel(
    name: str, written: spec.HostChannel, instruments: Mapping[str, HostInstrument], scope: Scope
) -> HostChannel:
    location = written.where(name)
    if name in scope.definitions:
        raise InputError(f"'{name}' names a host channel, and also a calibration entry", "Rename one.", location)
    ports = [str(each).partition(".") for each in (written.output, written.input) if each is not None]
    if len({instrument for instrument, _, _ in ports}) != 1 or ports[0][0] not in instruments:
        raise InputError(f"the channel '{name}' must be wired to one host instrument", "Correct it.", location)
    if not all(parameter for _, _, parameter in ports):
        raise InputError(f"the channel '{name}' names no parameter", f"Write `{ports[0][0]}.PARAMETER`.", location)
    if written.unit is not None and written.unit not in UNITS:
        remedy = f"{suggest(written.unit, UNITS)} For any other, leave `unit` out and write bare numbers."
        raise InputError(f"unknown unit '{written.unit}'", remedy, written.where(written.unit))
    for key in _OUTPUT_KEYS:
        written.refuse_empty(key, "return to the value found" if key == "idle" else "set no limit")
        if written.output is None and getattr(written, key) is not None:
            remedy = "Remove it. To stop a run on a reading, use `abort_if`."
            raise InputError(f"`{key}` is for a channel with an `output`", remedy, location)
    output = None if written.output is None else ports[0][2]
    channel = HostChannel(str(name), location, ports[0][0], output, ports[-1][2], str(written.unit or ""))

    def number(key: str, dimension: Dimension, is_positive: bool = False) -> Fraction | None:
        if (text := getattr(written, key)) is None:
            return None
        if (found := _in_unit(key, text, channel, dimension, location, scope).constant) <= 0 and is_positive:
            raise InputError(f"`{key}: {text}` must be above 0", "Correct it.", written.where(text))
        return Fraction(found)

    channel = replace(
        channel,
        minimum=number("min", channel.dimension),
        maximum=number("max", channel.dimension),
        max_step=number("max_step", channel.step_dimension, is_positive=True),
        rate_per_s=number("rate", channel.step_dimension.times(FREQUENCY), is_positive=True),
        settle_s=wait_s("settle", written.settle or "0", location, scope),
        tolerance=number("tolerance", channel.step_dimension, is_positive=True),
        idle=None if written.idle == "keep" else number("idle", channel.dimension),
        is_kept=written.idle == "keep",
        simulated=written.simulated,
    )
    if channel.minimum is not None and channel.passed_limit(channel.minimum):
        raise InputError("`min` is above `max`", "Correct them.", location)
    if channel.idle is not None and (limit := channel.passed_limit(channel.idle)):
        raise InputError(f"the `idle` of '{name}' is past {limit}", "Correct one of them.", written.where(written.idle))
    return channel


def _in_unit(
    key: str, text: str, channel: HostChannel, dimension: Dimension, location: Location, scope: Scope
) -> Value:
    try:
        return scope.value(key, text, location, dimension)
    except InputError as error:
        if not channel.unit and scope.dimension_of(text, location) is not None:
            error.remedy += f" To write units, give '{channel.name}' the `unit` that its driver works in."
        raise


def host_values(written: experiment.Experiment, hosts: Hosts, scope: Scope) -> dict[str, Value]:
    """Return the value of each host channel that the experiment sets, within that channel's limits."""
    values = {}
    for name, settings in written.channels.items():
        location = settings.where(name)
        if name not in hosts.channels:
            continue
        channel = hosts.channels[name]
        if channel.output is None:
            raise InputError(f"the channel '{name}' has no `output` to set", "Use it in a `read` step.", location)
        if settings.value is None or settings.model_fields_set != {"value"}:
            raise InputError(f"the host channel '{name}' takes a `value`, and nothing else", "Correct it.", location)
        value = values[str(name)] = _in_unit("value", settings.value, channel, channel.dimension, location, scope)
        for point in (value.lowest_point(), (-value).lowest_point()):
            if limit := channel.passed_limit(value.at(point)):
                cause = f"'{name}' would be {channel.shown(value.at(point))}{scope.describe_point(point)}, past {limit}"
                raise InputError(cause, f"Keep within it, or change it at {channel.location}.", location)
        ends = [value.minimum, value.maximum, *([] if channel.idle is None else [channel.idle])]
        span = max(ends) - min(ends)
        if (channel.max_step and span > channel.max_step * MOST_RAMP_STEPS) or channel.travel_s(span) > MOST_WAIT_S:
            cause = f"'{name}' would need over {MOST_RAMP_STEPS:,} steps, or over 24 h, to cross these values"
            raise InputError(cause, f"Check the units of its `max_step` and `rate` at {channel.location}.", location)
    return values


def without_host_reads(written: experiment.Experiment, hosts: Hosts) -> tuple[experiment.Experiment, list[ResultSpec]]:
    """The host reads once a batch, so such a step is no part of the shot, wherever it is written."""
    readings: list[ResultSpec] = []

    def kept(value: Any) -> Any:
        """Return None for a step that is taken out, or that has nothing left in it."""
        if isinstance(value, tuple):
            parts = [each for each in map(kept, value) if each is not None]
            return value if len(parts) == len(value) and all(map(is_, parts, value)) else tuple(parts)
        if not isinstance(value, Model):
            return value
        if isinstance(value, sequence.Step) and (read := value.read) and read.channel in hosts.channels:
            check_name(read.as_, "a result", value.location, dotted=True)
            dimension = hosts.channels[read.channel].dimension
            readings.append(ResultSpec(str(read.as_), str(read.channel), "reading", (), value.location, dimension))
            return changed(value, read=None) if len(value.model_fields_set) > 1 else None
        _refuse_host_channel(value, hosts)
        new = {key: each for key, old in vars(value).items() if (each := kept(old)) is not old}
        if isinstance(value, sequence.Step) and () in new.values():
            return None
        return changed(value, **new) if new else value

    if not hosts.channels or written.sequence is None:
        return written, readings
    return changed(written, sequence=kept(written.sequence)), readings


def _refuse_host_channel(step: Model, hosts: Hosts) -> None:
    named = vars(step).get("channel") or ()
    for name in [named] if isinstance(named, str) else named:
        if name in hosts.channels:
            cause = f"'{name}' is a host channel, which cannot change or be measured inside a shot"
            remedy = f"Set it with `channels: {{{name}: {{value: ...}}}}`, or use a `read` step."
            raise InputError(cause, remedy, step.where(name))


def played_values(values: Mapping[str, Value], hosts: Hosts, location: Location) -> list[ResultSpec]:
    return [
        ResultSpec(played_name(name), name, "record", (), location, hosts.channels[name].dimension) for name in values
    ]


def with_settling_axes(scan: Scan) -> Scan:
    """An axis whose `settle` a Cluster's settings need becomes sequential, so that each value settles once."""
    axes = tuple(
        replace(axis, is_sequential=True, step_s=axis.settle_s)
        if number in scan.settling and not axis.is_sequential
        else axis
        for number, axis in enumerate(scan.axes)
    )
    return replace(scan, axes=axes) if scan.settling else scan


def with_host_axes(scan: Scan, played: Container[str]) -> Scan:
    """An axis that a host channel follows becomes sequential. The shot follows the `played` ones."""
    followed = {number for value in scan.host_values.values() for number in value.axes}
    for number, axis in enumerate(scan.axes):
        if axis.settle_s and number not in {*followed, *scan.settling} and axis.size > 1:
            cause = f"`settle` is for what the host steps, and it steps nothing along '{axis.name}'"
            remedy = "It steps host channels, and a Cluster's `lo`, `attenuation` and `offset`. Use a `wait` step here."
            raise InputError(cause, remedy, axis.location)
    if not followed and not any(axis.is_sequential for axis in scan.axes):
        return scan
    axes = tuple(
        replace(axis, is_sequential=True, step_s=_step_s(scan, number, axis))
        if number in followed and (axis.step_s or not axis.is_sequential)
        else axis
        for number, axis in enumerate(scan.axes)
    )
    axes = tuple(replace(axis, is_played=axis.name in played or not axis.is_sequential) for axis in axes)
    return replace(scan, axes=axes)


def _step_s(scan: Scan, number: int, axis: Axis) -> Fraction:
    """Return the time that a pass along an axis and back to its start takes, for each step that it has.

    The run waits least when its axes are nested in the order of this.
    """
    travel_s, settle_s = Fraction(0), axis.settle_s
    for name, value in scan.host_values.items():
        if number in value.axes:
            channel = scan.wiring.hosts.channels[name]
            travel_s += channel.travel_s(_round_trip(value, number, axis.size))
            settle_s = max(settle_s, channel.settle_s)
    return (travel_s + axis.size * settle_s) / (axis.size - 1)


def _round_trip(value: Value, number: int, size: int) -> Fraction | int:
    indices: Sequence[int] = range(size) if number in value.table_axes else (0, size - 1)
    stops = [Fraction(value.at((*[0] * number, index))) for index in (*indices, 0)]
    return sum(abs(after - before) for before, after in pairwise(stops))
