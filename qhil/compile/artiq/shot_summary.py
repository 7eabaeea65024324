"""What is true of a whole shot, worked out once before its variants are scheduled."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from xdsl.ir import Operation

from qhil.compile.artiq.between_shots import Rest, rests_of
from qhil.compile.artiq.binding import CrateBinding
from qhil.compile.artiq.card import (
    ONE,
    BoundChannel,
    Tone,
    ToneChannel,
)
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.pulse import dialect as pulse
from qhil.model.quantities.values import Value
from qhil.model.steps import comparisons
from qhil.support.errors import InputError, Location

MOST_NESTED = 12
"""Repeats and ifs may nest this deep. Each is scheduled twice, so the work doubles with every level."""
_SHORT_SHOT_OPS = 16
_SHORT_REPEAT_TURNS = 1000


@dataclass(frozen=True)
class ShotSummary:
    presets: Mapping[BoundChannel, Tone]
    """A tone with no phase to set and only one frequency is tuned once for the whole batch."""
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


def summarise_shot(shot: pulse.ShotOp, crate: CrateBinding, sweep: SweepRegion) -> ShotSummary:
    ops = list(_ops_in(shot, 0))
    thresholds: dict[str, int] = {}
    for term in (term for op in ops if isinstance(op, pulse.IfOp) for term in comparisons(op.condition.data)):
        thresholds[term.result] = max(thresholds.get(term.result, 0), int(term.threshold.maximum))
    repeats = (op for op in ops if isinstance(op, pulse.RepeatOp))
    plays = [op for op in ops if isinstance(op, pulse.PlayOp)]
    ramps = [op for op in ops if isinstance(op, pulse.RampOp)]
    plays += [end for op in ramps for end in op.ends()]
    rests = rests_of(plays, crate, sweep)
    return ShotSummary(
        {
            bound: tone
            for bound, tone in _presets(plays, crate, sweep).items()
            if not rests.get(bound, Rest()).before_mu
        },
        thresholds,
        len(ops) > _SHORT_SHOT_OPS or any(op.regions for op in ops) or bool(ramps),
        max((bound.channel.latency_ns for bound in crate.outputs.values()), default=0),
        frozenset(op.origin.data for op in repeats if op.times.data.maximum <= _SHORT_REPEAT_TURNS),
        rests,
        frozenset(op.channel.data for op in ramps),
        len(sweep.box) + max(map(_indices_around, ramps), default=0),
    )


def _indices_around(op: Operation) -> int:
    outer = op.parent_op()
    return 0 if outer is None else _indices_around(outer) + (isinstance(outer, pulse.RepeatOp) and bool(outer.turns))


def _ops_in(parent: Operation, depth: int) -> Iterator[pulse.TimedOp]:
    for op in (op for region in parent.regions for op in pulse.timed_ops(region)):
        yield op
        inner_depth = depth + isinstance(op, pulse.RepeatOp | pulse.IfOp)
        if inner_depth > MOST_NESTED:
            cause = f"on ARTIQ, repeats and ifs may be nested {MOST_NESTED} deep, and this one is deeper"
            raise InputError(cause, "Join conditions with `and`, or multiply the repeats' `times`.", op.origin.data)
        yield from _ops_in(op, inner_depth) if op.regions else ()


def _presets(plays: list[pulse.PlayOp], crate: CrateBinding, sweep: SweepRegion) -> dict[BoundChannel, Tone]:
    frequencies: dict[ToneChannel, dict[Value | None, Location]] = {}
    for op in plays:
        bound = crate.outputs.get(op.channel.data)
        if isinstance(bound, ToneChannel) and not bound.has_phase:
            frequencies.setdefault(bound, {})[op.frequency.data if op.frequency else None] = op.origin.data
    presets: dict[BoundChannel, Tone] = {}
    for bound, origins in frequencies.items():
        (frequency, origin), *others = origins.items()
        if frequency and frequency.is_constant and not others:
            presets[bound] = bound.tone(frequency, ONE, origin, sweep)
    return presets
