"""A bench as it is written: wiring and limits. `docs/reference/bench.md` says what each key means at more length."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator

from qhil.model.spec.document import Document
from qhil.model.spec.experiment import Measure, Pulse, Step
from qhil.model.spec.schema import Expression, Model, Name, Names, as_text
from qhil.model.spec.settings import Settings
from qhil.model.yaml_text import location_of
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
    """By slot."""
    address: Name | None = None
    """Used by the `hardware` backend alone."""
    isa: Expression = "2"
    settings: Settings = Field(default_factory=dict)
    """The Cluster's own parameters, by the vendor's names. `keep` accepts one as it is found."""


class ArtiqInstrument(Model):
    type: Literal["artiq"]
    device_db: Name
    """A `.py` file, which is executed, or JSON."""
    acts_as: dict[Name, Name] = Field(default_factory=dict)
    """A device's or a class's name, to the ARTIQ class that it behaves as."""
    cpu_costs: dict[Name, Expression] = Field(default_factory=dict)
    underflow: Literal["refuse", "warn"] = "refuse"
    lanes: Expression = "8"
    """The gateware's `sed_lanes`."""
    initialise: bool = False
    """Start each run by initialising the cards that it uses."""
    bin: Name | None = None
    """The folder with the lab's `artiq_run`. Default: on the PATH."""
    master: Name | None = None
    """`host` or `host:port` of the `artiq_master` that owns the core device."""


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


class Channel(Model):
    output: Name | None = None
    input: Name | None = None
    lo: Expression | None = None
    frequency: Expression | None = None
    amplitude: Expression | None = None
    attenuation: Expression | None = None
    time_of_flight: Expression | None = None
    latency: Latency | None = None
    """The delay from the connector to the device. A shutter has one to `open` and one to `close`."""
    inverted: bool = False
    """The line is active when it is low."""
    offset: Expression | None = None
    """A bias, which every run on this instrument applies."""
    slew: Expression | None = None
    """The fastest that the bias may change outside a shot, in full scales for each unit of time: `0.1 / ms`."""
    max_amplitude: Expression | None = None
    """The limit on all that this channel's port carries at one time, at the bench's attenuation."""
    max_rate: Expression | None = None
    """The most counts a second, for the check of input buffers."""
    idle: Literal["disabled", "enabled", "keep"] | None = None
    """What the output does outside a run. By default it holds its `offset`, and is off if it has none."""
    settings: Settings = Field(default_factory=dict)
    """Parameters of this channel's sequencer or module, by the vendor's names. `keep` accepts one as it is found."""


class Link(Model):
    from_: Name = Field(alias="from")
    to: Name
    latency: Expression
    jitter: Expression = "0 ns"


class Resonator(Model):
    frequency: Expression
    linewidth: Expression
    shift: Expression = "0 Hz"
    noise: Expression = "0"


class Transmon(Model):
    model: Literal["transmon"]
    drive: Name | None = None
    readout: Name | None = None
    frequency: Expression
    rabi_rate: Expression
    t1: Expression | None = None
    t2: Expression | None = None
    resonator: Resonator | None = None


class Ion(Model):
    model: Literal["ion"]
    drive: Name | None = None
    reset: Name | None = None
    detect: Name
    counter: Name
    frequency: Expression
    rabi_rate: Expression
    bright: Expression
    dark: Expression = "0 Hz"


class Cable(Model):
    model: Literal["cable"]
    from_: Name = Field(alias="from")
    to: Name
    delay: Expression = "0 ns"
    gain: Expression = "1"
    phase: Expression = "0 deg"
    noise: Expression = "0"


class ChainedIon(Model):
    tones: Names
    reset: Name
    detect: Name
    counter: Name
    frequency: Expression
    rabi_rate: Expression


class IonPair(Model):
    ions: tuple[Expression, Expression]
    detuning: Expression
    """Of each tone, from the chain's `ms_frequency`."""
    rate: Expression
    """Turns of the MS angle in a second."""


class IonChain(Model):
    model: Literal["ion_chain"]
    cool: Name
    """The spins' phases count from the instant at which this comes on."""
    ions: tuple[ChainedIon, ...]
    ms_frequency: Expression = "0 Hz"
    pairs: tuple[IonPair, ...] = ()
    bright: Expression
    dark: Expression = "0 Hz"
    t2: Expression | None = None


class ChipQubit(Transmon):
    model: Literal["transmon"] = "transmon"


class FluxCoupling(Model):
    qubits: tuple[Expression, Expression]
    """The second is the one that `flux` tunes."""
    flux: Name
    amplitude: Expression
    """The level at which the states 11 and 02 meet."""
    detuning: Expression
    """How far the second qubit's frequency has fallen at that level."""
    rate: Expression
    """Round trips from 11 to 02 in a second, at that level."""


class CoupledTransmons(Model):
    model: Literal["coupled_transmons"]
    qubits: tuple[ChipQubit, ...]
    couplings: tuple[FluxCoupling, ...] = ()


class IonQubit(Model):
    tones: tuple[Name, Name]
    """The DDS channel for a lone tone and for the blue one, and that for the red one."""
    reset: Pulse
    detect: Names
    counter: Name
    threshold: Expression
    """The least count of a bright ion."""


class IonGates(Model):
    type: Literal["ions"]
    prepare: tuple[Step, ...] = ()
    """Played as each shot begins."""
    qubit_toml: Name
    gate_toml: Name
    raman_reference: Expression
    """The light's frequency with the DDS at 0."""
    qubits: tuple[IonQubit, ...]


class TransmonQubit(Model):
    x90: Pulse
    x180: Pulse | None = None
    measure: Measure


class CzGate(Model):
    qubits: tuple[Expression, Expression]
    pulse: Pulse
    rz: tuple[Expression, Expression] = ("0", "0")
    """The Z rotation of each qubit that makes the pulse a CZ gate."""


class TransmonGates(Model):
    type: Literal["transmons"]
    prepare: tuple[Step, ...]
    """Played as each shot begins. It must leave every qubit in state 0."""
    qubits: tuple[TransmonQubit, ...]
    cz: tuple[CzGate, ...] = ()


Instrument = Annotated[
    QbloxInstrument | ArtiqInstrument, _picked_by("type", {"qblox": QbloxInstrument, "artiq": ArtiqInstrument})
]
_MODELS: Mapping[str, type[Model]] = {
    "transmon": Transmon,
    "ion": Ion,
    "cable": Cable,
    "ion_chain": IonChain,
    "coupled_transmons": CoupledTransmons,
}
Device = Annotated[Transmon | Ion | Cable | IonChain | CoupledTransmons, _picked_by("model", _MODELS)]
Gates = Annotated[IonGates | TransmonGates, _picked_by("type", {"ions": IonGates, "transmons": TransmonGates})]


class Bench(Document):
    """A bench. Build it with the keys of the YAML file; nested parts may be plain dicts and lists."""

    name: Name = "bench"
    calibration: Name | None = None
    instruments: dict[Name, Instrument]
    channels: dict[Name, Channel]
    links: tuple[Link, ...] = ()
    runners: dict[Name, dict[Name, Names]] = Field(default_factory=dict)
    """Each instrument's backend, and optionally `passes`."""
    circuits: Gates | None = None
    """How a circuit's gates are played."""
    simulate: dict[Name, Device] = Field(default_factory=dict)
    """What the simulated instruments are wired to. The compiler never reads this."""
