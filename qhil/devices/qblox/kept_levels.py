"""Holds a level that is kept as found to its port's limit. Only the driver can, as nothing else knows the level."""

from fractions import Fraction

from qhil.model.bench_state import Output
from qhil.model.diagnostics import InputError
from qhil.model.scan import Scan
from qhil.model.steps import Pulse, walk
from qhil.model.values import Value

_HALF_STEP = Fraction(1, 2**16)


def check_kept_level(scan: Scan, output: Output, found: float) -> None:
    """Raises `InputError` if the level, with the offsets and a pulse added to it, passes the limit."""
    limit = min((each.max_amplitude for each in output.channels if each.max_amplitude is not None), default=Fraction(1))
    offset, names = output.offset + Fraction(found), {channel.name for channel in output.named}
    tones = sum(abs(tone.amplitude) for tone in output.in_batch.tones)
    pulses = [step for step in walk(scan.steps) if isinstance(step, Pulse) and step.channel in names]
    distinct = {(pulse.amplitude, pulse.envelope, pulse.frequency_hz is None): pulse for pulse in reversed(pulses)}
    for pulse in distinct.values():
        for peak in (offset + pulse.amplitude * extreme for extreme in _extremes(pulse)):
            if (point := _point_past(peak, limit - tones)) is not None:
                raise InputError(
                    f"the port of '{pulse.channel}' keeps an offset of {float(offset.at(point)):g}, so this pulse "
                    f"reaches {float(peak.at(point)):g}{scan.describe_point(point)}; its limit is {float(limit):g}",
                    "Lower the amplitude, or give the channel an `offset` in place of `idle: keep`.",
                    pulse.location,
                )


def _point_past(level: Value, limit: Fraction) -> tuple[int, ...] | None:
    return next((side.lowest_point() for side in (level, -level) if side.minimum < -limit - _HALF_STEP), None)


def _extremes(pulse: Pulse) -> tuple[Fraction, Fraction]:
    """Bounds on what a pulse of amplitude 1 adds to a real output."""
    envelope = pulse.envelope
    if pulse.frequency_hz is None:
        shape = [sample.real for sample in envelope.samples] or [1.0]
        return Fraction(min(shape)), Fraction(max(shape))
    beta = max(-envelope.beta.minimum, envelope.beta.maximum) if envelope.beta is not None else 0
    peak = Fraction(max(map(abs, envelope.samples), default=max(beta, 1)))
    return -peak, peak
