"""Units that multiply numbers and numpy arrays, as in `40 * ns` and `np.linspace(-5, 5, 51) * MHz`."""

from fractions import Fraction
from typing import Any

from qhil.model.quantities.from_python import Attenuation, Power, Quantities, Quantity

# fmt: off
__all__ = [  # noqa: RUF022
    "Time", "Frequency", "Angle", "Attenuation", "Power", "Voltage", "Current", "Temperature", "Quantities", "Quantity",
    "ps", "ns", "us", "ms", "s", "minute", "h", "Hz", "kHz", "MHz", "GHz", "THz", "deg", "rad", "turn",
    "dB", "dBm", "uV", "mV", "V", "uA", "mA", "A", "mK", "K",
]
# fmt: on


class Time:
    """`Quantity[Time]` is the type of `40 * ns`, and so on for the other kinds."""


class Frequency: ...


class Angle: ...


class Voltage: ...


class Current: ...


class Temperature: ...


def _one(unit: str) -> Quantity[Any]:
    return Quantity(Fraction(1), unit)


ps: Quantity[Time] = _one("ps")
ns: Quantity[Time] = _one("ns")
us: Quantity[Time] = _one("us")
ms: Quantity[Time] = _one("ms")
s: Quantity[Time] = _one("s")
minute: Quantity[Time] = _one("min")
h: Quantity[Time] = _one("h")
Hz: Quantity[Frequency] = _one("Hz")
kHz: Quantity[Frequency] = _one("kHz")
MHz: Quantity[Frequency] = _one("MHz")
GHz: Quantity[Frequency] = _one("GHz")
THz: Quantity[Frequency] = _one("THz")
deg: Quantity[Angle] = _one("deg")
rad: Quantity[Angle] = _one("rad")
turn: Quantity[Angle] = _one("turn")
dB: Quantity[Attenuation] = _one("dB")
dBm: Quantity[Power] = _one("dBm")
uV: Quantity[Voltage] = _one("uV")
mV: Quantity[Voltage] = _one("mV")
V: Quantity[Voltage] = _one("V")
uA: Quantity[Current] = _one("uA")
mA: Quantity[Current] = _one("mA")
A: Quantity[Current] = _one("A")
mK: Quantity[Temperature] = _one("mK")
K: Quantity[Temperature] = _one("K")
