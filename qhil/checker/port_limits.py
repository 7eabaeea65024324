"""Holds all that a port carries at one time, through any of its channels, to full scale and to `max_amplitude`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, reduce
from itertools import product
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qhil.checker import rows
from qhil.checker.outcomes import either_side
from qhil.checker.resting import rests_of
from qhil.checker.rows import AskedRows
from qhil.checker.walk import NumberedScan, Outcomes, Points, walk_shot
from qhil.model import steps
from qhil.model.bench_state import Connector, Held, Output
from qhil.model.limits import MAX_SHAPE_NS
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import ZERO, Value
from qhil.model.resolve.shot.checks import steps_played
from qhil.model.scan import Scan
from qhil.model.shapes.protocol import Bounds
from qhil.model.wiring import Channel
from qhil.support.errors import InputError, Location
from qhil.targets.outputs import outputs_of

_CHUNK_ROWS = 1 << 18
_MOST_OUTCOMES = 256
"""With more combinations of the results that choose a port's pulses, both arms of each `if` count at once."""

_NOISE = 1e-9
"""What is left of a 0 that a function such as `sin` worked out is less than this."""


def check_limits(scan: Scan) -> None:
    """Raise `InputError` for a port that would pass a limit, and for a pulse that is too weak to be played at all."""
    all_outputs = outputs_of(scan)
    rests_of(scan, all_outputs)  # Its refusals come before those of the limits.
    pulses: dict[str, list[steps.Pulse]] = {name: [] for name in scan.channels}
    for step in scan.distinct_steps:
        if isinstance(step, steps.Pulse):
            pulses[step.channel].append(step)
    by_pin: dict[str, list[Output]] = {}
    for output in all_outputs:
        for pin in output.connector.pins:
            by_pin.setdefault(pin, []).append(output)
        for channel in () if scan.circuit else output.named:  # A tiny angle of a circuit is no mistake.
            _refuse_silence(pulses[channel.name], output.connector)
    numbered = cache(lambda: NumberedScan(scan, skips_unimported=True))
    for outputs in by_pin.values():
        port = _Port(scan, numbered, outputs)
        port.check_states()
        if len(port.named) > 1 and not outputs[0].connector.adds_channels:
            continue  # The compiler refuses two names for one signal.
        if port.named and port.may_pass_a_limit(pulses):
            port.check_shots()


def _refuse_silence(pulses: Sequence[steps.Pulse], connector: Connector) -> None:
    if connector.amplitude_step == 1:
        return
    step = float(connector.amplitude_step)
    for amplitude, pulse in {pulse.amplitude: pulse for pulse in reversed(pulses)}.items():
        # An even sweep that passes through 0 is only rounded there, as it is everywhere.
        numbers: Iterable[Any] = (amplitude.minimum, amplitude.maximum)
        if amplitude.table is not None:
            numbers = amplitude.grid().flat
        for number in numbers:
            if _NOISE < abs(float(number)) < step and abs(number) < connector.amplitude_step / 2:
                raise InputError(
                    f"an amplitude of {float(number):.3g} rounds to 0 on '{pulse.channel}', which would play nothing",
                    f"Make it 0, or {step:.2g} or more. For a weaker tone, raise the channel's `attenuation`.",
                    pulse.location,
                )


@dataclass(frozen=True)
class _Limit:
    amplitude: Fraction
    channel: Channel | None = None
    """This is the channel whose `max_amplitude` it is, or None for full scale."""
    attenuation_db: Fraction | None = None
    """The limit holds at this attenuation, which is the bench's."""


_FULL_SCALE = _Limit(Fraction(1))


class _Excess(NamedTuple):
    place: int
    size: str
    past: str


class _Port:
    """A port is the outputs that share one pin: a single one, or an I/Q pair and one of its halves."""

    def __init__(self, scan: Scan, numbered: Callable[[], NumberedScan], outputs: Sequence[Output]) -> None:
        """Only a port that comes near a limit needs the steps `numbered`."""
        self._scan, self._number, self._outputs = scan, numbered, outputs
        self._connector = outputs[0].connector
        self.named = [channel for output in outputs for channel in output.named]
        self._offset = reduce(add, [output.offset for output in outputs])
        self._beneath = reduce(add, [output.in_batch for output in outputs])
        self._standing = reduce(add, [output.standing for output in outputs])
        self._limits = [_FULL_SCALE] + [
            _Limit(channel.max_amplitude, channel, _attenuation_of(channel, output))
            for output in outputs
            for channel in output.channels
            if channel.max_amplitude is not None
        ]
        self._limits.sort(key=lambda limit: limit.amplitude)

    def check_states(self) -> None:
        for held in (reduce(add, [each.idle for each in self._outputs]), self._standing):
            if not (held.level or held.tones):
                continue
            first = self._scan.wiring.channels[held.tones[0].channel] if held.tones else self._outputs[0].channels[0]
            attenuation_db = _attenuation_of(first, self._outputs[0])
            size = np.array([float(abs(held.level)) + self._swing(held)])
            if found := self._first_excess(size, np.nan if attenuation_db is None else float(attenuation_db)):
                remedy = "Give its channels a lower `amplitude` or `offset`."
                raise InputError(f"{self._name} would idle at {found.size}, {found.past}", remedy, first.location)

    def may_pass_a_limit(self, pulses: dict[str, list[steps.Pulse]]) -> bool:
        """Try a bound that needs no timeline: every channel's strongest pulse at once."""
        size = float(self._offset.magnitude) + self._swing(self._standing) + self._swing(self._beneath)
        size += float(abs(self._standing.level - self._beneath.level))
        for channel in self.named:
            kinds = {(pulse.amplitude, pulse.envelope) for pulse in pulses[channel.name]}
            size += max((float(amplitude.magnitude) * _peak(envelope) for amplitude, envelope in kinds), default=0)
        if all(each.attenuation_db is None for each in self._limits) and size < float(self._limits[0].amplitude):
            return False
        weakest = [float(each.attenuation_db.minimum) for each in self.named if each.attenuation_db is not None]
        return self._first_excess(np.array([size]), min(weakest, default=np.nan)) is not None

    def check_shots(self) -> None:
        scan, width = self._scan, max(1, _CHUNK_ROWS // (steps_played(self._scan.steps) + 1))
        numbers = [self._numbered.channel_numbers[channel.name] for channel in self.named]
        for first in range(0, scan.points, width):
            places = np.arange(min(width, scan.points - first))
            points = Points(np.unravel_index(places + first, scan.shape) if scan.shape else (), places)
            self._check_rest(points)
            for outcomes in self._outcomes():
                asked, _ = walk_shot(self._numbered, points, outcomes)
                own = (asked["kind"] == rows.PULSE) & np.isin(asked["channel"], numbers)
                asked = rows.picked(asked, own)
                self._check_pulses(_one_after_another(asked) if len(numbers) == 1 else asked, points)

    @property
    def _numbered(self) -> NumberedScan:
        return self._number()

    @property
    def _name(self) -> str:
        return str(self._outputs[0].port)

    def _swing(self, held: Held) -> float:
        tones = held.tones if self._connector.adds_channels else held.tones[:1]
        return float(sum(abs(tone.amplitude) for tone in tones))

    def _attenuations_db(self, points: Points) -> Any:
        attenuations_db = np.full(len(points.places), np.nan)
        for channel in self.named:
            attenuations_db = np.fmin(attenuations_db, points.real(channel.attenuation_db))
        return attenuations_db

    def _check_rest(self, points: Points) -> None:
        stands = self._scan.idle_between_shots and self._connector.adds_channels
        for held in [self._beneath, *([self._standing] if stands else [])]:
            level = points.real(self._offset + (held.level - self._beneath.level)) + np.zeros(len(points.places))
            if found := self._first_excess(np.abs(level) + self._swing(held), self._attenuations_db(points)):
                what = "the offsets and idle tones" if held.tones else "the offset"
                at = self._describe(points, found.place)
                cause = f"{what} on {self._name} would reach {found.size}{at}, {found.past}"
                raise InputError(cause, "Lower the offset, or raise the attenuation.", self.named[0].location)

    def _check_pulses(self, asked: AskedRows, points: Points) -> None:
        times_ns = np.concatenate([asked["end_ns"], asked["time_ns"]])
        order = np.lexsort((times_ns, np.tile(asked["point"], 2)))
        times_ns, places = times_ns[order], np.tile(asked["point"], 2)[order]
        offsets = np.broadcast_to(points.real(self._offset), points.places.shape)[places]
        attenuations_db = self._attenuations_db(points)[places]

        def suspects(bounds: NDArray[np.float64]) -> NDArray[np.intp]:
            sides = _extremes(asked, bounds)
            below, above = (offsets + np.cumsum(np.concatenate([-side, side])[order]) for side in sides)
            sizes = np.maximum(above, -below) + self._swing(self._beneath)
            # Only the last of the edges at one instant leaves a state that lasts.
            sizes[np.flatnonzero((np.diff(times_ns) == 0) & (np.diff(places) == 0))] = 0
            return np.flatnonzero(np.any([self._exceeds(each, sizes, attenuations_db) for each in self._limits], 0))

        if not len(suspects(bounds := self._stated_bounds(asked))):
            return
        for edge in suspects(self._narrowed(bounds, asked, points)):
            begin_ns = times_ns[edge]
            is_on = (asked["point"] == places[edge]) & (asked["time_ns"] <= begin_ns) & (begin_ns < asked["end_ns"])
            playing = rows.picked(asked, is_on)
            size = (
                self._sampled(playing, begin_ns, times_ns[edge + 1], offsets[edge], points)
                if is_on.any()
                else np.zeros(1)
            )
            if found := self._first_excess(size, attenuations_db[edge]):
                raise self._refusal(playing, found, begin_ns + found.place, points, offsets[edge])

    def _stated_bounds(self, asked: AskedRows) -> NDArray[np.float64]:
        """Return the fields of `Bounds` for each pulse. An unknown shape counts as a square one."""
        stated = [envelope.stated_bounds or Bounds() for envelope, _ in self._numbered.envelopes.pairs]
        return np.take(np.array([*stated, Bounds(least=1.0)], float), asked["envelope"].clip(-1), axis=0)

    def _narrowed(self, bounds: NDArray[np.float64], asked: AskedRows, points: Points) -> NDArray[np.float64]:
        """Replace each pulse's stated bounds by those of its own samples."""
        envelopes, sampled = self._numbered.envelopes, np.flatnonzero(_is_sampled(asked))
        if len(sampled):
            indices = tuple(index[asked["point"][sampled]] for index in points.indices)
            pairs, which = envelopes.distinct(asked["envelope"][sampled], indices)
            bounds[sampled] = np.array([Bounds.of(envelopes.sample(*pair)) for pair in pairs], float)[which]
        return bounds

    def _sampled(self, playing: AskedRows, begin_ns: int, end_ns: int, offset: float, points: Points) -> Any:
        """Return how far from 0 the port can be in each nanosecond of a stretch.

        Tones count as if they were in phase.
        """
        level, swing = np.array([offset]), np.array([self._swing(self._beneath)])
        for row in playing:
            envelope = np.ones(1, np.complex128)
            if _is_sampled(row):
                whole = self._numbered.envelopes.sample(row["envelope"], points.point(row["point"]))
                envelope = whole[begin_ns - row["time_ns"] : end_ns - row["time_ns"]]
            if math.isnan(row["frequency_hz"]):
                level = level + row["amplitude"] * envelope.real
            else:
                swing = swing + np.abs(row["amplitude"] * envelope)
        return np.abs(level) + swing

    def _refusal(self, playing: AskedRows, excess: _Excess, time_ns: int, points: Points, offset: float) -> InputError:
        last = playing[np.argmax(playing["time_ns"])]
        names = dict.fromkeys(self._numbered.channels[number].name for number in playing["channel"])
        parts = [f"the pulse on '{name}'" for name in names] + ([f"an offset of {offset:.6g}"] if offset else [])
        parts += [f"the idle tone of '{tone.channel}'" for tone in self._beneath.tones]
        at = self._describe(points, last["point"])
        location: Location = self._numbered.steps[last["step"]].location
        if len(parts) == 1:
            cause = f"the amplitude on '{next(iter(names))}' reaches {excess.size}{at}, {excess.past}"
            return InputError(cause, "Lower it, or raise the limit if the device can take that.", location)
        together = f"{', '.join(parts[:-1])} and {parts[-1]}"
        when = f"{format_ns(int(time_ns - last['origin_ns']))} into the shot"
        cause = f"{when}, {together} add up to {excess.size}{at}, {excess.past}"
        remedy = "Lower their amplitudes, or play them one after another." if len(names) > 1 else "Lower one of them."
        return InputError(cause, remedy, location)

    def _describe(self, points: Points, place: int) -> str:
        return self._scan.describe_point(points.point(place))

    def _first_excess(self, sizes: NDArray[np.float64], attenuations_db: Any) -> _Excess | None:
        """Return the largest size that passes the lowest limit that any does."""
        for limit in self._limits:
            if (exceeds := self._exceeds(limit, sizes, attenuations_db)).any():
                gains = np.broadcast_to(self._gain(limit, attenuations_db), sizes.shape)
                place = int(np.argmax(np.where(exceeds, sizes * gains, 0)))
                return _Excess(place, f"{sizes[place]:.6g}", self._words(limit, sizes[place], gains[place]))
        return None

    def _words(self, limit: _Limit, size: float, gain: float) -> str:
        if limit.channel is None:
            return f"past the full scale of {self._name}"
        words = f"past the `max_amplitude` of {float(limit.amplitude):g} that '{limit.channel.name}' gives {self._name}"
        if gain != 1:
            bench_db = float(limit.attenuation_db or 0)
            words = f"which is as strong as {size * gain:.6g} at the bench's attenuation of {bench_db:g} dB, {words}"
        return f"{words} ({limit.channel.location})"

    def _exceeds(self, limit: _Limit, sizes: NDArray[np.float64], attenuations_db: Any) -> Any:
        sizes, step = sizes * self._gain(limit, attenuations_db), self._connector.amplitude_step
        if step == 1:  # The output has no amplitude to round.
            return sizes > float(limit.amplitude) + _NOISE
        return np.floor(sizes / float(step) + 0.5 - _NOISE) > self._connector.word(limit.amplitude)

    def _gain(self, limit: _Limit, attenuations_db: Any) -> Any:
        """Return how much stronger a signal is at these attenuations than at the one for which the limit is given."""
        if limit.attenuation_db is None or self._connector.attenuation_step_db is None:
            return 1.0
        step_db = float(self._connector.attenuation_step_db)
        given, played = (np.floor(each / step_db + 0.5) for each in (float(limit.attenuation_db), attenuations_db))
        return np.nan_to_num(10 ** ((given - played) * step_db / 20), nan=1.0)

    def _outcomes(self) -> Iterator[Outcomes]:
        """Yield every way in which conditions can choose among this port's pulses."""
        names = {channel.name for channel in self.named}
        sides: dict[str, dict[Value, None]] = {}
        used = set()
        for step in steps.walk(self._scan.steps):
            if isinstance(step, steps.If):
                inside = steps.walk(step.then + step.otherwise)
                matters = any(isinstance(each, steps.Pulse) and each.channel in names for each in inside)
                for comparison in steps.comparisons(step.condition):
                    used.add(comparison.result)
                    if matters:
                        either = either_side(comparison.threshold)
                        sides.setdefault(comparison.result, {}).update(dict.fromkeys(either))
        if len(self.named) == 1 or math.prod(map(len, sides.values())) > _MOST_OUTCOMES:
            yield {}
            return
        for values in product(*sides.values()):
            yield dict.fromkeys(used, ZERO) | dict(zip(sides, values, strict=True))


def _one_after_another(asked: AskedRows) -> AskedRows:
    """One channel plays one pulse at a time, so those that overlap lie in different arms, and never add up."""
    lengths_ns = asked["end_ns"] - asked["time_ns"]
    rows.delay(asked, np.cumsum(lengths_ns) - lengths_ns - asked["time_ns"])
    return asked


def _attenuation_of(channel: Channel, output: Output) -> Fraction | None:
    return output.attenuation_db if channel.attenuation_db is None else Fraction(channel.attenuation_db.constant)


def _peak(envelope: steps.Envelope) -> float:
    return (envelope.stated_bounds or Bounds()).peak


def _is_sampled(asked: Any) -> Any:
    """A longer pulse counts as a square one here. It is a flat top, or else the compiler refuses it."""
    return (asked["envelope"] >= 0) & (asked["end_ns"] - asked["time_ns"] <= MAX_SHAPE_NS)


def _extremes(asked: AskedRows, bounds: NDArray[np.float64]) -> tuple[Any, Any]:
    """Return the least and the most that each pulse may add to its port."""
    least, most, peak, _ = bounds.T
    ends = np.where(np.isnan(asked["frequency_hz"]), [least, most], [-peak, peak]) * asked["amplitude"]
    return ends.min(axis=0), ends.max(axis=0)
