"""The `kernel` dialect: the driver calls of an ARTIQ kernel, in machine units.

`at` is when an op's first RTIO event happens, from the beginning of the shot or of the enclosing loop's turn. Once
scheduled, ops stand in the order in which the CPU submits them. Numbers are `Value`s over the indices of the enclosing
`kernel.variant` and loops, exact, and rounded only when they are printed. `device` is the driver's attribute in the
kernel class, `label` the user's name for the channel, and a `word` is an index into the shot's results.

This module has the control flow, and the sorts of op that the passes tell apart. The ops that call a driver are defined
in `cards/`. Each op gives its own statements and its own cost.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, cast

from xdsl.dialects.builtin import ArrayAttr, IntAttr, StringAttr
from xdsl.ir import Attribute, Operation, Region
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def, region_def, traits_def
from xdsl.traits import NoTerminator

from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.fast_ops import FieldOp, block_of, detach_all, flattened, ops_of
from qhil.compile.pulse.attributes import ConditionAttr, OriginAttr, ValueAttr
from qhil.compile.pulse.notation import Sweep
from qhil.compile.pulse.syntax import ReadableOp
from qhil.model.quantities.values import Box, Value
from qhil.support.errors import Location
from qhil.targets.artiq import rules
from qhil.targets.artiq.costs import CpuCosts

CALL_STATEMENTS = 2
"""These are `at_mu` and the call itself."""
LOOP_STATEMENTS = 5
"""Entering a loop takes this many, and so does each of its turns."""
SHORT_CALL_MU = 24
"""A call that holds no bus has ended this long after it began."""
MOST_UNREAD_COUNTS = rules.INPUT_DEPTH // 2
NO_WORD = -1
WAITED = "self.waited_mu"
"""This variable of the kernel says how much later than in the shortest shot its calls are now due."""


class Call(NamedTuple):
    """`lines` are format strings over `arguments`, and hold no text of the user's. Some need no cursor."""

    lines: tuple[str, ...]
    arguments: tuple[Value, ...] = ()
    is_timed: bool = True


class Work(NamedTuple):
    """An op submits `events` RTIO events, the last of them `reach_mu` after the first."""

    events: int
    reach_mu: int
    cpu_ns: int

    @staticmethod
    def of(events: int, costs: CpuCosts, statements: int = 0) -> Work:
        """Return the work of a call whose events have the usual cost, with any further statements."""
        return Work(events, 0, events * costs.event + (CALL_STATEMENTS + statements) * costs.statement)


class Reading(NamedTuple):
    """A read takes `reads` events from its FIFO. `last_reads` of them wait until `latency_mu` after its time."""

    reads: int = 1
    last_reads: int = 1
    statements_each: int = 1
    latency_mu: int = 0


class Placement(NamedTuple):
    """These ops hold their card's bus from `start` to `end`."""

    start: Value
    end: Value
    ops: Sequence[KernelOp]


class KernelOp(ReadableOp, FieldOp):
    EVENTS: ClassVar[int] = 0
    IS_RECORDABLE: ClassVar[bool] = False
    """DMA can play the op only if this is true. An op that reads, or that changes its driver's state, cannot be."""

    at = prop_def(ValueAttr)
    origin = prop_def(OriginAttr)

    def stamp(self, at: Value, origin: OriginAttr) -> Self:
        """Copy a pattern, which stands in no block. The two share their work and their statements.

        So nothing of the copy may be changed but its times. A `clone` of it has no pattern, and may be.
        """
        op = self.copied()
        op.at, op.origin, op.pattern = ValueAttr(at), origin, self
        return op

    def work(self, costs: CpuCosts) -> Work:
        """Return its own work, without that of the ops inside it, and without a read's waits and FIFO accesses."""
        return Work.of(self.EVENTS, costs)


class CallOp(KernelOp):
    @abstractmethod
    def call(self) -> Call:
        """Return the statements that it becomes."""


class DeviceOp(CallOp):
    EVENTS: ClassVar[int] = 1
    FOLLOWS_PHASE: ClassVar[bool] = False
    """Such ops follow a tone's phase in variables of the kernel, so a burst holds all of a device's or none."""

    device = prop_def(StringAttr)
    label = prop_def(StringAttr)

    @property
    def driver(self) -> str:
        return f"self.{self.device.data}"

    @property
    def what(self) -> str:
        """A refusal calls the event this, as in "the DAC write of 'shim'"."""
        return "call"

    @property
    def tail_mu(self) -> int:
        """If the op is a shot's last, it may go on for this long."""
        return SHORT_CALL_MU

    @property
    def preamble(self) -> str:
        """A method that holds the op begins with this statement, unless it is empty."""
        return ""

    @property
    def variable(self) -> str:
        """A kernel that holds the op has this statement in its `build`, unless it is empty."""
        return ""

    def reads_due(self, unread: Sequence[ReadOp]) -> Sequence[ReadOp]:
        """Of its device's reads that are still to be made, oldest first, return those that must precede it."""
        return ()

    def record_from(self, start: Value) -> None:
        """Make its times other than `at` count from the start of the DMA recording that it has joined."""

    def companion(self, kind: type[Op], at: Value, **more: Any) -> Op:
        """Make another op for the same device and step."""
        return make(kind, at=at, **more, origin=self.origin, device=self.device, label=self.label)


class EdgeOp(DeviceOp):
    """One event turns something on or off, and leaves the cursor where it is. A shutter's edge comes `lag` early."""

    IS_RECORDABLE: ClassVar[bool] = True

    level = prop_def(IntAttr)
    lag = opt_prop_def(IntAttr)


class GateOp(EdgeOp):
    """It opens or closes an input's gate."""

    MOST_UNREAD: ClassVar[int] = 0
    """This many gates may be unread when another opens. It is 0 where the FIFO does not say where a gate ends."""

    @property
    def what(self) -> str:
        return "gate's opening" if self.level.data else "gate's closing"

    def reads_due(self, unread: Sequence[ReadOp]) -> Sequence[ReadOp]:
        return unread[: max(0, len(unread) - self.MOST_UNREAD)] if self.level.data else ()


class BusOp(DeviceOp):
    """It holds the bus of `card` for `span`. Until it is placed, `at` is the time of its effect.

    A bus is whatever a card's channels must take turns on: an SPI bus, or just one RTIO channel.
    """

    STARTS_EARLY: ClassVar[bool] = True
    """It is true where the op begins ahead of its step."""

    card = prop_def(StringAttr)
    span = prop_def(IntAttr)


class FixedOp(BusOp):
    """Its effect is due at an exact time."""

    NEEDS_GRID: ClassVar[bool] = False
    """Where `place` refuses a time off the coarse grid, this has a loop written out unless all its turns are on it."""

    ramp_step = opt_prop_def(IntAttr)
    """It is set on each step of a ramp but the first."""

    @property
    def tail_mu(self) -> int:
        return int(self.span.data)

    @property
    def ends_pulse(self) -> bool:
        return False

    def joins(self, group: Sequence[FixedOp]) -> bool:
        """Say whether it can be placed together with these ops of its card, if it is due when they are."""
        return True

    @abstractmethod
    def place(self, group: Sequence[Self], sweep: SweepRegion) -> Placement:
        """Make all of a group take effect at this op's time. The group is due together, and begins with this op."""


class LevelOp(FixedOp):
    """It gives DAC `index` a code. If it is `kept`, the code adds to the one that the kernel read at its start.

    It `closes` if it ends a pulse, or `follows` the one that it ends by beginning the next.
    """

    IS_RECORDABLE: ClassVar[bool] = True

    index = prop_def(IntAttr)
    code = prop_def(ValueAttr)
    closes = opt_prop_def(IntAttr)
    follows = opt_prop_def(OriginAttr)
    kept = opt_prop_def(IntAttr)

    @property
    def what(self) -> str:
        return "DAC write"

    @property
    def ends_pulse(self) -> bool:
        return bool(self.closes)

    def code_text(self, bits: int) -> str:
        """Return the code to write, clipped to `bits`, for a `Call` whose argument 1 is `code`."""
        top = (1 << bits) - 1
        if self.kept:
            return f"min({self.driver}_found_{self.index.data} + {{1:32}}, {top})"
        return f"min({{1:32}}, {top})" if self.code.data.maximum > top else "{1:32}"


class MovableOp(BusOp):
    """Until it is placed, `at` is the latest that it may end, and `free` the earliest that it may start."""

    SETTLE_MU: ClassVar[int] = 0
    """A refusal takes the pulse to start this long after `at`."""
    LONGEST_MU: ClassVar[int]
    """No movable op of its card lasts longer."""

    free = opt_prop_def(ValueAttr)


class ReadOp(DeviceOp):
    """It blocks the CPU until `at`. A `guarded` read is skipped unless a `kernel.store` has marked its first word."""

    EVENTS: ClassVar[int] = 0
    NEEDS_SLACK: ClassVar[bool] = False
    """Such a read takes so long that it must be able to pass the calls after it one by one, even those of a loop."""

    word = prop_def(IntAttr)
    guarded = opt_prop_def(IntAttr)

    @property
    def could_overflow(self) -> bool:
        return False

    @property
    def reading(self) -> Reading:
        return Reading()


class WaitOp(ReadOp):
    """It blocks the CPU until an edge comes, from `at` on, and adds the time since then to the kernel's `WAITED`.

    The steps after it leave at least `reaction` for the CPU. A `word` of `NO_WORD` makes a timeout a fault.
    """

    reaction = prop_def(IntAttr)


class PostponableReadOp(ReadOp):
    """It fetches one count. If it is `postponed`, that is the count of the shot before."""

    postponed = opt_prop_def(IntAttr)


@irdl_op_definition
class StoreOp(CallOp):
    """It sets a word to 0: the count of a gate of no length, or the mark of a gate in an arm that was taken."""

    name = "kernel.store"

    word = prop_def(IntAttr)

    def call(self) -> Call:
        return Call(("words[word + {0:32}] = 0",), (Value(self.word.data),), is_timed=False)


@irdl_op_definition
class IfOp(KernelOp):
    """The results in its `condition` are words, written as decimal numbers."""

    name = "kernel.if"

    condition = prop_def(ConditionAttr)
    then = region_def("single_block")
    otherwise = region_def("single_block")
    traits = traits_def(NoTerminator())


@irdl_op_definition
class LoopOp(KernelOp):
    """The first turn begins at `base`, and each lasts `period`. `times` is at least 2.

    With an `axis`, `times` is a constant, and `period` and the values inside may follow the turn along that axis. The
    loop then plays a `repeat`'s turns from `first` on, or else the steps of ramps. Until `weave_ramps` has been at it,
    a loop has `steps_before` if it is one ramp's, and then holds a single op and may turn only once.
    """

    name = "kernel.loop"
    IS_RECORDABLE: ClassVar[bool] = True

    base = prop_def(ValueAttr)
    period = prop_def(ValueAttr)
    times = prop_def(ValueAttr)
    axis = opt_prop_def(IntAttr)
    first = opt_prop_def(IntAttr)
    steps_before = opt_prop_def(IntAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    @property
    def turn_axis(self) -> int | None:
        return None if self.axis is None else self.axis.data

    def in_first_turn(self, time: Value) -> Value:
        """Count a time of the body from outside the loop."""
        return self.base.data + (time if self.axis is None else time.in_turn(self.axis.data, 0))

    def in_last_turn(self, time: Value) -> Value:
        """Count a time of the body from outside the loop."""
        if self.axis is None:
            return self.base.data + self.period.data * (self.times.data - 1) + time
        axis, last = self.axis.data, int(self.times.data.constant) - 1
        return self.base.data + self.period.data.total(axis, last) + time.in_turn(axis, last)

    def least(self, value: Value) -> Value:
        return value if self.axis is None else value.least(self.axis.data)


@irdl_op_definition
class UntilOp(KernelOp):
    """It plays its body until `condition` holds, or `times` times, and puts the number of turns in `word`.

    The body has the times of the first turn, counted as those around it are. Each further turn adds `period` to
    `WAITED`. A turn first clears the words in `stale`, which has the first and the stop of each run of them.
    """

    name = "kernel.until"

    period = prop_def(ValueAttr)
    times = prop_def(IntAttr)
    condition = prop_def(ConditionAttr)
    word = opt_prop_def(IntAttr)
    axis = opt_prop_def(IntAttr)
    stale = opt_prop_def(ArrayAttr[IntAttr])
    body = region_def("single_block")

    traits = traits_def(NoTerminator())

    @property
    def stale_words(self) -> list[range]:
        ends = integers(self.stale) if self.stale else ()
        return list(map(range, ends[::2], ends[1::2]))


@irdl_op_definition
class BurstOp(CallOp):
    """It plays back DMA recording `index`. The times inside count from `at`."""

    name = "kernel.burst"

    index = prop_def(IntAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    def call(self) -> Call:
        return Call((f"self.core_dma.playback_handle(burst_{self.index.data})",))


@irdl_op_definition
class VariantOp(ReadableOp):
    """It has the calls for a block of sweep points, at all of which they have one order."""

    name = "kernel.variant"

    starts = prop_def(ArrayAttr[IntAttr])
    stops = prop_def(ArrayAttr[IntAttr])
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    @staticmethod
    def of(box: Box, ops: Sequence[KernelOp]) -> VariantOp:
        starts, stops = tuple(part.start for part in box), tuple(part.stop for part in box)
        properties = {"starts": attribute(starts), "stops": attribute(stops)}
        return VariantOp.create(properties=properties, regions=[Region(block_of(ops))])

    @classmethod
    def sweep_in(cls, properties: Mapping[str, Attribute]) -> Sweep | None:
        """A kernel's axes go by their numbers."""
        starts, stops = properties.get("starts"), properties.get("stops")
        if not isinstance(starts, ArrayAttr) or not isinstance(stops, ArrayAttr):
            return None
        return {str(axis): len(part) for axis, part in enumerate(map(range, integers(starts), integers(stops)))}

    @property
    def box(self) -> Box:
        return tuple(map(range, integers(self.starts), integers(self.stops)))


class Variant(NamedTuple):
    """These ops are played at the sweep points of `box`."""

    box: Box
    ops: Sequence[KernelOp]


Op = TypeVar("Op", bound=KernelOp)
_WAITING = WaitOp, UntilOp


def attribute(content: Any) -> Attribute:
    if isinstance(content, Value):
        return ValueAttr(content)
    if isinstance(content, Location):
        return OriginAttr(content)
    return _plain_attribute(content) if isinstance(content, (int, str, tuple)) else content


@lru_cache(maxsize=1024)
def _plain_attribute(content: int | str | tuple[int, ...]) -> Attribute:
    match content:
        case int():
            return IntAttr(int(content))
        case str():
            return StringAttr(content)
    return ArrayAttr([IntAttr(number) for number in content])


def make(kind: type[Op], *blocks: Sequence[KernelOp], **properties: Any) -> Op:
    """An op from plain values, with one region for each of `blocks`. A property that is None is left out."""
    attributes = {name: attribute(content) for name, content in properties.items() if content is not None}
    return kind.create(properties=attributes, regions=[Region(block_of(ops)) for ops in blocks] if blocks else ())


def integers(array: ArrayAttr[IntAttr]) -> tuple[int, ...]:
    return tuple(number.data for number in array)


def waits(op: Operation) -> bool:
    """Say whether an op can make those after it late. A `kernel.loop` never holds one that can."""
    if op.regions and isinstance(op, IfOp):
        return any(isinstance(inner, _WAITING) for inner in op.walk())
    return isinstance(op, _WAITING)


def kinds_of(ops: Iterable[KernelOp]) -> list[KernelOp]:
    """Return the ops at any depth, with each pattern once in place of its stamps."""
    outer = dict.fromkeys([op.pattern or op for op in ops])
    return list(dict.fromkeys([op.pattern or op for op in flattened(outer)]))


def ops_in(region: Region) -> list[KernelOp]:
    return cast(list[KernelOp], ops_of(region.block))


def take(region: Region) -> list[KernelOp]:
    """Detach a region's ops, to be rearranged and `put` back."""
    return cast(list[KernelOp], detach_all(region.block))


def put(region: Region, ops: Iterable[KernelOp]) -> None:
    region.block.add_ops(ops)


SHARED_OPS = (StoreOp, IfOp, LoopOp, UntilOp, BurstOp, VariantOp)
