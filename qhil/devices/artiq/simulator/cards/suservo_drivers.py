"""The simulated drivers of a SUServo and its channels, as ARTIQ 8 and the released ARTIQ 9 have them."""

from dataclasses import replace

from qhil.devices.artiq.simulator.card import Bus, Driver
from qhil.devices.artiq.simulator.cards import urukul_drivers
from qhil.devices.artiq.simulator.cards.suservo_layout import (
    ServoUrukul,
    address_bits,
    first_reading,
    index_of,
    is_of_artiq_8,
    servo_of,
    urukuls_of,
)
from qhil.devices.artiq.simulator.layout import TTLS, CrateLayout
from qhil.support.errors import InputError

_BLANK_EEPROM_SEED = 31

DRIVER_SOURCE = (
    urukul_drivers.DRIVER_SOURCE
    + """

class UpdateAllThroughCPLD:
    def pulse_mu(self, duration: TInt64):
        config = self.cpld.cfg_reg
        self.cpld._write_field(self._first_bit, self._bits, self._bits)
        delay_mu(duration)
        self.cpld.cfg_write(config)


class UpdateUnmasked:
    def pulse_mu(self, duration: TInt64):
        # A masked chip does not hear the TTL.
        config = self.cpld.cfg_reg
        unmasked = config & ~(int64(15) << 36)
        self._write_on_the_grid(unmasked, unmasked != config)
        self.ttl.pulse_mu(duration)
        self._write_on_the_grid(config, unmasked != config)

    def _write_on_the_grid(self, config, is_needed):
        if is_needed:
            late = now_mu() % CYCLE
            delay_mu(CYCLE - late)
            self.cpld.cfg_write(config)
            delay_mu(late)


class ChipByChip(AD9910):
    def _start(self):
        blind = self.cpld.proto_rev != 9
        self.cpld.init(blind)
        config = self.cpld.cfg_reg
        seeds = [self._seed0, self._seed1, self._seed2, self._seed3]
        for pin in range(4):
            self.core.break_realtime()
            self.cpld.cfg_mask_nu_all(1 << pin)
            self.core.break_realtime()
            self._sync_seed = -1
            self.init(blind)
            if max(max(seeds[0], seeds[1]), max(seeds[2], seeds[3])) >= 0:
                self._sync_seed = seeds[pin]
                self._tune_sync()
        self.cpld.cfg_mask_nu_all(0)
        self.cpld.cfg_write(config)
        return self.others._start() << 3 | self._io_update_delay


class AllAtOnce(AD9910):
    def _start(self):
        self.cpld.init(True)
        config = self.cpld.cfg_reg
        self.cpld.cfg_mask_nu_all(15)
        delay_mu(50 * MS)
        self._apply(0, 2, US)
        delay_mu(MS)
        self._apply(1, 0x01010020, US)
        self._apply(2, self._pll_word | 0x400, US)
        if self.pll_en:
            self._apply(2, self._pll_word, US)
            delay_mu(100 * MS)
        delay_mu(MS + 10 * US)
        self.cpld.cfg_write(config)
        return self.others._start()


class NoMoreUrukuls:
    def _start(self):
        return 0


class SUServo:
    def init(self):
        self.set_config(0)
        delay_mu(3 * US)
        self.pgia._configure(SPI_END, 16, 4, 1)
        delays = self._urukuls._start()
        if self._takes_delays:
            self.set_config(delays << 2 | 2)

    def write(self, addr: TInt32, value: TInt32):
        self._access(addr | self.we, value & 0x3FFFF)
        delay_mu(CYCLE)

    def read(self, addr: TInt32):
        self._access(addr, 0)
        return rtio_input_data(self.channel)

    def _access(self, address, value):
        # An event has only 8 bits of address, so the others travel above the data.
        rtio_output(self.channel << 8 | address & 0xFF, address >> 8 << 18 | value)

    def set_config(self, enable: TInt32):
        self.write(self.state_sel + (self.state_sel >> 1), enable)

    def get_status(self):
        return self.read(self.state_sel + (self.state_sel >> 1))

    def get_adc_mu(self, adc: TInt32):
        return self.read(self.state_sel + self._first_reading + 2 * adc)

    def set_pgia_mu(self, channel: TInt32, gain: TInt32):
        self.gains = self.gains & ~(3 << 2 * channel) | gain << 2 * channel
        self.pgia.write(self.gains << 16)


class Channel:
    def set(self, en_out: TInt32, en_iir: TInt32 = 0, en_pt: TInt32 = 0, profile: TInt32 = 0):
        rtio_output(self.channel << 8, profile << 3 | en_pt << 2 | en_iir << 1 | en_out)

    def _put(self, profile, place, value):
        self.servo.write(256 * self.servo_channel + 8 * profile + place, value)

    def set_dds_mu(self, profile: TInt32, ftw: TInt32, offs: TInt32, pow_: TInt32 = 0):
        self._put(profile, self._high_place, ftw >> 16)
        self._put(profile, self._low_place, ftw & 0xFFFF)
        self.set_dds_offset_mu(profile, offs)
        self._put(profile, self._phase_place, pow_)

    def set_dds_offset_mu(self, profile: TInt32, offs: TInt32):
        self._put(profile, 4, offs)

    def set_iir_mu(self, profile: TInt32, adc: TInt32, a1: TInt32, b0: TInt32, b1: TInt32, dly: TInt32 = 0):
        self._put(profile, 3, dly << 8 | adc)
        self._put(profile, 1, b1)
        self._put(profile, 5, a1)
        self._put(profile, 7, b0)

    def get_y_mu(self, profile: TInt32):
        return self.servo.read(self.servo.state_sel + 32 * self.servo_channel + profile)

    def set_y_mu(self, profile: TInt32, y: TInt32):
        self.servo.write(self.servo.state_sel + 32 * self.servo_channel + profile, y)


class ChannelOf8(Channel):
    def set(self, en_out: TInt32, en_iir: TInt32 = 0, profile: TInt32 = 0):
        rtio_output(self.channel << 8, profile << 2 | en_iir << 1 | en_out)
"""
)


def driver(layout: CrateLayout, name: str) -> Driver:
    if layout.driver(name) == "SharedDDS":
        raise InputError(f"'{name}' belongs to a SUServo", "Use the SUServo's channels.")
    return _servo(layout, name) if layout.driver(name) == "SUServo" else _channel(layout, name)


def _channel(layout: CrateLayout, name: str) -> Driver:
    servo = servo_of(layout, name)
    is_old = is_of_artiq_8(layout, servo)
    places = dict(zip(("_high_place", "_low_place", "_phase_place"), (0, 6, 2) if is_old else (6, 2, 0), strict=True))
    numbers = {"channel": layout.number(name, "channel"), "servo_channel": index_of(layout, name), **places}
    return Driver("ChannelOf8" if is_old else "Channel", numbers, parts={"servo": servo}, title="Channel")


def _servo(layout: CrateLayout, name: str) -> Driver:
    is_old, bits, urukuls = is_of_artiq_8(layout, name), address_bits(layout, name), Driver("NoMoreUrukuls")
    for urukul in reversed(urukuls_of(layout, name)):
        urukuls = _chips(layout, urukul, "AllAtOnce" if is_old else "ChipByChip", urukuls)
    numbers = {
        "channel": layout.number(name, "channel"),
        "gains": layout.number(name, "gains", 0),
        "state_sel": 1 << bits,
        "we": (2 if is_old else 4) << bits,
        "_first_reading": first_reading(layout, name),
        "_takes_delays": not is_old,
    }
    pgia = Bus(layout.part(name, "pgia_device", "SPIMaster"), 16, 4)
    return Driver("SUServo", numbers, parts={"pgia": pgia, "_urukuls": urukuls})


def _chips(layout: CrateLayout, urukul: ServoUrukul, kind: str, others: Driver) -> Driver:
    cpld, is_old = urukul.cpld, urukul_drivers.revision_of(layout, urukul.cpld) == 8
    field = {"_first_bit": 12 if is_old else 32, "_bits": 1 if is_old else 15}
    update = Driver("UpdateAllThroughCPLD", field, parts={"cpld": cpld})
    if ttl := layout.optional_part(cpld, "io_update_device", *TTLS):
        update = replace(update, kind="UpdateUnmasked", parts={"cpld": cpld, "ttl": ttl})
    seeds = layout.setting(urukul.dds, "sync_delay_seeds", [-1] * 4)
    numbers = urukul_drivers.ad9910_settings(layout, urukul.dds) | {"chip_select": 3}
    numbers |= {f"_seed{pin}": _BLANK_EEPROM_SEED if isinstance(seeds, str) else seeds[pin] for pin in range(4)}
    bus = layout.part(cpld, "spi_device", "SPIMaster")
    return Driver(
        kind, numbers, parts={"core": "core", "cpld": cpld, "bus": bus, "io_update": update, "others": others}
    )
