"""The steps of one shot, with every name looked up and every unit checked.

Times are whole nanoseconds, never negative; frequencies are in hertz at the device; phases are in turns; amplitudes are
fractions of full scale. A step lasts as `docs/reference/experiment.md` says, and the next one starts as it ends.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Final, Literal, TypeGuard

import numpy as np

from qhil.model.quantities.values import Box, Exact, Value, grids_of, larger, pointwise
from qhil.model.shapes.builtin.square import SHAPE as SQUARE
from qhil.model.shapes.protocol import Bounds, Shape
from qhil.support.errors import Location


@dataclass(frozen=True)
class Envelope:
    """An envelope is a pulse's shape, with the values of that shape's parameters in SI units or radians."""

    shape: Shape = SQUARE
    parameters: tuple[tuple[str, Value], ...] = ()

    @property
    def kind(self) -> str:
        return self.shape.name

    @property
    def is_square(self) -> bool:
        return type(self.shape) is type(SQUARE)

    @property
    def is_swept(self) -> bool:
        return not all(value.is_constant for _, value in self.parameters)

    def within(self, box: Box) -> Envelope:
        """Return this envelope on a block of points, as `Value.within` does."""
        if not self.is_swept:
            return self
        return Envelope(self.shape, tuple((name, value.within(box)) for name, value in self.parameters))

    @cached_property
    def stated_bounds(self) -> Bounds | None:
        """These hold for the whole sweep and cost no sampling. A shape that states none stays within `Bounds()`."""
        corner = self._named(value.constant for _, value in self.parameters)
        if self.shape.bounds(corner) is None:
            return None
        return Bounds.over(self.shape.bounds(self._named(case)) or Bounds() for case in self._cases())

    def stated_peak(self) -> Value:
        """Return the `peak` of the stated bounds at each sweep point."""

        def peak(*numbers: Exact) -> Exact:
            return Fraction(repr((self.shape.bounds(self._named(numbers)) or Bounds()).peak))

        return pointwise(peak, *dict(self.parameters).values()) if self.parameters else Value(peak())

    def bounds(self, duration_ns: Value) -> Bounds:
        """Return bounds for the whole sweep. A shape that states none is sampled wherever its samples may differ."""
        return self.stated_bounds or Bounds.over(
            Bounds.of(self.shape.sample(int(length_ns), self._named(numbers)))
            for length_ns, *numbers in self._cases(duration_ns)
            if length_ns
        )

    def _cases(self, *first: Value) -> Iterable[tuple[Exact, ...]]:
        """Return each combination that these values, and then the parameters, take in the sweep."""
        values = (*first, *dict(self.parameters).values())
        if all(value.is_constant for value in values):
            return [tuple(value.constant for value in values)]
        grids = np.broadcast_arrays(*grids_of(*values))
        return dict.fromkeys(zip(*(grid.flat for grid in grids), strict=True))

    def _named(self, numbers: Iterable[Exact]) -> dict[str, float]:
        return {name: float(number) for (name, _), number in zip(self.parameters, numbers, strict=True)}


@dataclass(unsafe_hash=True, slots=True)  # Its fields are `Final`, as a frozen class is slower to make.
class Pulse:
    """Without a `frequency` the pulse is a plain level, as on a TTL or a flux line, and its `phase` is 0."""

    channel: Final[str]
    duration_ns: Final[Value]
    amplitude: Final[Value]
    frequency_hz: Final[Value | None]
    phase_turns: Final[Value]
    envelope: Final[Envelope]
    location: Final[Location]


Curve = Literal["linear", "exponential", "smooth"]
"""As x goes from 0 to 1, these go from a to b as `a + (b - a) x`, `a (b / a)**x` and `a + (b - a) x**2 (3 - 2 x)`."""


@dataclass(frozen=True, slots=True)
class Ramp:
    """A ramp is `steps` square pulses that touch, from `first` to `last`. They differ in amplitude and frequency alone.

    No curve turns back, so every step lies between those two. A change of frequency makes no jump of phase at any joint
    from the ramp's beginning on, for as long as pulses touch. A measurement's pulse is no part of such a run.
    """

    first: Pulse
    last: Pulse
    steps: int
    amplitude_curve: Curve
    frequency_curve: Curve
    location: Location

    @property
    def channel(self) -> str:
        return self.first.channel


@dataclass(unsafe_hash=True, slots=True)
class Wait:
    duration_ns: Final[Value]
    location: Final[Location]


@dataclass(frozen=True, slots=True)
class ShiftPhase:
    channel: str
    by_turns: Value
    location: Location


@dataclass(frozen=True, slots=True)
class Measure:
    """A measurement is a readout pulse, and a window that opens one time of flight and `delay_ns` after it begins.

    It gives `NAME_i` and `NAME_q`; with a `threshold` the state `NAME`, 1 when the real part of `(I + iQ) * exp(2j * pi
    * rotation)` reaches it; with `trace`, `NAME_trace_i` and `NAME_trace_q`. `weights`, one for each nanosecond,
    multiply I before it is summed, and `weights_q` multiply Q. There are both or neither.
    """

    pulse: Pulse
    name: str
    rotation_turns: Value
    threshold: Value | None
    delay_ns: Value
    window_ns: Value
    weights: tuple[float, ...]
    weights_q: tuple[float, ...]
    trace: bool
    location: Location

    @property
    def span_ns(self) -> Value:
        """The step lasts this long, and one time of flight more."""
        return larger(self.pulse.duration_ns, self.delay_ns + self.window_ns)


@dataclass(frozen=True, slots=True)
class Count:
    """This counts rising edges into `NAME`.

    The first `timestamps` of them go to `NAME_times`, from the gate's opening.
    """

    channel: str
    duration_ns: Value
    name: str
    timestamps: int
    location: Location


@dataclass(frozen=True, slots=True)
class Sample:
    """This reads an ADC input at this instant into `NAME`, as a fraction of full scale. It takes no time."""

    channel: str
    name: str
    location: Location


@dataclass(frozen=True, slots=True)
class Read:
    """This reads a TTL input's level at this instant into the state `NAME`. It takes no time."""

    channel: str
    name: str
    location: Location


@dataclass(frozen=True, slots=True)
class WaitFor:
    """This lasts until `reaction_ns` after the first edge, or after `timeout_ns` if none comes before that.

    The pulses `during` play all that time, and have `reaction_ns` as their duration. The state `NAME` is 1 after a
    timeout, which with no name is a fault. Phases go on counting from the shot's beginning.
    """

    channel: str
    edge: Literal["rising", "falling"]
    timeout_ns: int
    reaction_ns: Value
    during: tuple[Pulse, ...]
    name: str | None
    location: Location

    def with_reaction(self, reaction_ns: Value) -> WaitFor:
        during = tuple(replace(pulse, duration_ns=reaction_ns) for pulse in self.during)
        return replace(self, reaction_ns=reaction_ns, during=during)


@dataclass(frozen=True, slots=True)
class Parallel:
    branches: tuple[Steps, ...]
    location: Location


@dataclass(frozen=True, slots=True)
class Repeat:
    """`times` is whole and not negative. It is a constant when the body gives a result.

    With an `index`, the values in the body have one more axis, of `most_turns` turns. Where `times` is less than that,
    the turns that are not played have the values of the last one that is.

    With `until`, `times` is a constant, and the loop ends after the first turn in which that holds. The body's results
    are then the last turn's, and the count `NAME` says how many turns there were.
    """

    times: Value
    body: Steps
    location: Location
    index: str | None = None
    until: Condition | None = None
    name: str | None = None

    @property
    def most_turns(self) -> int:
        return max(int(self.times.maximum), 1)

    @property
    def kept_turns(self) -> int:
        """The results inside it have a value for each of this many turns."""
        return self.most_turns if self.until is None else 1


@dataclass(frozen=True, slots=True)
class AtLeast:
    """This is true when a state or a count is at least `threshold`, a whole number.

    Where its step has not run, the whole condition comes out the same whatever this gives.
    """

    result: str
    threshold: Value


@dataclass(frozen=True, slots=True)
class Not:
    term: Condition


@dataclass(frozen=True, slots=True)
class AllOf:
    terms: tuple[Condition, ...]


@dataclass(frozen=True, slots=True)
class AnyOf:
    terms: tuple[Condition, ...]


@dataclass(frozen=True, slots=True)
class If:
    """It lasts as long as the longer arm does at its shortest, plus whatever the arm that is taken waits."""

    condition: Condition
    then: Steps
    otherwise: Steps
    location: Location


@dataclass(frozen=True, slots=True)
class Choose:
    """This plays the case that the sweep point picks, and lasts as long as that case. Cases give no results."""

    index: Value
    cases: tuple[Steps, ...]
    location: Location


Condition = AtLeast | Not | AllOf | AnyOf
Step = Pulse | Ramp | Wait | ShiftPhase | Measure | Count | Sample | Read | WaitFor | Parallel | Repeat | If | Choose
Steps = tuple[Step, ...]
Listening = Count | Sample | Read | WaitFor
"""These steps use an input and no output, so their channel's latency makes them late."""


def blocks_of(step: Step) -> tuple[Steps, ...]:
    """Return the lists of steps directly inside a step."""
    if type(step) is Pulse or type(step) is Wait:  # Nearly every step of a long shot is one.
        return ()
    match step:
        case Parallel():
            return step.branches
        case Repeat():
            return (step.body,)
        case If():
            return step.then, step.otherwise
        case Choose():
            return step.cases
    return ()


def pulses_of(step: Step) -> tuple[Pulse, ...]:
    """Return the pulses that are a part of another kind of step."""
    if isinstance(step, Measure):
        return (step.pulse,)
    if isinstance(step, Ramp):
        return step.first, step.last
    return step.during if isinstance(step, WaitFor) else ()


def walk(steps: Steps) -> Iterator[Step]:
    """Yield every step, outer before inner. A `Measure`, a `Ramp` and a `WaitFor` are followed by their pulses."""
    for step in steps:
        yield step
        if type(step) is Pulse:
            continue
        yield from pulses_of(step)
        for block in blocks_of(step):
            yield from walk(block)


def distinct(steps: Steps) -> list[Step]:
    """Return what `walk` yields, with each step once and no `Wait`. Of a written pulse's plays, the first is kept.

    A long shot is a few gates many times over, so this is the list for any question that the order has no part in.
    """
    found: dict[object, Step] = {}

    def visit(block: Steps) -> None:
        for key, step in dict(zip(map(id, block), block, strict=True)).items():
            if type(step) is Pulse:
                found.setdefault(identity_of(step), step)
            elif type(step) is not Wait and key not in found:
                found[key] = step
                visit(pulses_of(step))
                for inner in blocks_of(step):
                    visit(inner)

    visit(steps)
    return list(found.values())


def identity_of(pulse: Pulse) -> tuple[object, ...]:
    """The plays of one written pulse share their values, and differ in their lines alone."""
    return (
        pulse.channel,
        id(pulse.duration_ns),
        id(pulse.amplitude),
        id(pulse.frequency_hz),
        id(pulse.phase_turns),
        id(pulse.envelope),
    )


def result_of(step: Step) -> str | None:
    return step.name if isinstance(step, Measure | Listening | Repeat) else None


def condition_of(step: Step) -> Condition | None:
    return step.condition if isinstance(step, If) else step.until if isinstance(step, Repeat) else None


def open_ended(steps: Steps) -> Iterator[WaitFor | Repeat]:
    """Yield the steps whose length only the instrument learns."""
    return filter(is_open_ended, walk(steps))


def is_open_ended(step: Step) -> TypeGuard[WaitFor | Repeat]:
    return isinstance(step, WaitFor) or (isinstance(step, Repeat) and step.until is not None)


def title_of(step: WaitFor | Repeat) -> str:
    return "a `wait_for`" if isinstance(step, WaitFor) else "a `repeat` with `until`"


def comparisons(condition: Condition) -> Iterator[AtLeast]:
    match condition:
        case AtLeast():
            yield condition
        case Not():
            yield from comparisons(condition.term)
        case _:
            for term in condition.terms:
                yield from comparisons(term)
