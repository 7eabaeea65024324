"""Gives the `rtio` event graph its times: each pulse as early as its events, its card's SPI bus and the CPU allow.

A kernel submits its events in time order, so a loop or a branch waits for every ion, and every ion waits for it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from fractions import Fraction
from functools import cache, lru_cache, reduce
from itertools import chain, groupby
from math import tau
from typing import NamedTuple

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import IntAttr
from xdsl.ir import Operation

from qhil.compile import stages
from qhil.compile.artiq.passes.buses import AMPLE_MU
from qhil.compile.circuits.classical import Number
from qhil.compile.circuits.dialects import ion, rtio
from qhil.compile.circuits.exact_delays import Delay, DelayJoiner, PaddedSteps
from qhil.compile.circuits.function_builder import Circuit
from qhil.compile.circuits.ions.basic_block import BasicBlockScheduler, PulseGroup
from qhil.compile.circuits.ions.bench import Ion, IonBench
from qhil.compile.circuits.ions.convert_ion_to_rtio import TOGETHER, convert_to_rtio
from qhil.compile.circuits.ions.crate_timing import CrateState, CrateTiming, Play
from qhil.compile.circuits.ions.gates_to_pulses import GATES, lower_gates
from qhil.compile.circuits.ions.shared_light import once_each, set_aside
from qhil.compile.circuits.ir import location_of, qnode_of, refusal
from qhil.compile.circuits.partial_evaluation import (
    Branch,
    EvaluatedCircuit,
    Item,
    Loop,
    Tries,
    evaluate_circuit,
    loops_in,
    tasks_of,
)
from qhil.compile.circuits.tasks import Task
from qhil.compile.circuits.times import as_time, as_value, later, length_of, nanoseconds, wait
from qhil.compile.circuits.uneven_ifs import QubitUse, refuse_lengthened_delays
from qhil.model import steps
from qhil.model.quantities.units import PI
from qhil.model.quantities.values import ZERO, Value
from qhil.support.errors import Location

_LIGHT = (rtio.ResetOp, rtio.DetectOp)


def schedule_ions(circuit: Circuit, bench: IonBench) -> tuple[steps.Steps, EvaluatedCircuit]:
    """The circuit's module is lowered to `rtio` in place."""
    ops = list(qnode_of(circuit.module).walk())
    for op in ops:
        if isinstance(op, ion.ParallelProtocolOp):
            _refuse_lost_phase(op)
        elif isinstance(op, ion.ShiftPhaseOp):
            raise refusal(op, "'ion.shift_phase' is not supported in a circuit's file", "Write an `RZ` gate.")
    if any(isinstance(op, GATES) for op in ops):
        lower_gates(circuit.module, bench.calibration, shortest=True, virtual_z=bench.has_virtual_z)
    stages.record("ion", circuit.module)
    # Barriers matter only to the delays beside an `if`.
    has_both = any(isinstance(op, scf.IfOp | scf.WhileOp) for op in ops) and any(
        isinstance(op, ion.DelayOp) for op in circuit.module.walk()
    )
    protocol_ions: dict[Operation, Sequence[int]] = {}
    kernel = convert_to_rtio(circuit.module, bench.raman_hz, protocol_ions if has_both else None)
    stages.record("rtio", circuit.module)
    scheduler = _Scheduler(bench, protocol_ions)
    evaluated = evaluate_circuit(kernel, circuit.arguments, lambda op: scheduler.ion_of(op)[0].threshold)
    return (*bench.prepare, *scheduler.shot(kernel, evaluated.items)), evaluated


def _refuse_lost_phase(protocol: ion.ParallelProtocolOp) -> None:
    """The beam on transition 0 is not played, so a phase that it alone carries would turn the gate into another."""
    pulses = [op for op in protocol.body.ops if isinstance(op, ion.PulseOp)]
    played = {(op.qubit, op.phase) for op in pulses if op.beam.data.transition_index}
    for op in pulses:
        if op.phase.value.data and (op.qubit, op.phase) not in played:
            cause = "this pulse on transition 0 has no channel, and its phase would be lost"
            raise refusal(op, cause, "Give the ion's other beam that phase too, as `gates-to-pulses` does.")


@cache
def _hertz(frequency_hz: float) -> Value:
    return Value(Fraction(round(frequency_hz * 1000), 1000))


@lru_cache(maxsize=1024)
def _turns(radians: Number) -> Value:
    if isinstance(radians, Value):
        return radians * (1 / (2 * PI))
    return Value(Fraction(round(radians / tau * 2**32) % 2**32, 2**32))


def _place_of(op: Operation) -> tuple[int, int]:
    kind = op.operands[0].type
    assert isinstance(kind, rtio.ChannelType) and isinstance(kind.number, IntAttr)
    return divmod(kind.number.data, 2) if isinstance(op, rtio.PulseOp) else (kind.number.data, 0)


class _Tone(NamedTuple):
    """This is what an `rtio.pulse` plays on, in every row that calls it."""

    like: steps.Pulse
    number: int
    ions: frozenset[int]


class _Scheduler:
    def __init__(self, bench: IonBench, protocol_ions: Mapping[Operation, Sequence[int]]) -> None:
        self._bench = bench
        self._protocol_ions = protocol_ions
        self._state = CrateState()
        self._aside: set[Task] = set()
        self._frames: dict[int, Value] = {}
        """The shifts so far add this to each ion's pulses, besides the `shift_phase` steps."""
        self._played_tones: set[tuple[int, int]] = set()
        self._tones: dict[Operation, _Tone] = {}
        self._durations: dict[Number, Value] = {}
        """Equal pulses share their values, so that they are checked once."""
        self._joiner: DelayJoiner

    def ion_of(self, op: Operation) -> tuple[Ion, int]:
        """Return the ion of an op's channel, and which of its tones that is."""
        number, tone = _place_of(op)
        if number >= len(self._bench.ions):
            cause = f"this acts on ion {number}, but the bench has {len(self._bench.ions)} ions"
            raise refusal(op, cause, "Use fewer qubits, or another bench.")
        return self._bench.ions[number], tone

    def shot(self, kernel: func.FuncOp, items: Sequence[Item]) -> steps.Steps:
        """The shot begins by resetting every ion that the kernel acts on."""
        actions = (op for op in kernel.walk() if isinstance(op, rtio.PulseOp | rtio.DetectOp | rtio.ResetOp))
        one_a_channel = {op.operands[0]: op for op in actions}.values()
        used = {id(self.ion_of(op)[0]) for op in one_a_channel}
        self._played_tones = {_place_of(op) for op in one_a_channel if isinstance(op, rtio.PulseOp)}
        pumps = [each.reset for each in self._bench.ions if id(each) in used]
        resets, detections = set_aside(items, self._bench.shared, lambda op: self.ion_of(op)[0])
        last = once_each(play for task in detections for play in self._plays(task))
        self._aside = {*resets, *detections}
        has_edges = bool(last) or not all(isinstance(item, Task) for item in items)
        is_open = has_edges and any(isinstance(task.op, rtio.DelayOp) for task in tasks_of(items))
        joiner = self._joiner = DelayJoiner(is_open, len(used) == 1, self._bench.describe_point, location_of(kernel))
        first = [
            PulseGroup(plays, []) for plays in ([once_each(chain(*pumps))] if self._bench.shared else pumps) if plays
        ]
        before: steps.Steps = ()
        if is_open or not (items and isinstance(items[0], Task)):
            before, first = self._basic_block([], first, self._bench.location, False).body, []
        blocks = [self._block(items, first)]
        blocks += [self._basic_block([PulseGroup(last, [])], [], self._bench.location, is_open)] if last else []
        refuse_lengthened_delays(items, self._use_of, joiner.if_edges)
        return (*before, *joiner.finish(joiner.join(blocks)))

    def _use_of(self, task: Task) -> QubitUse | None:
        """Shared light waits for every ion, as a barrier does."""
        if (ions := self._protocol_ions.get(task.op)) is None:
            return None
        if isinstance(task.op, rtio.DelayOp):
            return QubitUse("delay", ions, task.location)
        if isinstance(task.op, rtio.SyncOp) or task in self._aside:
            return QubitUse("barrier", ions, task.location)
        return QubitUse("pulse", ions, task.location) if self._plays(task) else None

    def _block(self, items: Sequence[Item], first: Sequence[PulseGroup] = ()) -> PaddedSteps:
        blocks: list[PaddedSteps] = []
        for is_task, run in groupby(items, lambda item: isinstance(item, Task)):
            if is_task:
                tasks = [task for task in run if isinstance(task, Task)]
                if (groups := self._groups(tasks)) or first:
                    blocks.append(self._basic_block(groups, first, tasks[0].location, self._joiner.is_open))
                first = ()
                continue
            for item in run:
                assert not isinstance(item, Task)
                blocks.append(self._branch(item) if isinstance(item, Branch) else self._loop(item))
        return self._joiner.join(blocks)

    def _basic_block(
        self, groups: Sequence[PulseGroup], first: Sequence[PulseGroup], location: Location, is_open: bool
    ) -> PaddedSteps:
        return BasicBlockScheduler(
            CrateTiming(self._bench, self._state), groups, is_open, self._bench.describe_point
        ).block(first, location)

    def _inner(self, items: Sequence[Item], location: Location) -> tuple[PaddedSteps, steps.Steps]:
        """The shifts in a body or an arm outlast it only if it is played, so it ends by handing them to the kernel."""
        before = dict(self._frames)
        block = self._block(items)
        shifts = [
            steps.ShiftPhase(self._bench.ions[number].tones[tone].channel, by + -(by.constant // 1), location)
            for number, tone in sorted(self._played_tones)
            if not (by := self._frames.get(number, ZERO) - before.get(number, ZERO)).is_whole
        ]
        self._frames = before
        self._state.shifts += len(shifts)
        for shift in shifts:
            self._state.tones.pop(shift.channel, None)
        return block, tuple(shifts)

    def _loop(self, loop: Loop | Tries) -> PaddedSteps:
        """The back end may tune a channel once, ahead of the loop."""
        tuned = {play.channel for task in tasks_of(loop.body) for play in self._plays(task)}
        tuned &= self._bench.crate.buses.keys()
        before = self._state
        turned = {_place_of(task.op)[0] for task in tasks_of(loop.body) if isinstance(task.op, rtio.ShiftPhaseOp)}
        shifted = {self._bench.ions[ion].tones[tone].channel for ion, tone in self._played_tones if ion in turned}
        kept = {name: tone for name, tone in before.tones.items() if name not in tuned and name not in shifted}
        self._state = CrateState(copy(kept), before.used | tuned, before.unread, before.shifts + len(shifted))
        body, shifts = self._inner(loop.body, loop.location)
        unread, self._state = self._state.unread, replace(before, tones=kept, shifts=before.shifts + len(shifted))
        lead_ns = self._bench.crate.retune_gap_ns(len(tuned) + len(tuned - before.used))
        if isinstance(loop, Loop):
            return self._joiner.loop(loop, body, lead_ns, shifts)
        # The counts so far are read before the loop begins, and those of a turn before the next.
        deciding = wait(self._feedback_ns(unread + len(shifts), loop.again), loop.location)
        lead_ns += self._bench.crate.feedback_gap_ns(before.unread + 1) + self._bench.skew_ns
        return self._joiner.tries(loop, body, (*shifts, *deciding), lead_ns)

    def _feedback_ns(self, unread: int, condition: steps.Condition) -> int:
        tests = sum(1 for _ in steps.comparisons(condition))
        return self._bench.crate.feedback_gap_ns(unread + tests) + self._bench.skew_ns

    def _branch(self, branch: Branch) -> PaddedSteps:
        """The arms take turns in time, since the back end may tune a channel for one arm in both."""
        lead_ns, before = 0, self._state
        if not isinstance(branch.condition, Value):
            lead_ns = self._feedback_ns(before.unread, branch.condition)
        if any(loops_in([branch])):  # With this much room, the back end sets a loop's steady tones ahead of the `if`.
            lead_ns = max(lead_ns, AMPLE_MU + self._bench.skew_ns)
        self._state = before.fork()
        then, then_shifts = self._inner(branch.then, branch.location)
        after_then, self._state = self._state, before.fork()
        otherwise, other_shifts = self._inner(branch.otherwise, branch.location)
        self._state = self._state.join(after_then)
        if self._joiner.close(otherwise) and not isinstance(branch.condition, Value):
            turn_ns = as_time(length_of(self._joiner.close(then)))
            if turn_ns != 0:
                otherwise = self._joiner.after(turn_ns, otherwise, branch.location)
        return self._joiner.branch(branch, (then, otherwise), (then_shifts, other_shifts), lead_ns)

    def _plays(self, task: Task) -> list[Play]:
        op = task.op
        if isinstance(op, rtio.PulseOp):
            return self._pulse(task, self._tone_of(op))
        if not isinstance(op, _LIGHT) or task in self._aside:
            return []
        (target, _), location = self.ion_of(op), task.location
        if isinstance(op, rtio.ResetOp):
            return [replace(pulse, location=location) for pulse in target.reset]
        duration = as_value(nanoseconds(task.operands[1], location))
        light = [replace(pulse, duration_ns=duration, location=location) for pulse in target.detect]
        return [*light, replace(target.counter, duration_ns=duration, name=task.result, location=location)]

    def _tone_of(self, op: Operation) -> _Tone:
        if (known := self._tones.get(op)) is None:
            target, tone = self.ion_of(op)
            known = self._tones[op] = _Tone(target.tones[tone], _place_of(op)[0], frozenset([id(target)]))
        return known

    def _pulse(self, task: Task, tone: _Tone) -> list[Play]:
        (seconds, frequency_hz, radians), like, location = task.operands[1:4], tone.like, task.location
        if (duration := self._durations.get(seconds)) is None:
            if (duration_ns := nanoseconds(seconds, location)) == 0:
                return []
            duration = self._durations[seconds] = as_value(duration_ns)
        frequency, phase = _hertz(frequency_hz), _turns(radians)
        if self._frames:
            phase += self._frames.get(tone.number, ZERO)
        return [steps.Pulse(like.channel, duration, like.amplitude, frequency, phase, like.envelope, location)]

    def _groups(self, tasks: Sequence[Task]) -> list[PulseGroup]:
        """A protocol's pulses, which come just before their `rtio.sync`, become one group."""
        groups: dict[Task, PulseGroup] = {}
        over: set[Task] = set()
        for task in tasks:
            op = task.op
            if isinstance(op, rtio.PulseOp) and not over:
                tone, before = self._tone_of(op), groups.get(task.operands[-1])
                plays = self._pulse(task, tone)
                groups[task] = PulseGroup(plays, [before] if before else [], tone.ions if plays else frozenset())
                continue
            if isinstance(op, rtio.ShiftPhaseOp):
                number = _place_of(op)[0]
                self._frames[number] = self._frames.get(number, ZERO) + _turns(task.operands[1])
                continue
            events = [operand for operand in task.operands if isinstance(operand, Task) and operand in groups]
            # Shared light waits for the circuit's end, so a delay that follows it would come before it.
            if (task in self._aside and isinstance(op, rtio.DetectOp)) or (events and over.issuperset(events)):
                over.add(task)
            if TOGETHER in op.attributes:
                parts = [groups.pop(event) for event in events]
                group = PulseGroup([play for part in parts for play in part.plays], parts[0].after)
                group.ions = group.ions.union(*[part.ions for part in parts])
                if delays := [part.delay for part in parts if part.delay]:
                    group.delay = delays[0]._replace(length_ns=reduce(later, (each.length_ns for each in delays)))
            else:
                group = PulseGroup(self._plays(task), [groups[event] for event in events])
                if group.plays:
                    group.ions = frozenset([id(self.ion_of(op)[0])])
                elif isinstance(op, rtio.DelayOp) and task not in over:
                    group.delay = Delay(nanoseconds(task.operands[0], task.location), task.location)
            groups[task] = group
        return list(groups.values())
