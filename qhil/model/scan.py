"""An experiment with nothing left to look up: the one input of the compiler, the check and the result file."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import product
from typing import Literal

from qhil.model.analysis import Analysis, Formula
from qhil.model.bench_state import Output
from qhil.model.circuit import CircuitRecord
from qhil.model.hosts import HostInstrument
from qhil.model.quantities.units import NUMBER, TIME, Dimension, format_quantity
from qhil.model.quantities.values import Box, Value
from qhil.model.simulated import BenchNames, SimulatedDevice
from qhil.model.steps import Repeat, Step, Steps, WaitFor, distinct, is_open_ended
from qhil.model.wiring import Channel, Cluster, Instrument, Link, OfKind, Wiring
from qhil.support.errors import InputError, Location
from qhil.support.plugins import Plugin

POINT_TIME = "point_time"
"""The result file has under this name the mean time of each point's shots, from the beginning of the run."""


@dataclass(frozen=True)
class Axis:
    """`values` are in seconds, hertz, turns, decibels or bare, as `dimension` says."""

    name: str
    size: int
    values: Value
    dimension: Dimension
    location: Location
    is_sequential: bool = False
    """If so, each value gets all its shots before the next, and the run never goes back along this axis."""
    is_shuffled: bool = False
    order: tuple[int, ...] = ()
    """In a scan that has been shuffled, point k of `values` is this point of the axis as it was written."""
    of_targets: tuple[Axis, ...] = ()
    """Where each target has values of its own, these hold them, and this axis only numbers the points."""
    is_played: bool = True
    """If not, the axis is sequential and only the host follows it, so the same programs serve all its values."""
    settle_s: Fraction = Fraction(0)
    step_s: Fraction | None = None
    """An axis that is sequential only for a host channel or for its `settle` waits this long for each step."""
    is_rounds: bool = False
    """If so, the axis counts the times that the rest of the scan is played, and these begin `every_s` apart."""
    every_s: Fraction = Fraction(0)


@dataclass(frozen=True)
class ResultSpec:
    """`dims` names and sizes a result's own dimensions, with the enclosing repeats first, from the outermost.

    Times are in seconds. `step` is the `as:` name of the step that gives it.
    """

    name: str
    step: str
    kind: Literal["i", "q", "state", "trace_i", "trace_q", "count", "times", "sample", "reading", "record"]
    dims: tuple[tuple[str, int], ...]
    location: Location
    dimension: Dimension = NUMBER
    """This is that of a number from the host: a `reading`, whose `step` is its channel, or a `record` of the run."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(size for _, size in self.dims)


def played_entry(entry: str) -> str:
    """The result file has under this name the mean value of a calibration entry that changed during the run."""
    return f"played_{entry}"


@dataclass(frozen=True)
class Upkeep:
    """This is an entry of `between_batches`. Its scan runs `every_s`, or if one of `when` is true of a batch."""

    scan: Scan
    location: Location
    every_s: Fraction | None
    when: tuple[Formula, ...]
    tries: int


@dataclass(frozen=True)
class Scan:
    location: Location
    wiring: Wiring
    """This is the bench as its own files give it."""
    channels: Mapping[str, Channel]
    """These are the channels that the experiment names, with its overrides."""
    axes: tuple[Axis, ...]
    shots: int
    steps: Steps
    results: Mapping[str, ResultSpec]
    period_ns: int | None = None
    keep_shots: bool = False
    per_shot: frozenset[str] = frozenset()
    """These results must come back shot by shot. The instrument may average the others."""
    allow_jitter: bool = False
    analysis: Analysis = field(default_factory=Analysis)
    simulated: Mapping[str, SimulatedDevice] = field(default_factory=dict)
    """Only the device models read this."""
    inputs: Mapping[str, str] = field(default_factory=dict)
    """Every file that was read has its text here, under its path."""
    plugins: tuple[Plugin, ...] = ()
    """The experiment, its bench or its calibration names each of these."""
    request: str = ""
    """`loading.reload_scan` makes this scan again from this and `inputs`."""
    period_location: Location | None = None
    calibration_file: str = ""
    """The calibration has this name among `inputs`."""
    idle_between_shots: bool = False
    """If so, a named channel with `idle: enabled` is on from each shot's end to the next one's beginning."""
    circuit: CircuitRecord | None = None
    """The check holds the steps to this record of the circuit as it was parsed."""
    set_entries: tuple[str, ...] = ()
    """These calibration entries have other values for this run than in their file."""
    shuffle: Callable[[int], Scan] | None = field(default=None, compare=False, repr=False)
    """With a shuffled axis, this gives the scan whose points are in the order that a seed plays them in."""
    unshuffled: Scan | None = field(default=None, compare=False, repr=False)
    """A scan that `shuffle` gave has the one as it was written here, which the result file follows."""
    host_values: Mapping[str, Value] = field(default_factory=dict)
    """The host sets these channels before a batch."""
    readings: Mapping[str, ResultSpec] = field(default_factory=dict)
    """The host adds one number for each of these to every batch. No program gives them, so `results` lacks them."""
    bench_names: BenchNames = field(default=BenchNames({}, {}, {}), compare=False, repr=False)
    upkeep: tuple[Upkeep, ...] = ()
    with_entries: Callable[[Mapping[str, str]], Scan] | None = field(default=None, compare=False, repr=False)
    """With `upkeep`, this loads the scan again from the same texts, with other values of some calibration entries."""

    def with_point_time(self) -> Scan:
        """Return the scan with a record of each point's time, unless it has something of that name already."""
        axes = [each.name for axis in self.axes for each in (axis, *axis.of_targets)]
        dims = [name for each in self.results.values() for name, _ in each.dims]
        if POINT_TIME in {*axes, *dims, *self.results, *self.readings, *self.analysis.derived, *self.analysis.computed}:
            return self
        record = ResultSpec(POINT_TIME, "", "record", (), self.location, TIME)
        return replace(self, readings={**self.readings, POINT_TIME: record})

    @cached_property
    def known_outputs(self) -> dict[str, tuple[Output, ...]]:
        """`targets.outputs_of` keeps each instrument's here."""
        return {}

    @cached_property
    def distinct_steps(self) -> list[Step]:
        return distinct(self.steps)

    @cached_property
    def open_ended_steps(self) -> list[WaitFor | Repeat]:
        """Only the instrument learns how long these last."""
        return list(filter(is_open_ended, self.distinct_steps))

    @property
    def with_its_upkeep(self) -> list[Scan]:
        return [self, *(each.scan for each in self.upkeep)]

    @property
    def followed_entries(self) -> list[str]:
        """The `upkeep` may give these calibration entries new values during the run."""
        return list(dict.fromkeys(entry for each in self.upkeep for entry in each.scan.analysis.calibrate))

    @property
    def host_instruments(self) -> list[HostInstrument]:
        hosts = self.wiring.hosts
        read = [each.step for each in self.readings.values() if each.kind == "reading"]
        used = {hosts.channels[name].instrument for name in (*self.host_values, *read)}
        return [each for name, each in hosts.instruments.items() if name in used]

    @cached_property
    def stepping(self) -> list[int]:
        """These are the sequential axes from the outermost: rounds, those written so, and the host's, slowest first."""
        axes = {number: axis for number, axis in enumerate(self.axes) if axis.is_sequential}
        return sorted(axes, key=lambda n: (not axes[n].is_rounds, axes[n].step_s is not None, -(axes[n].step_s or 0)))

    @cached_property
    def _cluster_channels(self) -> list[Channel]:
        return [each for each in self.channels.values() if each.instrument in self.wiring.of_kind(Cluster)]

    @cached_property
    def settling(self) -> list[int]:
        """These axes have a `settle`, and an LO, an attenuator or a bias of a Cluster follows them."""
        channels = self._cluster_channels
        settings = [value for each in channels for value in (each.lo_hz, each.attenuation_db, each.offset) if value]
        return sorted({number for value in settings for number in value.axes if self.axes[number].settle_s})

    def settle_s(self, before: Box | None, box: Box) -> Fraction:
        """Return how long a Cluster's settings for a block must stand, after those for another or for none."""
        if any(each.idle == "enabled" for each in self._cluster_channels):
            before = None  # An idle tone takes its port's settings back after every batch.
        stepped = [number for number in self.settling if before is None or before[number] != box[number]]
        return max((self.axes[number].settle_s for number in stepped), default=Fraction(0))

    @property
    def rounds_axis(self) -> int | None:
        return next((number for number, axis in enumerate(self.axes) if axis.is_rounds), None)

    def played_box(self, box: Box) -> Box:
        """Return the first block of points that is played just as this one is."""
        return tuple(part if axis.is_played else range(1) for part, axis in zip(box, self.axes, strict=True))

    def boxes_like(self, box: Box) -> list[Box]:
        """Return every block of points that is played just as this one is."""
        parts = (
            [part] if axis.is_played else [range(index, index + 1) for index in range(axis.size)]
            for part, axis in zip(box, self.axes, strict=True)
        )
        return list(product(*parts))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def points(self) -> int:
        return math.prod(self.shape)

    @property
    def box(self) -> Box:
        return tuple(range(axis.size) for axis in self.axes)

    @cached_property
    def instruments(self) -> list[Instrument]:
        """These instruments play, and Clusters come first. Two Clusters need a core device to trigger both."""
        names = {channel.instrument for channel in self.channels.values()} | {k.source.instrument for k in self.links}
        used = [instrument for name, instrument in self.wiring.instruments.items() if name in names]
        return sorted(used, key=lambda instrument: instrument.sends_triggers)

    def used_of_kind(self, kind: type[OfKind]) -> list[OfKind]:
        of_kind = self.wiring.of_kind(kind)
        return [of_kind[each.name] for each in self.instruments if each.name in of_kind]

    @cached_property
    def links(self) -> list[Link]:
        """These links keep the instruments on one timeline. There are none when one instrument plays everything."""
        used = list(dict.fromkeys(channel.instrument for channel in self.channels.values()))
        clusters = [name for name in used if not self.wiring.instruments[name].sends_triggers]
        for core in self.wiring.instruments if len(used) > 1 else ():
            links = {link.target.instrument: link for link in self.wiring.links if link.source.instrument == core}
            if set(used) <= {core, *links}:
                return [links[name] for name in clusters]
        if len(used) > 1:
            raise InputError(
                f"the experiment uses {' and '.join(used)}, but nothing keeps them on one timeline",
                "Use one core device, and give the bench a `links` entry from it to each Cluster.",
                self.wiring.location,
            )
        return []

    def describe_point(self, point: Sequence[int], axes: Sequence[Axis] | None = None) -> str:
        """Return ` at tau = 20 ns, amp = 0.5` to append to a message, or nothing for an empty point.

        The point may go on with the turn of each enclosing `repeat` that has an `index`. `axes` picks those to name.
        """
        axes = self.axes if axes is None else axes
        settings = [
            f"point {axis.values.at(point)} of {axis.name}"
            if axis.of_targets
            else f"{axis.name} = {format_quantity(axis.values.at(point), axis.dimension)}"
            for axis in (axes if point else ())
        ]
        turns = [str(turn) for turn in point[len(self.axes) :]]
        indices = f"the index is {turns[0]}" if len(turns) == 1 else f"the indices are {' and '.join(turns)}"
        return (f" at {', '.join(settings)}" if settings else "") + (f" where {indices}" if turns else "")
