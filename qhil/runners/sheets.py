"""Executes a batch as far as one shot, under the check, and gives that shot's pulse sheet."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from qhil.artefacts.faults import ProgramFault
from qhil.artefacts.plan import Plan
from qhil.artefacts.trace import EVENT, OUTPUT, Events, Response
from qhil.checker.comparison import Comparison
from qhil.checker.exits import Exits, results_in
from qhil.checker.outcomes import forced_outcomes
from qhil.checker.sheet import Shot, recover
from qhil.checker.timeline import Timeline
from qhil.checker.walk import NumberedScan, Outcomes
from qhil.devices.cosimulator import Cosimulator
from qhil.devices.protocol import Trial
from qhil.model.quantities.values import Value, box_shape
from qhil.model.resolve.points import choose_point
from qhil.model.scan import Scan
from qhil.model.steps import Count
from qhil.results.sheet import Sheet
from qhil.runners.checking import refusal, simulators_of
from qhil.runners.preparing import as_played, load_stored
from qhil.runners.resuming import is_of_first_release, stored_plan
from qhil.support.errors import InputError


def sheet_of(scan: Scan, plan: Plan, at: Mapping[str, str] | None = None) -> Sheet:
    """`at` gives axes their values, and the results that conditions use theirs.

    By default the point is the first, and the results are those with which the most is played.
    """
    return _sheet_at(scan, plan, *_chosen(scan, at or {}))


def _chosen(scan: Scan, at: Mapping[str, str]) -> tuple[tuple[int, ...], dict[str, int]]:
    return choose_point(scan, at, list(results_in(forced_outcomes(scan)[0])))


def _sheet_at(scan: Scan, plan: Plan, point: tuple[int, ...], assumed: Mapping[str, int]) -> Sheet:
    if not scan.instruments:
        raise InputError("it uses only host channels, so it has no shot to draw", "", scan.location)
    forced = forced_outcomes(scan)
    batch = next(each for each in plan.batches if all(i in part for i, part in zip(point, each.box, strict=True)))
    inside = [index - part.start for index, part in zip(point, batch.box, strict=True)]
    place = int(np.ravel_multi_index(inside, box_shape(batch.box))) if point else 0
    numbered = NumberedScan(scan, skips_unimported=True)
    choices = [{**each, **{name: Value(number) for name, number in assumed.items()}} for each in forced]
    shots = [(Shot.at(Timeline(numbered, batch, [each]), place, each), each) for each in choices]
    shot, outcomes = max(shots, key=lambda pair: len(pair[0].asked))
    title = _title(scan, point, _as_played(shot, outcomes))
    cosimulator = None
    try:
        cosimulator = Cosimulator(
            simulators_of(scan, batch, Trial(slack_marks=True)), scan.links, outputs=numbered.outputs
        )
        recorder = _Recorder(cosimulator, shot.span_ns)
        with contextlib.suppress(_SeenEnoughError):
            cosimulator.run([Comparison(shot.timeline, cosimulator.sources, cosimulator.waves, {}), recorder])
    except ProgramFault as fault:
        raise refusal(fault, shot.timeline, cosimulator) from None
    events = recorder.events((cosimulator.start_ns or 0) + shot.begin_ns)
    played = recover(title, shot, events, cosimulator.sources, cosimulator.waves)
    return Sheet(**vars(replace(played, _channels=tuple(scan.wiring.channels), _inputs=scan.inputs)))


def stored_sheet(path: Path, at: Mapping[str, str] | None = None) -> Sheet:
    """Draw one shot of a result file's run, from its stored programs.

    `at` is as for `sheet_of`. With None the point is two thirds along each axis, because at an end or in the middle the
    swept pulse often has no length or no amplitude.
    """
    written, provenance = load_stored(path)
    point, assumed = (tuple(2 * axis.size // 3 for axis in written.axes), {}) if at is None else _chosen(written, at)
    scan = as_played(written, provenance.seed)
    point = tuple((axis.order or range(axis.size)).index(index) for axis, index in zip(scan.axes, point, strict=True))
    sheet = _sheet_at(scan, stored_plan(path, scan), point, assumed)
    if scan.followed_entries:  # The programs that were compiled again between batches are not stored.
        sheet = replace(sheet, title=f"{sheet.title}, under the calibration that the run began with")
    if not is_of_first_release(path):
        return sheet
    # That release left the channels that a run did not name as it found them, so what stood on them is not known.
    unknown = {each.channel for each in sheet.held} - scan.channels.keys()
    return replace(
        sheet,
        lanes=[lane for lane in sheet.lanes if lane.name not in unknown],
        held=[each for each in sheet.held if each.channel not in unknown],
    )


def _as_played(shot: Shot, outcomes: Outcomes) -> Outcomes:
    """Return the results alone, with the readings that the last turn of each `repeat` with `until` was given."""
    numbered = shot.timeline.numbered
    gates_ns = {step.name: step.duration_ns for step in numbered.steps if isinstance(step, Count)}
    return results_in(Exits(gates_ns).after(numbered.scan.steps, outcomes))


def _title(scan: Scan, point: tuple[int, ...], outcomes: Outcomes) -> str:
    assumed = ", ".join(f"{name} = {max(value.at(point), 0)}" for name, value in sorted(outcomes.items()))
    name = Path(scan.location.file).name.encode(errors="backslashreplace").decode()
    return name + scan.describe_point(point) + (f", with {assumed}" if assumed else "")


class _SeenEnoughError(Exception):
    pass


class _Recorder:
    """This keeps a span of the trace, and each output's last row before it."""

    def __init__(self, cosimulator: Cosimulator, span_ns: range) -> None:
        self._cosimulator, self._span_ns = cosimulator, span_ns
        self._kept: Events = np.empty(0, EVENT)

    def respond(self, events: Events, response: Response) -> None:
        self._kept = kept = np.concatenate([self._kept, events])
        if self._cosimulator.start_ns is None:
            return
        first, end = np.searchsorted(
            kept["time_ns"] - self._cosimulator.start_ns, [self._span_ns.start, self._span_ns.stop]
        )
        outputs = kept[:first][kept["kind"][:first] == OUTPUT][::-1]
        _, latest = np.unique(outputs["source"], return_index=True)
        self._kept = np.concatenate([outputs[np.sort(latest)][::-1], kept[first:end]])
        if end < len(kept):
            raise _SeenEnoughError

    def events(self, origin_ns: int) -> Events:
        events = self._kept.copy()
        events["time_ns"] -= origin_ns
        events["wave_start_ns"] -= origin_ns
        return events
