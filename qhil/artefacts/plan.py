"""A compiled experiment: its batches, and the programs that play each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from qhil.artefacts.artiq import KernelProgram
from qhil.artefacts.qblox import ClusterProgram
from qhil.artefacts.share import Share

Program = ClusterProgram | KernelProgram
"""Shared code uses only what both have: `instrument`, `kind`, `plays_every_batch`, `device_db` and the methods."""


@dataclass(frozen=True)
class Timing:
    """The compiler says here when shots begin, and the check holds the programs to it.

    The first shot begins `lead_ns` after the trace's `START`: the core device's, where that triggers a Cluster.
    """

    lead_ns: int
    setup_ns: int
    grid_ns: int = 1
    period_ns: int | None = None
    edge_grid_ns: int = 1
    """The time that a `wait_for` has waited is rounded up to a multiple of this."""
    skipped_turn_ns: int = 0
    """A `repeat` whose `until` holds still spends this long on each turn that is left."""

    def stride_ns(self, length_ns: Any) -> Any:
        """Return the time from the beginning of a shot of this length (a number or an array) to that of the next."""
        if self.period_ns is not None:
            return length_ns * 0 + self.period_ns
        return -(-(length_ns + self.setup_ns) // self.grid_ns) * self.grid_ns


@dataclass(frozen=True)
class Batch(Share):
    """Equal batches share their program objects."""

    timing: Timing
    duration_ns: int
    programs: Mapping[str, Program]
    """Each instrument's program stands under its name."""
    open_ns: int = 0
    """`duration_ns` is the longest that it can take. Early edges and exits can save this much of that."""


@dataclass(frozen=True)
class Usage:
    """No batch uses more than `used` of something limited, such as `cluster.4 sequencer 0 instructions`."""

    what: str
    used: int
    limit: int


@dataclass(frozen=True)
class Plan:
    batches: tuple[Batch, ...]
    axes: Mapping[str, str] = field(default_factory=dict)
    """This says how each axis is swept, and why."""
    usage: tuple[Usage, ...] = ()
    notes: tuple[str, ...] = ()
    order: str = ""
    """This says how the batches spread each point's shots over the run."""

    @property
    def duration_ns(self) -> int:
        return sum(batch.duration_ns for batch in self.batches)

    @property
    def shortest_ns(self) -> int:
        return sum(batch.duration_ns - batch.open_ns for batch in self.batches)

    @property
    def setup_ns(self) -> int:
        """The compiler adds this much of `duration_ns` before shots. What pads them to a period does not count."""
        return sum(b.timing.lead_ns + b.timing.setup_ns * b.points * len(b.shots) for b in self.batches)

    @property
    def uploads(self) -> int:
        """A Cluster is given new programs this many times."""
        loaded: dict[str, Program] = {}
        count = 0
        for batch in self.batches:
            for name, program in batch.programs.items():
                count += not program.plays_every_batch and loaded.get(name) is not program
                loaded[name] = program
        return count

    @property
    def kernels(self) -> int:
        return len({id(p) for batch in self.batches for p in batch.programs.values() if p.plays_every_batch})
