"""Holds a circuit's steps, and the bits that its results give, to the circuit as it was parsed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from random import Random
from typing import Any

import numpy as np

from qhil.checker.circuit.equivalence import check_equivalent
from qhil.checker.circuit.matching import DelayLeeway, Matcher
from qhil.checker.circuit.pulses import Action, read_actions
from qhil.checker.circuit.source import (
    Interpreter,
    ReachedStatement,
    every_statement,
    is_named,
    lone_timed_qubit,
    qubits_of,
    swept_conditions,
)
from qhil.checker.circuit.steps import LoopShortening, Shots, StepLayout, made_up_shots
from qhil.checker.circuit.tries import WrittenOutTries, stored_name
from qhil.checker.errors import MismatchError
from qhil.model import circuit_source as source
from qhil.model import steps
from qhil.model.circuit import CircuitRecord, IonGateCalibration
from qhil.model.resolve.shot.checks import steps_played
from qhil.model.scan import Scan
from qhil.support.errors import InputError
from qhil.support.garbage import collecting_seldom

_EFFORT = 20_000
"""The check matches about this many steps, over all points and shots, before it takes fewer of those."""
_FEWEST_POINTS, _MOST_POINTS, _MOST_SHOTS = 3, 16, 24
_WIDEST_NUMBER, _SURELY_SHORT = 32, 600
"""A register is also a number if it has at most so many bits, and its formula fits in an expression."""
_MOST_WRITTEN_OUT = 200_000
_MOST_WHOLE_QUBITS, _COARSEST_RAD = 6, 0.02
"""A circuit's unitary is multiplied out on up to so many qubits, and only while its rounding is at most this."""

Point = tuple[int, ...]


@collecting_seldom()
def check_circuit(scan: Scan) -> None:
    """Raise `MismatchError`, naming the circuit's line, at the first difference."""
    if scan.circuit is None:
        return
    prepare = scan.circuit.calibration.prepare
    if scan.steps[: len(prepare)] != prepare:
        raise MismatchError("the shot does not begin with the bench's `prepare`", scan.circuit.source.location)
    _refuse_running_on(prepare, scan.steps[len(prepare) :])
    check = _Check(scan, scan.circuit, scan.steps[len(prepare) :])
    for point in check.points:
        check.check_point(point)


def _refuse_running_on(prepare: steps.Steps, shot: steps.Steps) -> None:
    """A gate that touched a ramp would take its phase from that, and not from the shot's clock as later gates do."""
    tones = [step for step in steps.walk(prepare) if isinstance(step, steps.Ramp) and step.first.frequency_hz]
    if not tones or (isinstance(prepare[-1], steps.Wait) and prepare[-1].duration_ns.minimum > 0):
        return
    played = {step.channel for step in steps.walk(shot) if isinstance(step, steps.Pulse)}
    for ramp in (ramp for ramp in tones if ramp.channel in played):
        cause = f"the phase of this ramp could run on into the circuit's pulses on '{ramp.channel}'"
        raise InputError(cause, "End `prepare` with a `wait`.", ramp.location)


class _Check:
    def __init__(self, scan: Scan, record: CircuitRecord, shot: steps.Steps) -> None:
        self._scan = scan
        self._source = record.source
        self._transpiled = record.transpiled
        self._played = record.source if record.transpiled is None else record.transpiled.source
        """The pulses are held to this circuit, and a transpiled one is in turn held to the source."""
        self._calibration = record.calibration
        self._bounded_loops = record.bounded_loops
        self._tries = WrittenOutTries(shot, max((loop.max_turns for loop in record.bounded_loops), default=0))
        self._shot = shot = self._tries.steps
        self._high, self._count = made_up_shots(shot, self._tries.last_exits)
        self._size = sum(1 for _ in steps.walk(shot)) + 1
        self._width = len({qubit for each in every_statement(self._played.statements) for qubit in qubits_of(each)})
        self._leeway = DelayLeeway(self._width > 1, lone_timed_qubit(self._played.statements))
        self._has_tones = any(isinstance(each, source.Tones) for each in every_statement(self._played.statements))
        self.points = self._points()

    def _points(self) -> list[Point]:
        """Return the ends of the sweep, points at which each choice differs, and seeded ones between."""
        scan, random = self._scan, Random(0)
        wanted = min(max(_EFFORT // self._size, _FEWEST_POINTS), _MOST_POINTS)
        if scan.points <= wanted:
            return list(np.ndindex(scan.shape))
        points = [tuple(0 for _ in scan.shape), tuple(size - 1 for size in scan.shape)]
        choices = [step.index for step in steps.walk(self._shot) if isinstance(step, steps.Choose)]
        for value in dict.fromkeys([*choices, *swept_conditions(self._source.statements)]):
            points += [value.lowest_point(), (-value).lowest_point()] if value.shape else []
        # Where each point plays only a small part of the steps, as in a list of circuits, all can be afforded.
        points = list(dict.fromkeys(points))[: max(_MOST_POINTS, 4 * self._size // _most_played(self._shot))]
        between = (tuple(map(random.randrange, scan.shape)) for _ in range(max(wanted - len(points), 1)))
        return list(dict.fromkeys([*points, *between]))

    def check_point(self, point: Point) -> None:
        shorten = LoopShortening(0)
        try:
            self._check(point, shorten)
            if shorten.turns:
                self._check(point, LoopShortening(1))
        except MismatchError:
            # Steps may be right without having the circuit's own loops.
            if not shorten.turns or steps_played(self._shot) > _MOST_WRITTEN_OUT:
                raise
            self._check(point, LoopShortening(None))

    def _check(self, point: Point, shorten: LoopShortening) -> None:
        calibration, every = self._calibration, np.ones(self._count, bool)
        ions = calibration if isinstance(calibration, IonGateCalibration) else None
        thresholds = {ion.counter: ion.threshold for ion in ions.qubits} if ions else {}
        flights_ns = {name: channel.time_of_flight_ns for name, channel in self._scan.wiring.channels.items()}
        layout = StepLayout(point, self._high, thresholds, flights_ns, shorten)
        end_ns = layout.block(self._shot, 0, every)
        repeats = set(shorten.turns)
        actions = read_actions(layout.events, calibration, point)
        measured = [action for action in actions if action.kind == "measure" and action.event.shots.any()]
        measured.sort(key=lambda action: self._tries.order(action.result))

        def interpreted(circuit: source.SourceCircuit, is_routed: bool) -> Interpreter:
            made = Interpreter(point, measured, self._high, ions.bright_bit if ions else 1, shorten, is_routed)
            made.block(circuit.statements, every)
            if (extra := next(made.unasked, None)) is not None:
                raise MismatchError(f"'{extra.result}' is no measurement of the circuit", extra.event.step.location)
            return made

        run = interpreted(self._played, False)
        written = run if self._transpiled is None else interpreted(self._source, True)
        if not repeats <= run.loops:
            cause = f"a loop plays {min(repeats - run.loops):,} turns, which none of the circuit's does"
            raise MismatchError(cause + self._scan.describe_point(point), self._source.location)
        results: dict[str, Any] = dict.fromkeys(self._scan.results, np.full(self._count, np.nan))
        for action in measured:
            name = stored_name(action.result)
            results[name] = np.where(action.event.shots, layout.readings[action.result], results.get(name, np.nan))
        self._check_bits(written, results)
        flips = [] if ions else [self._high[result] for result in _decide_resets(run.asked, actions)]
        asked = run.asked if written is run else [*written.asked, *run.asked]
        masks = [*(each.shots for each in asked), *flips], [action.event.shots for action in actions]
        # A shot that runs out of turns is a fault, and may have begun the gates of one more. Its bits are held above.
        ended = np.flatnonzero(~np.any([~every, *run.unfinished], axis=0))
        if run.unfinished:
            masks = [each[ended] for each in masks[0]], [each[ended] for each in masks[1]]
        for shot in ended[_telling_shots(*masks, _EFFORT // (self._size * len(self.points)))] if ended.size else ():
            self._match(point, shot, run.asked, actions, end_ns)
            if self._transpiled is not None:
                ours, theirs = ([each for each in made.asked if each.shots[shot]] for made in (written, run))
                check_equivalent(ours, theirs, self._transpiled, self._scan.describe_point(point))

    def _match(
        self, point: Point, shot: int, asked: Sequence[ReachedStatement], actions: Sequence[Action], end_ns: int
    ) -> None:
        branches = not all(each.shots[shot] for each in asked) or any(action.event.feedback for action in actions)
        skipped = [action for action in actions if not action.event.shots[shot]]
        asked, actions = [each for each in asked if each.shots[shot]], [a for a in actions if a.event.shots[shot]]
        high = {action.result: bool(self._high[action.result][shot]) for action in actions if action.result}
        where = self._scan.describe_point(point) + (_describe_shot(high) if branches and high else "")
        matcher = partial(Matcher, self._calibration, high, self._leeway, where, self._has_tones)
        try:
            matcher().gate_by_gate(asked, actions, skipped, end_ns)
        except MismatchError:
            # Gates that differ one by one may still make the circuit, if it does not say when they play.
            timed = any(is_named(each, "Delay", "Barrier") for each in asked)
            whole = matcher()
            if (
                timed
                or self._width > _MOST_WHOLE_QUBITS
                or not whole.is_equal_as_a_whole(asked, actions, _COARSEST_RAD)
            ):
                raise

    def _check_bits(self, run: Interpreter, results: dict[str, Any]) -> None:
        analysis, location = self._scan.analysis, self._source.location

        def given(name: str | None) -> Any:
            if name is not None and name not in results:
                if name not in analysis.derived:
                    raise MismatchError(f"the result '{name}' is missing", location)
                formula = analysis.derived[name].formula
                results[name] = formula.evaluate({each: given(each) for each in formula.names})
            return np.broadcast_to(0 if name is None else results[name], self._count)

        made = [(register.name, list(map(given, register.bits))) for register in analysis.registers]
        for name, bits in made:
            total = sum(bit * 2.0**power for power, bit in enumerate(bits[:_WIDEST_NUMBER]))
            is_due = name in analysis.derived or (np.any(total) and len(name) * len(bits) <= _SURELY_SHORT)
            if is_due and len(bits) <= _WIDEST_NUMBER and not np.array_equal(given(name), total):
                raise MismatchError(f"the result '{name}' is not the number that its bits make", location)
        for loop, unfinished in zip(self._bounded_loops, self._source.unfinished, strict=True):
            if not np.all(given(loop.name) == run.value(unfinished)):
                raise MismatchError(f"'{loop.name}' does not say whether this `while` ended", loop.location)
        if self._source.registers is None:
            # A measurement that no shot reaches keeps its place in the register, but is not met here.
            made = [(name, [bit for bit in bits if bit.any()]) for name, bits in made if any(map(np.any, bits))]
            reported = [bit for bit in run.reported if bit.any()]
            wanted = [("c", reported)] if reported else []
        else:
            wanted = [(name, list(map(run.value, bits))) for name, bits in self._source.registers]
        if [(name.strip("_"), len(bits)) for name, bits in made] != [(n.strip("_"), len(bits)) for n, bits in wanted]:
            raise MismatchError("the results do not have the circuit's registers", location)
        for (name, bits), (_, wanted_bits) in zip(made, wanted, strict=True):
            for place, (bit, wanted_bit) in enumerate(zip(bits, wanted_bits, strict=True)):
                if not np.all(bit == wanted_bit):
                    raise MismatchError(f"bit {place} of '{name}' is not what the circuit measures into it", location)


def _most_played(block: steps.Steps) -> int:
    """Count the steps of the longest way through a block's `choose` steps, with each loop's body counted once."""
    inner = ((step, [_most_played(each) for each in steps.blocks_of(step)]) for step in block)
    return 1 + sum(max(sizes) if isinstance(step, steps.Choose) else 1 + sum(sizes) for step, sizes in inner)


def _decide_resets(asked: Sequence[ReachedStatement], actions: Sequence[Action]) -> list[str]:
    """Return the results that may say whether a transmon's reset must flip it."""
    results = [action.result for action in actions if action.kind == "reset"]
    unreset: dict[int, list[str]] = defaultdict(list)
    for each in asked:
        if isinstance(each.statement, source.Measure):
            unreset[each.statement.qubit].append(each.result)
        elif is_named(each, "Reset"):
            results += unreset.pop(qubits_of(each.statement)[0], [])
    return results


def _describe_shot(high: Mapping[str, bool]) -> str:
    ones = [name for name, is_high in high.items() if is_high]
    listed = ", ".join(ones[:8]) + ", ..." * (len(ones) > 8)
    return f", in a shot with {f'only {listed}' if ones else 'no result'} at or above the threshold"


def _telling_shots(asked: Sequence[Shots], played: Sequence[Shots], affordable: int) -> list[int]:
    """Return one shot for each way through the circuit and its steps, or else a few that take and skip every arm."""
    ours, theirs = ({each.tobytes(): each for each in {id(m): m for m in masks}.values()} for masks in (asked, played))
    arms = np.array([*(ours | theirs).values()])
    if not arms.size or arms.all():
        return [0]
    ways = np.sort(np.unique(np.packbits(arms, axis=0), axis=1, return_index=True)[1]).tolist()
    if len(ways) <= affordable:
        return [int(way) for way in ways]
    # Where the steps' condition is none of the circuit's, the shots in which it differs from the nearest are telling.
    sources, unmatched = np.array([*ours.values(), np.ones(arms.shape[1], bool)]), list(theirs.keys() - ours.keys())
    differences = [sources ^ theirs[key] for key in sorted(unmatched)[:_MOST_SHOTS]]
    goals = np.array([*(each[each.sum(axis=1).argmin()] for each in differences), *arms, *~arms])
    chosen: list[int] = []
    while (goals := goals[goals.any(axis=1)]).size and len(chosen) < max(affordable, _MOST_SHOTS):
        chosen.append(int(goals.sum(axis=0).argmax()))
        goals = goals[~goals[:, chosen[-1]]]
    spare = [int(way) for way in Random(0).sample(ways, max(affordable - len(chosen), 0))]
    return list(dict.fromkeys([*chosen, *spare]))
