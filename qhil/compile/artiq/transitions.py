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
from qhil.compile.artiq.sweep_region import Space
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
    space: Space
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

    def switch(self, line: SwitchedChannel, on: bool) -> None:
        self.add(line.edge(on, ZERO, line.channel.location))

    def tune(self, line: ToneChannel, tone: Tone) -> None:
        self.add(line.set_frequency(tone, ZERO, line.channel.location), line.timing.settle_mu)

    def move(self, line: DacChannel, origin: Level | None, goal: Level) -> None:
        """An `origin` of None is not known."""
        where = line.channel.location
        write = line.write(goal, ZERO, where, self.space)
        if origin == goal and goal.value.is_constant:
            return
        if line.is_slewed:
            self.ramps.append(ramp(line, origin, goal, self.costs))
        else:
            self.add(write, line.timing.settle_mu)
        # A ramp starts from the code read back, which a fault can have left unloaded.
        if (origin is None or not line.is_slewed) and (load := line.load(ZERO, where)):
            self.add(load)

    def restore(self, line: SwitchedChannel, attenuates: bool, tunes_first: bool = False) -> None:
        """Give a tone its standing attenuation and words, and turn the output on if it stands so."""
        if isinstance(line, ToneChannel):
            tone = line.idle_tone(self.space)
            if tone and tunes_first:
                self.tune(line, tone)
            if attenuates:
                self.add(line.attenuate(line.standing_attenuation_db, ZERO))
            if tone and not tunes_first:
                self.tune(line, tone)
        if line.stands_on:
            self.switch(line, True)


def standing(rig: CrateBinding, space: Space) -> StateChange:
    """Make the outputs stand, from any state. What must be off goes off first."""
    calls = StateChange(rig.costs, space)
    for line in rig.driven:
        if isinstance(line, SwitchedChannel) and (not line.stands_on or _attenuates_less(line) is None):
            calls.switch(line, False)
        elif isinstance(line, DacChannel) and line.output.is_stepped:
            calls.ramps += [ramp_into_sweep(line, rig.costs)] if line.is_slewed else []
        elif isinstance(line, DacChannel):
            calls.move(line, None, Level.of(line.output.standing))
    for line in (each for each in rig.driven if isinstance(each, SwitchedChannel)):
        # A fault can leave a pulse on. Each amplitude may meet only its own attenuation, or more.
        attenuates = line.changes_attenuation or line.standing_attenuation_db is not None
        calls.restore(line, attenuates, tunes_first=_attenuates_less(line) is False)
    calls.ops_mu += rig.slowest_mu
    return calls


def beginning_batch(rig: CrateBinding, survey: ShotSummary, space: Space) -> StateChange:
    """Turn off what does not rest between shots, and set what is the same in every shot."""
    calls = StateChange(rig.costs, space, ramps_first=True)
    for line in _changed_for_a_batch(rig, survey):
        if isinstance(line, DacChannel) and (line.level.value.is_constant or line.is_slewed):
            calls.move(line, _standing_level(line), line.level)
        if isinstance(line, SwitchedChannel) and line.stands_on:
            calls.switch(line, False)
        if not isinstance(line, ToneChannel):
            continue
        if line.changes_attenuation and (attenuation := line.channel.attenuation_db) and attenuation.is_constant:
            calls.add(line.attenuate(attenuation, ZERO))
        if line in survey.presets:
            calls.tune(line, survey.presets[line])
    return calls


def changing_point(rig: CrateBinding, space: Space) -> StateChange:
    """Plan the ramps ahead of each shot, from the point before, which may be any."""
    calls = StateChange(rig.costs, space, ramps_first=True)
    for line in rig.outputs.values():
        if isinstance(line, DacChannel) and line.is_slewed and not line.output.is_stepped:
            calls.move(line, line.level, line.level)
    return calls


def ending_batch(rig: CrateBinding, survey: ShotSummary, space: Space) -> StateChange:
    calls = StateChange(rig.costs, space)
    for line in _changed_for_a_batch(rig, survey):
        if isinstance(line, SwitchedChannel):
            calls.restore(line, line.changes_attenuation)
        elif isinstance(line, DacChannel) and not line.output.is_stepped:
            calls.move(line, line.level, Level.of(line.output.standing))
    calls.ops_mu += rig.slowest_mu
    return calls


def going_idle(rig: CrateBinding, space: Space) -> StateChange:
    """Go idle from standing, which differs only where a bias is held just for the run, or is stepped."""
    calls = StateChange(rig.costs, space)
    for line in rig.dacs:
        calls.move(line, _standing_level(line), Level.of(line.output.idle))
    return calls


def _standing_level(line: DacChannel) -> Level:
    return line.level if line.output.is_stepped else Level.of(line.output.standing)


def _attenuates_less(line: BoundChannel) -> bool | None:
    """Say whether a batch has at most the standing attenuation, or at least. Return None if it may have either."""
    in_batch, standing = line.channel.attenuation_db, line.standing_attenuation_db
    if in_batch is None or standing is None:
        return True if in_batch is None else None
    more_db = in_batch - standing
    return None if more_db.minimum < 0 < more_db.maximum else more_db.maximum <= 0


def _changed_for_a_batch(rig: CrateBinding, survey: ShotSummary) -> list[BoundChannel]:
    return [line for line in rig.outputs.values() if line not in survey.rests]
