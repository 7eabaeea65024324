"""Makes a plan of the programs in a file of the first release, which stored neither their timing nor their maps.

What is played is the stored text and settings alone. The maps to ports and results are today's compiler's, and the
timing is measured. Both are guesses until the check has held the programs to the experiment with them.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from qhil.artefacts.artiq import KernelProgram
from qhil.artefacts.faults import ProgramFault
from qhil.artefacts.plan import Batch, Plan, Program, Timing
from qhil.artefacts.qblox import ClusterProgram
from qhil.artefacts.trace import CLOSE, Events, Response
from qhil.checker import rows
from qhil.checker.outcomes import forced_outcomes
from qhil.checker.sheet import Shot
from qhil.checker.timeline import Timeline
from qhil.checker.walk import NumberedScan, Points, walk_shot
from qhil.devices.cosimulator import Cosimulator
from qhil.model.scan import Scan
from qhil.results.store.reader import ResultFile
from qhil.results.store.stored_plan import read_outline
from qhil.runners.checking import simulators_of
from qhil.runners.preparing import plan_for
from qhil.support.errors import InputError


def first_release_plan(file: ResultFile, scan: Scan) -> Plan:
    today, outline = plan_for(scan, file.provenance.runner), read_outline(file).batches
    blocks = {batch.box: batch for batch in today.batches}
    played: list[dict[str, Program]] = [{} for _ in outline]
    for stored in file.document("programs"):
        batch = outline[stored["batches"][0]]
        corner = [part.start for part in batch.box]
        alike = blocks.get(batch.box) or next(
            each for box, each in blocks.items() if all(map(range.__contains__, box, corner))
        )
        compiled = alike.programs[stored["instrument"]]
        program = _WITH_MAPS[compiled.kind](stored, compiled, batch)
        for index in stored["batches"]:
            played[index][program.instrument] = program
    first, total_ns = today.batches[0], file.document("run")["duration_ns"]
    batches = [
        replace(batch, programs={name: programs[name] for name in first.programs if name in programs})
        for batch, programs in zip(outline, played, strict=True)
    ]
    timing, numbered, outcomes = first.timing, NumberedScan(scan), forced_outcomes(scan)[0]
    lengths = {}
    for box, batch in {batch.box: batch for batch in batches}.items():
        places = np.arange(batch.points)
        points = Points(Timeline(numbered, batch, [outcomes]).indices(places), places)
        lengths[box] = walk_shot(numbered, points, outcomes)[1]

    def timed(timing: Timing) -> Plan:
        pass_ns = {box: int(timing.stride_ns(each).sum()) for box, each in lengths.items()}
        return Plan(
            tuple(
                replace(batch, timing=timing, duration_ns=timing.lead_ns + len(batch.shots) * pass_ns[batch.box])
                for batch in batches
            )
        )

    timing = replace(timing, lead_ns=_lead_ns(Timeline(numbered, timed(timing).batches[0], [outcomes])))
    if timing.period_ns is None:
        setups = range(total_ns // (scan.points * scan.shots) + 1)
        setup_ns = bisect_left(setups, total_ns, key=lambda ns: timed(replace(timing, setup_ns=ns)).duration_ns)
        timing = replace(timing, setup_ns=setup_ns)
    return timed(timing)


def _kernel_with_maps(stored: Mapping[str, Any], today: KernelProgram, batch: Batch) -> Program:
    return replace(today, source=stored["kernel"], origins={}, batch_numbers={}, ramps_ns=0)


def _cluster_with_maps(stored: Mapping[str, Any], today: ClusterProgram, batch: Batch) -> Program:
    known = {(each.channel, each.slot, each.index): each for each in today.sequencers}
    sequencers = []
    for each in stored["sequencers"]:
        alike = known.get((each["channel"], each["slot"], each["sequencer"]))
        if alike is None or any(bins.acquisition not in each["sequence"]["acquisitions"] for bins in alike.bins):
            raise InputError(
                f"an earlier qhil did not store where its programs leave the results of {today.instrument}"
            )
        sequencers.append(replace(alike, sequence=each["sequence"], settings=each["settings"], origins={}))
    return replace(
        today,
        isa=stored["isa"],
        sequencers=tuple(sequencers),
        module_settings={int(slot): settings for slot, settings in stored["modules"].items()},
        cluster_settings=stored["settings"],
        triggers=batch.points * len(batch.shots) if today.triggers else 0,
        points=batch.points,
    )


_WITH_MAPS: Mapping[str, Callable[[Mapping[str, Any], Any, Batch], Program]] = {
    KernelProgram.kind: _kernel_with_maps,
    ClusterProgram.kind: _cluster_with_maps,
}
"""The first release knew these kinds of instrument alone."""


def _lead_ns(timeline: Timeline) -> int:
    """The first window to close tells when the first shot began. With no window, the timeline's own lead stands."""
    scan, batch = timeline.numbered.scan, timeline.batch
    asked = Shot.at(timeline, 0, forced_outcomes(scan)[0]).asked
    ends_ns = asked["end_ns"][asked["kind"] == rows.WINDOW]
    with suppress(ProgramFault):  # The check meets it again, and names its step.
        cosimulator = Cosimulator(simulators_of(scan, batch), scan.links, outputs=timeline.numbered.outputs)
        try:
            if len(ends_ns):
                cosimulator.run([_FirstWindow()])
        except _ClosedError as closed:
            return int(closed.args[0] - (cosimulator.start_ns or 0) - ends_ns.min())
    return batch.timing.lead_ns


class _ClosedError(Exception):
    pass


class _FirstWindow:
    def respond(self, events: Events, response: Response) -> None:
        if len(times_ns := events["time_ns"][events["kind"] == CLOSE]):
            raise _ClosedError(times_ns[0])
