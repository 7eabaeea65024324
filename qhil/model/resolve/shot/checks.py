"""What must hold of a shot's steps on any instrument, at every point of the sweep."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction

from qhil.model.limits import MAX_STEPS_PLAYED
from qhil.model.quantities.values import ZERO, Value
from qhil.model.steps import Choose, Pulse, Ramp, Repeat, ShiftPhase, Step, Steps, blocks_of
from qhil.model.wiring import Channel
from qhil.support.errors import InputError, Location

DescribePoint = Callable[[Sequence[int]], str]

_FULL_SCALE = 1 + Fraction(1, 10**12)
"""A function such as `exp` may miss 1 by its rounding, which no instrument resolves."""


def check_steps(steps: Sequence[Step], channels: Mapping[str, Channel], describe_point: DescribePoint) -> None:
    """`steps` are the `distinct` ones of a shot."""
    for channel in channels.values():
        if channel.offset is not None:
            _check_level(channel.offset, "offset", channel, channel.location, describe_point)
    pulses = [step for step in steps if isinstance(step, Pulse)]
    # Any phase suits a pulse that has a frequency, and a circuit may have thousands.
    distinct = {
        (p.channel, p.amplitude, p.envelope, p.frequency_hz is None and p.phase_turns): p for p in reversed(pulses)
    }
    for pulse in reversed(distinct.values()):
        _check_pulse(pulse, channels[pulse.channel], describe_point)
    unmodulated = {pulse.channel for pulse in pulses} - {p.channel for p in pulses if p.frequency_hz is not None}
    for step in steps:
        if isinstance(step, ShiftPhase) and step.channel in unmodulated:
            cause = f"'{step.channel}' plays no frequency, so it has no phase to shift"
            raise InputError(cause, "Give its pulses a `frequency`, or remove this step.", step.location)


def steps_played(steps: Steps) -> int:
    """Return the most steps that a shot can play, with every `repeat` written out."""
    total = 0
    for step in steps:
        if type(step) is Pulse:
            total += 1
        elif not (blocks := blocks_of(step)):
            total += step.steps if isinstance(step, Ramp) else 1
        elif isinstance(step, Repeat):
            total += int(step.times.maximum) * max(steps_played(step.body), 1)
        else:
            inner = map(steps_played, blocks)
            total += max(inner) if isinstance(step, Choose) else max(sum(inner), 1)
        if total > MAX_STEPS_PLAYED:
            cause = f"by here a shot has played more than the limit of {MAX_STEPS_PLAYED:,} steps"
            remedy = (
                "Use fewer `steps`." if isinstance(step, Ramp) else "Repeat less within a shot, and take more `shots`."
            )
            raise InputError(cause, remedy, step.location)
    return total


def _check_pulse(pulse: Pulse, channel: Channel, describe_point: DescribePoint) -> None:
    offset = channel.offset or ZERO
    if pulse.frequency_hz is not None:
        if offset != ZERO:
            cause = f"'{channel.name}' has an `offset`, so its pulses cannot have a `frequency`"
            remedy = (
                "On a single output of a QCM or a QRM, put the offset on a second channel of the same port. "
                "No other output carries both, so there remove the `offset` or the `frequency`."
            )
            raise InputError(cause, remedy, pulse.location)
        levels = [pulse.amplitude * pulse.envelope.stated_peak()]
    else:
        # Only samples tell the rest of a lab's own shape, so the port's limits and the compiler see to that.
        bounds = pulse.envelope.stated_bounds
        if pulse.phase_turns != ZERO or (bounds and bounds.has_q):
            raise needs_frequency(pulse)
        extremes = (bounds.least, bounds.most) if bounds else ()
        levels = [offset + pulse.amplitude * Fraction(repr(extreme)) for extreme in extremes]
    for level in levels:
        _check_level(
            level, "amplitude" if offset == ZERO else "offset plus amplitude", channel, pulse.location, describe_point
        )
    if pulse.amplitude.magnitude > _FULL_SCALE:
        raise InputError("`amplitude` is a fraction of full scale", "Keep it from -1 to 1.", pulse.location)


def needs_frequency(pulse: Pulse) -> InputError:
    cause = f"this pulse on '{pulse.channel}' has no frequency, so it can have no phase and no second quadrature"
    return InputError(cause, "Give it a `frequency`.", pulse.location)


def _check_level(level: Value, what: str, channel: Channel, location: Location, describe_point: DescribePoint) -> None:
    if level.magnitude > _FULL_SCALE:
        point = (level if level.minimum < -_FULL_SCALE else -level).lowest_point()
        cause = f"the {what} on '{channel.name}' reaches {float(level.at(point)):.10g}{describe_point(point)}"
        raise InputError(f"{cause}, past full scale, 1", "Keep it within 1 of 0.", location)
