"""The configuration word of an SPI bus, as a card on the bus sees it."""

from qhil.devices.artiq.simulator.state import Record
from qhil.support.jit import jit_inner

SPI_DATA, SPI_CONFIG = range(2)
SPI_OFFLINE, SPI_END, SPI_INPUT = 1, 2, 4


def spi_config(flags: int, bits: int, divider: int, select: int) -> int:
    return flags | (bits - 1) << 8 | (divider - 2) << 16 | select << 24


@jit_inner
def transfer_bits(bus: Record) -> int:
    return int(((bus.config >> 8) & 0x1F) + 1)


@jit_inner
def transfer_ns(crate: Record, bus: Record) -> int:
    divider = ((bus.config >> 16) & 0xFF) + 2
    return int(((transfer_bits(bus) + 1) * divider + 1) * crate.cycle)


@jit_inner
def chip_select(bus: Record) -> int:
    return int(bus.config >> 24)
