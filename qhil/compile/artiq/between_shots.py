"""The outputs that are idle between shots, under `between_shots: idle`, and the time that each needs to change over."""

from collections.abc import Sequence
from dataclasses import dataclass

from qhil.compile.artiq.binding import CrateBinding
from qhil.compile.artiq.card import (
    BoundChannel,
    DacChannel,
    Tone,
    ToneChannel,
)
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.pulse import dialect as pulse
from qhil.model.bench_state import HANDOVER_NS
from qhil.targets.artiq import rules


@dataclass(frozen=True)
class Rest:
    """A DDS whose shots change its idle `tone` or attenuation is off for `before_mu` and `after_mu` around each."""

    tone: Tone | None = None
    before_mu: int = 0
    after_mu: int = 0


def rests_of(plays: Sequence[pulse.PlayOp], crate: CrateBinding, sweep: SweepRegion) -> dict[BoundChannel, Rest]:
    if not crate.scan.idle_between_shots:
        return {}
    resting = [bound for bound in crate.outputs.values() if _is_on_when_idle(bound)]
    tones = {bound: bound.idle_tone(sweep) for bound in resting if isinstance(bound, ToneChannel)}
    changing = [
        bound for bound, tone in tones.items() if tone and (bound.changes_attenuation or _retunes(bound, tone, plays))
    ]
    for bound in changing:
        if bound.timing.tune_mu + bound.timing.settle_mu > HANDOVER_NS:
            remedy = "Remove `between_shots: idle`, or play only its idle frequency at the bench's attenuation."
            raise bound.lacks("is too slow to get its idle tone back between shots", remedy, bound.channel.location)
    rests = dict.fromkeys(resting, Rest())
    for bound, tone in tones.items():
        rests[bound] = Rest(tone, *_handover_mu(bound, changing, crate)) if bound in changing else Rest(tone)
    return rests


def _is_on_when_idle(bound: BoundChannel) -> bool:
    if isinstance(bound, DacChannel):
        return bound.channel.idle == "enabled" and bool(bound.channel.amplitude)
    return bound.stands_on


def _retunes(bound: ToneChannel, idle: Tone, plays: Sequence[pulse.PlayOp]) -> bool:
    played = {(op.frequency, op.amplitude.data) for op in plays if op.channel.data == bound.channel.name}
    return any(
        frequency is None or not bound.encodes_to(idle, frequency.data, amplitude) for frequency, amplitude in played
    )


def _handover_mu(bound: BoundChannel, changing: Sequence[BoundChannel], crate: CrateBinding) -> tuple[int, int]:
    """Leave room on the card's bus for every transfer that can be due at a shot's beginning, and at its end."""
    card = [other for other in crate.outputs.values() if isinstance(other, ToneChannel) and other.card == bound.card]
    if len({other.channel.latency_ns for other in card}) > 1:
        return HANDOVER_NS, HANDOVER_NS
    before_mu = after_mu = rules.COARSE_MU  # The switches' own cycle may take every lane.
    for other in card:
        timing = other.timing
        besides_mu = timing.settle_mu + timing.attenuate_mu * other.changes_attenuation + timing.switch_mu
        before_mu += timing.restart_mu + besides_mu
        after_mu += (timing.tune_mu + besides_mu) * (other in changing)
    return min(rules.whole_cycles_mu(before_mu), HANDOVER_NS), min(rules.whole_cycles_mu(after_mu), HANDOVER_NS)
