"""The state of a bench around its pulses. The compiler, the drivers, the simulators, the check and the sheet share it.

Each output passes through three states:

- `idle`, outside a run;
- `standing`, during a run whenever the instrument waits for the host;
- `in_batch`, beneath the pulses of a batch.

A run drives the outputs that its experiment names, and every bias on the instruments that it uses. It takes all other
outputs to be idle already, and does not touch them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, reduce
from operator import add
from typing import Literal, NamedTuple, TypeVar

from qhil.model.quantities.values import ZERO, Exact, Value, round_half_up
from qhil.model.wiring import Channel, Port, Servo, Wiring
from qhil.support.errors import InputError

PROGRAM_STEP_NS = 10_000
"""Under `slew`, a program moves a bias in steps no larger than this much time allows, or of one code."""

HOST_STEP_NS = 10_000_000
"""The host moves a bias in steps no larger than its `slew` allows in this much time."""

HANDOVER_NS = 20_000
"""Under `between_shots: idle`, an output may be off this long around a shot that plays another tone on it."""

Shared = TypeVar("Shared")

_NOTHING = Fraction(0)


class Stairs(NamedTuple):
    """A shape is played in equal steps: of the fewest whole ticks with which it needs no more than `most_steps`.

    Each step holds the mean of the shape over it, and the last is cut short where the pulse ends.

    A flat top that stays at 1 for `least_held_ns` or more has steps only in its edges. They are of the fewest ticks
    with which an edge and one `grid_ns` need fewer than half of `most_steps`. Those of its fall begin at the last
    multiple of `grid_ns` on its top.
    """

    tick_ns: int
    most_steps: int
    least_held_ns: int
    grid_ns: int


@dataclass(frozen=True)
class Connector:
    """A connector is what lies behind a port, whichever alias names it."""

    pins: tuple[str, ...]
    """It has one, or the two of an I/Q pair."""
    kind: Literal["digital", "level", "tone"]
    """A `level` output can hold a DC level, and may play tones too."""
    amplitude_step: Fraction = Fraction(1)
    attenuation_step_db: Fraction | None = None
    adds_channels: bool = False
    """If so, each channel has a sequencer, whose signal adds to the others' and to a level that the port holds."""

    host_holds: bool = False
    """If so, the host sets the output's state between batches. Otherwise the program does."""
    ends_silent: bool = False
    """If so, a program may end at 0, and the host then restores the idle state."""
    restarts: bool = False
    """If so, an idle tone is off for a moment as a program starts."""
    stops_unless_driven: bool = False
    """If so, every program stops an idle tone, and so must start it again."""
    is_write_only: bool = False
    """If so, its level cannot be read back."""
    has_servo: bool = False
    stairs: Stairs | None = None
    """Without these, a shape has a sample for each nanosecond."""

    def word(self, amplitude: Exact) -> int:
        return round_half_up(amplitude / self.amplitude_step)


@dataclass(frozen=True)
class IdleTone:
    channel: str
    amplitude: Fraction
    frequency_hz: Fraction


@dataclass(frozen=True)
class Held:
    """This stands on an output while no pulse plays."""

    level: Fraction = Fraction(0)
    """This is a fraction of full scale. A digital line has 1 when it is active, whether that is high or low."""
    tones: tuple[IdleTone, ...] = ()
    as_found: bool = False
    """If so, the level is the one that was read back as the run began."""

    def __add__(self, other: Held) -> Held:
        level = self.level + other.level if other.level else self.level
        return Held(level, self.tones + other.tones, self.as_found or other.as_found)


@dataclass(frozen=True, eq=False)
class Output:
    """An output is one connector of the bench, with every channel that is wired to it."""

    connector: Connector
    channels: tuple[Channel, ...]
    """These are as the bench gives them."""
    named: tuple[Channel, ...]
    """These are the ones that the experiment names, with its overrides."""

    @property
    def port(self) -> Port:
        port = (self.named or self.channels)[0].output
        assert port is not None
        return port

    @property
    def port_names(self) -> set[str]:
        return {str(channel.output) for channel in self.channels}

    @property
    def biased(self) -> tuple[Channel, ...]:
        """These channels make every run drive the output."""
        if self.connector.stops_unless_driven:
            return tuple(channel for channel in self.channels if channel.idle == "enabled")
        return tuple(channel for channel in self.channels if channel.offset is not None)

    @property
    def is_driven(self) -> bool:
        is_held = self.connector.kind == "level" or self.connector.stops_unless_driven
        return bool(self.named) or (bool(self.biased) and is_held)

    @cached_property
    def idle(self) -> Held:
        return self._sum(self._idle(channel) for channel in self.channels)

    @cached_property
    def standing(self) -> Held:
        return self._sum(self.standing_of(channel) for channel in self.channels)

    @cached_property
    def in_batch(self) -> Held:
        """A named channel counts here with the bench's bias. `offset` has the experiment's."""
        names = {channel.name for channel in self.named}
        if names and self.connector.kind != "level" and not self.connector.adds_channels:
            return Held()
        held = self._sum(Held(bias_of(c)) if c.name in names else self.standing_of(c) for c in self.channels)
        keeps = any(channel.idle == "keep" and channel.offset is None for channel in self.named)
        return held + Held(as_found=True) if keeps else held

    @cached_property
    def offset(self) -> Value:
        """This DC level lies beneath the pulses at each point of the sweep, apart from one that is kept as found."""
        biases = {channel.name: bias_of(channel) for channel in self.channels}
        return sum(((c.offset or ZERO) - biases[c.name] for c in self.named), Value(self.in_batch.level))

    @property
    def is_stepped(self) -> bool:
        """If so, the level stays at each batch's `offset` until the next batch, in place of `standing`'s."""
        swept = [each for each in self.named if each.offset is not None and not each.offset.is_constant]
        is_level = self.connector.kind == "level" and self.standing.level == self.in_batch.level
        return is_level and bool(swept) and all(each.offset_is_sequential for each in swept) and not self.slews_unread

    @property
    def slew_per_s(self) -> Fraction | None:
        return min((each.slew_per_s for each in self.channels if each.slew_per_s is not None), default=None)

    @property
    def slews_unread(self) -> bool:
        """If so, each program takes it to be idle as it starts, as a `slew` has no other level to start from."""
        return self.connector.is_write_only and self.slew_per_s is not None

    @property
    def inverted(self) -> bool:
        return self._shared("`inverted`", lambda channel: channel.inverted)

    @property
    def servo(self) -> Servo | None:
        return self._shared("their `servo`", lambda channel: channel.servo)

    @property
    def lags_ns(self) -> tuple[int, int]:
        """A shutter takes this much longer than its `latency_ns` to open, and to close."""
        return self._shared("a shutter's `latency`", lambda channel: (channel.opening_lag_ns, channel.closing_lag_ns))

    @cached_property
    def attenuation_db(self) -> Fraction | None:
        """The bench gives the idle tone's, or else the highest. With None, the attenuator is left as it is found."""
        given = [
            (each.idle == "enabled", Fraction(each.attenuation_db.constant))
            for each in self.channels
            if each.attenuation_db is not None
        ]
        return max(given)[1] if given else None

    def standing_of(self, channel: Channel) -> Held:
        """Return one channel's part of `standing`."""
        if channel.offset is not None and channel.idle != "enabled":
            return Held(bias_of(channel))
        return self._idle(channel)

    def _idle(self, channel: Channel) -> Held:
        if channel.idle != "enabled":
            return Held(bias_of(channel) if channel.idle == "biased" else _NOTHING, as_found=channel.idle == "keep")
        if self.connector.kind == "digital":
            return Held(Fraction(channel.amplitude != 0))
        if channel.frequency_hz is None:
            return Held(bias_of(channel) + (channel.amplitude or 0))
        amplitude = Fraction(1) if channel.amplitude is None else channel.amplitude
        return Held(bias_of(channel), (IdleTone(channel.name, amplitude, channel.frequency_hz),))

    def _sum(self, parts: Iterable[Held]) -> Held:
        total = reduce(add, parts)
        return Held(min(total.level, Fraction(1))) if self.connector.kind == "digital" else total

    def _shared(self, what: str, value_of: Callable[[Channel], Shared]) -> Shared:
        first, *others = self.channels
        for other in others:
            if value_of(other) != value_of(first):
                cause = f"'{first.name}' and '{other.name}' are one output, and differ in {what}"
                raise InputError(cause, "Give both the same.", other.location)
        return value_of(first)


def bias_of(channel: Channel) -> Fraction:
    """Return the `offset` of a channel as the bench gives it."""
    return _NOTHING if channel.offset is None else Fraction(channel.offset.constant)


def group_outputs(
    wiring: Wiring,
    instrument: str,
    named: Mapping[str, Channel],
    connector_of: Callable[[Channel, str], Connector | None],
) -> tuple[Output, ...]:
    """`connector_of` is given a channel and its port's name, and returns None for an output that does not exist."""
    by_connector: dict[Connector, list[Channel]] = {}
    for channel in wiring.channels.values():
        if channel.output is None or channel.instrument != instrument:
            continue
        if connector := connector_of(channel, channel.output.name):
            by_connector.setdefault(connector, []).append(channel)
        elif channel.offset is not None and channel.name not in named:  # The compiler explains a named one.
            cause = f"'{channel.name}' has an `offset`, and '{instrument}' has no output '{channel.output.name}'"
            raise InputError(cause, "Correct the `output`, or remove the `offset`.", channel.location)
    outputs = tuple(
        Output(connector, tuple(channels), tuple(named[each.name] for each in channels if each.name in named))
        for connector, channels in by_connector.items()
    )
    for output in outputs:
        _check_keys(output)
    return outputs


def _check_keys(output: Output) -> None:
    kind = output.connector.kind
    for channel in output.channels:
        is_shutter = channel.opening_lag_ns or channel.closing_lag_ns
        if kind != "digital" and (channel.inverted or is_shutter):
            key = "`inverted`" if channel.inverted else "a `latency` with `open` and `close`"
            cause = f"'{channel.name}' has {key}, and its output is no TTL or marker"
            raise InputError(
                cause, "Remove it, or give one `latency`." if is_shutter else "Remove it.", channel.location
            )
        if channel.assume_idle and not output.connector.is_write_only:
            cause = f"'{channel.name}' has `assume_idle`, which is only for a DAC that cannot be read back"
            raise InputError(cause, "Remove it.", channel.location)
        if channel.servo and not output.connector.has_servo:
            cause = f"'{channel.name}' has a `servo`, and its output is no channel of a SUServo"
            raise InputError(cause, "Remove it.", channel.servo.location)
        if kind != "level" and (channel.slew_per_s is not None or bias_of(channel)):
            key = "offset" if bias_of(channel) else "slew"
            cause = f"'{channel.name}' has `{key}` in the bench, and its output has no DC offset"
            remedy = f"Remove `{key}`, or use a crate's DAC or a single output of a QCM or a QRM."
            raise InputError(cause, remedy, channel.location)
    if len(output.idle.tones) > 1 and not output.connector.adds_channels:
        first, second = output.idle.tones[:2]
        if (first.amplitude, first.frequency_hz) != (second.amplitude, second.frequency_hz):
            cause = f"'{first.channel}' and '{second.channel}' are one output, which cannot idle at two tones"
            raise InputError(cause, "Give only one of them `idle: enabled`.", output.channels[0].location)
    _ = output.inverted, output.lags_ns, output.servo
