"""A bench with its calibration applied: what the compiler, the check and the device models are told about it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, TypeVar

from qhil.model.hosts import Hosts
from qhil.model.quantities.values import Value
from qhil.model.settings import GivenSetting
from qhil.support.errors import Location

BackendName = Literal["sim", "dummy", "hardware"]
TRIGGER_INPUT = "trigger_in"
"""This port of a Cluster takes a link's triggers, or the edges that a `wait_for` waits for."""
FullScale = tuple[float, float]
"""These are the volts of a plain level, and of a tone's peaks, at an amplitude of 1."""


@dataclass(frozen=True)
class Port:
    """`cluster.4.out0` is instrument `cluster`, name `4.out0`. An ARTIQ name is a device, or `device.N` on a card."""

    instrument: str
    name: str

    def __str__(self) -> str:
        return f"{self.instrument}.{self.name}"


@dataclass(frozen=True)
class Servo:
    """A servo holds what a photodiode on input `adc` reads, after `gain`, at the amplitude that is asked for."""

    adc: int
    kp: Fraction
    ki_per_s: Fraction
    gain: int
    location: Location = field(compare=False)


@dataclass(frozen=True)
class Channel:
    """A channel is a bench's name for a port. An experiment may set or sweep `lo_hz`, `attenuation_db` and `offset`.

    Outputs are played `latency_ns` early, and a measurement's window moves with its pulse. A `count` or a `sample`
    happens `latency_ns` late. Channels on one port share its attenuation and its LO. A shutter's `latency_ns` is the
    shorter of its two delays, and the slower edge is played `opening_lag_ns` or `closing_lag_ns` earlier still.
    """

    name: str
    location: Location
    output: Port | None = None
    input: Port | None = None
    lo_hz: Value | None = None
    attenuation_db: Value | None = None
    offset: Value | None = None
    frequency_hz: Fraction | None = None
    amplitude: Fraction | None = None
    time_of_flight_ns: int = 0
    latency_ns: int = 0
    max_amplitude: Fraction | None = None
    max_rate_hz: Fraction | None = None
    idle: Literal["disabled", "biased", "enabled", "keep"] = "disabled"
    """A channel is `biased` when the bench gives it an `offset` and no `idle`."""
    slew_per_s: Fraction | None = None
    assume_idle: bool = False
    offset_is_sequential: bool = False
    """If so, the experiment sweeps `offset`, and only along axes whose `order` is sequential."""
    inverted: bool = False
    opening_lag_ns: int = 0
    closing_lag_ns: int = 0
    settings: Mapping[str, GivenSetting] = field(default_factory=dict, hash=False)
    servo: Servo | None = None
    amplitude_v: Fraction | None = None
    """This is `amplitude` in volts, if the bench gives it so. A level and a tone may need different fractions."""

    @property
    def instrument(self) -> str:
        port = self.output or self.input
        assert port is not None
        return port.instrument


@dataclass(frozen=True)
class Cluster:
    kind: ClassVar[str] = "qblox"
    sends_triggers: ClassVar[bool] = False

    name: str
    location: Location
    modules: Mapping[int, str]
    """Each slot holds a `QCM`, `QCM-RF`, `QRM`, `QRM-RF` or `QRC`."""
    address: str | None = None
    isa: int = 2
    settings: Mapping[str, GivenSetting] = field(default_factory=dict)

    @property
    def input_files(self) -> tuple[Path, ...]:
        return ()

    @property
    def executes_a_file(self) -> bool:
        return False

    def with_stored(self, database: Mapping[str, Any] | None) -> Cluster:
        return self


ITSELF = "itself"


@dataclass(frozen=True)
class CoreDevice:
    kind: ClassVar[str] = "artiq"
    sends_triggers: ClassVar[bool] = True

    name: str
    location: Location
    device_db: Path
    acts_as: Mapping[str, str] = field(default_factory=dict)
    """This maps a device's or a class's name to the ARTIQ class that it behaves as."""
    cpu_costs_ns: Mapping[str, int] = field(default_factory=dict)
    underflow: Literal["refuse", "warn"] = "refuse"
    lanes: int = 8
    initialise: bool = False
    """If so, a run starts by initialising the cards that it uses."""
    bin: Path | None = None
    master: str | None = None
    """The `artiq_master` that owns the core device is at this `host` or `host:port`."""
    stored_db: Mapping[str, Any] | None = None
    """A resumed run uses this database, as the earlier run resolved it, in place of the file."""
    unmodelled: tuple[str, ...] = field(default=(), compare=False)
    """The virtual core device drops the writes to these devices, or to those of these classes."""
    stand_ins: Mapping[str, str | Mapping[str, object]] = field(default_factory=dict, compare=False)
    """Under `qhil core`, a device's name maps to its methods' answers, to a `module:Class`, or to `ITSELF`."""
    folder: Path = field(default=Path(), compare=False)
    """This is the bench's folder, where a stand-in's module is looked for."""
    loaded_db: dict[str, Any] = field(default_factory=dict, init=False, compare=False, repr=False)
    """This is filled on first use, so that the compiler, the lock and the driver all see one execution of the file."""

    @property
    def input_files(self) -> tuple[Path, ...]:
        return (self.device_db,)

    @property
    def executes_a_file(self) -> bool:
        return self.stored_db is None

    def with_stored(self, database: Mapping[str, Any] | None) -> CoreDevice:
        return replace(self, stored_db=database)


class Instrument(Protocol):
    """Shared code knows this much of an instrument. Its `kind` names the folders that hold the rest."""

    kind: ClassVar[str]
    sends_triggers: ClassVar[bool]
    """Such an instrument keeps the others on its timeline, so it is started last and stopped first."""

    @property
    def name(self) -> str: ...

    @property
    def location(self) -> Location: ...

    @property
    def input_files(self) -> tuple[Path, ...]:
        """These describe it, beside the bench's file."""

    @property
    def executes_a_file(self) -> bool:
        """If so, looking up its ports loads one of the lab's files, which may be Python."""

    def with_stored(self, database: Mapping[str, Any] | None) -> Instrument:
        """Return it with the database that a result file stores for it, in place of its own files."""


OfKind = TypeVar("OfKind", bound=Instrument)


@dataclass(frozen=True)
class Link:
    """A link is a cable from an ARTIQ TTL to a Cluster's trigger input."""

    source: Port
    target: Port
    latency_ns: int
    jitter_ns: int
    location: Location


@dataclass(frozen=True)
class Runner:
    backends: Mapping[str, BackendName]
    passes: tuple[str, ...] | None = None
    """These passes run on the pulse IR. None stands for the default ones."""


@dataclass(frozen=True)
class Wiring:
    name: str
    location: Location
    instruments: Mapping[str, Instrument]
    channels: Mapping[str, Channel]
    links: tuple[Link, ...] = ()
    runners: Mapping[str, Runner] = field(default_factory=dict)
    hosts: Hosts = field(default_factory=Hosts)
    """These are in neither `instruments` nor `channels`, but each has a backend in every runner."""

    def of_kind(self, kind: type[OfKind]) -> dict[str, OfKind]:
        """This is how one vendor's code finds its own instruments."""
        return {name: each for name, each in self.instruments.items() if isinstance(each, kind)}
