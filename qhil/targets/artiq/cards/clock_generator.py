"""A TTLClockGen: a TTL that shows the top bit of an accumulator, to which each coarse cycle adds a tuning word."""

from dataclasses import dataclass
from fractions import Fraction

from qhil.model.bench_state import Connector
from qhil.targets.artiq.card import CardFacts, Device
from qhil.targets.artiq.entries import Entry
from qhil.targets.artiq.rules import COARSE_MU

FASTEST_HZ = Fraction(10**9, 2 * COARSE_MU)


@dataclass(frozen=True)
class ClockGenerator(Device):
    accumulator_bits: int

    @property
    def title(self) -> str:
        return "a TTLClockGen"

    @property
    def remark(self) -> str:
        return "needs a `frequency`; starts and stops on multiples of 8 ns"

    @property
    def step_hz(self) -> Fraction:
        return 2 * FASTEST_HZ / (1 << self.accumulator_bits)

    def connector(self, core: str) -> Connector:
        return Connector((f"{core}.{self.rtio_channel}",), "tone", restarts=True, stops_unless_driven=True)


def _clock(entry: Entry, pin: int) -> ClockGenerator:
    return ClockGenerator(entry.name, entry.whole("channel"), entry.whole("acc_width", 24, range(2, 32)))


CARD = CardFacts({"TTLClockGen": "ttl"}, _clock)
