"""From a bench as written to its wiring."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import cast, get_args

from qhil.model import wiring
from qhil.model.quantities.scope import Scope
from qhil.model.quantities.units import DECIBEL, FREQUENCY, NUMBER, VOLTAGE, Dimension
from qhil.model.quantities.values import Value
from qhil.model.resolve.hosts import resolve_hosts
from qhil.model.resolve.levels import full_scale_finder, read_level
from qhil.model.resolve.settings import resolve_settings
from qhil.model.resolve.stand_ins import resolve_stand_ins
from qhil.model.spec import bench
from qhil.model.spec.files import Files
from qhil.model.yaml_text import location_of
from qhil.support.errors import InputError, Location, suggest

BACKENDS: tuple[wiring.BackendName, ...] = get_args(wiring.BackendName)
_SLOTS = [str(slot) for slot in range(1, 21)]
_PASSES = "passes"
_NEVER_EMPTY = {
    "amplitude": "play full scale",
    "attenuation": "play with no attenuation",
    "offset": "drop the bias",
    "servo": "play its set points as amplitudes",
    **dict.fromkeys(("max_amplitude", "slew", "max_rate"), "set no limit"),
}


def resolve_bench(written: bench.Bench, folder: Path, scope: Scope, files: Files) -> wiring.Wiring:
    instruments = {
        str(name): _instrument(name, each, folder, scope, files)
        for name, each in written.instruments.items()
        if each.type != "host"
    }
    hosts = resolve_hosts(written, folder, scope, files)
    played = {name: each for name, each in written.channels.items() if isinstance(each, bench.Channel)}
    outputs = [str(each.output) for each in played.values() if each.output is not None]
    scope.full_scales = full_scale_finder(instruments, outputs, files)
    channels = {str(name): _channel(name, each, instruments, scope) for name, each in played.items()}
    links = tuple(_link(link, instruments, scope) for link in written.links)
    names = [*instruments, *hosts.instruments]
    runners = {str(name): wiring.Runner(dict.fromkeys(names, name)) for name in BACKENDS}
    custom = {str(name): _runner(name, each, names, written.where(name)) for name, each in written.runners.items()}
    return wiring.Wiring(
        str(written.name), written.location, instruments, channels, links, {**runners, **custom}, hosts
    )


def _instrument(
    name: str, written: bench.QbloxInstrument | bench.ArtiqInstrument, folder: Path, scope: Scope, files: Files
) -> wiring.Instrument:
    location = written.where(name)
    if not name.replace("-", "_").isidentifier() or name == _PASSES:
        raise InputError(
            f"'{name}' cannot name an instrument", "Use another name, of letters, digits, '_' and '-'.", location
        )
    if written.type == "qblox":
        for slot in written.modules:
            if slot not in _SLOTS:
                raise InputError(f"a Cluster has no slot '{slot}'", "Slots are 1 to 20.", written.where(slot))
        if written.isa not in ("1", "2"):
            raise InputError(f"there is no ISA '{written.isa}'", "Write 1 or 2.", written.where(written.isa))
        modules = {int(slot): str(kind) for slot, kind in written.modules.items()}
        address, settings = (
            written.address and str(written.address),
            resolve_settings(written.settings, location, scope),
        )
        return wiring.Cluster(str(name), location, modules, address, int(written.isa), settings)
    device_db = folder / Path(written.device_db).expanduser()
    files.read(device_db, written.where(written.device_db))
    return wiring.CoreDevice(
        str(name),
        location,
        device_db,
        acts_as={str(key): str(value) for key, value in written.acts_as.items()},
        cpu_costs_ns={str(key): scope.constant_ns(key, text, location) for key, text in written.cpu_costs.items()},
        underflow=written.underflow,
        lanes=scope.count("lanes", written.lanes, location, 1),
        initialise=written.initialise,
        bin=None if written.bin is None else folder / Path(written.bin).expanduser(),
        master=written.master and str(written.master),
        stored_db=files.device_dbs.get(name),
        unmodelled=written.unmodelled,
        stand_ins=resolve_stand_ins(written.stand_ins, scope, location),
        folder=folder,
    )


def _port(text: str, instruments: Mapping[str, wiring.Instrument], location: Location) -> wiring.Port:
    instrument, _, name = text.partition(".")
    if instrument not in instruments:
        raise InputError(
            f"unknown instrument '{instrument}'", suggest(instrument, instruments), location_of(text, location)
        )
    if not name:
        remedy = "Write it as `cluster.4.out0` or `kasli.ttl4`."
        raise InputError(f"'{text}' names no port", remedy, location_of(text, location))
    return wiring.Port(instrument, name)


def _channel(
    name: str, written: bench.Channel, instruments: Mapping[str, wiring.Instrument], scope: Scope
) -> wiring.Channel:
    location = written.where(name)
    for key, meaning in _NEVER_EMPTY.items():
        written.refuse_empty(key, meaning)

    def number(key: str, dimension: Dimension) -> Fraction | None:
        if (text := getattr(written, key)) is None:
            return None
        if dimension != NUMBER:
            return scope.constant(key, text, location, dimension)
        is_tone = key == "amplitude" and written.frequency is not None
        return Fraction(read_level(key, text, location, ports, scope, is_tone).constant)

    def value(key: str, dimension: Dimension) -> Value | None:
        try:
            return None if (found := number(key, dimension)) is None else Value(found)
        except InputError as error:
            if error.cause.startswith("unknown name"):
                error.remedy += f" To follow a param or an axis, set `{key}` under the experiment's `channels`."
            raise

    output, input_ = (
        None if port is None else _port(port, instruments, location) for port in (written.output, written.input)
    )
    if output is None and input_ is None:
        raise InputError(
            f"the channel '{name}' is wired to nothing", "Give it an `output`, an `input` or both.", location
        )
    if output and input_ and output.instrument != input_.instrument:
        raise InputError(f"the channel '{name}' spans two instruments", "Make it two channels.", location)
    ports = wiring.Channel(str(name), location, output, input_)
    is_in_volts = written.amplitude is not None and scope.dimension_of(written.amplitude, location) == VOLTAGE
    opening_ns, closing_ns = _latencies_ns(written.latency, location, scope)
    flight = written.time_of_flight
    channel = wiring.Channel(
        str(name),
        location,
        output,
        input_,
        lo_hz=value("lo", FREQUENCY),
        attenuation_db=value("attenuation", DECIBEL),
        offset=value("offset", NUMBER),
        frequency_hz=number("frequency", FREQUENCY),
        amplitude=number("amplitude", NUMBER),
        time_of_flight_ns=scope.constant_ns("time_of_flight", flight, location) if flight else 0,
        latency_ns=min(opening_ns, closing_ns),
        max_amplitude=number("max_amplitude", NUMBER),
        max_rate_hz=number("max_rate", FREQUENCY),
        idle=written.idle or ("disabled" if written.offset is None else "biased"),
        slew_per_s=_slew_per_s(written.slew, ports, scope),
        assume_idle=written.assume_idle,
        inverted=written.inverted,
        opening_lag_ns=max(opening_ns - closing_ns, 0),
        closing_lag_ns=max(closing_ns - opening_ns, 0),
        settings=resolve_settings(written.settings, location, scope),
        servo=_servo(written.servo, scope) if written.servo else None,
        amplitude_v=number("amplitude", VOLTAGE) if is_in_volts else None,
    )
    _check_limits(channel)
    return channel


def _servo(written: bench.Servo, scope: Scope) -> wiring.Servo:
    where = written.location
    kp, ki_per_s = scope.constant("kp", written.kp, where, NUMBER), scope.constant("ki", written.ki, where, FREQUENCY)
    adc, gain = scope.count("adc", written.adc, where), scope.count("gain", written.gain, where, 1)
    return wiring.Servo(adc, kp, ki_per_s, gain, where)


def _latencies_ns(written: bench.ShutterLatency | str | None, location: Location, scope: Scope) -> tuple[int, int]:
    """Return the delays of a pulse's beginning and of its end."""
    if isinstance(written, bench.ShutterLatency):
        return scope.constant_ns("open", written.open, location), scope.constant_ns("close", written.close, location)
    latency_ns = scope.constant_ns("latency", written, location) if written else 0
    return latency_ns, latency_ns


def _slew_per_s(written: str | None, channel: wiring.Channel, scope: Scope) -> Fraction | None:
    if written is None:
        return None
    location = channel.location
    if scope.quantity(written, location).dimension not in (FREQUENCY, VOLTAGE.times(FREQUENCY)) or (
        (slew_per_s := Fraction(read_level("slew", written, location, channel, scope, per=FREQUENCY).constant)) <= 0
    ):
        remedy = "Give a part of full scale over a time, above 0, such as `0.1 / ms`."
        raise InputError(f"`slew: {written}` is not a rate", remedy, location_of(written, location))
    return slew_per_s


def _check_limits(channel: wiring.Channel) -> None:
    limit = 1 if channel.max_amplitude is None else channel.max_amplitude
    if not 0 <= limit <= 1:
        raise InputError("`max_amplitude` is a fraction of full scale", "Give 0 to 1.", channel.location)
    if channel.max_rate_hz is not None and channel.max_rate_hz <= 0:
        raise InputError("`max_rate` must be above 0", "Give the most counts a second.", channel.location)


def _link(written: bench.Link, instruments: Mapping[str, wiring.Instrument], scope: Scope) -> wiring.Link:
    location = written.location
    source, target = _port(written.from_, instruments, location), _port(written.to, instruments, location)
    senders = instruments[source.instrument].sends_triggers, instruments[target.instrument].sends_triggers
    if senders != (True, False) or target.name != "trigger_in":
        remedy = "Write {from: kasli.ttl7, to: cluster.trigger_in, ...}."
        raise InputError("a link runs from an ARTIQ TTL to a Cluster's `trigger_in`", remedy, location)
    latency_ns = scope.constant_ns("latency", written.latency, location)
    return wiring.Link(source, target, latency_ns, scope.constant_ns("jitter", written.jitter, location), location)


def _runner(
    name: str, written: Mapping[str, tuple[str, ...]], instruments: Sequence[str], location: Location
) -> wiring.Runner:
    backends: dict[str, str] = dict.fromkeys(instruments, name) if name in BACKENDS else {}
    for instrument, choice in written.items():
        there = location_of(instrument, location)
        if instrument == _PASSES:
            continue
        if instrument not in instruments:
            raise InputError(f"unknown instrument '{instrument}'", suggest(instrument, [*instruments, _PASSES]), there)
        if len(choice) != 1 or choice[0] not in BACKENDS:
            raise InputError(f"unknown backend '{', '.join(choice)}'", suggest("".join(choice), BACKENDS), there)
        if name in BACKENDS and choice[0] != name:
            raise InputError(f"the runner '{name}' gives every instrument that backend", "Use another name.", there)
        backends[str(instrument)] = str(choice[0])
    if missing := [instrument for instrument in instruments if instrument not in backends]:
        raise InputError(f"the runner '{name}' gives '{missing[0]}' no backend", f"Add `{missing[0]}: sim`.", location)
    return wiring.Runner(cast(dict[str, wiring.BackendName], backends), written.get(_PASSES))
