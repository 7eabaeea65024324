"""The calls that take the outputs from one of the bench's states to another: idle, standing, and beneath a batch."""

from dataclasses import dataclass, field

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.binding import CrateBinding
from qhil.compile.artiq.card import (
    BoundChannel,
    DacChannel,
    Level,
    SwitchedChannel,
    Tone,
    ToneChannel,
)
from qhil.compile.artiq.ramps import Ramp, ramp, ramp_into_sweep
from qhil.compile.artiq.shot_summary import ShotSummary
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.pulse.attributes import ValueAttr
from qhil.model.quantities.values import ZERO, Value
from qhil.targets.artiq import rules
from qhil.targets.artiq.costs import CpuCosts


@dataclass
class StateChange:
    """Its calls follow each other, each with time for its bus and for the CPU, so that any number of them keep up.

    Its ramps come before its ops if `ramps_first`, and otherwise after them, so that idle beams stay on meanwhile.
    """

    costs: CpuCosts
    sweep: SweepRegion
    ramps_first: bool = False
    ops: list[kernel.KernelOp] = field(default_factory=list)
    ramps: list[Ramp] = field(default_factory=list)
    ops_mu: int = 0

    @property
    def ramps_mu(self) -> int:
        return sum(each.longest_mu for each in self.ramps)

    def add(self, op: kernel.KernelOp, then_mu: int = 0) -> None:
        op.at = ValueAttr(Value(self.ops_mu))
        self.ops.append(op)
        cpu_ns = op.work(self.costs).cpu_ns + rules.TABLE_STATEMENTS * self.costs.statement
        span_mu = op.span.data if isinstance(op, kernel.BusOp) else kernel.SHORT_CALL_MU
        self.ops_mu += rules.whole_cycles_mu(max(span_mu + then_mu, cpu_ns))

    def switch(self, bound: SwitchedChannel, on: bool) -> None:
        self.add(bound.edge(on, ZERO, bound.channel.location))

    def tune(self, bound: ToneChannel, tone: Tone) -> None:
        self.add(bound.set_frequency(tone, ZERO, bound.channel.location), bound.timing.settle_mu)

    def move(self, bound: DacChannel, origin: Level | None, goal: Level) -> None:
        """An `origin` of None is not known."""
        where = bound.channel.location
        write = bound.write(goal, ZERO, where, self.sweep)
        if origin == goal and goal.value.is_constant:
            return
        if bound.is_slewed and (origin is not None or not bound.output.slews_unread):
            self.ramps.append(ramp(bound, origin, goal, self.costs))
        else:
            self.add(write, bound.timing.settle_mu)
        # A ramp starts from the code read back, which a fault can have left unloaded.
        if (origin is None or not bound.is_slewed) and (load := bound.load(ZERO, where)):
            self.add(load)

    def restore(self, bound: SwitchedChannel, attenuates: bool, tunes_first: bool = False) -> None:
        """Give a tone its standing attenuation and words, and turn the output on if it stands so."""
        if isinstance(bound, ToneChannel):
            tone = bound.idle_tone(self.sweep)
            if tone and tunes_first:
                self.tune(bound, tone)
            if attenuates:
                self.add(bound.attenuate(bound.standing_attenuation_db, ZERO))
            if tone and not tunes_first:
                self.tune(bound, tone)
        if bound.stands_on:
            self.switch(bound, True)


def standing(crate: CrateBinding, summary: ShotSummary, sweep: SweepRegion) -> StateChange:
    """Make the outputs stand, from any state. What must be off goes off first."""
    calls = StateChange(crate.costs, sweep)
    for bound in crate.driven:
        if isinstance(bound, SwitchedChannel) and (not bound.stands_on or _attenuates_less(bound) is None):
            calls.switch(bound, False)
        elif isinstance(bound, DacChannel) and bound.output.is_stepped:
            calls.ramps += [ramp_into_sweep(bound, crate.costs)] if bound.is_slewed else []
        elif isinstance(bound, DacChannel):
            calls.move(bound, None, Level.of(bound.output.standing))
    for bound in (each for each in crate.driven if isinstance(each, SwitchedChannel)):
        # A fault can leave a pulse on. Each amplitude may meet only its own attenuation, or more.
        attenuates = bound.changes_attenuation or bound.standing_attenuation_db is not None
        calls.restore(bound, attenuates, tunes_first=_attenuates_less(bound) is False)
    calls.ops_mu += crate.slowest_mu
    return calls


def beginning_batch(crate: CrateBinding, summary: ShotSummary, sweep: SweepRegion) -> StateChange:
    """Turn off what does not rest between shots, and set what is the same in every shot."""
    calls = StateChange(crate.costs, sweep, ramps_first=True)
    for bound in _changed_for_a_batch(crate, summary):
        if isinstance(bound, DacChannel) and (bound.level.value.is_constant or bound.is_slewed):
            calls.move(bound, _standing_level(bound), bound.level)
        if isinstance(bound, SwitchedChannel) and bound.stands_on:
            calls.switch(bound, False)
        if not isinstance(bound, ToneChannel):
            continue
        if bound.changes_attenuation and (attenuation := bound.channel.attenuation_db) and attenuation.is_constant:
            calls.add(bound.attenuate(attenuation, ZERO))
        if bound in summary.presets:
            calls.tune(bound, summary.presets[bound])
        for load in summary.memories[bound].loads(False, ZERO, sweep) if bound in summary.memories else ():
            calls.add(load)
    return calls


def changing_point(crate: CrateBinding, sweep: SweepRegion) -> StateChange:
    """Plan the ramps ahead of each shot, from the point before, which may be any."""
    calls = StateChange(crate.costs, sweep, ramps_first=True)
    for bound in crate.outputs.values():
        if isinstance(bound, DacChannel) and bound.is_slewed and not bound.output.is_stepped:
            calls.move(bound, bound.level, bound.level)
    return calls


def ending_batch(crate: CrateBinding, summary: ShotSummary, sweep: SweepRegion) -> StateChange:
    calls = StateChange(crate.costs, sweep)
    for bound in _changed_for_a_batch(crate, summary):
        if isinstance(bound, SwitchedChannel):
            calls.restore(bound, bound.changes_attenuation)
        elif isinstance(bound, DacChannel) and not bound.output.is_stepped:
            calls.move(bound, bound.level, Level.of(bound.output.standing))
    calls.ops_mu += crate.slowest_mu
    return calls


def going_idle(crate: CrateBinding, sweep: SweepRegion) -> StateChange:
    """Go idle from standing, which differs only where a bias is held just for the run, or is stepped."""
    calls = StateChange(crate.costs, sweep)
    for bound in crate.dacs:
        calls.move(bound, _standing_level(bound), Level.of(bound.output.idle))
    return calls


def _standing_level(bound: DacChannel) -> Level:
    return bound.level if bound.output.is_stepped else Level.of(bound.output.standing)


def _attenuates_less(bound: BoundChannel) -> bool | None:
    """Say whether a batch has at most the standing attenuation, or at least. Return None if it may have either."""
    in_batch, standing = bound.channel.attenuation_db, bound.standing_attenuation_db
    if in_batch is None or standing is None:
        return True if in_batch is None else None
    more_db = in_batch - standing
    return None if more_db.minimum < 0 < more_db.maximum else more_db.maximum <= 0


def _changed_for_a_batch(crate: CrateBinding, summary: ShotSummary) -> list[BoundChannel]:
    return [bound for bound in crate.outputs.values() if bound not in summary.rests]
