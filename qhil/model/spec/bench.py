"""A bench as it is written: wiring and limits. `docs/reference/bench.md` says what each key means at more length."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
)

from qhil.model.spec.document import Document
from qhil.model.spec.hosts import HostChannel, HostInstrument, hosted_channels
from qhil.model.spec.schema import Expression, Model, Name, Names, as_text
from qhil.model.spec.sequence import Measure, Pulse, Step
from qhil.model.spec.settings import Settings
from qhil.model.yaml_text import Items, Table, Text, location_of
from qhil.support.errors import InputError, Location, suggest


def _picked_by(key: str, kinds: Mapping[str, type[Model]]) -> BeforeValidator:
    """Choose a union's member before reading it, so that errors speak of that member alone."""

    def pick(data: Any) -> Any:
        if isinstance(data, Model):
            return data
        if not isinstance(data, dict) or key not in data:
            raise ValueError(f"needs a `{key}`: {' or '.join(kinds)}")
        if str(data[key]) not in kinds:
            location = location_of(data[key], location_of(data, Location("<python>")))
            raise InputError(f"unknown {key} '{data[key]}'", suggest(str(data[key]), kinds), location)
        return kinds[data[key]].model_validate(data)

    return BeforeValidator(pick)


class QbloxInstrument(Model):
    type: Literal["qblox"]
    modules: dict[Name, Literal["QCM", "QCM-RF", "QRM", "QRM-RF", "QRC"]]
    """Each slot's number maps to the type of its module."""
    address: Name | None = None
    """Only the `hardware` backend uses the address."""
    isa: Expression = "2"
    settings: Settings = Field(default_factory=dict)
    """These are the Cluster's own parameters, by the vendor's names. `keep` accepts one as it is found."""


class ArtiqInstrument(Model):
    type: Literal["artiq"]
    device_db: Name
    """The device database is a `.py` file, which is executed, or a JSON file."""
    acts_as: dict[Name, Name] = Field(default_factory=dict)
    """The name of a device or a class maps to the ARTIQ class that it behaves as."""
    cpu_costs: dict[Name, Expression] = Field(default_factory=dict)
    underflow: Literal["refuse", "warn"] = "refuse"
    lanes: Expression = "8"
    """This must equal the gateware's `sed_lanes`."""
    initialise: bool = False
    """Start each run by initialising the cards that it uses."""
    bin: Name | None = None
    """This folder holds the lab's `artiq_run`. By default it is looked for on the PATH."""
    master: Name | None = None
    """The `artiq_master` that owns the core device is at this `host` or `host:port`."""
    unmodelled: Names = ()
    """`qhil core` drops the writes to these devices, or to those of these classes, which it has no model of."""
    stand_ins: dict[Name, Name | dict[Name, Name | list[Name] | None]] = Field(default_factory=dict)
    """Under `qhil core`, a controller's name maps to its methods' answers, to a `module:Class`, or to `itself`."""


class ShutterLatency(Model):
    open: Expression
    close: Expression


def _as_latency(data: Any) -> Any:
    return ShutterLatency.model_validate(data) if isinstance(data, dict | ShutterLatency) else as_text(data)


def _latency_as_written(latency: ShutterLatency | str) -> Any:
    return latency.model_dump(mode="json") if isinstance(latency, ShutterLatency) else str(latency)


Latency = Annotated[
    ShutterLatency | str,
    PlainValidator(_as_latency, json_schema_input_type=ShutterLatency | Expression),
    PlainSerializer(_latency_as_written),
]


class Servo(Model):
    adc: Expression
    """The channel's photodiode is on this input of the SUServo's Sampler, from 0 to 7."""
    ki: Expression
    """This is the integral gain of ARTIQ's `set_iir`, such as `-3000 / s`."""
    kp: Expression = "0"
    """This is its proportional gain."""
    gain: Expression = "1"
    """The Sampler amplifies that input by 1, 10, 100 or 1000."""


class Channel(Model):
    output: Name | None = None
    input: Name | None = None
    lo: Expression | None = None
    frequency: Expression | None = None
    amplitude: Expression | None = None
    attenuation: Expression | None = None
    time_of_flight: Expression | None = None
    latency: Latency | None = None
    """This is the delay from the connector to the device. A shutter has one to `open` and one to `close`."""
    inverted: bool = False
    """The line is active when it is low."""
    offset: Expression | None = None
    """Every run on this instrument applies this bias."""
    slew: Expression | None = None
    """Outside a shot the bias changes no faster than this, in full scales for each unit of time: `0.1 / ms`."""
    assume_idle: bool = False
    """A `slew` on a DAC that cannot be read back starts from the idle level."""
    max_amplitude: Expression | None = None
    """This limits all that the channel's port carries at one time, at the bench's attenuation."""
    servo: Servo | None = None
    """A SUServo holds the channel's light steady. Its amplitudes are then set points, in full scales of the ADC."""
    max_rate: Expression | None = None
    """The check of input buffers assumes at most this many counts a second."""
    idle: Literal["disabled", "enabled", "keep"] | None = None
    """This says what the output does outside a run. By default it holds its `offset`, and is off if it has none."""
    settings: Settings = Field(default_factory=dict)
    """These are its sequencer's or module's parameters, by the vendor's names. `keep` accepts one as it is found."""


class Link(Model):
    from_: Name = Field(alias="from")
    to: Name
    latency: Expression
    jitter: Expression = "0 ns"


class IonQubit(Model):
    tones: tuple[Name, Name]
    """The first DDS channel plays a lone tone or the blue one, and the second plays the red one."""
    reset: Pulse
    detect: Names
    counter: Name
    threshold: Expression
    """An ion is bright from this count up."""


class IonGates(Model):
    type: Literal["ions"]
    prepare: tuple[Step, ...] = ()
    """These steps are played as each shot begins."""
    qubit_toml: Name
    gate_toml: Name
    raman_reference: Expression
    """The light has this frequency with the DDS at 0."""
    qubits: tuple[IonQubit, ...]


class TransmonQubit(Model):
    x90: Pulse
    x180: Pulse | None = None
    measure: Measure


class CzGate(Model):
    qubits: tuple[Expression, Expression]
    pulse: Pulse
    rz: tuple[Expression, Expression] = ("0", "0")
    """These Z rotations, one for each qubit, make the pulse a CZ gate."""


class TransmonGates(Model):
    type: Literal["transmons"]
    prepare: tuple[Step, ...]
    """These steps are played as each shot begins. They must leave every qubit in state 0."""
    qubits: tuple[TransmonQubit, ...]
    cz: tuple[CzGate, ...] = ()


Instrument = Annotated[
    QbloxInstrument | ArtiqInstrument | HostInstrument,
    _picked_by("type", {"qblox": QbloxInstrument, "artiq": ArtiqInstrument, "host": HostInstrument}),
]
Gates = Annotated[IonGates | TransmonGates, _picked_by("type", {"ions": IonGates, "transmons": TransmonGates})]


def _as_written(data: Any) -> Any:
    """Python's values become the text, lists and tables that YAML would have given."""
    if data is None or isinstance(data, Text | Table | Items):
        return data
    if isinstance(data, Mapping):
        return {as_text(key): _as_written(each) for key, each in data.items()}
    if isinstance(data, Iterable) and not isinstance(data, str):
        return [_as_written(each) for each in data]
    return str(data).lower() if isinstance(data, bool) else as_text(data)


def _as_device(data: Any) -> Any:
    keys = _as_written(data)
    if not isinstance(keys, dict) or not isinstance(keys.get("model"), str):
        raise ValueError("needs a `model`: a built-in's name, such as transmon, or a lab's own as module:Class")
    return keys


Device = Annotated[
    dict[str, Any],
    PlainValidator(_as_device),
    WithJsonSchema({"type": "object", "properties": {"model": {"type": "string"}}, "required": ["model"]}),
]
"""The model that a device names reads its other keys, in `devices/physics`."""


class Bench(Document):
    """Build a bench with the keys of the YAML file; nested parts may be plain dicts and lists."""

    name: Name = "bench"
    calibration: Name | None = None
    instruments: dict[Name, Instrument]
    channels: dict[Name, Channel | HostChannel]
    links: tuple[Link, ...] = ()
    runners: dict[Name, dict[Name, Names]] = Field(default_factory=dict)
    """A runner gives each instrument's backend, and optionally `passes`."""
    neighbours: tuple[tuple[Name, ...], ...] | None = None
    """The qubits in each of these groups disturb one another, and an experiment can have them take turns."""
    circuits: Gates | None = None
    """This says how a circuit's gates are played."""
    simulate: dict[Name, Device] = Field(default_factory=dict)
    """The simulated instruments are wired to these devices. The compiler never reads them."""

    @field_validator("channels", mode="before")
    @classmethod
    def _by_instrument(cls, data: Any, info: ValidationInfo) -> Any:
        return hosted_channels(data, info.data["instruments"], Channel) if "instruments" in info.data else {}
