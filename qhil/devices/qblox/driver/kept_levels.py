"""Holds a level that is kept as found to its port's limit. Only the driver can, as nothing else knows the level."""

from collections.abc import Sequence
from fractions import Fraction

from qhil.model.bench_state import Output
from qhil.model.quantities.values import Value
from qhil.model.scan import Scan
from qhil.model.steps import Pulse, walk
from qhil.support.errors import InputError

_HALF_STEP = Fraction(1, 2**16)


def check_kept_level(scan: Scan, outputs: Sequence[Output], found: float) -> None:
    """Raise `InputError` if the level, with the offsets and pulses of these outputs of one pin, passes the limit."""
    limits = [each.max_amplitude for output in outputs for each in output.channels if each.max_amplitude is not None]
    limit = min(limits, default=Fraction(1))
    offset = sum((output.offset for output in outputs), Value(Fraction(found)))
    names = {channel.name for output in outputs for channel in output.named}
    tones = sum(abs(tone.amplitude) for output in outputs for tone in output.in_batch.tones)
    pulses = [step for step in walk(scan.steps) if isinstance(step, Pulse) and step.channel in names]
    distinct = {
        (p.channel, p.amplitude, p.envelope, p.duration_ns, p.frequency_hz is None): p for p in reversed(pulses)
    }
    added = [(pulse, pulse.amplitude * extreme) for pulse in distinct.values() for extreme in _extremes(pulse)]
    spans = dict.fromkeys(names, (Fraction(0), Fraction(0)))
    for pulse, level in added:
        lowest, highest = spans[pulse.channel]
        spans[pulse.channel] = min(lowest, Fraction(level.minimum)), max(highest, Fraction(level.maximum))
    for pulse, level in added:
        # The driver has no timeline, so the other channels' strongest pulses count as if they played meanwhile.
        for beside in (sum(spans[name][side] for name in names - {pulse.channel}) for side in (0, 1)):
            peak = offset + level + beside
            if (point := _point_past(peak, limit - tones)) is not None:
                what = "this pulse, with the strongest of the port's other channels," if beside else "this pulse"
                raise InputError(
                    f"the port of '{pulse.channel}' keeps an offset of {float(offset.at(point)):g}, so {what} "
                    f"reaches {float(peak.at(point)):g}{scan.describe_point(point)}; its limit is {float(limit):g}",
                    "Lower the amplitude, or give the kept channel an `offset` in place of `idle: keep`.",
                    pulse.location,
                )


def _point_past(level: Value, limit: Fraction) -> tuple[int, ...] | None:
    return next((side.lowest_point() for side in (level, -level) if side.minimum < -limit - _HALF_STEP), None)


def _extremes(pulse: Pulse) -> tuple[Fraction, Fraction]:
    """Return bounds on what a pulse of amplitude 1 adds to a real output."""
    bounds = pulse.envelope.bounds(pulse.duration_ns)
    if pulse.frequency_hz is None:
        return Fraction(bounds.least), Fraction(bounds.most)
    return -Fraction(bounds.peak), Fraction(bounds.peak)
