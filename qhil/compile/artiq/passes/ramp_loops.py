"""Weaves ramps in with one another and with the other calls, as nothing else may be submitted during a loop.

Ramps that run together share one loop, whose turn is the shortest time in which their steps recur. A loop stops around
each other call, and the steps that no loop takes are written out. Every time stays exact whatever is chosen here, and
the later passes hold the loops to their rules.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import pairwise
from operator import floordiv

import numpy as np

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.dialect import KernelOp, LoopOp
from qhil.compile.artiq.refusals import Span, inside
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.artiq.unrolling import Unrolling
from qhil.compile.pulse.attributes import ValueAttr
from qhil.model.quantities.values import Value, pointwise

_CLEAR_MU = 8_000
"""A loop keeps this far from a call that comes amid its steps, which leaves room for the transfers of both."""
_FEWEST_TURNS = 3
_MOST_STEPS_IN_A_TURN = 64
_MOST_STEPS_CROSSED = 64
"""The sweep is cut so that no call passes more steps than this, since those are written out."""


@dataclass
class _Run:
    """These steps of a ramp have nothing but other ramps amid them. Its whole numbers are times at the first point."""

    ramp: LoopOp
    steps: range

    @property
    def period_mu(self) -> int:
        return int(self.ramp.period.data.constant)

    @property
    def first_mu(self) -> int:
        return int(self.ramp.base.data.constant) + self.period_mu * self.steps.start

    @property
    def last_mu(self) -> int:
        return self.first_mu + self.period_mu * (len(self.steps) - 1)

    def count_before(self, time_mu: int) -> int:
        return min(max(-((self.first_mu - time_mu) // self.period_mu), 0), len(self.steps))

    def take(self, count: int) -> range:
        taken, self.steps = self.steps[:count], self.steps[count:]
        return taken


def weave_ramps(ops: list[KernelOp], sweep: SweepRegion, unrolling: Unrolling) -> list[KernelOp]:
    ramps = [op for op in ops if isinstance(op, LoopOp) and op.steps_before]
    woven = [op for op in ops if not (isinstance(op, LoopOp) and op.steps_before)]
    for op in woven:
        for region in op.regions:
            with inside(op) if isinstance(op, LoopOp) else nullcontext():
                kernel.put(region, weave_ramps(kernel.take(region), sweep, unrolling))
    if not ramps:
        return woven
    spans = [*_spans_of(woven), *(_span_of(ramp) for ramp in ramps if ramp.origin.data in unrolling.whole)]
    bounds, own_bounds, runs = _bounds(spans), _bounds(map(_span_of, ramps)), []
    for number, ramp in enumerate(ramps):
        earliest, latest = own_bounds[number]
        for other in _meeting(own_bounds[:number], earliest - _CLEAR_MU, latest + _CLEAR_MU):
            _keep_in_step(ramp, ramps[other], sweep)
        amid = [spans[each] for each in _meeting(bounds, earliest, latest) if _is_amid(spans[each], ramp)]
        amid += unrolling.spans.get(ramp.origin.data, ())
        whole = _Run(ramp, range(int(ramp.times.data.constant)))
        runs += _without(whole, [_steps_near(span, ramp, sweep) for span in amid], woven)
    for together in _overlapping(runs):
        _weave(together, woven)
    return woven


def _spans_of(ops: Iterable[KernelOp]) -> Iterator[Span]:
    for op in ops:
        if isinstance(op, LoopOp):
            yield op.base.data, op.in_last_turn(op.period.data)
        elif op.regions:
            yield from _spans_of(inner for region in op.regions for inner in kernel.ops_in(region))
        else:
            yield op.at.data, op.at.data


def _span_of(ramp: LoopOp) -> Span:
    return ramp.base.data, ramp.in_last_turn(Value(0))


def _bounds(spans: Iterable[Span]) -> np.ndarray:
    return np.array([(first.minimum, last.maximum) for first, last in spans], float).reshape(-1, 2)


def _meeting(bounds: np.ndarray, earliest: float, latest: float) -> list[int]:
    return list(np.flatnonzero((bounds[:, 0] <= latest) & (bounds[:, 1] >= earliest)))


def _is_amid(span: Span, ramp: LoopOp) -> bool:
    first, last = _span_of(ramp)
    return (span[1] - first).maximum >= 0 and (last - span[0]).maximum >= 0


def _keep_in_step(one: LoopOp, other: LoopOp, sweep: SweepRegion) -> None:
    """Cut the sweep until two ramps stay apart, or their steps make one pattern at every point."""
    for early, late in ((one, other), (other, one)):
        if (late.base.data - _span_of(early)[1]).minimum > 0:
            return
    periods = one.period.data, other.period.data
    if periods[0] * periods[1].constant != periods[1] * periods[0].constant:
        for period in periods:
            sweep.constant(period)
    sweep.constant(_beginning(one) - _beginning(other))


def _beginning(ramp: LoopOp) -> Value:
    assert ramp.steps_before is not None
    return ramp.base.data - ramp.period.data * int(ramp.steps_before.data)


def _steps_near(span: Span, ramp: LoopOp, sweep: SweepRegion) -> range:
    """Return the steps that are too near to a span at some point. With none, the range still says where it falls."""
    count, ends = int(ramp.times.data.constant), []
    for time in (span[0] - _CLEAR_MU, span[1] + _CLEAR_MU):
        step = pointwise(floordiv, time - ramp.base.data, ramp.period.data)
        ends.append(passed := pointwise(lambda number: min(max(number + 1, 0), count), step))
        if passed.maximum - passed.minimum > _MOST_STEPS_CROSSED and not passed.follows_turns:
            sweep.constant(pointwise(floordiv, passed, Value(_MOST_STEPS_CROSSED)))
    return range(int(ends[0].minimum), int(ends[1].maximum))


def _without(run: _Run, written: Iterable[range], ops: list[KernelOp]) -> list[_Run]:
    """Write out some steps of a run, and return the runs between them."""
    runs = []
    for steps in sorted(written, key=lambda steps: steps.start):
        runs.append(_Run(run.ramp, run.take(max(steps.start - run.steps.start, 0))))
        _write_out(run, max(steps.stop - run.steps.start, 0), ops)
    return [each for each in (*runs, run) if each.steps]


def _overlapping(runs: Iterable[_Run]) -> list[list[_Run]]:
    groups: list[list[_Run]] = []
    reached_mu = -math.inf
    for run in sorted(runs, key=lambda run: run.first_mu):
        if run.first_mu > reached_mu + _CLEAR_MU:
            groups.append([])
        groups[-1].append(run)
        reached_mu = max(reached_mu, run.last_mu)
    return groups


def _weave(runs: list[_Run], ops: list[KernelOp]) -> None:
    while runs := [run for run in runs if run.steps]:
        now = min(run.first_mu for run in runs)
        playing = [run for run in runs if run.first_mu < now + run.period_mu]
        turn_mu = math.lcm(*(run.period_mu for run in playing))
        if len(playing) > 1 and sum(turn_mu // run.period_mu for run in playing) > _MOST_STEPS_IN_A_TURN:
            for together in _overlapping(_around_slowest(runs, playing, ops)):
                _weave(together, ops)
            return
        next_mu = min((run.first_mu for run in runs if run.first_mu >= now + run.period_mu), default=None)
        turns = min(len(run.steps) * run.period_mu // turn_mu for run in playing)
        turns = turns if next_mu is None else min(turns, (next_mu - _CLEAR_MU - now) // turn_mu + (len(playing) == 1))
        if turns < _FEWEST_TURNS:
            until_mu = min(run.last_mu + _CLEAR_MU for run in playing)
            until_mu = until_mu if next_mu is None else min(until_mu, next_mu)
        elif (until_mu := _best_beginning(playing, turn_mu)) == now:
            ops.append(_loop(playing, turn_mu, turns))
            continue
        for run in runs:
            _write_out(run, run.count_before(until_mu), ops)


def _around_slowest(runs: Sequence[_Run], playing: Sequence[_Run], ops: list[KernelOp]) -> list[_Run]:
    """Write out the run whose steps are the longest, and return what is left of the others between its steps."""
    slowest = max(playing, key=lambda run: run.period_mu)
    times_mu, left = range(slowest.first_mu, slowest.last_mu + 1, slowest.period_mu), []
    _write_out(slowest, len(slowest.steps), ops)
    for run in runs:
        first = run.steps.start
        near = [range(*(first + run.count_before(mu + side) for side in (-_CLEAR_MU, _CLEAR_MU))) for mu in times_mu]
        left += _without(run, near, ops)
    return left


def _best_beginning(playing: Sequence[_Run], turn_mu: int) -> int:
    """Return the first step that follows one of the longer gaps, where one turn can end before the next begins."""
    times_mu = sorted({mu for run in playing for mu in range(run.first_mu, run.first_mu + turn_mu, run.period_mu)})
    gaps_mu = [later - earlier for earlier, later in pairwise([times_mu[-1] - turn_mu, *times_mu])]
    return next(mu for mu, gap_mu in zip(times_mu, gaps_mu, strict=True) if 2 * gap_mu > max(gaps_mu))


def _loop(playing: Sequence[_Run], turn_mu: int, turns: int) -> LoopOp:
    lead, body = playing[0], []
    base, period = _time_of(lead.ramp, lead.steps.start), lead.ramp.period.data * (turn_mu // lead.period_mu)
    for run in playing:
        each = turn_mu // run.period_mu
        steps = run.take(each * turns)
        body += [_step(run.ramp, steps[n::each], _time_of(run.ramp, steps[n]) - base) for n in range(each)]
    more = {"base": base, "period": period, "times": Value(turns), "axis": lead.ramp.axis}
    return kernel.make(LoopOp, body, at=base, origin=lead.ramp.origin, **more)


def _write_out(run: _Run, count: int, ops: list[KernelOp]) -> None:
    ops += [_step(run.ramp, range(step, step + 1), _time_of(run.ramp, step)) for step in run.take(count)]


def _time_of(ramp: LoopOp, step: int) -> Value:
    return ramp.base.data + ramp.period.data * step


def _step(ramp: LoopOp, steps: range, at: Value) -> KernelOp:
    """Make the op that plays these steps of a ramp, one in each turn."""
    assert ramp.axis is not None
    (op,) = kernel.ops_in(ramp.body)
    properties = {
        name: ValueAttr(content.data.in_turns(ramp.axis.data, steps)) if isinstance(content, ValueAttr) else content
        for name, content in op.properties.items()
    }
    return type(op).create(properties={**properties, "at": ValueAttr(at)})
