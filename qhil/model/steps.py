"""The steps of one shot, with every name looked up and every unit checked.

Times are whole nanoseconds, never negative; frequencies are in hertz at the device; phases are in turns; amplitudes are
fractions of full scale. A step lasts as `docs/reference/experiment.md` says, and the next one starts as it ends.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qhil.model.quantities.values import Box, Value
from qhil.model.shapes.built_in.square import SHAPE as SQUARE
from qhil.model.shapes.built_in.square import Square
from qhil.model.shapes.shape import Bounds, Shape
from qhil.support.errors import Location


@dataclass(frozen=True, slots=True)
class Envelope:
    """A pulse's shape, with the values of that shape's parameters in SI units or radians."""

    shape: Shape = SQUARE
    parameters: tuple[tuple[str, Value], ...] = ()
    beta: Value | None = None

    @property
    def kind(self) -> str:
        return self.shape.name

    @property
    def samples(self) -> tuple[complex, ...]:
        return getattr(self.shape, "samples", ())

    @property
    def is_square(self) -> bool:
        return type(self.shape) is Square

    @property
    def is_swept(self) -> bool:
        return not all(value.is_constant for _, value in self.parameters)

    @property
    def rough_bounds(self) -> Bounds:
        """These hold at every length and sweep point, and cost no sampling."""
        return self.shape.bounds(dict(self.parameters)) or Bounds()

    def within(self, box: Box) -> Envelope:
        """Return this envelope on a block of points, as `Value.within` does."""
        if not self.is_swept:
            return self
        return Envelope(
            self.shape,
            tuple((name, value.within(box)) for name, value in self.parameters),
            self.beta and self.beta.within(box),
        )

    def bounds(self, duration_ns: Value) -> Bounds:
        """Return bounds for the whole sweep. A shape that states none is sampled wherever its samples differ."""
        if stated := self.shape.bounds(dict(self.parameters)):
            return stated
        names = [name for name, _ in self.parameters]
        grids = np.broadcast_arrays(duration_ns.grid(), *(value.grid() for _, value in self.parameters))
        found = [
            Bounds.of(self.shape.sample(int(length_ns), dict(zip(names, map(float, numbers), strict=True))))
            for length_ns, *numbers in dict.fromkeys(zip(*(grid.flat for grid in grids), strict=True))
            if length_ns
        ]
        least, most, peak, has_q = zip(*found or [Bounds(0, 0, 0, False)], strict=True)
        return Bounds(min(least), max(most), max(peak), any(has_q))


@dataclass(frozen=True, slots=True)
class Pulse:
    """Without a `frequency` the pulse is a plain level, as on a TTL or a flux line, and its `phase` is 0."""

    channel: str
    duration_ns: Value
    amplitude: Value
    frequency_hz: Value | None
    phase_turns: Value
    envelope: Envelope
    location: Location


@dataclass(frozen=True, slots=True)
class Wait:
    duration_ns: Value
    location: Location


@dataclass(frozen=True, slots=True)
class ShiftPhase:
    channel: str
    by_turns: Value
    location: Location


@dataclass(frozen=True, slots=True)
class Measure:
    """A readout pulse, and a window of the same length that opens one time of flight later.

    It gives `NAME_i` and `NAME_q`; with a `threshold` the state `NAME`, 1 when the real part of
    `(I + iQ) * exp(2j * pi * rotation)` reaches it; with `trace`, `NAME_trace_i` and `NAME_trace_q`. `weights`, one for
    each nanosecond, multiply both I and Q before they are summed.
    """

    pulse: Pulse
    name: str
    rotation_turns: Value
    threshold: Value | None
    weights: tuple[float, ...]
    trace: bool
    location: Location


@dataclass(frozen=True, slots=True)
class Count:
    """Counts rising edges into `NAME`. The first `timestamps` of them go to `NAME_times`, from the gate's opening."""

    channel: str
    duration_ns: Value
    name: str
    timestamps: int
    location: Location


@dataclass(frozen=True, slots=True)
class Sample:
    """Reads an ADC input at this instant into `NAME`, as a fraction of full scale. It takes no time."""

    channel: str
    name: str
    location: Location


@dataclass(frozen=True, slots=True)
class Parallel:
    branches: tuple[Steps, ...]
    location: Location


@dataclass(frozen=True, slots=True)
class Repeat:
    """`times` is whole and not negative. It is a constant when the body gives a result."""

    times: Value
    body: Steps
    location: Location


@dataclass(frozen=True, slots=True)
class AtLeast:
    """True when a state or a count is at least `threshold`, a whole number.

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
    condition: Condition
    then: Steps
    otherwise: Steps
    location: Location


@dataclass(frozen=True, slots=True)
class Choose:
    """Plays the case that the sweep point picks, and lasts as long as that case. Cases give no results."""

    index: Value
    cases: tuple[Steps, ...]
    location: Location


Condition = AtLeast | Not | AllOf | AnyOf
Step = Pulse | Wait | ShiftPhase | Measure | Count | Sample | Parallel | Repeat | If | Choose
Steps = tuple[Step, ...]


def blocks_of(step: Step) -> tuple[Steps, ...]:
    """The lists of steps directly inside a step."""
    if type(step) is Pulse:  # As nearly every step of a long shot is.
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


def walk(steps: Steps) -> Iterator[Step]:
    """Every step, outer before inner. A `Measure` is followed by its pulse."""
    for step in steps:
        yield step
        if type(step) is Pulse:
            continue
        if isinstance(step, Measure):
            yield step.pulse
        for block in blocks_of(step):
            yield from walk(block)


def comparisons(condition: Condition) -> Iterator[AtLeast]:
    match condition:
        case AtLeast():
            yield condition
        case Not():
            yield from comparisons(condition.term)
        case _:
            for term in condition.terms:
                yield from comparisons(term)
