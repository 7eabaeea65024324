"""Executes a plan's programs on the simulators, and holds what they play to what was asked. It precedes every run."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from qhil.artefacts.faults import ProgramFault, Slack
from qhil.artefacts.plan import Batch, Plan
from qhil.artefacts.qblox import ClusterProgram
from qhil.artefacts.trace import START, Events, Played, Response
from qhil.checker.circuit.check import check_circuit
from qhil.checker.cluster.settings import check_cluster_settings
from qhil.checker.comparison import Comparison
from qhil.checker.coverage import check_coverage
from qhil.checker.errors import MismatchError
from qhil.checker.explain import step_near
from qhil.checker.jitter import check_jitter
from qhil.checker.outcomes import forced_outcomes, patterns_of
from qhil.checker.played import swept_fields
from qhil.checker.timeline import Timeline
from qhil.checker.walk import Catalogue
from qhil.devices.cosimulator import Cosimulator
from qhil.devices.protocol import Simulator
from qhil.model.quantities.values import Box
from qhil.model.scan import Scan
from qhil.model.wiring import CoreDevice
from qhil.runners.preparing import Progress, quietly
from qhil.support.errors import InputError
from qhil.targets.outputs import outputs_of

if TYPE_CHECKING:
    from qhil.devices.artiq.simulator.interpreter.leftovers import Leftovers


@dataclass
class CheckReport:
    played: dict[Box, dict[str, Played]] = field(default_factory=dict)
    least_slack: Slack | None = None


def simulators_of(
    scan: Scan,
    batch: Batch,
    slack_marks: bool = False,
    astray: bool = False,
    before: Sequence[Batch] = (),
    leftovers: Leftovers | None = None,
) -> dict[str, Simulator]:
    """A kernel first plays the batches `before`. With `astray`, it finds its crate in another state than idle."""
    simulators: dict[str, Simulator] = {}
    for name, program in batch.programs.items():
        if isinstance(program, ClusterProgram):
            from qhil.devices.qblox.simulator.cluster import ClusterSimulator

            simulators[name] = ClusterSimulator(program)
        else:
            from qhil.devices.artiq.simulator.kernel import KernelSimulator

            core = scan.wiring.instruments[name]
            assert isinstance(core, CoreDevice)
            simulators[name] = KernelSimulator(
                program,
                core,
                batch,
                slack_marks=slack_marks,
                outputs=outputs_of(scan),
                astray=astray,
                before=before,
                leftovers=leftovers,
            )
    return simulators


def check_plan(scan: Scan, plan: Plan, progress: Progress = quietly) -> CheckReport:
    """Raises `InputError`, naming the step, at the first fault or difference."""
    check_coverage(scan, plan)
    check_circuit(scan)
    prover = _Prover(scan, progress)
    if plan.kernels and len(plan.batches) > 1:
        prover.prove_in_succession(plan)
    else:
        prover.prove(_distinct(plan.batches))
    if plan.kernels:
        prover.prove_start_from_idle(plan.batches[0])
    check_cluster_settings(scan, plan)
    return prover.proof


class _StartedError(Exception):
    pass


class _UntilStarted:
    """A `Listener` that ends a simulation once the listeners before it have heard the batch start."""

    def respond(self, events: Events, response: Response) -> None:
        if (events["kind"] == START).any():
            raise _StartedError


class _Prover:
    def __init__(self, scan: Scan, progress: Progress) -> None:
        self.proof = CheckReport()
        self._scan, self._progress = scan, progress
        self._catalogue, self._swept, self._outcomes = Catalogue(scan), swept_fields(scan), forced_outcomes(scan)

    def prove_in_succession(self, plan: Plan) -> None:
        """A kernel may carry words to its next batch, such as where a ramp ended, if one batch alone decides them."""
        from qhil.devices.artiq.simulator.interpreter.leftovers import Leftovers

        self.prove(_distinct(plan.batches), leftovers := Leftovers())
        if leftovers.carried:
            self.prove(_distinct(plan.batches, in_pairs=True), leftovers := Leftovers(leftovers.carried))
        if not leftovers.depend_on_the_last_batch_alone:
            raise MismatchError("its kernel can play a batch differently later in the run", self._scan.location)

    def prove(self, batches: Sequence[tuple[Batch, Sequence[Batch]]], leftovers: Leftovers | None = None) -> None:
        scan, carries = self._scan, bool(leftovers and leftovers.followed)
        for done, (batch, before) in enumerate(batches):
            self._progress("checking", done / len(batches))
            patterns = patterns_of(self._outcomes, batch)
            for pattern in patterns:
                timeline = Timeline(self._catalogue, batch, pattern)
                for link in () if scan.allow_jitter else scan.links:
                    check_jitter(timeline, link)
                self._execute(timeline, before if carries or pattern is patterns[-1] else (), leftovers)

    def prove_start_from_idle(self, batch: Batch) -> None:
        """A crate that is astray hides a kernel that drives an output there as it starts."""
        scan, timeline, lab = self._scan, Timeline(self._catalogue, batch, self._outcomes[:1]), None
        try:
            lab = Cosimulator(simulators_of(scan, batch), scan.links, outputs=self._catalogue.outputs)
            with suppress(_StartedError):
                lab.run([Comparison(timeline, lab.sources, lab.waves, self._swept), _UntilStarted()])
        except ProgramFault as fault:
            raise refusal(fault, timeline, lab) from None

    def _execute(self, timeline: Timeline, before: Sequence[Batch], leftovers: Leftovers | None) -> None:
        scan, batch, proof, lab = self._scan, timeline.batch, self.proof, None
        try:
            simulators = simulators_of(scan, batch, astray=True, before=before, leftovers=leftovers)
            lab = Cosimulator(simulators, scan.links, outputs=timeline.catalogue.outputs)
            comparison = Comparison(timeline, lab.sources, lab.waves, self._swept)
            lab.run([comparison])
            data = {name: each for simulator in simulators.values() for name, each in simulator.data().items()}
        except ProgramFault as fault:
            raise refusal(fault, timeline, lab) from None
        comparison.finish(data)
        for name, played in comparison.played().items():
            known = proof.played.setdefault(batch.box, {}).setdefault(name, played).values
            np.copyto(known, played.values, where=np.isnan(known))
        for simulator in simulators.values():
            slack = simulator.least_slack
            if slack is not None and (proof.least_slack is None or slack.slack_ns < proof.least_slack.slack_ns):
                near = None if slack.location else step_near(timeline, lab.start_ns or 0, slack.channel, slack.time_ns)
                proof.least_slack = Slack(slack.slack_ns, slack.time_ns, slack.channel, (near or slack).location)


def _distinct(batches: Sequence[Batch], in_pairs: bool = False) -> list[tuple[Batch, Sequence[Batch]]]:
    """One batch of each kind, with those to play before it. Batches of a kind are given the very same programs.

    One kernel plays batch after batch, so it is proved on each kind after the first batch that precedes it in the run,
    or, `in_pairs`, after each kind that does.
    """
    distinct: dict[object, tuple[Batch, Sequence[Batch]]] = {}
    for place, batch in enumerate(batches):
        kernels = [program for program in batch.programs.values() if not isinstance(program, ClusterProgram)]
        before = batches[place - 1 : place] if kernels else ()
        kind = batch.box, len(batch.shots), batch.timing, bool(before), *map(id, batch.programs.values())
        numbers = [kernel.number_of(each) for kernel in kernels for each in (batch, *(before if in_pairs else ()))]
        distinct.setdefault((kind, *numbers), (batch, before))
    return list(distinct.values())


def refusal(fault: ProgramFault, timeline: Timeline, lab: Cosimulator | None) -> InputError:
    near, start_ns = None, lab.start_ns if lab and fault.start_ns is None else fault.start_ns
    if fault.time_ns is not None and start_ns is not None:
        near = step_near(timeline, start_ns, fault.channel, fault.time_ns)
    if near is None:
        return InputError(fault.cause, fault.remedy, fault.location or timeline.catalogue.scan.location)
    cause, remedy = fault.timed_from(near.shot_ns) if fault.timed_from else (fault.cause, fault.remedy)
    return InputError(cause + (f" (first{near.shot})" if near.shot else ""), remedy, fault.location or near.location)
