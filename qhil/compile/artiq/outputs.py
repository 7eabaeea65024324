"""The ops that set one output, for a shot and for the idle state alike, from values that are checked here."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.binding import BoundChannel, Level
from qhil.compile.artiq.sweep_region import Space
from qhil.model.quantities.units import FREQUENCY, format_quantity
from qhil.model.quantities.values import ZERO, Value
from qhil.support.errors import Location
from qhil.targets.artiq import rules
from qhil.targets.artiq.devices import Dac, Dds

ONE = Value(1)


@dataclass(frozen=True)
class Tone:
    """What a DDS plays. Its amplitude is not negative."""

    ftw: Value
    asf: Value
    phase_turns: Value

    def equals(self, other: "Tone | None") -> bool:
        """Whether the two are the same at every point."""
        if other is None or self.ftw != other.ftw or self.asf != other.asf:
            return False
        return (self.phase_turns - other.phase_turns).is_whole


def on_line(kind: type[kernel.Op], line: BoundChannel, at: Value, origin: Location, **more: Any) -> kernel.Op:
    if issubclass(kind, kernel.BusOp):
        more["card"] = line.card
    return kernel.make(kind, at=at, origin=origin, **{"device": line.driver, **more}, label=line.channel.name)


def edge(line: BoundChannel, on: bool, at: Value, origin: Location, lag_ns: int = 0) -> kernel.KernelOp:
    """Switch a TTL, or a DDS's RF switch. A shutter's edge is played `lag_ns` before `at`."""
    device, at = line.device, at - lag_ns if lag_ns else at
    if not isinstance(device, Dds):
        return on_line(kernel.TtlOp, line, at, origin, level=on, inverted=line.inverted or None, lag=lag_ns or None)
    if device.switch:
        return on_line(kernel.TtlOp, line, at, origin, device=line.switch, level=on)
    bit, span = 1 << device.index, rules.switch_write_mu(device.card)
    return on_line(kernel.SwitchOp, line, at, origin, span=span, on=bit * on, off=bit * (not on))


def dac_write(line: BoundChannel, level: Level, at: Value, origin: Location, space: Space) -> kernel.DacWriteOp:
    assert isinstance(line.device, Dac)
    for margin in (level.value + 1, -level.value + 1):
        if margin.minimum < 0:
            point = margin.lowest_point()
            asked = f"{float(level.value.at(point)):g} of full scale{space.describe(point)}"
            raise line.lacks(f"cannot give {asked}", "Keep its offset plus its amplitude from -1 to 1.", origin)
    more = {"span": rules.dac_write_mu(line.device), "index": line.device.index, "kept": level.kept or None}
    return on_line(kernel.DacWriteOp, line, at, origin, code=level.code, **more)


def attenuate(
    line: BoundChannel, attenuation_db: Value | None, at: Value, free: Value | None = None
) -> kernel.AttenuateOp:
    code = None if attenuation_db is None else rules.attenuation_word(attenuation_db)
    return on_line(kernel.AttenuateOp, line, at, line.channel.location, span=rules.ATTENUATOR_MU, code=code, free=free)


def set_frequency(
    line: BoundChannel, tone: Tone, at: Value, origin: Location, free: Value | None = None
) -> kernel.KernelOp:
    assert isinstance(line.device, Dds)
    asf, span = (tone.asf, rules.AD9910_SET_MU) if line.device.chip == "AD9910" else (None, rules.AD9912_SET_MU)
    return on_line(kernel.SetFrequencyOp, line, at, origin, span=span, ftw=tone.ftw, asf=asf, free=free)


def idle_tone(line: BoundChannel, space: Space) -> Tone | None:
    if not (tones := line.output.standing.tones):
        return None
    where = next(channel.location for channel in line.output.channels if channel.name == tones[0].channel)
    return tone_of(line, Value(tones[0].frequency_hz), Value(tones[0].amplitude), where, space)


def tone_of(line: BoundChannel, frequency_hz: Value | None, amplitude: Value, origin: Location, space: Space) -> Tone:
    """Its phase is half a turn for a negative amplitude, and otherwise 0."""
    dds = line.device
    assert isinstance(dds, Dds)
    if frequency_hz is None:
        raise line.lacks("needs a frequency", "Give the pulse or the channel a `frequency`.", origin)
    ftw = rules.tuning_word(dds, frequency_hz)
    for margin in (frequency_hz, -ftw + (2 ** (rules.tuning_bits(dds) - 1) - 1)):
        if margin.minimum < 0:
            point = margin.lowest_point()
            asked = f"{format_quantity(frequency_hz.at(point), FREQUENCY)}{space.describe(point)}"
            remedy = f"Keep it from 0 to below {format_quantity(dds.sysclk_hz / 2, FREQUENCY)}, half its clock."
            raise line.lacks(f"cannot play {asked}", remedy, origin)
    if dds.chip == "AD9912":
        if amplitude != ONE:
            raise line.lacks("has no amplitude control", "Remove `amplitude`, and set the `attenuation`.", origin)
        return Tone(ftw, ONE, ZERO)
    phase_turns = ZERO
    if amplitude.maximum <= 0 > amplitude.minimum or not space.not_negative(amplitude):
        amplitude, phase_turns = -amplitude, Value(Fraction(1, 2))
    if amplitude.maximum > 1:
        raise line.lacks(f"cannot play {float(amplitude.maximum):g} of full scale", "Keep it from -1 to 1.", origin)
    return Tone(ftw, rules.amplitude_word(amplitude), phase_turns)
