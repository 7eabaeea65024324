"""The simulated drivers of a Mirny, its synthesisers and its Almazny. Those calls that take floats are left out."""

from qhil.devices.artiq.simulator.card import Driver
from qhil.devices.artiq.simulator.layout import TTLS, CrateLayout
from qhil.support.errors import InputError

HARDWARE_REVISION = 2
"""The simulated card reports this, as version 1.1 does."""

DRIVER_SOURCE = """
MIRNY = 8  # chip select is active high
OFFLINE = 1
FAST = 4
SLOW = 16


class Mirny:
    def init(self, blind=False):
        if self._wakes_bus:
            self.bus._send(MIRNY | OFFLINE | SPI_END, 1, FAST, 1, 0)
            self.bus._configure(MIRNY, 1, FAST, 1)
            delay_mu(US)
        self.read_reg(0)
        if not blind:
            delay_mu(100 * US)
        self.write_reg(1, self._reference << 4)
        delay_mu(MS)

    def read_reg(self, addr: TInt32):
        self.bus._send(MIRNY | SPI_END | SPI_INPUT, 24, SLOW, 1, addr << 25)
        return self.bus.read() & 0xFFFF

    def write_reg(self, addr: TInt32, data: TInt32):
        self.bus._send(MIRNY | SPI_END, 24, FAST, 1, (2 * addr + 1 << 16 | data & 0xFFFF) << 8)

    def set_att_mu(self, channel: TInt32, att: TInt32):
        self.bus._send(MIRNY | SPI_END, 16, FAST, 1, (8 + channel << 9 | att) << 16)

    def write_ext(self, addr: TInt32, length: TInt32, data: TInt32, ext_div: TInt32 = 4):
        self.bus._send(MIRNY, 8, FAST, 1, addr << 25)
        self.bus._send(MIRNY | SPI_END, length, ext_div, 1, data << 32 - length)


class ADF5356:
    def write(self, data: TInt32):
        self.cpld.write_ext(4 + self.channel, 32, data)

    def set_att_mu(self, att: TInt32):
        self.cpld.set_att_mu(self.channel, att)

    def read_muxout(self):
        return self.cpld.read_reg(0) >> 8 + self.channel & 1


class AlmaznyChannel:
    def set_mu(self, mu: TInt32):
        self.mirny_cpld.write_ext(12 + self.channel, 8, mu, 32)


class AlmaznyLegacy:
    def init(self):
        self.output_toggle(self.output_enable)

    def output_toggle(self, oe: TInt32):
        self.output_enable = oe
        kept = self.mirny_cpld.read_reg(1) & 0x3FF
        delay_mu(100 * US)
        self.mirny_cpld.write_reg(1, kept | oe << 12)
        delay_mu(100 * US)

    def set_att_mu(self, channel: TInt32, att_mu: TInt32, rf_switch: TInt32 = 1):
        byte = rf_switch
        for bit in range(6):
            byte = byte << 1 | att_mu >> bit & 1
        self.mirny_cpld.write_ext(12 + channel, 8, byte, 32)
        delay_mu(100 * US)
"""


def reference_code(layout: CrateLayout, mirny: str) -> int:
    """Return the value of CLK_SEL that connects the database's reference."""
    source = layout.setting(mirny, "clk_sel", "XO")
    if not isinstance(source, str):
        return layout.number(mirny, "clk_sel")
    if (code := {"xo": 0, "sma": 2, "mmcx": 3}.get(source.lower())) is None:
        raise InputError(f"'{mirny}' has no reference '{source}'", "Make its `clk_sel` XO, MMCX or SMA.")
    return code


def host_of(layout: CrateLayout, name: str) -> str:
    return layout.part(name, "cpld_device" if layout.driver(name) == "ADF5356" else "host_mirny", "Mirny")


def driver(layout: CrateLayout, name: str) -> Driver:
    kind = layout.driver(name)
    if kind == "Mirny":
        numbers = {"_reference": reference_code(layout, name), "_wakes_bus": layout.number(name, "release", 9) > 8}
        return Driver(kind, numbers, parts={"bus": layout.part(name, "spi_device", "SPIMaster")})
    if kind == "AlmaznyLegacy":
        return Driver(kind, {"output_enable": 0}, parts={"mirny_cpld": host_of(layout, name)})
    channel = {"channel": layout.number(name, "channel")}
    if kind == "AlmaznyChannel":
        return Driver(kind, channel, parts={"mirny_cpld": host_of(layout, name)})
    return Driver(kind, channel, parts={"cpld": host_of(layout, name), "sw": layout.part(name, "sw_device", *TTLS)})
