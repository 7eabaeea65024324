"""Compiles a shot for one Cluster."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from qhil.artefacts.plan import Timing, Usage
from qhil.artefacts.qblox import BinMap, ClusterProgram, SequencerProgram
from qhil.compile.backend import Compiled, Needs, TooLargeError
from qhil.compile.pulse.dialect import ShotOp
from qhil.compile.q1.pipeline import compile_sequence
from qhil.compile.qblox.affine import MustSplit, Patch, highest
from qhil.compile.qblox.allocation import settings
from qhil.compile.qblox.allocation.routes import find_routes
from qhil.compile.qblox.allocation.sequencers import Sequencer, allot
from qhil.compile.qblox.allocation.waiting import awaited_inputs, notes_on_waits
from qhil.compile.qblox.code import Node
from qhil.compile.qblox.lowering import lower
from qhil.compile.qblox.search import Drafter, too_many_instructions
from qhil.compile.qblox.shot_loop import FILLING_NS, ShotLoop
from qhil.compile.qblox.skipping import longest_skip_ns
from qhil.compile.qblox.sweep_loops import SweepLoops
from qhil.compile.qblox.timing import feedback, timeline
from qhil.compile.qblox.timing.selection import OpSelection, Unrolling
from qhil.model.quantities.values import Box, box_points, box_shape
from qhil.model.scan import Scan
from qhil.model.wiring import Cluster, Link
from qhil.targets.outputs import outputs_of
from qhil.targets.qblox import hardware
from qhil.targets.qblox.home_sequencers import home_sequencers
from qhil.targets.qblox.q1_isa import MIN_DURATION_NS, REGISTERS
from qhil.targets.qblox.settings import given_parameters, placed
from qhil.targets.qblox.states import port_states


@dataclass(frozen=True)
class _Drafted:
    shot_loops: Sequence[ShotLoop]
    needs: Needs


class ClusterCompiler:
    """With a `link`, each shot waits for a trigger from it."""

    def __init__(self, scan: Scan, cluster: Cluster, link: Link | None) -> None:
        self._scan = scan
        self._cluster = cluster
        self._link = link
        routes = find_routes(scan, cluster)
        self._ports = port_states(scan, cluster)
        self._has_stepped_bias = any(output.is_stepped for output in outputs_of(scan, cluster))
        homes = home_sequencers(scan.wiring, cluster)
        self._sequencers, self._senders = allot(scan, cluster, routes, self._ports, homes)
        self._period_ns = None if link else scan.period_ns
        self._drafters = [
            Drafter(scan, sequencer, self._senders, cluster.isa, link is not None) for sequencer in self._sequencers
        ]
        ahead_ns = max([0, *(drafter.ahead_ns for drafter in self._drafters)])
        self._lead_ns = ahead_ns + (2 * MIN_DURATION_NS if link else FILLING_NS)
        self._given = given_parameters(scan.wiring, cluster)
        players = {
            sequencer.route.channel.name: (sequencer.slot, sequencer.index)
            for sequencer in self._sequencers
            if sequencer.plays
        }
        self._placed = placed(self._given, homes, players)
        self._notes = (
            *settings.rounded_attenuations(self._sequencers),
            *settings.uncompensated_flights(self._sequencers, self._given),
            *settings.unsimulated_settings(self._given),
        )
        self._awaited = awaited_inputs(scan)
        self._drafted: dict[Box, _Drafted] = {}

    def host_axes(self) -> dict[int, settings.HostAxis]:
        """Return the axes that a static setting follows."""
        return settings.host_axes(self._scan, self._sequencers)

    def needs(self, shot: ShotOp, box: Box) -> Needs:
        return self._draft(shot, box).needs

    def compile(self, shot: ShotOp, box: Box, shots: int, timing: Timing) -> Compiled[ClusterProgram]:
        drafted, link = self._draft(shot, box), self._link
        setup_ns = timing.setup_ns - (link.jitter_ns if link else 0)
        is_slower = setup_ns < drafted.needs.setup_ns or timing.skipped_turn_ns < drafted.needs.skipped_turn_ns
        if is_slower and box_points(box) > 1:
            # Part of a block can become a loop where the whole was written out, and a loop takes longer to turn.
            raise TooLargeError(Usage("ns of set-up", 2, 1), "", None, tuple(range(len(box))))
        programs, usage = [], [self._bin_usage(slot, box, shots) for slot in self._acquiring_slots()]
        for drafter, shot_loop in zip(self._drafters, drafted.shot_loops, strict=True):
            shot_loop = replace(shot_loop, skipped_turn_ns=timing.skipped_turn_ns)
            nodes = shot_loop.program(setup_ns if self._period_ns is None else 0, shots)
            programs.append(self._program_of(drafter, shot_loop, nodes, box, shots, usage))
        trigger_input = {
            "ext_trigger_input_trigger_en": True,
            "ext_trigger_input_trigger_address": hardware.EXTERNAL_TRIGGER_ADDRESS,
        }
        ports = port_states(self._scan, self._cluster, box) if self._has_stepped_bias else self._ports
        program = ClusterProgram(
            self._cluster.name,
            self._cluster.isa,
            self._cluster.modules,
            tuple(programs),
            settings.module_settings(self._sequencers, ports, box),
            trigger_input if link or self._awaited else {},
            triggers=shots * box_points(box) if link else 0,
            points=box_points(box),
            ports=ports,
            given=self._placed,
            awaited=self._awaited,
        )
        notes = *self._notes, *notes_on_waits(self._scan, timing.skipped_turn_ns, bool(self._senders))
        return Compiled(program, tuple(usage), _describe_axes(box, drafted.shot_loops), notes)

    def _draft(self, shot: ShotOp, box: Box) -> _Drafted:
        if box not in self._drafted:
            most_shots = self._most_shots(box)
            shot_loops = [
                ShotLoop(each.draft(shot, box), self._lead_ns, self._link is not None) for each in self._drafters
            ]
            setup_ns = max(
                [self._network_setup_ns(shot, box), *(self._setup_ns(each, shot, box) for each in shot_loops)]
            )
            skip_ns = max((longest_skip_ns(each.draft.nodes) for each in shot_loops), default=0)
            self._drafted[box] = _Drafted(
                shot_loops, Needs(self._lead_ns, setup_ns, most_shots, skipped_turn_ns=skip_ns)
            )
        return self._drafted[box]

    def _setup_ns(self, shot_loop: ShotLoop, shot: ShotOp, box: Box) -> int:
        least_ns = max(shot_loop.taken_ns, self._binning_setup_ns(shot_loop.draft.sequencer, shot, box))
        if self._period_ns is None:
            return shot_loop.least_setup_ns(least_ns, self._cluster.isa)
        # These shots are drafted to last the whole period, so any time that they need beyond it is missing.
        missing_ns = shot_loop.least_setup_ns(0, self._cluster.isa)
        return max(least_ns, self._period_ns + missing_ns - int(shot.duration.data.maximum) if missing_ns else 0)

    def _binning_setup_ns(self, sequencer: Sequencer, shot: ShotOp, box: Box) -> int:
        """Windows may come faster than the module bins them, but only in short bursts."""
        if not sequencer.measures:
            return 0
        acquiring = sum(bool(other.measures) and other.slot == sequencer.slot for other in self._sequencers)
        interval_ns = hardware.acquisition_interval_ns(acquiring)
        windows = sum(self._turns(measure.name) for measure in sequencer.measures)
        if 2 * windows <= hardware.ACQUISITION_BURST:
            return windows * interval_ns - max(int(shot.duration.data.minimum), 0)
        backlog_ns = windows * (interval_ns - int(sequencer.measures[0].window_ns.within(box).constant))
        return min(backlog_ns, (hardware.ACQUISITION_BURST + 1) * interval_ns)

    def _network_setup_ns(self, shot: ShotOp, box: Box) -> int:
        """Check the triggers of one shot against each other, and keep those of the next shot clear of them."""
        needed = [hardware.TRIGGER_SPACING_NS - int(shot.duration.data.minimum) if self._link else 0]
        if not self._senders:
            return max(0, *needed)
        selection = OpSelection(shot, None, self._senders)
        ahead_ns = self._lead_ns + hardware.FEEDBACK_LATENCY_NS if self._link else self._lead_ns - FILLING_NS

        def check(points: Box) -> Sequence[Node]:
            patch = Patch(points)
            sent_states = timeline.SequencerTimeline(selection, patch, Unrolling()).sent_states
            feedback.check_network(sent_states)
            length_ns = patch.number(shot.duration.data)
            ends_ns = [int(highest(sent.time_ns - length_ns)) for sent in sent_states]
            needed.extend(end_ns + hardware.TRIGGER_SPACING_NS + ahead_ns for end_ns in ends_ns)
            return ()

        SweepLoops(check, sys.maxsize).cover(tuple(range(size) for size in box_shape(box)))
        return max(0, *needed)

    def _acquiring_slots(self) -> list[int]:
        return sorted({sequencer.slot for sequencer in self._sequencers if sequencer.measures})

    def _turns(self, measure: str) -> int:
        return math.prod(self._scan.results[f"{measure}_i"].shape)

    def _bins(self, sequencer: Sequencer, measure: str, box: Box, shots: int) -> int:
        turns = math.prod(sequencer.repeats_of(self._scan, measure))
        return turns * box_points(box) * (shots if sequencer.is_per_shot(self._scan, measure) else 1)

    def _bin_usage(self, slot: int, box: Box, shots: int) -> Usage:
        sequencers = [sequencer for sequencer in self._sequencers if sequencer.slot == slot]
        used = sum(self._bins(each, measure.name, box, shots) for each in sequencers for measure in each.measures)
        return Usage(f"{self._cluster.name}.{slot} bins", used, sequencers[0].module.bins)

    def _most_shots(self, box: Box) -> int:
        most = hardware.AVERAGES_PER_BIN if self._acquiring_slots() else hardware.AVERAGES_PER_BIN**2 - 1
        for slot in self._acquiring_slots():
            averaged, one_shot = self._bin_usage(slot, box, 0).used, self._bin_usage(slot, box, 1)
            if one_shot.used > one_shot.limit:
                origin = next(
                    sequencer.measures[0]
                    for sequencer in self._sequencers
                    if sequencer.measures and sequencer.slot == slot
                )
                raise TooLargeError(one_shot, "Measure fewer times in a shot.", origin.location, tuple(range(len(box))))
            if one_shot.used > averaged:
                most = min(most, (one_shot.limit - averaged) // (one_shot.used - averaged))
        return most

    def _program_of(
        self, drafter: Drafter, shot_loop: ShotLoop, nodes: Sequence[Node], box: Box, shots: int, usage: list[Usage]
    ) -> SequencerProgram:
        sequencer, draft, scan = drafter.sequencer, shot_loop.draft, self._scan
        program, limit = (
            compile_sequence(lower(nodes, draft.waves.indices), self._cluster.isa),
            sequencer.module.instructions,
        )
        if program.words > limit:
            origin = next((origin for line, origin in reversed([*program.origins.items()]) if line <= limit), None)
            raise too_many_instructions(sequencer, program.words, origin, [*draft.cut])
        usage += [Usage(f"{sequencer.title} instructions", program.words, limit), *draft.waves.usage(sequencer.title)]
        usage += [Usage(f"{sequencer.title} registers", program.registers, REGISTERS)]
        sequence = {
            "program": program.text,
            "waveforms": draft.waves.uploaded(),
            "weights": {f"weight{i}": {"data": list(data), "index": i} for i, data in enumerate(drafter.weights)},
            "acquisitions": {
                measure.name: {"num_bins": self._bins(sequencer, measure.name, box, shots), "index": index}
                for index, measure in enumerate(sequencer.measures)
            },
        }
        return SequencerProgram(
            sequencer.route.channel.name,
            sequencer.slot,
            sequencer.index,
            sequence,
            settings.sequencer_settings(sequencer, box, self._senders, drafter.polarities.inverted, self._given),
            tuple(_bin_maps(scan, sequencer, box)),
            program.origins,
            0.0 if sequencer.module.is_rf else float(sequencer.route.lo_hz.within(box).constant),
            sequencer.route.marker,
        )


def _bin_maps(scan: Scan, sequencer: Sequencer, box: Box) -> Iterator[BinMap]:
    for measure in sequencer.measures:
        tries = sequencer.tries.get(measure.name)
        yield BinMap(
            measure.name,
            measure.name,
            int(measure.window_ns.within(box).constant),
            sequencer.repeats_of(scan, measure.name),
            sequencer.is_per_shot(scan, measure.name),
            state=measure.threshold is not None,
            trace=measure.trace,
            tries_axis=tries.axis if tries else None,
            tries_name=tries.name if tries else None,
        )


def _describe_axes(box: Box, shot_loops: Sequence[ShotLoop]) -> dict[int, str]:
    described = {}
    for axis in (axis for axis, part in enumerate(box) if len(part) > 1):
        ways: dict[str, list[str]] = {}
        for shot_loop in shot_loops:
            if (split := shot_loop.draft.cut.get(axis)) is not None:
                ways.setdefault(_describe_split(split), []).append(f"'{shot_loop.draft.sequencer.route.channel.name}'")
        parts = [way.format(", ".join(dict.fromkeys(channels))) for way, channels in ways.items()]
        described[axis] = "; ".join(parts) or "a real-time loop on the Cluster"
    return described


def _describe_split(split: MustSplit) -> str:
    how = "real-time loops with some points written out" if split.cuts else "a table, written out point by point"
    return f"{how} on {{}}, as {split.why}"
