"""What the planner and the two back ends tell each other."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Generic, TypeVar

from qhil.artefacts.plan import Usage
from qhil.model.quantities.values import Box
from qhil.model.wiring import Port
from qhil.support.errors import InputError, Location

Program = TypeVar("Program")


class TooLargeError(InputError):
    """A block of points exceeds a memory. The planner splits it along one of `axes`, or else shows this to the user."""

    def __init__(self, usage: Usage, remedy: str, location: Location | None, axes: tuple[int, ...]) -> None:
        super().__init__(
            f"one shot needs {usage.used:,} {usage.what}; there is room for {usage.limit:,}", remedy, location
        )
        self.usage = usage
        self.axes = axes


@dataclass(frozen=True)
class Needs:
    """A back end needs at least this much of `Timing`, and one batch of the block holds at most `max_shots`.

    On a triggered Cluster `lead_ns` is from each trigger's arrival to its shot's beginning, and `setup_ns` includes it.
    """

    lead_ns: int
    setup_ns: int
    max_shots: int
    grid_ns: int = 1
    edge_grid_ns: int = 1
    skipped_turn_ns: int = 0
    recording_ns: int = 0
    """A kernel records its bursts for about this long before each batch, which is no part of `lead_ns`."""


@dataclass(frozen=True)
class Block:
    """A block's points are played together, in batches of `batch_shots` shots, and a last one for those that remain."""

    box: Box
    batch_shots: int
    opening_shots: int = 0
    """The first batch is cut in two after this many shots, unless that is 0."""

    def batches(self, shots: int) -> list[range]:
        edges = sorted({*range(0, shots, self.batch_shots), self.opening_shots, shots})
        return [range(*ends) for ends in pairwise(edges)]

    def batch_sizes(self, shots: int) -> Counter[int]:
        """Count the `batches` of each length, without listing them."""
        full, rest = divmod(shots, self.batch_shots)
        sizes = Counter([self.opening_shots, self.batch_shots - self.opening_shots])
        sizes[self.batch_shots] += full - 1
        sizes[rest] += 1
        del sizes[0]
        return +sizes


@dataclass(frozen=True)
class Trigger:
    """This TTL rises `before_ns` ahead of every shot."""

    port: Port
    before_ns: int
    location: Location


@dataclass(frozen=True)
class Compiled(Generic[Program]):
    program: Program
    usage: tuple[Usage, ...] = ()
    axes: Mapping[int, str] = field(default_factory=dict)
    """This says how each axis that the instrument follows is swept, and why."""
    notes: tuple[str, ...] = ()
