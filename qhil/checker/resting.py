"""What each source should play outside its pulses, worked out from the bench's state."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction

from qhil.model.bench_state import HANDOVER_NS, Held, Output, bias_of
from qhil.model.quantities.values import ZERO, Value
from qhil.model.scan import Scan
from qhil.model.steps import Pulse, walk
from qhil.model.wiring import Channel
from qhil.support.errors import InputError

_INSTRUCTION_NS = 4
"""A sequencer changes its output no more often than this."""


@dataclass(frozen=True)
class RestingState:
    """This is the part of an output's state that one source plays. An input has no `output`."""

    channel: Channel
    output: Output | None = None
    offset: Value = ZERO
    """This is the level beneath its pulses."""
    idle: Held = Held()  # noqa: RUF009
    standing: Held = Held()  # noqa: RUF009
    handover_ns: int | None = None
    """It stands between shots, but for this long after and before each.

    This is None where it rests at `offset` there.
    """

    @property
    def always_stands(self) -> bool:
        """A clock that the experiment does not name runs on through its shots."""
        return bool(self.output and not self.output.named and self.output.connector.stops_unless_driven)

    @property
    def attenuation_db(self) -> float:
        """This is the attenuation of its idle tone where the program sets it, and NaN elsewhere."""
        if self.output is None or self.output.connector.adds_channels or not self.standing.tones:
            return math.nan
        return math.nan if self.output.attenuation_db is None else float(self.output.attenuation_db)


def rests_of(scan: Scan, outputs: tuple[Output, ...]) -> list[RestingState]:
    """Return one for each named channel, and then one for each other bias that a program holds."""
    output_of = {channel.name: output for output in outputs for channel in output.named}
    rests = [_rest(scan, channel, output_of.get(channel.name)) for channel in scan.channels.values()]
    for output in outputs:
        if output.is_driven and not output.named and not output.connector.adds_channels:
            channel = replace(output.biased[0], output=output.port, input=None, latency_ns=0)
            rests.append(RestingState(channel, output, output.offset, output.idle, output.standing))
    return rests


def _rest(scan: Scan, channel: Channel, output: Output | None) -> RestingState:
    if output is None:
        return RestingState(channel)
    rest = RestingState(channel, output, output.offset, output.idle, output.standing)
    beneath = output.in_batch.level
    if output.connector.adds_channels:
        wired = scan.wiring.channels[channel.name]
        own = output.standing_of(wired) + Held(-bias_of(wired))
        played = ZERO if output.is_stepped else (channel.offset or ZERO) - bias_of(wired)
        rest, beneath = RestingState(channel, output, played, own, own), Fraction(0)
    if not scan.idle_between_shots or not (rest.standing.tones or rest.standing.level != beneath):
        return rest
    if rest.offset != Value(beneath) or (output.slew_per_s is not None and not rest.standing.tones):
        raise InputError(
            f"'{channel.name}' cannot be idle between shots, as it has a `slew`, or an `offset` of this experiment's",
            "Remove `between_shots: idle`, or make its idle level an `offset` in the bench, with no `amplitude`.",
            channel.location,
        )
    least_ns = _INSTRUCTION_NS if output.connector.host_holds else 0
    return replace(rest, handover_ns=HANDOVER_NS if _plays_another_tone(scan, rest) else least_ns)


def _plays_another_tone(scan: Scan, rest: RestingState) -> bool:
    if not rest.standing.tones:
        return False
    tone, channel = rest.standing.tones[0], rest.channel
    idle_words = Value(tone.amplitude), Value(tone.frequency_hz)
    pulses = (step for step in walk(scan.steps) if isinstance(step, Pulse) and step.channel == channel.name)
    is_attenuated_alike = channel.attenuation_db == scan.wiring.channels[tone.channel].attenuation_db
    return not is_attenuated_alike or any((pulse.amplitude, pulse.frequency_hz) != idle_words for pulse in pulses)
