"""The clock of a DDS on an Urukul, which depends on the release of ARTIQ where the device database has no `pll_n`.

ARTIQ 8 then takes a fixed multiplier. The released ARTIQ 9 refuses the argument, and aims at 1 GHz.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

FASTEST_HZ = 10**9
TUNING_BITS = {"AD9910": 32, "AD9912": 48}
PLL_N_OF_ARTIQ_8 = {"AD9910": 40, "AD9912": 10}
PLL_N_RANGES = {"AD9910": range(12, 128), "AD9912": range(4, 259)}
_VCO_RANGES_MHZ = {0: (370, 510), 1: (420, 590), 2: (500, 700), 3: (600, 880), 4: (700, 950), 5: (820, 1150)}
_DOUBLED_BELOW_HZ = 11_000_000


@dataclass(frozen=True)
class DdsClock:
    """`arguments` are those of the DDS in the device database, and `card` those of its CPLD."""

    chip: str
    arguments: Mapping[str, Any]
    card: Mapping[str, Any]

    @property
    def has_pll(self) -> bool:
        return bool(_given(self.arguments, "pll_en", 1))

    @property
    def pll_n(self) -> int:
        """It is the database's, or else that of ARTIQ 9, unless only ARTIQ 8 accepts this database."""
        if (given := self.arguments.get("pll_n")) is not None:
            return int(given)
        of_8, of_9 = self._defaults
        return of_9 if self._accepts(of_9) else of_8

    @property
    def hz(self) -> Fraction:
        return self._input_hz * (self.pll_n if self.has_pll else 1)

    @property
    def is_ambiguous(self) -> bool:
        """It is true if both releases accept the database, and run the chip at different clocks."""
        of_8, of_9 = self._defaults
        return self._is_open and of_8 != of_9 and self._accepts(of_8) and self._accepts(of_9)

    @property
    def needs_artiq_9(self) -> bool:
        """It is true if the database leaves `pll_n` to the driver, and ARTIQ 8's would not do."""
        return self._is_open and not self._accepts(self._defaults[0]) and self._accepts(self._defaults[1])

    def pll_n_for(self, clock_hz: float) -> int:
        return round(clock_hz / float(self._input_hz))

    @property
    def _is_open(self) -> bool:
        return self.has_pll and self.arguments.get("pll_n") is None

    @property
    def _defaults(self) -> tuple[int, int]:
        return PLL_N_OF_ARTIQ_8[self.chip], self.pll_n_for(FASTEST_HZ)

    @cached_property
    def _input_hz(self) -> Fraction:
        reference_hz = Fraction(f"{float(_given(self.card, 'refclk', 125e6)):.15g}")
        divider = int(_given(self.card, "clk_div", 0)) & 3
        if self.chip == "AD9910":
            return reference_hz / (4, 1, 2, 4)[divider]
        if not self.has_pll:
            return reference_hz
        return reference_hz * (2 if reference_hz < _DOUBLED_BELOW_HZ else 1) / (1, 1, 2, 4)[divider]

    def _accepts(self, pll_n: int) -> bool:
        clock_hz = self._input_hz * pll_n
        if pll_n not in PLL_N_RANGES[self.chip] or clock_hz > FASTEST_HZ:
            return False
        if self.chip == "AD9912":
            return pll_n % 2 == 0
        lowest, highest = _VCO_RANGES_MHZ.get(_given(self.arguments, "pll_vco", 5), (0, 0))
        return lowest <= clock_hz / 10**6 <= highest


def _given(arguments: Mapping[str, Any], name: str, default: Any) -> Any:
    return default if arguments.get(name) is None else arguments[name]
