"""Executes a plan's programs on the simulators, and holds what they play to what was asked. It precedes every run."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from qhil.artefacts.faults import ProgramFault, Slack
from qhil.artefacts.plan import Batch, Plan
from qhil.artefacts.trace import START, Events, Played, Response
from qhil.checker.circuit.check import check_circuit
from qhil.checker.cluster.settings import check_cluster_settings
from qhil.checker.comparison import Comparison
from qhil.checker.coverage import check_coverage
from qhil.checker.errors import MismatchError
from qhil.checker.exits import most_turns_asked
from qhil.checker.explain import step_near
from qhil.checker.jitter import check_jitter
from qhil.checker.outcomes import forced_exits, forced_outcomes, passing_readings, patterns_of, slow_shots_of
from qhil.checker.played import swept_fields
from qhil.checker.timeline import Timeline
from qhil.checker.walk import NumberedScan
from qhil.devices.cosimulator import Cosimulator
from qhil.devices.protocol import Simulator, Trial
from qhil.devices.vendors import vendor_of
from qhil.model.quantities.values import Box
from qhil.model.scan import Scan
from qhil.runners.progress import Progress, quietly
from qhil.support.errors import InputError

if TYPE_CHECKING:
    from qhil.devices.artiq.simulator.interpreter.leftovers import Leftovers


_MOST_TURNS_IN_EVERY_BATCH = 1_000
"""A loop that is longer than this is played to its end in the first batch alone."""


@dataclass
class CheckReport:
    played: dict[Box, dict[str, Played]] = field(default_factory=dict)
    least_slack: Slack | None = None
    slack_by_exit: dict[str, Slack] = field(default_factory=dict)
    """This is the least slack where a `repeat` with `until` ends after its `first` turn, a `later` one or `never`."""


def simulators_of(scan: Scan, batch: Batch, trial: Trial | None = None) -> dict[str, Simulator]:
    instruments = (scan.wiring.instruments[name] for name in batch.programs)
    return {each.name: vendor_of(each).simulator_of(scan, each, batch, trial or Trial()) for each in instruments}


def check_plan(scan: Scan, plan: Plan, progress: Progress = quietly) -> CheckReport:
    """Raises `InputError`, naming the step, at the first fault or difference."""
    check_coverage(scan, plan)
    return check_programs(scan, plan, progress)


def check_programs(scan: Scan, plan: Plan, progress: Progress = quietly) -> CheckReport:
    """The plan may have only some of a run's batches."""
    if not scan.instruments:
        return CheckReport()
    check_circuit(scan)
    checker = _Checker(scan, progress)
    if plan.kernels and len(plan.batches) > 1:
        checker.check_in_succession(plan)
    else:
        checker.check(_distinct(scan, plan.batches))
    if plan.kernels:
        checker.check_start_from_idle(plan.batches[0])
    check_cluster_settings(scan, plan)
    return checker.report


class _StartedError(Exception):
    pass


class _UntilStarted:
    """This listener ends a simulation once the listeners before it have heard the batch start."""

    def respond(self, events: Events, response: Response) -> None:
        if (events["kind"] == START).any():
            raise _StartedError


class _Checker:
    def __init__(self, scan: Scan, progress: Progress) -> None:
        self.report = CheckReport()
        self._scan, self._progress = scan, progress
        self._numbered, self._swept, self._outcomes = NumberedScan(scan), swept_fields(scan), forced_outcomes(scan)
        self._exits = list(forced_exits(scan, self._outcomes))
        self._passing = passing_readings(scan, self._outcomes[0])

    def check_in_succession(self, plan: Plan) -> None:
        """A kernel may carry words to its next batch, such as where a ramp ended, if one batch alone decides them."""
        from qhil.devices.artiq.simulator.interpreter.leftovers import Leftovers

        self.check(_distinct(self._scan, plan.batches), leftovers := Leftovers())
        if leftovers.carried:
            self.check(_distinct(self._scan, plan.batches, in_pairs=True), leftovers := Leftovers(leftovers.carried))
        if not leftovers.depend_on_the_last_batch_alone:
            raise MismatchError("its kernel can play a batch differently later in the run", self._scan.location)

    def check(self, batches: Sequence[tuple[Batch, Sequence[Batch]]], leftovers: Leftovers | None = None) -> None:
        scan, carries = self._scan, bool(leftovers and leftovers.followed)
        for done, (batch, before) in enumerate(batches):
            self._progress("checking", done / len(batches))
            patterns = patterns_of(self._outcomes, batch)
            for pattern in patterns:
                timeline = Timeline(
                    self._numbered, batch, pattern, slow_shots_of(scan, pattern) if self._exits else None
                )
                for link in () if scan.allow_jitter else scan.links:
                    check_jitter(timeline, link)
                self._execute(timeline, before if carries or pattern is patterns[-1] else (), leftovers)
            for way, outcomes in self._exits:
                if done == 0 or most_turns_asked(scan.steps, outcomes) <= _MOST_TURNS_IN_EVERY_BATCH:
                    timeline = Timeline(self._numbered, batch, [outcomes], slow_shots_of(scan, [outcomes]))
                    self._execute(timeline, before if carries else (), leftovers, way)

    def check_start_from_idle(self, batch: Batch) -> None:
        """A crate that is astray hides a kernel that drives an output there as it starts."""
        scan, timeline, cosimulator = self._scan, Timeline(self._numbered, batch, self._outcomes[:1]), None
        try:
            cosimulator = Cosimulator(simulators_of(scan, batch), scan.links, outputs=self._numbered.outputs)
            with suppress(_StartedError):
                cosimulator.run(
                    [Comparison(timeline, cosimulator.sources, cosimulator.waves, self._swept), _UntilStarted()]
                )
        except ProgramFault as fault:
            raise refusal(fault, timeline, cosimulator) from None

    def _execute(self, timeline: Timeline, before: Sequence[Batch], leftovers: Leftovers | None, way: str = "") -> None:
        scan, batch, report, cosimulator = self._scan, timeline.batch, self.report, None
        try:
            simulators = simulators_of(
                scan, batch, Trial(astray=True, before=before, leftovers=leftovers, readings=self._passing)
            )
            cosimulator = Cosimulator(simulators, scan.links, outputs=timeline.numbered.outputs)
            comparison = Comparison(timeline, cosimulator.sources, cosimulator.waves, self._swept)
            cosimulator.run([comparison])
            data = {name: each for simulator in simulators.values() for name, each in simulator.data().items()}
        except ProgramFault as fault:
            raise refusal(fault, timeline, cosimulator) from None
        comparison.finish(data)
        for name, played in comparison.played().items():
            known = report.played.setdefault(scan.played_box(batch.box), {}).setdefault(name, played).values
            np.copyto(known, played.values, where=np.isnan(known))
        for simulator in simulators.values():
            slack = simulator.least_slack
            if way and slack and slack.slack_ns <= report.slack_by_exit.get(way, slack).slack_ns:
                report.slack_by_exit[way] = slack
            if slack is not None and (report.least_slack is None or slack.slack_ns < report.least_slack.slack_ns):
                near = (
                    None
                    if slack.location
                    else step_near(timeline, cosimulator.start_ns or 0, slack.channel, slack.time_ns)
                )
                report.least_slack = Slack(slack.slack_ns, slack.time_ns, slack.channel, (near or slack).location)


def _distinct(scan: Scan, batches: Sequence[Batch], in_pairs: bool = False) -> list[tuple[Batch, Sequence[Batch]]]:
    """Return one batch of each kind, with those to play before it. Batches of a kind get the very same programs.

    One kernel plays batch after batch, so it is checked on each kind after the first batch that precedes it in the run,
    or, `in_pairs`, after each kind that does.
    """
    distinct: dict[object, tuple[Batch, Sequence[Batch]]] = {}
    for place, batch in enumerate(batches):
        kernels = [program for program in batch.programs.values() if program.plays_every_batch]
        before = batches[place - 1 : place] if kernels else ()
        kind = (
            scan.played_box(batch.box),
            len(batch.shots),
            batch.timing,
            bool(before),
            *map(id, batch.programs.values()),
        )
        numbers = [kernel.number_of(each) for kernel in kernels for each in (batch, *(before if in_pairs else ()))]
        distinct.setdefault((kind, *numbers), (batch, before))
    return list(distinct.values())


def refusal(fault: ProgramFault, timeline: Timeline, cosimulator: Cosimulator | None) -> InputError:
    near, start_ns = None, cosimulator.start_ns if cosimulator and fault.start_ns is None else fault.start_ns
    if fault.time_ns is not None and start_ns is not None:
        near = step_near(timeline, start_ns, fault.channel, fault.time_ns)
    if near is None:
        return InputError(fault.cause, fault.remedy, fault.location or timeline.numbered.scan.location)
    cause, remedy = fault.timed_from(near.shot_ns) if fault.timed_from else (fault.cause, fault.remedy)
    return InputError(cause + (f" (first{near.shot})" if near.shot else ""), remedy, fault.location or near.location)
