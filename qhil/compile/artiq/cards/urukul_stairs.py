"""Cuts a shaped pulse into the steps that an AD9910's RAM holds.

The chip stays at the last word that it played. So a long flat top takes words only for its two edges.
"""

from collections.abc import Callable, Mapping
from math import ceil
from typing import NamedTuple

import numpy as np

from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import Exact, Value, pointwise
from qhil.model.shapes.protocol import Samples, Shape
from qhil.model.steps import Envelope
from qhil.support.errors import InputError, Location
from qhil.targets.artiq.cards.urukul import RAM_STAIRS

_LEAST_EDGE_STEPS = 2
NO_FALL = -1


class Staircase(NamedTuple):
    """This is a shaped pulse at one point of the sweep."""

    shape: Shape
    length_ns: int
    parameters: Mapping[str, float]

    @property
    def edge_ns(self) -> int | None:
        return self.shape.edge_ns(self.parameters)

    def fall_ns(self) -> int:
        """Return when the words of a held top's falling edge begin, or `NO_FALL`."""
        if self.edge_ns is None or self.length_ns - 2 * self.edge_ns < RAM_STAIRS.least_held_ns:
            return NO_FALL
        return (self.length_ns - self.edge_ns) // RAM_STAIRS.grid_ns * RAM_STAIRS.grid_ns

    def stored_ns(self) -> int:
        """Return the length of the shortest pulse that has the same words."""
        if self.edge_ns is None or self.fall_ns() == NO_FALL:
            return self.length_ns
        least_ns = 2 * self.edge_ns + RAM_STAIRS.least_held_ns
        return least_ns + (self.length_ns - least_ns) % RAM_STAIRS.grid_ns

    def ticks(self) -> int:
        if self.edge_ns is None or self.fall_ns() == NO_FALL:
            return max(1, ceil(self.length_ns / (RAM_STAIRS.tick_ns * RAM_STAIRS.most_steps)))
        return ceil((self.edge_ns + RAM_STAIRS.grid_ns) / (RAM_STAIRS.tick_ns * (RAM_STAIRS.most_steps // 2 - 1)))

    def step_ns(self) -> int:
        return self.ticks() * RAM_STAIRS.tick_ns

    def words(self) -> int:
        if self.edge_ns is None or self.fall_ns() == NO_FALL:
            return ceil(self.length_ns / self.step_ns())
        return 2 * (ceil((self.edge_ns + RAM_STAIRS.grid_ns) / self.step_ns()) + 1)

    def lost_step_ns(self) -> int:
        """Return the step if it is too coarse for the edges, and otherwise 0."""
        is_lost = self.length_ns and self.edge_ns and self.edge_ns < _LEAST_EDGE_STEPS * self.step_ns()
        return self.step_ns() if is_lost else 0

    def means(self, words: int) -> tuple[Samples, float]:
        """Fill so many words, or a half of them with each edge of a held top. Give the largest miss too."""
        samples = self.shape.sample(self.length_ns, self.parameters) if self.length_ns else np.zeros(1, np.complex128)
        if (fall_ns := self.fall_ns()) == NO_FALL:
            return self._steps(samples, words)
        rise, miss = self._steps(samples[: min(fall_ns, words // 2 * self.step_ns())], words // 2)
        fall, other_miss = self._steps(samples[min(fall_ns, self.length_ns - 1) :], words // 2)
        return np.concatenate([rise, fall]), max(miss, other_miss)

    def _steps(self, samples: Samples, words: int) -> tuple[Samples, float]:
        """Each step is the mean of its nanoseconds, which keeps the pulse's area."""
        starts = np.arange(0, len(samples), self.step_ns())
        lengths = np.diff(starts, append=len(samples))
        means = np.add.reduceat(samples, starts) / lengths
        return np.pad(means, (0, words - len(means)), "edge"), float(np.abs(samples - np.repeat(means, lengths)).max())


def over_sweep(measure: Callable[[Staircase], int], envelope: Envelope, duration: Value) -> Value:
    names = dict(envelope.parameters)

    def at(length_ns: Exact, *numbers: Exact) -> int:
        return measure(Staircase(envelope.shape, int(length_ns), dict(zip(names, map(float, numbers), strict=True))))

    return pointwise(at, duration, *names.values())


def refuse_lost_edges(envelope: Envelope, duration: Value, origin: Location) -> None:
    if step_ns := over_sweep(Staircase.lost_step_ns, envelope, duration).maximum:
        raise InputError(
            f"an Urukul plays this pulse in steps of {format_ns(step_ns)}, which are too coarse for its edges",
            f"Make `rise` {format_ns(_LEAST_EDGE_STEPS * step_ns)} or more, or play a square pulse.",
            origin,
        )
