"""What one sequencer has to do in one shot, on a patch of points. Times count from the shot's beginning."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from xdsl.ir import Operation, Region

from qhil.compile.pulse import dialect as pulse
from qhil.compile.qblox.affine import Affine, LoopCounter, Number, Patch, below, fixed, highest
from qhil.compile.qblox.conditions import TruthTable, truth_of
from qhil.compile.qblox.sequencers import Sender, Sequencer
from qhil.model import steps
from qhil.model.quantities.values import Exact, Value
from qhil.support.errors import Location, located

MOST_ITEMS = 100_000
"""This is far more than fit any sequencer. A `repeat` is not written out beyond it."""


class Carrier(NamedTuple):
    """A carrier is the NCO's frequency, and the phase to add to that frequency times the time since the shot began."""

    frequency_hz: Number
    phase_turns: Number


@dataclass(slots=True)
class TimedPulse:
    start_ns: Number
    duration_ns: Number
    amplitude: Number
    carrier: Carrier | None
    envelope: steps.Envelope
    parameters: Sequence[tuple[str, Number]]
    measured: bool
    origin: Location


@dataclass(slots=True)
class TimedWindow:
    start_ns: Number
    acquisition: int
    turn: Number
    """This counts through the enclosing repeats."""
    carrier: Carrier | None
    origin: Location
    flight_ns: int


@dataclass(slots=True)
class Repeated:
    """This is a loop, with the times of its first turn. One more turn always follows it, written out."""

    counter: LoopCounter
    turns: Number
    stride_ns: Number
    body: list[Item]
    origin: Location


@dataclass(eq=False)
class SentState:
    """This is the end of a window whose state goes on the trigger network, on the listener's clock."""

    result: str
    time_ns: Number
    origin: Location
    earlier: SentState | None
    """This is the sending before it on its address."""
    is_read: bool


@dataclass(frozen=True, eq=False)
class Guard:
    """A guard is an arm's condition, together with those of the arms around it."""

    truth: TruthTable
    reads: tuple[SentState, ...]
    origin: Location

    def is_opposite(self, other: Guard) -> bool:
        """Return whether exactly one of the two holds."""
        rows, others = self.truth.rows, other.truth.rows
        return self.reads == other.reads and not rows & others and len(rows | others) == 2 ** len(self.reads)


@dataclass(slots=True)
class Branch:
    """`turn` is the phase shift that the first arm leaves behind and the second does not."""

    start_ns: Number
    arms: tuple[tuple[Guard, list[Item]], tuple[Guard, list[Item]]]
    turn: Number


Item = TimedPulse | TimedWindow | Repeated | Branch


def _plays_in_an_arm(item: Item) -> bool:
    return isinstance(item, Branch) and any(items for _, items in item.arms)


class TooManyItems(Exception):
    def __init__(self, estimate: int, origin: Location) -> None:
        self.estimate = estimate
        self.origin = origin


@dataclass
class OpSelection:
    """These are the ops of a shot that concern one sequencer. With none, they concern the trigger network."""

    shot: pulse.ShotOp
    sequencer: Sequencer | None
    senders: Mapping[str, Sender]
    lo_hz: Exact = 0
    hears: Collection[str] = ()
    _ops: dict[Region, list[pulse.TimedOp]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        measures = self.sequencer.measures if self.sequencer else ()
        self.acquisitions = {measure.name: index for index, measure in enumerate(measures)}
        if self.sequencer is None:
            self.hears = self.senders.keys()
        elif self.senders:
            branches = [op for op in self.shot.walk() if isinstance(op, pulse.IfOp) and self._concerns(op)]
            read = (each.result for op in branches for each in steps.comparisons(op.condition.data))
            addresses = {self.senders[name].address for name in read}
            self.hears = {name for name, sender in self.senders.items() if sender.address in addresses}
            self._ops.clear()

    def ops(self, region: Region) -> list[pulse.TimedOp]:
        if region not in self._ops:
            self._ops[region] = [op for op in pulse.timed_ops(region) if self._concerns(op)]
        return self._ops[region]

    def has_feedback(self, region: Region) -> bool:
        return any(
            isinstance(op, pulse.IfOp)
            or (isinstance(op, pulse.AcquireOp) and op.window.data.result in self.hears)
            or any(map(self.has_feedback, op.regions))
            for op in self.ops(region)
        )

    def _concerns(self, op: Operation) -> bool:
        if op.regions:
            return any(map(self.ops, op.regions))
        if isinstance(op, pulse.AcquireOp):
            return op.window.data.result in self.acquisitions or op.window.data.result in self.hears
        if (
            self.sequencer is None
            or not isinstance(op, pulse.ChannelOp)
            or op.channel.data != self.sequencer.route.channel.name
        ):
            return False
        return self.sequencer.plays if isinstance(op, pulse.PlayOp) else self.sequencer.route.modulated


class SequencerTimeline:
    """This has `items` in the order played, and the `sent_states` that are heard."""

    def __init__(self, selection: OpSelection, patch: Patch, copies: Mapping[pulse.RepeatOp, int]) -> None:
        """`copies` says how many turns of a `repeat` stand in each turn of its loop."""
        self._selection = selection
        self._number = patch.number
        self._copies = copies
        self._shift_turns: Number = 0
        self._turn: Number = 0
        self._frequencies_hz: dict[int, Number] = {}
        """These are kept by the attribute's identity.

        Exact arithmetic is slow, and a long gate sequence has one frequency.
        """
        self._conditions: tuple[steps.Condition, ...] = ()
        self._guard: Guard | None = None
        self._latest: dict[str, SentState] = {}
        self._latest_on_address: dict[int, SentState] = {}
        self.sent_states: list[SentState] = []
        self.items: list[Item] = []
        self._add(selection.shot.body, 0, self.items)

    def _add(self, region: Region, zero_ns: Number, items: list[Item]) -> None:
        for op in self._selection.ops(region):
            if isinstance(op, pulse.ShiftPhaseOp):
                self._shift_turns += self._number(op.by.data)
                continue
            start_ns = zero_ns + self._number(op.start.data)
            if isinstance(op, pulse.PlayOp):
                self._play(op, start_ns, items)
            elif isinstance(op, pulse.AcquireOp):
                self._acquire(op, start_ns, items)
            elif isinstance(op, pulse.RepeatOp):
                self._repeat(op, start_ns, items)
            elif isinstance(op, pulse.IfOp):
                self._branch(op, start_ns, items)
            elif isinstance(op, pulse.ChooseOp):
                self._add(self._case(op), start_ns, items)

    def _play(self, op: pulse.PlayOp, start_ns: Number, items: list[Item]) -> None:
        duration_ns = self._number(op.duration.data)
        if not below(duration_ns, 1):
            envelope = op.envelope.data
            parameters = (
                [(name, self._number(value)) for name, value in envelope.parameters] if envelope.parameters else ()
            )
            amplitude, measured = self._number(op.amplitude.data), isinstance(op.next_op, pulse.AcquireOp)
            carrier = self._carrier(op)
            items.append(
                TimedPulse(start_ns, duration_ns, amplitude, carrier, envelope, parameters, measured, op.origin.data)
            )

    def _carrier(self, op: pulse.PlayOp) -> Carrier | None:
        if op.frequency is None:
            return None
        frequency_hz = self._frequencies_hz.get(id(op.frequency))
        if frequency_hz is None:
            frequency_hz = self._frequencies_hz[id(op.frequency)] = (
                self._number(op.frequency.data) - self._selection.lo_hz
            )
        phase_turns = self._number(op.phase.data)
        return Carrier(frequency_hz, phase_turns + self._shift_turns if self._shift_turns else phase_turns)

    def _acquire(self, op: pulse.AcquireOp, start_ns: Number, items: list[Item]) -> None:
        selection, name = self._selection, op.window.data.result
        if name in selection.acquisitions:
            assert isinstance(op.prev_op, pulse.PlayOp)
            carrier = self._carrier(op.prev_op)
            flight_ns = selection.sequencer.route.channel.time_of_flight_ns if selection.sequencer else 0
            items.append(
                TimedWindow(start_ns, selection.acquisitions[name], self._turn, carrier, op.origin.data, flight_ns)
            )
        if name in selection.hears:
            sender = selection.senders[name]
            ahead_ns = sender.latency_ns - (selection.sequencer.route.channel.latency_ns if selection.sequencer else 0)
            end_ns = start_ns + self._number(op.duration.data) - ahead_ns
            sent = SentState(name, end_ns, op.origin.data, self._latest_on_address.get(sender.address), sender.is_read)
            self._latest[name] = self._latest_on_address[sender.address] = sent
            self.sent_states.append(sent)

    def _case(self, op: pulse.ChooseOp) -> Region:
        return op.cases[int(fixed(self._number(op.index.data), "it chooses between sequences"))]

    def _repeat(self, op: pulse.RepeatOp, start_ns: Number, items: list[Item]) -> None:
        times = self._number(op.times.data)
        length_ns = self._number(op.body_duration.data)
        if below(length_ns, 1):
            self._shift_turns += times * self._net_shift(op.body)
            return
        copies = self._copies.get(op, 1)
        done: Number = 0
        if self._guard is None and not self._selection.has_feedback(op.body) and not below(times, 2 * copies + 1):
            turns = times - 1 if copies == 1 else (fixed(times, "a short 'repeat' body is swept") - 1) // copies
            if not self._loop(op, start_ns, turns, copies, items):
                self._shift_turns += self._net_shift(op.body) * (times - turns * copies)
                return
            done = turns * copies
        left = int(fixed(times - done, "a 'repeat' is written out"))
        self._write_out(op, start_ns + done * length_ns, done, left, items)

    def _loop(self, op: pulse.RepeatOp, start_ns: Number, turns: Number, copies: int, items: list[Item]) -> bool:
        """Return False if the body plays nothing here."""
        counter = LoopCounter(op, int(highest(turns)))
        before, each = self._shift_turns, self._net_shift(op.body) * copies
        self._shift_turns = before + Affine(0, {counter: 1}) * (each if isinstance(each, Affine) else each % 1)
        body: list[Item] = []
        self._write_out(op, start_ns, Affine(0, {counter: copies}), copies, body)
        self._shift_turns = before + each * turns
        if body:
            items.append(Repeated(counter, turns, self._number(op.body_duration.data) * copies, body, op.origin.data))
        return bool(body)

    def _write_out(self, op: pulse.RepeatOp, start_ns: Number, first: Number, times: int, items: list[Item]) -> None:
        length_ns, before, outer = self._number(op.body_duration.data), len(items), self._turn
        for turn in range(times):
            if self._selection.acquisitions:  # A `repeat` that gives a result has a constant number of turns.
                self._turn = outer * op.times.data.constant + first + turn
            self._add(op.body, start_ns + length_ns * turn, items)
            if turn == 0:  # Every turn adds as many items, and windows and branches are never baked together.
                lone = sum(isinstance(each, TimedWindow) or _plays_in_an_arm(each) for each in items[before:]) * times
                total = before + (len(items) - before) * times
                if total > MOST_ITEMS or (
                    lone and self._selection.sequencer and lone > self._selection.sequencer.module.instructions
                ):
                    raise TooManyItems(total, op.origin.data)
        self._turn = outer

    def _branch(self, op: pulse.IfOp, start_ns: Number, items: list[Item]) -> None:
        with located(op.origin.data):
            certain = self._certain_arm(op)
        if certain is not None or self._selection.sequencer is None:
            for region in op.regions if certain is None else (certain,):
                self._add(region, start_ns, items)
            return
        condition, before = self._settled(op.condition.data), self._shift_turns
        turn = self._net_shift(op.then, condition) - self._net_shift(op.otherwise, steps.Not(condition))
        self._shift_turns = before - turn
        first = self._arm(op, op.then, condition, start_ns)
        self._shift_turns = before
        second = self._arm(op, op.otherwise, steps.Not(condition), start_ns)
        items.append(Branch(start_ns, (first, second), turn if isinstance(turn, Affine) else turn % 1))

    def _arm(
        self, op: pulse.IfOp, region: Region, condition: steps.Condition, start_ns: Number
    ) -> tuple[Guard, list[Item]]:
        conditions, outer = self._conditions, self._guard
        self._conditions += (condition,)
        truth = truth_of(steps.AllOf(self._conditions))
        self._guard = guard = Guard(truth, tuple(self._latest[name] for name in truth.results), op.origin.data)
        items: list[Item] = []
        self._add(region, start_ns, items)
        self._conditions, self._guard = conditions, outer
        return guard, items

    def _certain_arm(self, op: pulse.IfOp) -> Region | None:
        """Return the arm that is taken whatever the states, given the arms around it."""
        if self._selection.sequencer is None:
            return None
        condition = self._settled(op.condition.data)
        for region, other in ((op.then, steps.Not(condition)), (op.otherwise, condition)):
            if not truth_of(steps.AllOf((*self._conditions, other))).rows:
                return region
        return None

    def _settled(self, condition: steps.Condition) -> steps.Condition:
        match condition:
            case steps.AtLeast():
                threshold = fixed(self._number(condition.threshold), "it changes a condition")
                return replace(condition, threshold=Value(threshold))
            case steps.Not():
                return steps.Not(self._settled(condition.term))
        return replace(condition, terms=tuple(map(self._settled, condition.terms)))

    def _net_shift(self, region: Region, *within: steps.Condition) -> Number:
        """Return what a region adds to the phase of later pulses, apart from the `turn` of each `Branch` in it."""
        conditions = self._conditions
        self._conditions += within
        net: Number = 0
        for op in self._selection.ops(region):
            if isinstance(op, pulse.ShiftPhaseOp):
                net += self._number(op.by.data)
            elif isinstance(op, pulse.RepeatOp):
                net += self._net_shift(op.body) * self._number(op.times.data)
            elif isinstance(op, pulse.ChooseOp):
                net += self._net_shift(self._case(op))
            elif isinstance(op, pulse.IfOp) and (certain := self._certain_arm(op)) is not None:
                net += self._net_shift(certain)
            elif isinstance(op, pulse.IfOp):
                net += self._net_shift(op.otherwise, steps.Not(self._settled(op.condition.data)))
        self._conditions = conditions
        return net
