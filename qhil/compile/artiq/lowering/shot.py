"""Walks a shot's steps, and lowers those that hold others: loops, branches and waits for an edge."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.ir import Region

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.binding import CrateBinding
from qhil.compile.artiq.card import (
    ToneChannel,
    Wait,
)
from qhil.compile.artiq.lowering.held import Held, OpenBlock, Run
from qhil.compile.artiq.lowering.inputs import InputLowering, LatestResult
from qhil.compile.artiq.lowering.outputs import OutputLowering, RaggedError
from qhil.compile.artiq.lowering.turns import CurrentTurns
from qhil.compile.artiq.refusals import GapError, Room, Unroll, turns_alike
from qhil.compile.artiq.shot_summary import ShotSummary
from qhil.compile.artiq.sweep_region import SweepRegion, TurnsDiffer, off_grid
from qhil.compile.artiq.unrolling import Unrolling
from qhil.compile.pulse import dialect as pulse
from qhil.compile.pulse.attributes import ConditionAttr
from qhil.model import steps
from qhil.model.limits import MAX_KERNEL_CALLS
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import ZERO, Value
from qhil.support.errors import InputError, Location
from qhil.targets.artiq import rules

_GATE_TAIL_MU = 5_000
"""A wait's gate closes this long after its edge, if the reaction time and the CPU's costs allow."""
_GIVING_RESULTS = pulse.CountOp | pulse.SampleOp | pulse.ReadOp | pulse.WaitForOp | pulse.UntilOp


class Lowering:
    def __init__(self, crate: CrateBinding, sweep: SweepRegion, summary: ShotSummary, unrolling: Unrolling) -> None:
        self._crate = crate
        self._sweep = sweep
        self._summary = summary
        self._unrolling = unrolling
        self._turns = CurrentTurns(sweep)
        self._outputs = OutputLowering(crate, sweep, summary, self._turns)
        self._inputs = InputLowering(crate, sweep, summary, self._turns)

    def shot(self, shot: pulse.ShotOp) -> list[kernel.KernelOp]:
        block = OpenBlock()
        for bound, rest in self._summary.rests.items():
            self._outputs.leave_rest(bound, rest, block)
        self._region(shot.body, ZERO, 0, block)
        for bound, rest in self._summary.rests.items():
            self._outputs.resume_rest(bound, rest, self._turns.time(shot.duration) - bound.channel.latency_ns, block)
        return list(block.ops)

    def _region(self, region: Region, base: Value, turn: int, block: OpenBlock) -> None:
        """`turn` numbers the turns of all the enclosing repeats together."""
        for op in pulse.timed_ops(region):
            if not self._is_mine(op):
                continue
            start = self._turns.time(op.start) if base is ZERO else base + self._turns.time(op.start)
            match op:
                case pulse.PlayOp():
                    self._outputs.play(op, start, block)
                case pulse.RampOp():
                    self._outputs.ramp(op, start, block)
                case pulse.ShiftPhaseOp():
                    self._outputs.shift_phase(op, block)
                case pulse.CountOp():
                    self._inputs.count(op, start, turn, block)
                case pulse.SampleOp():
                    self._inputs.sample(op, start, turn, block)
                case pulse.ReadOp():
                    self._inputs.read(op, start, turn, block)
                case pulse.WaitForOp():
                    self._wait_for(op, start, turn, block)
                case pulse.UntilOp():
                    self._until(op, start, turn, block)
                case pulse.RepeatOp():
                    self._repeat(op, start, turn, block)
                case pulse.IfOp():
                    self._if(op, start, turn, block)
                case pulse.ChooseOp():
                    self._region(op.cases[self._sweep.constant(self._turns.value(op.index.data))], start, turn, block)
                case _:
                    raise InputError("ARTIQ cannot `measure`", "Use `count` or `sample`.", op.origin.data)

    def _is_mine(self, op: pulse.TimedOp) -> bool:
        if isinstance(op, pulse.ChannelOp):
            return op.channel.data in self._crate.outputs or op.channel.data in self._crate.inputs
        channels = (inner.channel.data for inner in op.walk() if isinstance(inner, pulse.ChannelOp))
        return any(name in self._crate.outputs or name in self._crate.inputs for name in channels)

    def _wait_for(self, op: pulse.WaitForOp, start: Value, turn: int, block: OpenBlock) -> None:
        bound, origin, costs = self._inputs.line(op, "wait_for"), op.origin.data, self._crate.costs
        reaction_mu, latency_mu = int(self._turns.time(op.duration).minimum), bound.channel.latency_ns
        if (missing_mu := latency_mu + costs.input + costs.event + rules.UNDERFLOW_MARGIN_MU - reaction_mu) > 0:
            cause = f"the CPU cannot react to an edge on '{bound.channel.name}' within {format_ns(reaction_mu)}"
            raise GapError(f"{cause} (underflow; an estimate)", [Room("react", origin, missing_mu)])
        tail_mu = max(_GATE_TAIL_MU, 3 * (costs.input + costs.event) + rules.UNDERFLOW_MARGIN_MU)
        opens, closes = start + latency_mu, start + min(reaction_mu, latency_mu + tail_mu)
        self._inputs.listen(bound, opens, closes, origin, block)
        self._region(op.during, start, turn, block)
        word = kernel.NO_WORD if op.window is None else self._inputs.word(op.window.data.result, turn)
        timing = op.timeout.data, self._summary.grid_mu, reaction_mu
        block.add(*bound.wait(Wait(opens, closes, op.edge.data == "rising", *timing, word), origin))
        for name in sorted(pulse.channels_of(op) - {bound.channel.name}):  # Their pulses end after the wait.
            if closing := block.of(self._crate.outputs[name]).closing:
                del block.ops[closing]
                block.add(closing)
        if op.window is not None:
            self._inputs.latest[op.window.data.result] = LatestResult(word, opens, opens)
        self._inputs.close_gates()

    def _until(self, op: pulse.UntilOp, start: Value, turn: int, block: OpenBlock) -> None:
        period, origin, axis = self._turns.time(op.duration), op.origin.data, len(self._turns.box)
        if self._summary.grid_mu > 1 and (point := off_grid(period)) is not None:
            cause = f"some output of this shot changes only on multiples of {rules.COARSE_MU} ns"
            lasts = f"each turn lasts {format_ns(period.at(point))}{self._sweep.describe(point)}"
            raise InputError(f"{cause}, and {lasts}", f"Make a turn a multiple of {rules.COARSE_MU} ns.", origin)
        self._inputs.close_gates()
        trial = self._one_try(op, start, turn, block.inner())
        changed = {b: held for b, held in trial.held.items() if (held.end, held.free) != block.of(b).times}
        for bound, held in changed.items():
            if (opening := held.opening) is None or opening.is_joined:
                continue
            if opening.tone.equals(held.in_any_turn(axis).tone) or not block.of(bound).cleared:
                assert isinstance(bound, ToneChannel)
                self._outputs.tune(bound, opening.in_turn(axis, 0), block)
        body, before = block.inner(), len(self._inputs.written)
        for bound, held in changed.items() if op.times.data > 1 else ():
            body.held[bound] = self._join(body.of(bound), held.in_any_turn(axis).moved(-period))
        self._one_try(op, start, turn, body)
        for bound in changed:
            after = body.of(bound).in_any_turn(axis)
            opening = block.of(bound).opening or (after.opening and after.opening.in_turn(axis, 0))
            block.held[bound] = after._replace(closing=None, opening=opening)
        stale = _ends_of_runs(self._inputs.written[before:]) if _leaves_words_out(op) else None
        word = None if op.window is None else self._inputs.word(op.window.data.result, turn)
        more = {"period": period, "times": op.times.data, "word": word, "axis": axis if op.turns else None}
        condition = ConditionAttr(self._inputs.condition(op.condition.data, origin))
        block.add(
            kernel.make(
                kernel.UntilOp, list(body.ops), at=start, origin=origin, condition=condition, stale=stale, **more
            )
        )
        if op.window is not None and word is not None:
            self._inputs.latest[op.window.data.result] = LatestResult(word, start, start)
        self._inputs.close_gates()

    def _one_try(self, op: pulse.UntilOp, start: Value, turn: int, body: OpenBlock) -> OpenBlock:
        shifts = {bound: held.shift_turns for bound, held in body.held.items()}
        with self._turns.inside(op, range(op.times.data)):
            try:
                self._region(op.body, start, turn, body)
            except TurnsDiffer:
                cause = (
                    "the turns of this `repeat` would need different calls, and with `until` they must share one set"
                )
                raise InputError(cause, "Keep a value that follows the index to one sign.", op.origin.data) from None
        for bound in list(body.held):
            self._outputs.settle_shift(bound, shifts.get(bound, ZERO), start, op.origin.data, body)
        return body

    def _repeat(self, op: pulse.RepeatOp, start: Value, turn: int, block: OpenBlock) -> None:
        times, period, origin = self._turns.time(op.times), self._turns.time(op.body_duration), op.origin.data
        axis = len(self._turns.box)
        pieces: Iterable[tuple[range, bool]]
        is_indexed = op.turns is not None and any(pulse.follows(inner, axis) for inner in op.walk())
        gives_results = any(isinstance(inner, _GIVING_RESULTS) for inner in op.walk())
        if gives_results or origin in self._unrolling.whole or not self._sweep.not_negative(times - 2):
            pieces = [(range(self._sweep.constant(times)), False)]
        elif is_indexed or origin in self._unrolling.spans:
            pieces = self._unrolling.pieces(origin, start, period, axis, times, self._sweep)
        else:
            with self._turns.inside(op, range(1)):
                self._loop(op, start, times, None, turn, block)
            return
        for turns, is_loop in pieces:
            if is_loop:
                with self._turns.inside(op, turns), turns_alike(origin, axis, turns.start):
                    self._loop(op, start, Value(len(turns)), turns if is_indexed else None, turn, block)
                start += period.in_turns(axis, turns).total(axis, len(turns))
            for index in () if is_loop else turns:
                before = len(block.ops)
                with self._turns.inside(op, range(index, index + 1)):
                    self._region(op.body, start, turn * len(turns) + index, block)
                start += period.in_turn(axis, index)
                if index == 2 and before + (len(block.ops) - before) * (len(turns) - index) > MAX_KERNEL_CALLS:
                    cause = f"written out, this `repeat` is past the limit of {MAX_KERNEL_CALLS:,} calls in a kernel"
                    raise InputError(cause, "Repeat less within a shot, and take more `shots`.", origin)

    def _loop(
        self, op: pulse.RepeatOp, start: Value, times: Value, turns: range | None, turn: int, block: OpenBlock
    ) -> None:
        """`turns` are those that the loop plays, if its values follow them."""
        period, origin, axis = self._turns.time(op.body_duration), op.origin.data, len(self._turns.box) - bool(op.turns)

        def total(value: Value, fewer: int) -> Value:
            return value * (times - fewer) if turns is None else value.total(axis, len(turns) - fewer)

        trial = self._turn(op, turns, turn, block.inner(-start))
        changed = {bound: held for bound, held in trial.held.items() if held.moved(start).free != block.of(bound).free}
        net_turns = {bound: held.shift_turns - block.of(bound).shift_turns for bound, held in trial.held.items()}
        for bound, held in changed.items():
            if turns and held.end and len((rest := period - held.end).shape) > axis:
                self._sweep.not_negative(
                    rest - bound.channel.latency_ns - 1
                )  # All turns run on into the next, or none.
            if (opening := held.opening) is None or opening.is_joined:
                continue
            is_steady = opening.tone.equals(held.in_any_turn(axis).tone) and net_turns[bound].is_whole
            if is_steady or not block.of(bound).cleared:
                assert isinstance(bound, ToneChannel)
                opening = opening.in_turn(axis, 0)
                self._outputs.tune(bound, opening._replace(start=opening.start + start), block)
        body = block.inner(-start)
        for bound, held in changed.items():
            ending = held._replace(tone=held.tone if net_turns[bound].is_whole else None).moved(-period)
            joined = self._join(body.of(bound), ending.in_any_turn(axis))
            body.held[bound] = joined._replace(shift_turns=block.of(bound).shift_turns)
        try:
            self._turn(op, turns, turn, body)
        except RaggedError:
            raise Unroll(origin) from None
        for bound in list(body.held):
            before = block.of(bound)
            if bound in changed:
                self._outputs.settle_shift(bound, before.shift_turns, ZERO, origin, body)
                after = body.of(bound).in_turn(axis, len(turns) - 1 if turns else 0).moved(start + total(period, 1))
                if opening := after.opening and after.opening.in_turn(axis, 0):
                    opening = opening._replace(start=opening.start + start)
                block.held[bound] = after._replace(closing=None, opening=before.opening or opening)
            elif not net_turns[bound].is_whole:
                block.update(bound, shift_turns=before.shift_turns + total(net_turns[bound], 0))
        if body.ops:
            self._refuse_touching_turns(body, period, origin)
            more = {"base": start, "period": period, "times": times}
            index = {"axis": axis, "first": turns.start} if turns else {}
            block.add(kernel.make(kernel.LoopOp, list(body.ops), at=start, origin=origin, **more, **index))

    def _turn(self, op: pulse.RepeatOp, turns: range | None, turn: int, body: OpenBlock) -> OpenBlock:
        try:
            self._region(op.body, ZERO, turn, body)
        except GapError:
            if turns is None:
                raise
            raise Unroll(op.origin.data) from None  # Each turn is taken to follow the tightest, which it may not.
        return body

    def _refuse_touching_turns(self, body: OpenBlock, period: Value, origin: Location) -> None:
        """Pulses that run on from one turn into the next merge only if the repeat is written out."""
        edges = (op for op in body.ops if isinstance(op, kernel.EdgeOp) and not isinstance(op, kernel.GateOp))
        rising = {(op.label.data, op.at.data) for op in edges if op.level.data}
        for bound, held in body.held.items():
            if held.closing and held.end and (bound.channel.name, held.end - period) in rising:
                raise Unroll(origin)

    def _if(self, op: pulse.IfOp, start: Value, turn: int, block: OpenBlock) -> None:
        origin = op.origin.data
        condition = self._inputs.condition(op.condition.data, origin)
        gate, *others = (self._inputs.latest[term.result] for term in steps.comparisons(op.condition.data))
        for other in others:
            gate = gate if self._sweep.not_negative(gate.closes - other.closes) else other
        known = gate.closes + block.shot_start
        self._tune_before(self._arms(op, start, turn, block), gate.opens + block.shot_start, known, block)
        then, otherwise = self._arms(op, start, turn, block)
        for bound in dict.fromkeys([*then.held, *otherwise.held]):
            before = block.of(bound)
            if not (then.of(bound).shift_turns - otherwise.of(bound).shift_turns).is_whole:
                for arm in (then, otherwise):
                    self._outputs.settle_shift(bound, before.shift_turns, start, origin, arm)
            joined = self._join(then.of(bound), otherwise.of(bound))
            closing = before.closing if joined.end == before.end else None
            block.held[bound] = joined._replace(closing=closing, opening=before.opening)
        if then.ops or otherwise.ops:
            arms = list(then.ops), list(otherwise.ops)
            at = start if any(kernel.waits(inner) for arm in arms for inner in arm) else known + 1
            block.add(kernel.make(kernel.IfOp, *arms, at=at, origin=origin, condition=ConditionAttr(condition)))

    def _tune_before(self, arms: list[OpenBlock], opens: Value, closes: Value, block: OpenBlock) -> None:
        """Set the tones that do not depend on which arm is taken; while the gate is open, if there is time."""
        # An arm cannot submit anything during a gate that came before it: its own condition is not yet known.
        is_earlier = block.arm_start is not None and (opens - block.arm_start).minimum < 0
        room_ns = 0 if is_earlier else int((closes - opens).minimum)
        for bound in dict.fromkeys(bound for arm in arms for bound in arm.held):
            if not (openings := [opening for arm in arms if (opening := arm.of(bound).opening)]):
                continue
            assert isinstance(bound, ToneChannel)
            held = block.of(bound)
            first = openings[0 if self._sweep.not_negative(openings[-1].start - openings[0].start) else -1]
            block.update(bound, opening=held.opening or first)
            if any(each.is_joined for each in openings):
                continue
            if held.cleared and not openings[0].tone.equals(openings[-1].tone):
                continue
            if held.free and not first.tone.equals(held.tone) and (opens - held.free).minimum >= 0:
                room_ns -= 2 * (self._crate.costs.dds_set + bound.timing.tune_mu)
                if room_ns >= 0 and (first.start - closes).minimum >= 0:
                    first = first._replace(start=closes)
            self._outputs.tune(bound, first, block)

    def _arms(self, op: pulse.IfOp, start: Value, turn: int, block: OpenBlock) -> list[OpenBlock]:
        arms = [block.inner(), block.inner()]
        for region, arm in zip(op.regions, arms, strict=True):
            arm.arm_start = start
            self._region(region, start, turn, arm)
        return arms

    def _join(self, first: Held, second: Held) -> Held:
        def later(one: Value | None, other: Value | None) -> Value | None:
            return self._sweep.later(one, other) if one and other else one or other

        return Held(
            end=later(first.end, second.end),
            free=later(first.free, second.free),
            tone=first.tone if first.tone and first.tone.equals(second.tone) else None,
            cleared=first.cleared and second.cleared,
            shift_turns=first.shift_turns,
            is_ragged=first.is_ragged or second.is_ragged or first.end != second.end,
            run=first.run if first.run is second.run else Run.DEPENDS_ON_THE_PATH,
            is_carried=first.is_carried or second.is_carried,
        )


def _leaves_words_out(op: pulse.UntilOp) -> bool:
    """Say whether a turn may leave in a word what the turn before put there."""
    arms = (inner for branch in op.walk() if isinstance(branch, pulse.IfOp) for inner in branch.walk())
    has_stamps = any(isinstance(inner, pulse.CountOp) and inner.window.data.timestamps for inner in op.walk())
    return has_stamps or any(isinstance(inner, _GIVING_RESULTS) for inner in arms)


def _ends_of_runs(words: Iterable[range]) -> tuple[int, ...]:
    ends: list[int] = []
    for run in sorted(set(words), key=lambda run: run.start):
        ends[-1:] = [run.stop] if ends[-1:] == [run.start] else [*ends[-1:], run.start, run.stop]
    return tuple(ends)
