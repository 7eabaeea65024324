"""Executes a plan's programs on the simulators, and holds what they play to what was asked. It precedes every run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from qhil.artefacts.faults import ProgramFault, Slack
from qhil.artefacts.plan import Batch, Plan
from qhil.artefacts.qblox import ClusterProgram
from qhil.artefacts.trace import Played
from qhil.devices.lab import Lab
from qhil.devices.protocol import Simulator
from qhil.model.diagnostics import InputError
from qhil.model.scan import Scan
from qhil.model.values import Box
from qhil.model.wiring import CoreDevice
from qhil.runners.preparing import Progress, quietly
from qhil.targets.outputs import outputs_of
from qhil.verify.circuit import check_circuit
from qhil.verify.comparison import Comparison
from qhil.verify.coverage import check_coverage
from qhil.verify.explain import step_near
from qhil.verify.jitter import check_jitter
from qhil.verify.outcomes import forced_outcomes, patterns_of
from qhil.verify.played import SweptField, swept_fields
from qhil.verify.timeline import Timeline
from qhil.verify.walk import Catalogue


@dataclass
class Proof:
    played: dict[Box, dict[str, Played]] = field(default_factory=dict)
    least_slack: Slack | None = None


def simulators_of(
    scan: Scan, batch: Batch, slack_marks: bool = False, astray: bool = False, before: Sequence[Batch] = ()
) -> dict[str, Simulator]:
    """A kernel first plays the batches `before`. With `astray`, it finds its crate in another state than idle."""
    simulators: dict[str, Simulator] = {}
    for name, program in batch.programs.items():
        if isinstance(program, ClusterProgram):
            from qhil.devices.qblox.simulator import ClusterSimulator

            simulators[name] = ClusterSimulator(program)
        else:
            from qhil.devices.artiq.simulator import KernelSimulator

            core = scan.wiring.instruments[name]
            assert isinstance(core, CoreDevice)
            simulators[name] = KernelSimulator(
                program, core, batch, slack_marks=slack_marks, outputs=outputs_of(scan), astray=astray, before=before
            )
    return simulators


def prove(scan: Scan, plan: Plan, progress: Progress = quietly) -> Proof:
    """Raises `InputError`, naming the step, at the first fault or difference."""
    check_coverage(scan, plan)
    check_circuit(scan)
    catalogue, swept, outcomes, proof = Catalogue(scan), swept_fields(scan), forced_outcomes(scan), Proof()
    batches = _distinct(plan.batches)
    for done, (batch, before) in enumerate(batches):
        progress("checking", done / len(batches))
        patterns = patterns_of(outcomes, batch)
        for pattern in patterns:
            timeline = Timeline(catalogue, batch, pattern)
            for link in () if scan.allow_jitter else scan.links:
                check_jitter(timeline, link)
            _prove_batch(timeline, before if pattern is patterns[-1] else (), swept, proof)
    return proof


def _distinct(batches: Sequence[Batch]) -> list[tuple[Batch, Sequence[Batch]]]:
    """One batch of each kind, with those to play before it. Batches of a kind are given the very same programs.

    One kernel plays batch after batch, so it is also proved on each kind after the batch that precedes it in the run.
    """
    distinct: dict[object, tuple[Batch, Sequence[Batch]]] = {}
    for place, batch in enumerate(batches):
        kernels = [program for program in batch.programs.values() if not isinstance(program, ClusterProgram)]
        before = batches[place - 1 : place] if kernels else ()
        kind = batch.box, len(batch.shots), batch.timing, bool(before), *map(id, batch.programs.values())
        distinct.setdefault((kind, *(each.number_of(batch) for each in kernels)), (batch, before))
    return list(distinct.values())


def _prove_batch(timeline: Timeline, before: Sequence[Batch], swept: Mapping[str, SweptField], proof: Proof) -> None:
    scan, batch, lab = timeline.catalogue.scan, timeline.batch, None
    try:
        simulators = simulators_of(scan, batch, astray=True, before=before)
        lab = Lab(simulators, scan.links, outputs=timeline.catalogue.outputs)
        comparison = Comparison(timeline, lab.sources, lab.waves, swept)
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


def refusal(fault: ProgramFault, timeline: Timeline, lab: Lab | None) -> InputError:
    near, start_ns = None, lab.start_ns if lab and fault.start_ns is None else fault.start_ns
    if fault.time_ns is not None and start_ns is not None:
        near = step_near(timeline, start_ns, fault.channel, fault.time_ns)
    if near is None:
        return InputError(fault.cause, fault.remedy, fault.location or timeline.catalogue.scan.location)
    cause, remedy = fault.timed_from(near.shot_ns) if fault.timed_from else (fault.cause, fault.remedy)
    return InputError(cause + (f" (first{near.shot})" if near.shot else ""), remedy, fault.location or near.location)
