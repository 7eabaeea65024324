"""What is true of a whole shot, worked out once before its variants are scheduled."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from xdsl.ir import Operation

from qhil.compile.artiq.between_shots import Rest, rests_of
from qhil.compile.artiq.binding import CrateBinding
from qhil.compile.artiq.card import (
    BoundChannel,
    Tone,
    ToneChannel,
)
from qhil.compile.artiq.shape_memory import ShapeMemory
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.pulse import dialect as pulse
from qhil.model.quantities.values import Value
from qhil.model.steps import comparisons
from qhil.support.errors import InputError, Location
from qhil.targets.artiq import rules

MOST_NESTED = 12
"""Repeats and ifs may nest this deep. Each is scheduled twice, so the work doubles with every level."""
_SHORT_SHOT_OPS = 16
_SHORT_REPEAT_TURNS = 1000


@dataclass(frozen=True)
class ShotSummary:
    presets: Mapping[BoundChannel, Tone]
    """A tone with no phase to set and only one frequency and amplitude is tuned once for the whole batch."""
    thresholds: Mapping[str, int]
    """A count that a condition looks for is taken to be possible, whatever `max_rate` says."""
    tunes_ahead: bool
    """A DDS's first retune costs twice as much as the others, so only a plain, short shot has it inside."""
    most_latency_ns: int
    short_repeats: frozenset[Location]
    rests: Mapping[BoundChannel, Rest]
    ramped: frozenset[str]
    """These channels have ramps."""
    ramp_axis: int
    """Every ramp's steps lie along this axis, which comes after those of all the indices."""
    grid_mu: int
    """Some output changes only at multiples of this, so a shot may be made late only by those."""
    memories: Mapping[BoundChannel, ShapeMemory]
    """These hold the shaped pulses."""


def summarise_shot(shot: pulse.ShotOp, crate: CrateBinding, sweep: SweepRegion) -> ShotSummary:
    ops = list(_ops_in(shot, 0))
    blocks = [op for op in ops if op.regions]
    thresholds: dict[str, int] = {}
    tests = (op for op in blocks if isinstance(op, pulse.IfOp | pulse.UntilOp))
    for term in (term for op in tests for term in comparisons(op.condition.data)):
        thresholds[term.result] = max(thresholds.get(term.result, 0), int(term.threshold.maximum))
    repeats = (op for op in blocks if isinstance(op, pulse.RepeatOp))
    plays = [op for op in ops if isinstance(op, pulse.PlayOp)]
    ramps = [op for op in ops if isinstance(op, pulse.RampOp)]
    plays += [end for op in ramps for end in op.ends()]
    rests = rests_of(plays, crate, sweep)
    memories = _memories(plays, rests, crate)
    _refuse_changes_of_set_point(plays, crate)
    steps_tones = bool(memories) or any(isinstance(crate.outputs.get(op.channel.data), ToneChannel) for op in ramps)
    grid_mu = max([rules.COARSE_MU if steps_tones else 1, *(bound.grid_mu for bound in crate.outputs.values())])
    return ShotSummary(
        {
            bound: tone
            for bound, tone in _presets(plays, crate, sweep).items()
            if not rests.get(bound, Rest()).before_mu
        },
        thresholds,
        len(ops) > _SHORT_SHOT_OPS or bool(blocks or ramps),
        max((bound.channel.latency_ns for bound in crate.outputs.values()), default=0),
        frozenset(op.origin.data for op in repeats if op.times.data.maximum <= _SHORT_REPEAT_TURNS),
        rests,
        frozenset(op.channel.data for op in ramps),
        len(sweep.box) + max(map(_indices_around, ramps), default=0),
        grid_mu,
        memories,
    )


def _indices_around(op: Operation) -> int:
    outer = op.parent_op()
    has_index = isinstance(outer, pulse.RepeatOp | pulse.UntilOp) and bool(outer.turns)
    return 0 if outer is None else _indices_around(outer) + has_index


def _ops_in(parent: Operation, depth: int) -> Iterator[pulse.TimedOp]:
    for op in (op for region in parent.regions for op in pulse.timed_ops(region)):
        yield op
        if not op.regions:
            continue
        inner_depth = depth + isinstance(op, pulse.RepeatOp | pulse.UntilOp | pulse.IfOp)
        if inner_depth > MOST_NESTED:
            cause = f"on ARTIQ, repeats and ifs may be nested {MOST_NESTED} deep, and this one is deeper"
            raise InputError(cause, "Join conditions with `and`, or multiply the repeats' `times`.", op.origin.data)
        yield from _ops_in(op, inner_depth)


def _memories(
    plays: list[pulse.PlayOp], rests: Mapping[BoundChannel, Rest], crate: CrateBinding
) -> dict[BoundChannel, ShapeMemory]:
    shaped: dict[BoundChannel, list[pulse.PlayOp]] = {}
    for op in plays:
        if not op.envelope.data.is_square and op.channel.data in crate.outputs:
            shaped.setdefault(crate.outputs[op.channel.data], []).append(op)
    memories = {bound: bound.shape_memory(ops, crate.scan.box, crate.costs) for bound, ops in shaped.items()}
    for bound, ops in shaped.items():
        if bound in rests:
            remedy = "Remove `between_shots: idle`, or use square pulses."
            raise bound.lacks("cannot be idle between shots that play shaped pulses on it", remedy, ops[0].origin.data)
    return memories


def _refuse_changes_of_set_point(plays: list[pulse.PlayOp], crate: CrateBinding) -> None:
    set_points: dict[BoundChannel, Value] = {}
    tones = {name: bound for name, bound in crate.outputs.items() if isinstance(bound, ToneChannel)}
    regulated = {name: bound for name, bound in tones.items() if bound.is_regulated}
    for op in plays if regulated else ():
        bound, amplitude = regulated.get(op.channel.data), op.amplitude.data
        if bound and (amplitude.follows_turns or set_points.setdefault(bound, amplitude) != amplitude):
            raise InputError(
                f"'{op.channel.data}' has a `servo`, and would begin this pulse at the set point of another",
                "Give all its pulses in a shot one `amplitude`, or remove `servo` from the channel.",
                op.origin.data,
            )


def _presets(plays: list[pulse.PlayOp], crate: CrateBinding, sweep: SweepRegion) -> dict[BoundChannel, Tone]:
    tones: dict[ToneChannel, dict[tuple[Value | None, Value], Location]] = {}
    plain = {name: each for name, each in crate.outputs.items() if isinstance(each, ToneChannel) and not each.has_phase}
    for op in plays if plain else ():
        if bound := plain.get(op.channel.data):
            tone = op.frequency.data if op.frequency else None, op.amplitude.data
            tones.setdefault(bound, {})[tone] = op.origin.data
    presets: dict[BoundChannel, Tone] = {}
    for bound, origins in tones.items():
        ((frequency, amplitude), origin), *others = origins.items()
        if frequency and frequency.is_constant and amplitude.is_constant and not others:
            presets[bound] = bound.tone(frequency, amplitude, origin, sweep)
    return presets
