"""Dimensions, and the closed table of units. Base units are SI's, but for the turn, the decibel and the dBm."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

PI = Fraction("3.14159265358979323846264338327950288")


class Dimension(NamedTuple):
    """A dimension is the powers of the base units. Angle is a dimension, so that 1 rad/s is never taken for 1 Hz."""

    time: int = 0
    angle: int = 0
    decibel: int = 0
    voltage: int = 0
    current: int = 0
    temperature: int = 0
    dbm: int = 0

    def times(self, other: Dimension) -> Dimension:
        return Dimension(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def power(self, exponent: int) -> Dimension:
        return Dimension(*(mine * exponent for mine in self))

    @property
    def si_unit(self) -> str:
        """This is the unit in result files, where angles are in radians."""
        if self == FREQUENCY:
            return "Hz"
        powers = zip(("s", "rad", "dB", "V", "A", "K", "dBm"), self, strict=True)
        return " ".join(unit if power == 1 else f"{unit}^{power}" for unit, power in powers if power) or "1"

    @property
    def si_scale(self) -> float:
        """A number in base units is multiplied by this to give `si_unit`."""
        return float((2 * PI) ** self.angle)


NUMBER = Dimension()
TIME = Dimension(time=1)
FREQUENCY = Dimension(time=-1)
ANGLE = Dimension(angle=1)
DECIBEL = Dimension(decibel=1)
VOLTAGE = Dimension(voltage=1)
CURRENT = Dimension(current=1)
TEMPERATURE = Dimension(temperature=1)
DBM = Dimension(dbm=1)

UNITS: dict[str, tuple[Fraction, Dimension]] = {
    "ps": (Fraction(1, 10**12), TIME),
    "ns": (Fraction(1, 10**9), TIME),
    "us": (Fraction(1, 10**6), TIME),
    "ms": (Fraction(1, 10**3), TIME),
    "s": (Fraction(1), TIME),
    "min": (Fraction(60), TIME),
    "h": (Fraction(3600), TIME),
    "Hz": (Fraction(1), FREQUENCY),
    "kHz": (Fraction(10**3), FREQUENCY),
    "MHz": (Fraction(10**6), FREQUENCY),
    "GHz": (Fraction(10**9), FREQUENCY),
    "THz": (Fraction(10**12), FREQUENCY),
    "deg": (Fraction(1, 360), ANGLE),
    "\N{DEGREE SIGN}": (Fraction(1, 360), ANGLE),
    "rad": (1 / (2 * PI), ANGLE),
    "turn": (Fraction(1), ANGLE),
    "turns": (Fraction(1), ANGLE),
    "dB": (Fraction(1), DECIBEL),
    "dBm": (Fraction(1), DBM),
    "uV": (Fraction(1, 10**6), VOLTAGE),
    "mV": (Fraction(1, 10**3), VOLTAGE),
    "V": (Fraction(1), VOLTAGE),
    "uA": (Fraction(1, 10**6), CURRENT),
    "mA": (Fraction(1, 10**3), CURRENT),
    "A": (Fraction(1), CURRENT),
    "mK": (Fraction(1, 10**3), TEMPERATURE),
    "K": (Fraction(1), TEMPERATURE),
}
UNITS |= {
    micro + name[1:]: unit
    for name, unit in UNITS.items()
    for micro in ("\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}")
    if name[0] == "u"
}

_SHOWN_UNITS = {
    TIME: ("ns", "us", "ms", "s"),
    FREQUENCY: ("Hz", "kHz", "MHz", "GHz", "THz"),
    ANGLE: ("deg",),
    DECIBEL: ("dB",),
    DBM: ("dBm",),
    VOLTAGE: ("uV", "mV", "V"),
    CURRENT: ("uA", "mA", "A"),
    TEMPERATURE: ("mK", "K"),
}
_ZERO_IN_BASE_UNITS = (VOLTAGE, CURRENT, TEMPERATURE)
_NAMES = {
    NUMBER: "a bare number",
    TIME: "a time (ns, us, ms or s)",
    FREQUENCY: "a frequency (Hz, kHz, MHz or GHz)",
    ANGLE: "an angle (deg, rad or turn)",
    DECIBEL: "a level in dB",
    DBM: "a power in dBm",
    VOLTAGE: "a voltage (uV, mV or V)",
    CURRENT: "a current (uA, mA or A)",
    TEMPERATURE: "a temperature (mK or K)",
}


def describe_dimension(dimension: Dimension) -> str:
    return _NAMES.get(dimension, f"a quantity in {dimension.si_unit}")


def display_unit(magnitude: float | Fraction, dimension: Dimension) -> tuple[str, float]:
    """Return the unit that suits a number of this size, and that unit's size in base units."""
    if dimension not in _SHOWN_UNITS:
        return ("" if dimension == NUMBER else dimension.si_unit), 1 / dimension.si_scale
    units = _SHOWN_UNITS[dimension]
    fitting = [unit for unit in units if abs(float(magnitude)) >= float(UNITS[unit][0])]
    unit = fitting[-1] if fitting else units[-1 if dimension in _ZERO_IN_BASE_UNITS and not magnitude else 0]
    return unit, float(UNITS[unit][0])


def format_quantity(number: float | Fraction, dimension: Dimension, digits: int = 12) -> str:
    """Write a number in base units, as a person would write it."""
    unit, size = display_unit(number, dimension)
    return f"{float(number) / size:.{digits}g} {unit}".rstrip()


def format_ns(nanoseconds: int | Fraction, digits: int = 12) -> str:
    return format_quantity(Fraction(nanoseconds, 10**9), TIME, digits)
