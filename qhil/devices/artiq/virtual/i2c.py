"""The crate's I2C bus, with the switches and the EEPROMs that the device database names. Addresses have 8 bits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.devices.artiq.virtual.exceptions import FirmwareError
from qhil.devices.artiq.virtual.machine import Call

BYTE_NS = 9 * 200_000
"""The firmware takes 200 us for each bit."""

_KASLI_PORTS = ("EEM6", "EEM5", "EEM4", "EEM3", "EEM2", "EEM1", "EEM7", "EEM0")
_KASLI_PORTS_OF_THE_SECOND_SWITCH = ("SFP0", "SFP1", "SFP2", "LOC0", "EEM8", "EEM9", "EEM11", "EEM10")
_EXPANDERS = {"TCA6424A": 0x44, "PCF8574A": 0x7C}
_PAGE_BYTES = 8
_WRITABLE_BYTES = 128


@dataclass
class _Switch:
    address: int
    mask: int = 0

    def write(self, byte: int, is_first: bool) -> None:
        self.mask = byte

    def read(self) -> int:
        return self.mask


@dataclass
class _Eeprom:
    """This is a blank 24AA02E48. A write wraps within its page, and the upper half cannot be written."""

    address: int
    switch: _Switch
    port: int
    cells: bytearray = field(default_factory=lambda: bytearray(b"\xff" * 256))
    pointer: int = 0

    def write(self, byte: int, is_first: bool) -> None:
        if is_first:
            self.pointer = byte
            return
        if self.pointer < _WRITABLE_BYTES:
            self.cells[self.pointer] = byte
        self.pointer += (self.pointer + 1) % _PAGE_BYTES - self.pointer % _PAGE_BYTES

    def read(self) -> int:
        byte, self.pointer = self.cells[self.pointer], (self.pointer + 1) % len(self.cells)
        return byte


class I2cBus:
    """`use_unmodelled` is told a chip's name and whether it is read, and raises unless the write may be dropped."""

    def __init__(
        self, layout: CrateLayout, spend: Callable[[int], None], use_unmodelled: Callable[[str, bool], None]
    ) -> None:
        self._spend, self._use_unmodelled = spend, use_unmodelled
        switches = {name: _Switch(layout.setting(name, "address", 0xE8)) for name in layout.devices_of("I2CSwitch")}
        self._switches = list({switch.address: switch for switch in switches.values()}.values())
        self._eeproms: list[_Eeprom] = []
        for name in layout.devices_of("KasliEEPROM"):
            port = layout.setting(name, "port")
            for index, ports in enumerate((_KASLI_PORTS, _KASLI_PORTS_OF_THE_SECOND_SWITCH)):
                switch = layout.setting(name, f"sw{index}_device", f"i2c_switch{index}")
                if port in ports and switch in layout.device_db and (found := switches.get(layout.resolve(switch))):
                    (wired,) = (each for each in self._switches if each.address == found.address)
                    self._eeproms.append(_Eeprom(layout.setting(name, "address", 0xA0), wired, ports.index(port)))
        self._others = {
            layout.setting(name, "address", address): name
            for driver, address in _EXPANDERS.items()
            for name in layout.devices_of(driver)
        }
        self._addressed: list[_Switch | _Eeprom] = []
        self._address: int | None = None
        self._is_first = False

    def firmware_calls(self) -> Mapping[str, Callable[[Call], None]]:
        return {
            **dict.fromkeys(("i2c_start", "i2c_restart", "i2c_stop"), self._begin),
            "i2c_write": lambda call: call.return_words(self._write(_on_the_bus(call).int32() & 0xFF)),
            "i2c_read": self._read,
            "i2c_switch_select": self._select,
        }

    def _begin(self, call: Call) -> None:
        _on_the_bus(call)
        self._address, self._addressed = None, []

    def _write(self, byte: int) -> bool:
        """Say whether any chip acknowledges the byte."""
        self._spend(BYTE_NS)
        if self._address is None:
            reached: list[_Switch | _Eeprom] = [*self._switches]
            reached += [each for each in self._eeproms if each.switch.mask >> each.port & 1]
            self._address, self._is_first = byte & 0xFE, True
            self._addressed = [chip for chip in reached if chip.address == self._address]
            if self._address in self._others:
                self._use_unmodelled(self._others[self._address], bool(byte & 1))
        else:
            for chip in self._addressed:
                chip.write(byte, self._is_first)
            self._is_first = False
        return bool(self._addressed) or self._address in self._others

    def _read(self, call: Call) -> None:
        _on_the_bus(call)
        self._spend(BYTE_NS)
        byte = 0xFF
        for chip in self._addressed:
            byte &= chip.read()
        call.return_words(byte)

    def _select(self, call: Call) -> None:
        self._begin(call)
        address, mask = call.int32() << 1 & 0xFF, call.int32() & 0xFF
        if not (self._write(address) and self._write(mask)):
            raise FirmwareError("I2CError", f"the device database has no I2C switch at {address:#x}")


def _on_the_bus(call: Call) -> Call:
    if (number := call.int32()) != 0:
        raise FirmwareError("I2CError", f"there is no I2C bus {number}")
    return call
