"""What a module in `cards/` gives the compiler: a channel class of one of the sorts here, and the ops that it makes.

Shared code asks only a channel's sort. An output is a `DigitalChannel`, a `ClockChannel`, a `ToneChannel` or a
`DacChannel`, and an input is a `CountingChannel` or a `SamplingChannel`. Where a method takes `at`, that is when the
effect is due at the device.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.shape_memory import ShapeMemory
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.pulse.dialect import PlayOp
from qhil.model.bench_state import Held, Output
from qhil.model.quantities.units import FREQUENCY, format_quantity
from qhil.model.quantities.values import ZERO, Box, Exact, Value
from qhil.model.wiring import Channel, CoreDevice
from qhil.support.errors import InputError, Location
from qhil.targets.artiq.card import Dac, Device
from qhil.targets.artiq.costs import CpuCosts

ONE = Value(1)
REGAIN_SLACK = "self.core.break_realtime()"
"""Start-up needs this statement after each read, which leaves the cursor in the past."""


class DriverNames:
    """Names the drivers' attributes in the kernel class, so that no name of the user's is ever code."""

    def __init__(self) -> None:
        self.attributes: dict[str, str] = {}
        """It maps a name in the device database to its attribute."""
        self._numbers: Counter[str] = Counter()

    def attribute(self, name: str, prefix: str) -> str:
        if name not in self.attributes:
            self.attributes[name] = f"{prefix}_{self._numbers[prefix]}"
            self._numbers[prefix] += 1
        return self.attributes[name]


class DriverTrait(NamedTuple):
    """All devices of a kernel that have the trait `what` must have one `value` of it, or ARTIQ cannot compile it."""

    what: str
    device: str
    value: object
    remedy: str


class StepTiming(NamedTuple):
    """A step of a ramp lasts `least_mu` or more, and begins on a multiple of `grid_mu`."""

    least_mu: int
    grid_mu: int


@dataclass(frozen=True)
class Startup:
    """This is what a card's start-up may ask about the run."""

    initialise: bool
    driven: Sequence[BoundChannel]
    outputs: Sequence[Output]
    """These are all that the bench has on the crate."""

    def first_found(self, bound: BoundChannel, word: str) -> str:
        """Return an expression for what the run first found of a setting, given one for what this kernel finds."""
        return f"self.first_found({self.driven.index(bound)}, {word})"


@dataclass(frozen=True, eq=False)
class BoundChannel(ABC):
    """This is one direction of a channel, on its device. `driver` and `card` are attributes of the kernel class."""

    prefix: ClassVar[str]
    """The driver's attribute is this and a number."""

    channel: Channel
    output: Output
    """It is the bench's output, with all its names. An input and a trigger have a plain one."""
    device: Device
    driver: str
    card: str

    @classmethod
    def name_drivers(cls, device: Any, names: DriverNames) -> tuple[str, str]:
        """Name each driver that the kernel must fetch, and return the attributes of the device's and of its card's."""
        driver = names.attribute(device.name, cls.prefix)
        return driver, driver

    def traits(self, core: CoreDevice) -> Iterable[DriverTrait]:
        return ()

    def variables(self) -> Iterable[str]:
        """Give the statements of `build` that make this channel's variables."""
        return ()

    def methods(self, ops: Sequence[kernel.DeviceOp]) -> Iterable[str]:
        """Give the source of the kernel methods that this channel calls. `ops` are its ops in the shot."""
        return ()

    def card_methods(self) -> Iterable[str]:
        """Give the source of the methods that it shares with its card's other channels. Each is printed once."""
        return ()

    @classmethod
    def card_variables(cls, on_card: Sequence[Self]) -> Iterable[str]:
        """Give the statements of `build` that make the variables which `take_over_card` sets."""
        return ()

    @classmethod
    def take_over_card(cls, on_card: Sequence[Self], startup: Startup) -> Iterable[str]:
        """Give the statements with which a kernel readies one card, leaving its other channels as they are."""
        return ()

    def take_over(self, is_driven: bool) -> Iterable[str]:
        """Give the statements that ready this channel, once every card is ready."""
        return ()

    @property
    def grid_mu(self) -> int:
        """The output can change only at multiples of this."""
        return 1

    @property
    def step_timing(self) -> StepTiming | None:
        """An output that can ramp says here how its steps may be timed."""
        return None

    @cached_property
    def lags_ns(self) -> tuple[int, int]:
        """A shutter is opened, and closed, this much earlier than its `latency`."""
        return self.output.lags_ns

    @property
    def is_slewed(self) -> bool:
        return self.output.slew_per_s is not None

    @property
    def stands_on(self) -> bool:
        """It is true of a switched output that is on between batches."""
        return False

    @property
    def standing_attenuation_db(self) -> Value | None:
        return None if self.output.attenuation_db is None else Value(self.output.attenuation_db)

    @property
    def changes_attenuation(self) -> bool:
        return self.channel.attenuation_db not in (None, self.standing_attenuation_db)

    @property
    def restores_attenuation(self) -> bool:
        return self.changes_attenuation and self.standing_attenuation_db is None

    def shape_memory(self, plays: Sequence[PlayOp], box: Box, costs: CpuCosts) -> ShapeMemory:
        """Make room for all the channel's shaped pulses over the sweep's `box`, or refuse them."""
        shape, origin = plays[0].envelope.data.kind, plays[0].origin.data
        raise self.lacks(f"cannot play the shape `{shape}`", "Use a square pulse, or an AD9910.", origin)

    def op(self, kind: type[kernel.Op], at: Value, origin: Location, **more: Any) -> kernel.Op:
        """Make an op on this channel's driver, and on its card's bus if it needs one."""
        if issubclass(kind, kernel.BusOp):
            more.setdefault("card", self.card)
        return kernel.make(kind, at=at, origin=origin, **{"device": self.driver, **more}, label=self.channel.name)

    def lacks(self, what: str, remedy: str, location: Location) -> InputError:
        return InputError(f"'{self.channel.name}' is on {self.device.title}, which {what}", remedy, location)


class SwitchedChannel(BoundChannel):
    """A pulse turns this output on, and then off."""

    @abstractmethod
    def edge(self, on: bool, at: Value, origin: Location, lag_ns: int = 0) -> kernel.KernelOp:
        """Make the op that switches it. A shutter's edge is played `lag_ns` before `at`."""

    def require_frequency(self, hertz: Value, least: Exact, most: Exact, origin: Location, sweep: SweepRegion) -> None:
        for margin in (hertz - least, -hertz + most):
            if margin.minimum < 0:
                point = margin.lowest_point()
                asked, lowest, highest = (format_quantity(each, FREQUENCY) for each in (hertz.at(point), least, most))
                raise self.lacks(
                    f"cannot play {asked}{sweep.describe(point)}", f"Keep it from {lowest} to {highest}.", origin
                )


class ClockChannel(SwitchedChannel):
    """This output is a square wave, which starts afresh with each change of frequency and needs no time for that."""

    @abstractmethod
    def word(self, frequency_hz: Value, origin: Location, sweep: SweepRegion) -> Value:
        """Encode a frequency or refuse it."""

    @abstractmethod
    def run(self, word: Value, at: Value, origin: Location) -> kernel.KernelOp:
        """Make the op that starts the clock, or that stops it if the word is 0."""

    @property
    def stands_on(self) -> bool:
        return bool(self.output.standing.tones)

    @property
    def idle_word(self) -> Value:
        frequency_hz = Value(self.output.standing.tones[0].frequency_hz)
        return self.word(frequency_hz, self.channel.location, SweepRegion((), lambda point: ""))

    def edge(self, on: bool, at: Value, origin: Location, lag_ns: int = 0) -> kernel.KernelOp:
        return self.run(self.idle_word if on else ZERO, at, origin)


class DigitalChannel(SwitchedChannel):
    """This output is only ever on or off."""

    @property
    def stands_on(self) -> bool:
        return bool(self.output.standing.level)


@dataclass(frozen=True)
class Tone:
    """A tone has a frequency word, an amplitude word that is not negative, and a phase."""

    ftw: Value
    asf: Value
    phase_turns: Value

    @cached_property
    def constants(self) -> tuple[Exact, ...] | None:
        """Unless the tone is swept, it has these numbers, which it shares with just those that it `equals`."""
        if self.ftw.shape or self.asf.shape or self.phase_turns.shape:
            return None
        above, below = self.phase_turns.constant.as_integer_ratio()
        return self.ftw.constant, self.asf.constant, above % below, below

    def equals(self, other: Tone | None) -> bool:
        """Say whether the two are the same at every point."""
        if other is None or self.ftw != other.ftw or self.asf != other.asf:
            return False
        return (self.phase_turns - other.phase_turns).is_whole


class ToneTiming(NamedTuple):
    """Each of these holds the card's bus for so long, but for `settle_mu`, which follows new words."""

    tune_mu: int
    restart_mu: int
    """It is for a shot's first `retune`, which starts the phase afresh."""
    attenuate_mu: int
    switch_mu: int
    settle_mu: int


class ToneChannel(SwitchedChannel):
    """This output plays a carrier, which is tuned while it is off. Its transfers may start at `free` or later."""

    most_attenuation_db: ClassVar[Fraction]

    @property
    @abstractmethod
    def timing(self) -> ToneTiming: ...

    @property
    def has_phase(self) -> bool:
        """Where this is true, the class must have `retune` and `shift`."""
        return False

    @property
    def is_regulated(self) -> bool:
        """If so, an amplitude is the set point of a loop, which takes a time to settle that nothing here knows."""
        return False

    @property
    def head_start_mu(self) -> int:
        """The first `retune` of a shot may need this long ahead of the shot."""
        return self.timing.restart_mu + self.timing.settle_mu if self.has_phase else 0

    @abstractmethod
    def tone(self, frequency_hz: Value, amplitude: Value, origin: Location, sweep: SweepRegion) -> Tone:
        """Encode a tone or refuse it. Its phase is half a turn for a negative amplitude, and otherwise 0."""

    @abstractmethod
    def encodes_to(self, tone: Tone, frequency_hz: Value, amplitude: Value) -> bool:
        """Say whether these have the words of `tone` at every point, whatever the amplitude's sign."""

    @abstractmethod
    def set_frequency(self, tone: Tone, at: Value, origin: Location, free: Value | None = None) -> kernel.MovableOp:
        """Make the op that sets a tone whose phase does not matter."""

    @abstractmethod
    def attenuate(self, attenuation_db: Value | None, at: Value, free: Value | None = None) -> kernel.KernelOp:
        """Make the op that sets the attenuator. With no attenuation, it restores the one that the run found."""

    def retune(self, tone: Tone, at: Value, origin: Location, free: Value | None, restarts: bool) -> kernel.MovableOp:
        """Make the op that sets a tone whose phase counts from the shot's beginning."""
        raise NotImplementedError

    def step_to(self, tone: Tone, at: Value, origin: Location) -> kernel.FixedOp:
        """Make the op that changes a tone while it plays, at an exact time and with no jump of phase.

        The class must have this where it has a `step_timing`.
        """
        raise NotImplementedError

    def shift(self, turns: Value, at: Value, origin: Location) -> kernel.KernelOp:
        """Make the op that adds to the phase of the later retunes in this shot."""
        raise NotImplementedError

    @property
    def stands_on(self) -> bool:
        return bool(self.output.standing.tones)

    def idle_tone(self, sweep: SweepRegion) -> Tone | None:
        if not (tones := self.output.standing.tones):
            return None
        where = next(channel.location for channel in self.output.channels if channel.name == tones[0].channel)
        return self.tone(Value(tones[0].frequency_hz), Value(tones[0].amplitude), where, sweep)


class Level(NamedTuple):
    """This is a DAC's level. If it is `kept`, it adds to the one that the run found there."""

    value: Value
    kept: bool

    @staticmethod
    def of(held: Held) -> Level:
        return Level(Value(held.level), held.as_found)


class DacTiming(NamedTuple):
    """A change of level is a write, a wait and a load, which are `events` RTIO events in all."""

    write_mu: int
    settle_mu: int = 0
    load_mu: int = 0
    events: int = 1


class DacChannel(BoundChannel):
    """This output holds a level, to which a pulse adds its amplitude."""

    device: Dac

    write_op: ClassVar[type[kernel.LevelOp]]

    @property
    @abstractmethod
    def timing(self) -> DacTiming: ...

    @property
    def step_timing(self) -> StepTiming:
        return StepTiming(self.timing.write_mu + self.timing.settle_mu + self.timing.load_mu, self.grid_mu)

    def load(self, at: Value, origin: Location) -> kernel.KernelOp | None:
        """Make the op that shows the codes written, or return None if a write shows by itself."""
        return None

    def read_back(self) -> str | None:
        """Return an expression for the code that the output holds, unless its connector `is_write_only`."""
        return None

    @abstractmethod
    def ramp_step(self) -> Sequence[tuple[int, str]]:
        """Give the statements that put `code` on `pin`, each with how long before the step's end it starts."""

    @cached_property
    def level(self) -> Level:
        """This level lies beneath a batch's pulses."""
        return Level(self.output.offset, self.output.in_batch.as_found)

    @property
    def found_code(self) -> str:
        """This variable of the kernel has what the run first read from the output."""
        return f"self.{self.card}_found_{self.device.index}"

    @property
    def resting_code(self) -> str:
        """This variable of the kernel has what an output with a `slew` holds while no pulse plays."""
        return f"self.{self.card}_resting_{self.device.index}"

    def code(self, level: Level) -> Value:
        return self.device.code(level.value) - (self.device.code(ZERO) if level.kept else 0)

    def write(self, level: Level, at: Value, origin: Location, sweep: SweepRegion) -> kernel.LevelOp:
        for margin in (level.value + 1, -level.value + 1):
            if margin.minimum < 0:
                point = margin.lowest_point()
                asked = f"{float(level.value.at(point)):g} of full scale{sweep.describe(point)}"
                raise self.lacks(f"cannot give {asked}", "Keep its offset plus its amplitude from -1 to 1.", origin)
        more = {"span": self.timing.write_mu, "index": self.device.index, "kept": level.kept or None}
        return self.op(self.write_op, at, origin, code=self.code(level), **more)


class Gate(NamedTuple):
    """A gate's count goes to `word`, and the times of its first `stamps` edges go to the words from `stamp_word`."""

    opens: Value
    closes: Value
    word: int
    stamps: int
    stamp_word: int
    most_edges: int


class CountingChannel(BoundChannel):
    """This input plays `count`."""

    has_timestamps: ClassVar[bool] = False

    @abstractmethod
    def count(self, gate: Gate, origin: Location) -> Sequence[kernel.KernelOp]:
        """Make the ops that open the gate, close it and read it."""


class Wait(NamedTuple):
    """A wait's gate `opens`, and `closes` so long after the edge. What it has waited is rounded up to `grid_mu`."""

    opens: Value
    closes: Value
    is_rising: bool
    timeout_mu: int
    grid_mu: int
    reaction_mu: int
    word: int


class LineChannel(BoundChannel):
    """This input plays `read` and `wait_for`."""

    @abstractmethod
    def read_level(self, at: Value, word: int, origin: Location) -> Sequence[kernel.KernelOp]:
        """Make the ops that put the level into `word`."""

    @abstractmethod
    def wait(self, wait: Wait, origin: Location) -> Sequence[kernel.KernelOp]:
        """Make the ops that open the gate, wait, close it, and drop any further edges."""


class SamplingChannel(BoundChannel):
    """This input plays `sample`."""

    full_scale: ClassVar[int]

    @abstractmethod
    def sample(self, at: Value, word: int, origin: Location) -> Sequence[kernel.KernelOp]:
        """Make the ops that take one sample into `word`."""


@dataclass(frozen=True)
class CompiledCard:
    """Each module in `cards/` has one of these as its `CARD`. A device of the class `device` is bound as `channel`."""

    device: type[Device]
    channel: type[BoundChannel]
    ops: Sequence[type[kernel.KernelOp]]
    variants: Mapping[type[Device], type[BoundChannel]] = field(default_factory=dict)
    """These are further classes of the card's devices, each with its channel's."""
