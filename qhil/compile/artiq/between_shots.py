"""The outputs that are idle between shots, under `between_shots: idle`, and the time that each needs to change over."""

from collections.abc import Sequence
from dataclasses import dataclass

from qhil.compile.artiq import outputs
from qhil.compile.artiq.binding import BoundChannel, CrateBinding
from qhil.compile.artiq.outputs import Tone
from qhil.compile.artiq.sweep_region import Space
from qhil.compile.pulse import dialect as pulse
from qhil.model.bench_state import HANDOVER_NS
from qhil.targets.artiq import rules
from qhil.targets.artiq.devices import Dac, Dds


@dataclass(frozen=True)
class Rest:
    """A DDS whose shots change its idle `tone` or attenuation is off for `before_mu` and `after_mu` around each."""

    tone: Tone | None = None
    before_mu: int = 0
    after_mu: int = 0


def rests_of(plays: Sequence[pulse.PlayOp], rig: CrateBinding, space: Space) -> dict[BoundChannel, Rest]:
    if not rig.scan.idle_between_shots:
        return {}
    tones = {line: outputs.idle_tone(line, space) for line in rig.outputs.values() if _is_on_when_idle(line)}
    changing = [
        line for line, tone in tones.items() if tone and (line.changes_attenuation or _retunes(line, tone, plays))
    ]
    return {
        line: Rest(tone, *_handover_mu(line, changing, rig)) if line in changing else Rest(tone)
        for line, tone in tones.items()
    }


def _is_on_when_idle(line: BoundChannel) -> bool:
    if isinstance(line.device, Dac):
        return line.channel.idle == "enabled" and bool(line.channel.amplitude)
    return line.stands_on


def _retunes(line: BoundChannel, idle: Tone, plays: Sequence[pulse.PlayOp]) -> bool:
    dds = line.device
    assert isinstance(dds, Dds)
    played = {(op.frequency, op.amplitude.data) for op in plays if op.channel.data == line.channel.name}
    return any(
        frequency is None
        or rules.tuning_word(dds, frequency.data) != idle.ftw
        or (
            dds.chip == "AD9910" and idle.asf not in (rules.amplitude_word(amplitude), rules.amplitude_word(-amplitude))
        )
        for frequency, amplitude in played
    )


def _handover_mu(line: BoundChannel, changing: Sequence[BoundChannel], rig: CrateBinding) -> tuple[int, int]:
    """Room on the card's bus for every transfer that can be due at a shot's beginning, and at its end."""
    card = [other for other in rig.outputs.values() if other.card == line.card]
    if len({other.channel.latency_ns for other in card}) > 1:
        return HANDOVER_NS, HANDOVER_NS
    before_mu = after_mu = rules.COARSE_MU  # The switches' own cycle may take every lane.
    for other in card:
        dds = other.device
        assert isinstance(dds, Dds)
        words_mu = rules.AD9910_SET_MU if dds.chip == "AD9910" else rules.AD9912_SET_MU
        words_mu += rules.settle_mu(dds) + rules.ATTENUATOR_MU * other.changes_attenuation
        switch_mu = 0 if dds.switch else rules.switch_write_mu(dds.card)
        before_mu += words_mu + switch_mu + 2 * rules.AD9910_CFR1_MU
        after_mu += (words_mu + switch_mu) * (other in changing)
    return min(rules.whole_cycles_mu(before_mu), HANDOVER_NS), min(rules.whole_cycles_mu(after_mu), HANDOVER_NS)
