"""Compiles a scan: splits it between the instruments and into batches, and settles when shots begin."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from qhil.artefacts.artiq import batch_key
from qhil.artefacts.plan import Batch, Plan, Program, Timing, Usage
from qhil.compile.backend import Block, Compiled, Needs, TooLargeError, Trigger
from qhil.compile.fast_ops import detach_all
from qhil.compile.first_batch import Shortener
from qhil.compile.pulse.builder import build_shot
from qhil.compile.pulse.dialect import ShotOp
from qhil.compile.pulse.passes import PULSE_PASSES, run_passes
from qhil.compile.pulse.waiting import Extra, extra_time, refuse_linked_waits
from qhil.compile.turns import HANDSHAKE_NS, MOST_TURNS, UPLOAD_NS, Turns, describe_order, in_playing_order, take_turns
from qhil.model.limits import MAX_BATCHES, MAX_SHOT_NS
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import Box, Value, box_points, box_shape
from qhil.model.scan import Axis, Scan
from qhil.model.wiring import Cluster, CoreDevice, Link
from qhil.model.yaml_text import location_of
from qhil.support.errors import InputError, suggest
from qhil.support.garbage import collecting_seldom
from qhil.targets.outputs import outputs_of

if TYPE_CHECKING:
    from qhil.compile.artiq.compiler import KernelCompiler
    from qhil.compile.qblox.allocation.settings import HostAxis
    from qhil.compile.qblox.compiler import ClusterCompiler

BATCH_NS = 10 * 10**9
"""A kill can cost about this much of the instruments' time."""

_MOST_VALUES = 1 << 24
"""A batch brings back at most this many values shot by shot, which bounds the host's memory."""

_MOST_EXTRA_BATCHES = 8
"""This many more batches are worth taking if all of a block's are then equal, and share one upload."""

Fitted = TypeVar("Fitted")


def compile_scan(scan: Scan, passes: Sequence[str] | None = None) -> Plan:
    for name in passes or ():
        if name not in PULSE_PASSES:
            raise InputError(f"unknown pass '{name}'", suggest(name, PULSE_PASSES), location_of(name, scan.location))
    _refuse_unsettled_biases(scan)
    if not scan.instruments:
        return _host_plan(scan)
    with collecting_seldom():
        return _Planner(scan, list(PULSE_PASSES) if passes is None else passes).plan()


def compile_again(scan: Scan, passes: Sequence[str] | None, plan: Plan, wanted: Sequence[Batch]) -> Plan:
    """Give some batches of a plan new programs, for a scan that differs from the plan's in its values alone."""
    if not scan.instruments:
        return Plan(tuple(wanted))
    with collecting_seldom():
        return _Planner(scan, list(PULSE_PASSES) if passes is None else passes).plan_again(plan, wanted)


@dataclass(frozen=True)
class _Piece:
    """`compiled` has each Cluster's program for each number of shots that the block's batches have."""

    block: Block
    pass_ns: int
    open_ns: int
    compiled: Mapping[int, Mapping[str, Compiled[Program]]]


class _Planner:
    def __init__(self, scan: Scan, passes: Sequence[str]) -> None:
        self._scan = scan
        self._passes = passes
        self._waits = bool(scan.open_ended_steps)
        refuse_linked_waits(scan)
        self._shots: dict[Box, ShotOp] = {}
        self._cluster_needs: dict[Box, dict[str, Needs]] = {}
        self._links = {link.target.instrument: link for link in scan.links}
        self._clusters: dict[str, ClusterCompiler] = {}
        for cluster in scan.used_of_kind(Cluster):
            from qhil.compile.qblox.compiler import ClusterCompiler

            self._clusters[cluster.name] = ClusterCompiler(scan, cluster, self._links.get(cluster.name))

    def plan(self) -> Plan:
        stepped = [each for compiler in self._clusters.values() for each in compiler.host_axes().items()]
        host_axes = {axis: host.why for axis, host in stepped}
        boxes = [box for box, _ in self._fit(_cut_at(stepped, self._scan), self._needs)]
        needs = {name: _most([self._needs(box)[name] for box in boxes]) for name in self._clusters}
        kernel = self._kernel_compiler(needs)
        kernel_needs = kernel.needs(self._shot(self._scan.box)) if kernel else None
        timing = self._timing(needs, kernel_needs)
        most_shots = kernel_needs.max_shots if kernel_needs else self._scan.points * self._scan.shots
        passes = self._fit(boxes, lambda box: self._bounded_pass(box, timing, most_shots))
        played_ns = sum(pass_ns for _, (pass_ns, _) in passes) * self._scan.shots
        change_ns = HANDSHAKE_NS + UPLOAD_NS * len(self._clusters) + timing.lead_ns
        batch_setup_ns = timing.lead_ns + (kernel_needs.recording_ns if kernel_needs else 0)
        shortener = Shortener(self._scan, played_ns, change_ns, batch_setup_ns)
        cut = shortener.cut_first_pass({box: most for box, (_, most) in passes}, partial(self._pass_ns, timing=timing))
        boxes, pieces = cut or [box for box, _ in passes], list[_Piece]()
        while len(pieces) != len(boxes):  # A block that proves too large is split, which leaves room for fewer turns.
            boxes = [piece.block.box for piece in pieces] or boxes
            turns = take_turns(self._scan, boxes, played_ns, change_ns)
            wanted = turns.count if cut else min(turns.count, MOST_TURNS)
            piece_of = partial(self._piece, timing, most_shots, turns, wanted, shortener)
            pieces = [piece for _, piece in self._fit(boxes, piece_of)]
        _limit_batches(len(pieces) * math.prod(a.size for a in self._scan.axes if not a.is_played), self._scan)
        shared = self._kernel(kernel, [piece.block for piece in pieces], timing)
        everything = [*shared.values(), *(c for p in pieces for each in p.compiled.values() for c in each.values())]
        pieces = [
            replace(piece, block=piece.block if box == piece.block.box else Block(box, piece.block.batch_shots))
            for piece in pieces
            for box in self._scan.boxes_like(piece.block.box)
        ]
        blocks = [piece.block for piece in pieces]
        self._take_apart(kernel)
        return Plan(
            tuple(self._batches(pieces, shared, timing, turns)),
            self._describe_axes(host_axes, pieces, everything),
            _most_used([usage for compiled in everything for usage in compiled.usage]),
            tuple(dict.fromkeys(note for compiled in everything for note in compiled.notes)),
            describe_order(self._scan, blocks, turns),
        )

    def plan_again(self, plan: Plan, wanted: Sequence[Batch]) -> Plan:
        scan = self._scan
        most_shots = {scan.played_box(batch.box): len(batch.shots) for batch in plan.batches if batch.shots.start == 0}
        boxes = list(dict.fromkeys(scan.played_box(batch.box) for batch in wanted))
        needs = {name: _most([self._needs(box)[name] for box in boxes]) for name in self._clusters}
        kernel = self._kernel_compiler(needs)
        timing = self._timing(needs, kernel.needs(self._shot(scan.box)) if kernel else None)
        pieces = {box: self._compiled(Block(box, most_shots[box]), self._pass_ns(box, timing), timing) for box in boxes}
        shared = self._kernel(kernel, [piece.block for piece in pieces.values()], timing)

        def again(batch: Batch) -> Batch:
            piece, shots = pieces[scan.played_box(batch.box)], len(batch.shots)
            programs = {name: each.program for name, each in {**piece.compiled[shots], **shared}.items()}
            duration_ns = timing.lead_ns + shots * piece.pass_ns
            return Batch(batch.index, batch.box, batch.shots, timing, duration_ns, programs, shots * piece.open_ns)

        return Plan(tuple(map(again, wanted)))

    def _take_apart(self, kernel: KernelCompiler | None) -> None:
        """A block's ops point at one another, and the cycle collector takes far longer to free them than this does."""
        for shot in self._shots.values():
            detach_all(shot.body.block)
        self._shots.clear()
        if kernel:
            kernel.discard_draft()

    def _kernel(
        self, kernel: KernelCompiler | None, blocks: Sequence[Block], timing: Timing
    ) -> dict[str, Compiled[Program]]:
        """Blocks that differ only in what the host steps have one number in the kernel."""
        if kernel is None:
            return {}
        blocks = [each for block in blocks for each in self._as_played(block)]
        scan, compiled = self._scan, kernel.compile(self._shot(self._scan.box), blocks, timing)
        numbers = {
            batch_key(box, shots): compiled.program.batch_numbers[batch_key(block.box, shots)]
            for block in blocks
            for shots in block.batch_sizes(scan.shots)
            for box in scan.boxes_like(block.box)
        }
        program = replace(compiled.program, batch_numbers=numbers)
        return {program.instrument: replace(compiled, program=program)}  # type: ignore[dict-item]

    def _as_played(self, block: Block) -> list[Block]:
        """A block that the host plays again, at its next step, has its first batch cut in two only the first time."""
        is_repeated = any(axis.size > 1 and not axis.is_played for axis in self._scan.axes)
        return [block, replace(block, opening_shots=0)] if block.opening_shots and is_repeated else [block]

    def _shot(self, box: Box) -> ShotOp:
        if box not in self._shots:
            shot = self._shots[box] = build_shot(self._scan, box)
            if shot.duration.data.maximum > MAX_SHOT_NS:
                cause = (
                    f"a shot lasts {format_ns(shot.duration.data.maximum)}, past the limit of {format_ns(MAX_SHOT_NS)}"
                )
                raise InputError(cause, "Check the units of its times.", self._scan.location)
            run_passes(shot, box, self._passes)
        return self._shots[box]

    def _needs(self, box: Box) -> dict[str, Needs]:
        if box not in self._cluster_needs:
            self._cluster_needs[box] = {name: each.needs(self._shot(box), box) for name, each in self._clusters.items()}
        return self._cluster_needs[box]

    def _fit(self, boxes: Sequence[Box], attempt: Callable[[Box], Fitted]) -> list[tuple[Box, Fitted]]:
        """Split each box until `attempt` takes its parts."""
        fitted, waiting = [], list(reversed(boxes))
        while waiting:
            box = waiting.pop()
            try:
                fitted.append((box, attempt(box)))
            except TooLargeError as error:
                axes = [axis for axis in error.axes if len(box[axis]) > 1]
                if not axes:
                    raise
                self._shots.pop(box, None)
                waiting += reversed(_split(box, min(axes), math.ceil(error.usage.used / max(error.usage.limit, 1))))
                _limit_batches(len(fitted) + len(waiting), self._scan)
        return fitted

    def _kernel_compiler(self, needs: Mapping[str, Needs]) -> KernelCompiler | None:
        core = next(iter(self._scan.used_of_kind(CoreDevice)), None)
        if core is None:
            return None
        from qhil.compile.artiq.compiler import KernelCompiler

        triggers = [
            Trigger(link.source, _before_ns(link, needs[name]), link.location) for name, link in self._links.items()
        ]
        return KernelCompiler(self._scan, core, triggers)

    def _timing(self, needs: Mapping[str, Needs], kernel_needs: Needs | None) -> Timing:
        least = kernel_needs or _most(list(needs.values()))
        # A Cluster that was triggered late must still be ready for a trigger that comes on time.
        setup_ns = max([least.setup_ns, *(needs[name].setup_ns + link.jitter_ns for name, link in self._links.items())])
        timing = Timing(least.lead_ns, setup_ns, least.grid_ns, None, least.edge_grid_ns, least.skipped_turn_ns)
        if self._waits and (most_ns := self._longest_ns(timing)) > MAX_SHOT_NS:
            cause = f"a shot may last {format_ns(most_ns)}, past the limit of {format_ns(MAX_SHOT_NS)}"
            raise InputError(cause, "Lower its timeouts, or the `times` of its repeats.", self._scan.location)
        period_ns, location = self._scan.period_ns, self._scan.period_location
        if period_ns is None:
            return timing
        longest_ns = self._longest_ns(timing)
        if period_ns < timing.stride_ns(longest_ns):
            raise InputError(
                f"a period of {format_ns(period_ns)} is too short: the longest shot lasts {format_ns(longest_ns)}, "
                f"and the instruments need {format_ns(setup_ns)} between shots",
                f"Make it {format_ns(timing.stride_ns(longest_ns))} or more.",
                location,
            )
        if period_ns % timing.grid_ns:
            cause = f"shots must begin on the core device's {timing.grid_ns} ns clock, and this period is off it"
            raise InputError(cause, f"Make it {format_ns(period_ns + -period_ns % timing.grid_ns)}.", location)
        return replace(timing, period_ns=period_ns)

    def _longest_ns(self, timing: Timing) -> int:
        return int(self._shot(self._scan.box).duration.data.maximum) + self._extra(timing).most_ns

    def _extra(self, timing: Timing) -> Extra:
        """Return what waiting adds to the time from one shot to the next, which a period has no part in."""
        if not self._waits or timing.period_ns is not None:
            return Extra()
        least_ns, most_ns = extra_time(self._shot(self._scan.box).body, timing.edge_grid_ns, timing.skipped_turn_ns)
        return Extra(least_ns, most_ns + -most_ns % timing.grid_ns)

    def _pass_ns(self, box: Box, timing: Timing) -> int:
        fixed_ns = _pass_ns(self._shot(box if self._clusters else self._scan.box), box, timing, bool(self._clusters))
        return fixed_ns + self._extra(timing).most_ns * box_points(box)

    def _bounded_pass(self, box: Box, timing: Timing, most_shots: int) -> tuple[int, int]:
        """Return how long one pass through a block's points lasts, and how many passes a batch can hold."""
        scan, points, axes = self._scan, box_points(box), tuple(range(len(box)))
        pass_ns = self._pass_ns(box, timing)
        longest_ns = min([BATCH_NS, *(math.ceil(each.every_s * 10**9) for each in scan.upkeep if each.every_s)])
        values = sum(math.prod(scan.results[name].shape) for name in scan.per_shot) * points
        bounds = [
            Usage("ns", pass_ns, longest_ns),
            Usage("shots", points, most_shots),
            Usage("values", values, _MOST_VALUES),
        ]
        for usage in bounds:
            if usage.used > usage.limit and points > 1:
                raise TooLargeError(usage, "", None, axes)
        limits = [usage.limit // max(usage.used, 1) for usage in bounds]
        return pass_ns, max(1, min(*limits, *(needs.max_shots for needs in self._needs(box).values()), scan.shots))

    def _piece(
        self, timing: Timing, most_shots: int, turns: Turns, wanted: int, shortener: Shortener, box: Box
    ) -> _Piece:
        """The block should have `wanted` batches, or more where it must."""
        scan, (pass_ns, most) = self._scan, self._bounded_pass(box, timing, most_shots)
        fewest = math.ceil(scan.shots / most)
        counts = range(fewest, fewest + min(fewest, _MOST_EXTRA_BATCHES) + 1) if self._clusters else range(0)
        if wanted > fewest:  # A few turns fewer are worth it, if all of them are then equal.
            counts = range(wanted, max(fewest, wanted - _MOST_EXTRA_BATCHES, math.ceil(wanted * 3 / 4)) - 1, -1)
            fewest = wanted
        batch_shots = math.ceil(scan.shots / next((count for count in counts if scan.shots % count == 0), fewest))
        return self._compiled(shortener.shortened(Block(box, batch_shots), pass_ns, turns), pass_ns, timing)

    def _compiled(self, block: Block, pass_ns: int, timing: Timing) -> _Piece:
        scan, box = self._scan, block.box
        compiled = {
            shots: {name: each.compile(self._shot(box), box, shots, timing) for name, each in self._clusters.items()}
            for shots in {size for each in self._as_played(block) for size in each.batch_sizes(scan.shots)}
        }
        least_ns, most_ns = self._extra(timing)
        open_ns = (most_ns - least_ns) * box_points(box)
        return _Piece(block, pass_ns, open_ns, compiled)  # type: ignore[arg-type]

    def _batches(
        self, pieces: Sequence[_Piece], shared: Mapping[str, Compiled[Program]], timing: Timing, turns: Turns
    ) -> Iterator[Batch]:
        scan = self._scan
        # A first batch that was cut in two counts as one, so that no run is refused for that.
        _limit_batches(sum(math.ceil(scan.shots / piece.block.batch_shots) for piece in pieces), scan)
        # Clusters come first, as they are armed and started before the kernel that triggers them.
        programs = [
            {
                shots: {name: compiled.program for name, compiled in {**each, **shared}.items()}
                for shots, each in piece.compiled.items()
            }
            for piece in pieces
        ]
        for index, (number, shots) in enumerate(in_playing_order(scan, [piece.block for piece in pieces], turns)):
            duration_ns = timing.lead_ns + len(shots) * pieces[number].pass_ns
            box, open_ns = pieces[number].block.box, len(shots) * pieces[number].open_ns
            yield Batch(index, box, shots, timing, duration_ns, programs[number][len(shots)], open_ns)

    def _describe_axes(
        self, host_axes: Mapping[int, str], pieces: Sequence[_Piece], compiled: Sequence[Compiled[Program]]
    ) -> dict[str, str]:
        described = {}
        for number, axis in enumerate(self._scan.axes):
            ways = list(dict.fromkeys(each.axes[number] for each in compiled if number in each.axes))
            parts = len({piece.block.box[number] for piece in pieces})
            if axis.is_sequential:
                ways = [_sequential_way(axis)]
            elif number in host_axes:
                between = [f"between its {parts} steps, {way}" for way in ways]
                ways = [f"stepped by the host: {host_axes[number]}", *between]
            elif parts > 1:
                ways.append(f"split over {parts} blocks of batches, to fit memory or to keep batches short")
            described[axis.name] = "; ".join(ways) or "the same at every point"
        return described


def _host_plan(scan: Scan) -> Plan:
    """With only host channels there is no program. The host reads once a batch, so each shot is a batch."""
    boxes = [box for first in _cut_at((), scan) for box in scan.boxes_like(first)]
    _limit_batches(len(boxes) * scan.shots, scan)
    blocks, turns = [Block(box, 1) for box in boxes], Turns(1, HANDSHAKE_NS, 1)
    batches = (
        Batch(index, boxes[number], shots, Timing(0, 0), HANDSHAKE_NS, {})
        for index, (number, shots) in enumerate(in_playing_order(scan, blocks, turns))
    )
    axes = {axis.name: _sequential_way(axis) if axis.is_sequential else "the same at every point" for axis in scan.axes}
    return Plan(tuple(batches), axes, order=describe_order(scan, blocks, turns))


def _sequential_way(axis: Axis) -> str:
    return "rounds, one after another" if axis.is_rounds else "stepped by the host, in sequence"


def _refuse_unsettled_biases(scan: Scan) -> None:
    for output in outputs_of(scan) if any(axis.settle_s for axis in scan.axes) else ():
        for axis in (scan.axes[number] for number in output.offset.axes):
            if axis.settle_s and not (output.is_stepped and output.connector.host_holds):
                cause = f"the program sets the `offset` of '{output.named[0].name}', so `settle` cannot wait for it"
                remedy = "Begin the sequence with a `wait`. On a Cluster, let it follow only sequential axes."
                raise InputError(cause, remedy, axis.location)


def _before_ns(link: Link, needs: Needs) -> int:
    return link.latency_ns + needs.lead_ns


def _most(needs: Sequence[Needs]) -> Needs:
    return Needs(
        max(each.lead_ns for each in needs),
        max(each.setup_ns for each in needs),
        min(each.max_shots for each in needs),
        math.lcm(*(each.grid_ns for each in needs)),
        skipped_turn_ns=max(each.skipped_turn_ns for each in needs),
    )


def _pass_ns(shot: ShotOp, box: Box, timing: Timing, is_of_box: bool) -> int:
    """Return how long one pass through the points lasts."""
    length: Value = shot.duration.data if is_of_box else shot.duration.data.within(box)
    if timing.period_ns is not None or length.is_constant:
        return int(timing.stride_ns(int(length.constant))) * box_points(box)
    if timing.grid_ns == 1:
        return int((length.mean + timing.setup_ns) * box_points(box))
    shape = [size if axis in length.axes else 1 for axis, size in enumerate(box_shape(box))]
    strides = timing.stride_ns(length.sample(tuple(np.indices(shape, sparse=True)), np.int64))
    return int(strides.sum(dtype=object)) * box_points(box) // math.prod(shape)


def _cut_at(stepped: Sequence[tuple[int, HostAxis]], scan: Scan) -> list[Box]:
    """Return the parts of the sweep in which every static setting, and every sequential axis, stands still."""
    _limit_batches(math.prod(axis.size for axis in scan.axes if axis.is_sequential), scan)
    sizes = [axis.size if axis.is_played else 1 for axis in scan.axes]
    edges = [
        set(range(size + 1)) if axis.is_sequential else {0, size} for axis, size in zip(scan.axes, sizes, strict=True)
    ]
    for axis, host in stepped:
        edges[axis] |= host.steps
    _limit_batches(math.prod(len(each) - 1 for each in edges), scan)
    return list(product(*([range(*ends) for ends in pairwise(sorted(each))] for each in edges)))


def _split(box: Box, axis: int, parts: int) -> list[Box]:
    whole = box[axis]
    parts = min(max(parts, 2), len(whole))
    cuts = [whole[len(whole) * part // parts : len(whole) * (part + 1) // parts] for part in range(parts)]
    return [(*box[:axis], cut, *box[axis + 1 :]) for cut in cuts]


def _limit_batches(count: int, scan: Scan) -> None:
    if count > MAX_BATCHES:
        cause = f"this run needs {count:,} batches or more, past the limit of {MAX_BATCHES:,}"
        raise InputError(cause, "Use fewer shots, or fewer points on the axes that the host steps.", scan.location)


def _most_used(usages: Sequence[Usage]) -> tuple[Usage, ...]:
    most: dict[str, Usage] = {}
    for usage in usages:
        most[usage.what] = max(usage, most.get(usage.what, usage), key=lambda each: each.used)
    return tuple(most.values())
