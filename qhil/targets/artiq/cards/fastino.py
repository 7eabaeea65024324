"""The Fastino: 32 DACs of 16 bits, whose codes the gateware sends in frames. Nothing can be read back from it.

A code goes out with the next frame, unless its DAC is held. Held DACs change together, on an update.
"""

from dataclasses import dataclass, replace

from qhil.model.bench_state import Connector
from qhil.targets.artiq.card import CardFacts, Dac
from qhil.targets.artiq.entries import Entry

FRAME_MU = 392
PINS = 32


@dataclass(frozen=True)
class FastinoDac(Dac):
    @property
    def title(self) -> str:
        return "a Fastino"

    @property
    def full_scale_volts(self) -> float:
        return 10

    def connector(self, core: str) -> Connector:
        return replace(super().connector(core), is_write_only=True)


@dataclass(frozen=True)
class GroupedFastinoDac(FastinoDac):
    """With a `log2_width`, each write sets `width` neighbouring DACs."""

    width: int

    @property
    def group(self) -> range:
        first = self.index - self.index % self.width
        return range(first, first + self.width)

    @property
    def remark(self) -> str:
        return f"to use one of outputs {self.group[0]} to {self.group[-1]}, give each an `offset`"


def _dac(entry: Entry, pin: int) -> FastinoDac:
    channel, width = entry.whole("channel"), 1 << entry.whole("log2_width", 0, range(6))
    return FastinoDac(entry.name, channel, pin) if width == 1 else GroupedFastinoDac(entry.name, channel, pin, width)


CARD = CardFacts({"Fastino": "fastino"}, _dac, pins=PINS)
