"""What one sequencer has to do in one shot, on a patch of points. Times count from the shot's beginning."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import cast

from xdsl.ir import Region

from qhil.compile.pulse import dialect as pulse
from qhil.compile.qblox.affine import (
    Affine,
    LoopCounter,
    Number,
    Patch,
    below,
    fixed,
    highest,
    in_turn,
    slope_of,
    total,
)
from qhil.compile.qblox.allocation.conditions import truth_of
from qhil.compile.qblox.timing.items import (
    Branch,
    Carrier,
    Guard,
    Item,
    Repeated,
    Retry,
    SentState,
    TimedPulse,
    TimedWindow,
    Train,
)
from qhil.compile.qblox.timing.ramps import Joints, PatchRamp, Stair
from qhil.compile.qblox.timing.selection import OpSelection, Unrolling
from qhil.compile.qblox.timing.trains import Play, TrainPlays
from qhil.compile.qblox.waves import TOP
from qhil.model import steps
from qhil.model.quantities.values import Value
from qhil.support.errors import InputError, Location, located

MOST_ITEMS = 100_000
"""This is far more than fit any sequencer. A `repeat` is not written out beyond it."""
_FEWEST_INDEXED_TURNS = 4


def _plays_in_an_arm(item: Item) -> bool:
    return isinstance(item, Branch) and any(items for _, items in item.arms)


class TooManyItems(Exception):
    def __init__(self, estimate: int, origin: Location) -> None:
        self.estimate = estimate
        self.origin = origin


class SequencerTimeline:
    """This has `items` in the order played, and the `sent_states` that are heard."""

    def __init__(self, selection: OpSelection, patch: Patch, unrolling: Unrolling, keeps_trains: bool = True) -> None:
        self._keeps_trains = keeps_trains
        self.has_trains = False
        self._tabled = 0
        """This many pulses stand in the tables of trains, and are no items of their own."""
        self._selection = selection
        self._patch, self._number = patch, patch.number
        self._unrolling = unrolling
        self._joints = (
            Joints(selection.sequencer.route.channel.name) if selection.sequencer and selection.has_joints else None
        )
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
        self.retries: list[Retry] = []
        self.trigger_waits: list[tuple[Number, Location]] = []
        """At these times the sequencer begins to wait for the trigger input."""
        self._is_retried = False
        self._add(selection.shot.body, 0, self.items)

    def _add(self, region: Region, zero_ns: Number, items: list[Item]) -> None:
        for op in self._selection.ops(region):
            if isinstance(op, pulse.ShiftPhaseOp):
                self._shift_turns += self._number(op.by.data)
                continue
            start_ns = zero_ns + self._number(op.start.data)
            if isinstance(op, pulse.PlayOp):
                self._play(op, start_ns, op.origin.data, items)
            elif isinstance(op, pulse.TrainOp):
                self._train(TrainPlays(op), start_ns, items)
            elif isinstance(op, pulse.AcquireOp):
                self._acquire(op, start_ns, items)
            elif isinstance(op, pulse.RampOp):
                self._ramp(op, start_ns, items)
            elif isinstance(op, pulse.RepeatOp) and self._is_indexed(op):
                self._indexed_repeat(op, start_ns, items)
            elif isinstance(op, pulse.RepeatOp):
                with self._inside(op, LoopCounter(op, 1, 0)):
                    self._repeat(op, start_ns, items)
            elif isinstance(op, pulse.WaitForOp):
                self.trigger_waits.append(
                    (start_ns + self._selection.trigger_delays_ns[op.channel.data], op.origin.data)
                )
                self._add(op.during, start_ns, items)
            elif isinstance(op, pulse.UntilOp):
                self._until(op, start_ns, items)
            elif isinstance(op, pulse.IfOp):
                self._branch(op, start_ns, items)
            elif isinstance(op, pulse.ChooseOp):
                self._add(self._case(op), start_ns, items)

    @property
    def _may_loop(self) -> bool:
        return self._guard is None and not self._is_retried

    def _until(self, op: pulse.UntilOp, start_ns: Number, items: list[Item]) -> None:
        counter, outer, shift_turns = LoopCounter(op, op.times.data - 1), self._turn, self._shift_turns
        first_item, first_sent = len(items), len(self.sent_states)
        self._turn, self._is_retried = outer * op.times.data + (Affine(0, {counter: 1}) if counter.size else 0), True
        self._add(op.body, start_ns, items)
        self._turn, self._is_retried = outer, False
        if counter.size and self._selection.sequencer is not None:
            with located(op.origin.data):
                truth = truth_of(steps.Not(self._settled(op.condition.data)))
            if not truth.results:
                raise InputError("this `until` is the same whatever is measured", "Correct it.", op.origin.data)
            guard = Guard(truth, tuple(self._latest[name] for name in truth.results), op.origin.data)
            timing = range(first_item, len(items)), start_ns, self._number(op.duration.data)
            sent, net_turns = self.sent_states[first_sent:], self._shift_turns - shift_turns
            self.retries.append(Retry(*timing, counter, guard, sent, net_turns))

    def _train(self, plays: TrainPlays, start_ns: Number, items: list[Item]) -> None:
        before = self._shift_turns

        def add(played: Iterable[Play], to: list[Item]) -> None:
            for op, after_ns, shift_turns, origin in played:
                self._shift_turns = before + shift_turns
                self._play(op, start_ns + after_ns, origin, to)

        assert self._selection.sequencer is not None
        may_stay = self._keeps_trains and self._may_loop and not self._joints
        if self._selection.sequencer.plays and may_stay and len(plays) > 2 and plays.stand_alone:
            distinct, strides_ns, order = plays.between_the_ends()
            pulses: list[Item] = []
            add([plays[0], *distinct, plays[-1]], pulses)
            first, *middle, last = cast(list[TimedPulse], pulses)
            items += first, Train(middle, strides_ns, order, plays.origins[1:-1]), last
            self.has_trains, self._tabled = True, self._tabled + len(order) - 1
        elif self._selection.sequencer.plays:
            add(map(plays.__getitem__, range(len(plays))), items)
        self._shift_turns = before + plays.net_turns

    def _play(self, op: pulse.PlayOp, start_ns: Number, origin: Location, items: list[Item]) -> None:
        duration_ns = self._number(op.duration.data)
        if not below(duration_ns, 1):
            envelope = op.envelope.data
            parameters = (
                [(name, self._number(value)) for name, value in envelope.parameters] if envelope.parameters else ()
            )
            amplitude, measured = self._number(op.amplitude.data), isinstance(op.next_op, pulse.AcquireOp)
            carrier = self._carrier(op)
            if self._joints and carrier:
                self._joints.runs = () if measured else self._joints.runs
                runs_on = self._joints.runs_on(start_ns, start_ns + duration_ns, carrier.frequency_hz, False, origin)
                carrier = carrier._replace(runs_on=runs_on)
            items.append(TimedPulse(start_ns, duration_ns, amplitude, carrier, envelope, parameters, measured, origin))
            if self._joints and measured:
                self._joints.runs = ()

    def _ramp(self, op: pulse.RampOp, start_ns: Number, items: list[Item]) -> None:
        assert self._selection.sequencer is not None
        ramp, origin = PatchRamp(op, self._selection.sequencer, self._number, self._selection.lo_hz), op.origin.data
        if below(ramp.step_ns, 1):
            return
        duration_ns, phase_turns = ramp.step_ns * op.steps.data, self._number(op.phase.data) + self._shift_turns
        first, last, runs_on = ramp.stair(start_ns, 0), ramp.stair(start_ns, op.steps.data - 1), False
        if self._joints and first.frequency_hz is not None and last.frequency_hz is not None:
            runs_on = self._joints.runs_on(start_ns, start_ns + duration_ns, first.frequency_hz, True, origin)
            if ramp.chirps:
                self._joints.chirp_to(last.frequency_hz, origin)

        def played(stair: Stair, runs_on: bool, is_held: bool) -> TimedPulse:
            carrier = None if stair.frequency_hz is None else Carrier(stair.frequency_hz, phase_turns, runs_on)
            square = steps.Envelope()
            return TimedPulse(
                stair.start_ns, ramp.step_ns, stair.amplitude, carrier, square, (), False, origin, is_held
            )

        waveform = None if ramp.is_flat else ramp.waveform()
        if ramp.is_flat or waveform:
            whole = replace(played(first, runs_on, False), duration_ns=duration_ns)
            items.append(whole if waveform is None else replace(whole, amplitude=TOP, envelope=waveform))
            return
        items.append(played(first, runs_on, True))
        runs_on |= ramp.chirps
        for stair in ramp.between(start_ns, self._unrolling.cuts.get(op, ()), may_loop=self._may_loop):
            if (counter := stair.counter) is None:
                items.append(played(stair, runs_on, True))
            else:  # A carrier that stays as it is needs no instruction in the loop.
                body = played(stair if ramp.chirps else stair._replace(frequency_hz=None), runs_on, True)
                items.append(Repeated(counter, counter.size, ramp.step_ns, [body], origin, ramp.step_ns * counter.size))
        items.append(played(last, runs_on, False))

    def _carrier(self, op: pulse.PlayOp) -> Carrier | None:
        if op.frequency is None:
            return None
        frequency_hz = self._frequencies_hz.get(id(op.frequency))
        if frequency_hz is None or op.frequency.data.follows_turns:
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
            after_ns = self._number(op.start.data - op.prev_op.start.data)
            items.append(
                TimedWindow(start_ns, selection.acquisitions[name], self._turn, carrier, op.origin.data, after_ns)
            )
        if name in selection.hears:
            sender = selection.senders[name]
            ahead_ns = sender.latency_ns - (selection.sequencer.route.channel.latency_ns if selection.sequencer else 0)
            end_ns = start_ns + self._number(op.duration.data) - ahead_ns
            earlier = self._latest_on_address.get(sender.address)
            sent = SentState(name, end_ns, op.origin.data, earlier, sender.is_read, sender.silent_state)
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
        copies = self._unrolling.copies.get(op, 1)
        done: Number = 0
        if self._may_loop and not self._selection.has_feedback(op.body) and not below(times, 2 * copies + 1):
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
        stride_ns = self._number(op.body_duration.data) * copies
        with self._turns_apart(counter, stride_ns):
            self._write_out(op, start_ns, Affine(0, {counter: copies}), copies, body)
        self._shift_turns = before + each * turns
        if body:
            items.append(Repeated(counter, turns, stride_ns, body, op.origin.data, turns * stride_ns))
        return bool(body)

    @contextmanager
    def _turns_apart(self, counter: LoopCounter, stride_ns: Number) -> Iterator[None]:
        """Have a loop written out if the phase could run on into one of its turns."""
        if (joints := self._joints) is None:
            yield
            return
        before, opening = joints.runs, joints.opening
        joints.runs, joints.opening = (), None
        yield
        if joints.ties_turns(before, counter, stride_ns):
            raise counter.split("the phase runs on into its turns")
        if joints.opening is None:
            joints.runs = before
        else:
            joints.runs, opening = (), opening or (in_turn(joints.opening[0], counter, 0), joints.opening[1])
        joints.opening = opening

    def _is_indexed(self, op: pulse.RepeatOp) -> bool:
        return op.turns is not None and any(pulse.follows(inner, len(self._patch.box)) for inner in op.walk())

    @contextmanager
    def _inside(self, op: pulse.RepeatOp, counter: LoopCounter) -> Iterator[None]:
        outside = self._patch
        self._patch = outside.inside(counter) if op.turns else outside
        self._number = self._patch.number
        yield
        self._patch, self._number = outside, outside.number

    def _indexed_repeat(self, op: pulse.RepeatOp, start_ns: Number, items: list[Item]) -> None:
        times = int(fixed(self._number(op.times.data), "it changes how far an index counts"))
        may_loop = self._may_loop and not self._selection.has_feedback(op.body)
        outer, before = self._turn, self._count(items)
        for first, stop in pairwise(
            sorted({0, times, *(cut for cut in self._unrolling.cuts.get(op, ()) if cut < times)})
        ):
            if may_loop and stop - first >= _FEWEST_INDEXED_TURNS:
                counter = LoopCounter(op, stop - first, first)
                self._turn = outer * times + Affine(first, {counter: 1})
                start_ns, first = start_ns + self._indexed_loop(op, start_ns, counter, items), stop - 1
            for turn in range(first, stop):
                with self._inside(op, LoopCounter(op, 1, turn)):
                    self._turn = outer * times + turn
                    self._add(op.body, start_ns, items)
                    start_ns += self._number(op.body_duration.data)
                if self._count(items) > MOST_ITEMS:
                    raise TooManyItems(before + (self._count(items) - before) * times // (turn + 1), op.origin.data)
        self._turn = outer

    def _indexed_loop(self, op: pulse.RepeatOp, start_ns: Number, counter: LoopCounter, items: list[Item]) -> Number:
        """Loop over all but the counter's last turn, which follows written out, and return how long that lasts."""
        turns, before, body = counter.size - 1, self._shift_turns, list[Item]()
        with self._inside(op, counter):
            stride_ns, each = self._number(op.body_duration.data), self._net_shift(op.body)
            if slope_of(each, counter):
                raise counter.split("its shifts add up to no straight line")
            self._shift_turns = before + Affine(0, {counter: 1}) * (each if isinstance(each, Affine) else each % 1)
            with self._turns_apart(counter, stride_ns):
                self._add(op.body, start_ns, body)
        self._shift_turns, duration_ns = before + each * turns, total(stride_ns, counter, turns)
        if body:
            items.append(Repeated(counter, turns, stride_ns, body, op.origin.data, duration_ns))
        return duration_ns

    def _write_out(self, op: pulse.RepeatOp, start_ns: Number, first: Number, times: int, items: list[Item]) -> None:
        length_ns, before, outer = self._number(op.body_duration.data), self._count(items), self._turn
        own = len(items)
        for turn in range(times):
            if self._selection.acquisitions:  # A `repeat` that gives a result has a constant number of turns.
                self._turn = outer * op.times.data.constant + first + turn
            self._add(op.body, start_ns + length_ns * turn, items)
            if turn == 0:  # Every turn adds as many items, and windows and branches are never baked together.
                lone = sum(isinstance(each, TimedWindow) or _plays_in_an_arm(each) for each in items[own:]) * times
                estimate = before + (self._count(items) - before) * times
                if estimate > MOST_ITEMS or (
                    lone and self._selection.sequencer and lone > self._selection.sequencer.module.instructions
                ):
                    raise TooManyItems(estimate, op.origin.data)
        self._turn = outer

    def _count(self, items: list[Item]) -> int:
        return len(items) + self._tabled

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
        joints, other = self._joints, self._joints and self._joints.fork()
        first = self._arm(op, op.then, condition, start_ns)
        self._shift_turns, self._joints = before, other
        second = self._arm(op, op.otherwise, steps.Not(condition), start_ns)
        if joints and other:
            joints.join(other, start_ns, both_play=bool(first[1] and second[1]))
        self._joints = joints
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
            elif isinstance(op, pulse.TrainOp):
                net += TrainPlays(op).net_turns
            elif isinstance(op, pulse.RepeatOp):
                net += self._net_shift_of_repeat(op)
            elif isinstance(op, pulse.UntilOp):
                net += self._net_shift(op.body)
            elif isinstance(op, pulse.ChooseOp):
                net += self._net_shift(self._case(op))
            elif isinstance(op, pulse.IfOp) and (certain := self._certain_arm(op)) is not None:
                net += self._net_shift(certain)
            elif isinstance(op, pulse.IfOp):
                net += self._net_shift(op.otherwise, steps.Not(self._settled(op.condition.data)))
        self._conditions = conditions
        return net

    def _net_shift_of_repeat(self, op: pulse.RepeatOp) -> Number:
        times, net = self._number(op.times.data), list[Number]()
        is_indexed = self._is_indexed(op)
        if is_indexed and not any(isinstance(inner, pulse.ShiftPhaseOp) for inner in op.walk()):
            return 0
        for turn in range(int(fixed(times, "it changes how far an index counts")) if is_indexed else 1):
            with self._inside(op, LoopCounter(op, 1, turn)):
                net.append(self._net_shift(op.body))
        return sum(net) if is_indexed else net[0] * times
