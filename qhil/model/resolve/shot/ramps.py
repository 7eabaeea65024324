"""From a ramp as it is written to its first and last steps."""

from collections.abc import Callable
from fractions import Fraction
from typing import cast

from qhil.model import steps
from qhil.model.quantities.scope import Scope
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import Value, pointwise
from qhil.model.spec import sequence
from qhil.model.wiring import Channel
from qhil.support.errors import InputError, Location, suggest

Tone = Callable[[dict[str, str], Channel, Value], steps.Pulse]
"""This makes a square pulse of a given length from its written fields."""


def resolve_ramp(written: sequence.Ramp, channel: Channel, scope: Scope, tone: Tone, at: Location) -> steps.Ramp:
    written.refuse_empty("amplitude", "play full scale" if channel.amplitude is None else "play the channel's own")
    written.refuse_empty("frequency", "play the channel's own, or none")
    ramped = {key: each for key in ("amplitude", "frequency") if (each := getattr(written, key)) is not None}
    if not ramped:
        remedy = "Give it `amplitude: {from: ..., to: ...}`, `frequency: {from: ..., to: ...}` or both."
        raise InputError("this ramp has nothing to move", remedy, at)
    count = scope.count("steps", written.steps, at, 2)
    step_ns = _step_ns(written, count, scope, at)
    phase = {} if written.phase is None else {"phase": written.phase}
    first = tone({key: each.from_ for key, each in ramped.items()} | phase, channel, step_ns)
    last = tone({key: each.to for key, each in ramped.items()} | phase, channel, step_ns)
    amplitude_curve = _curve("amplitude", written.amplitude, first.amplitude, last.amplitude, scope)
    frequency_curve = _curve("frequency", written.frequency, first.frequency_hz, last.frequency_hz, scope)
    return steps.Ramp(first, last, count, amplitude_curve, frequency_curve, at)


def _step_ns(written: sequence.Ramp, count: int, scope: Scope, location: Location) -> Value:
    duration_ns = scope.time_ns("duration", written.duration, location)
    step_ns = duration_ns * Fraction(1, count)
    if step_ns.is_whole:
        return step_ns.rounded()
    point = pointwise(lambda ns: -(ns % count), duration_ns).lowest_point()
    lasts = f"{format_ns(duration_ns.at(point))}{scope.describe_point(point)}"
    nearest = f"{max(step_ns.rounded().constant, 1) * count} ns"
    if not duration_ns.is_constant:
        nearest = f"round(({written.duration}) / {count} ns) * {count} ns"
    raise InputError(
        f"a ramp of {lasts} has no {count:,} equal steps of whole nanoseconds",
        f"Write `duration: {nearest}`, or choose `steps` that divide it.",
        written.where(written.duration),
    )


def _curve(
    key: str, written: sequence.Ramped | None, first: Value | None, last: Value | None, scope: Scope
) -> steps.Curve:
    if written is None or first is None or last is None:
        return "linear"
    if written.curve not in sequence.CURVES:
        cause = f"'curve' cannot be '{written.curve}'"
        raise InputError(cause, suggest(written.curve, sequence.CURVES), written.where(written.curve))
    if first == last:
        return "linear"
    if written.curve == "exponential" and (product := first * last).minimum <= 0:
        where = scope.describe_point(product.lowest_point())
        cause = f"an exponential ramp never reaches or passes 0, and this `{key}` does{where}"
        raise InputError(cause, "Keep `from` and `to` on one side of 0, or use `curve: smooth`.", written.location)
    return cast(steps.Curve, str(written.curve))
