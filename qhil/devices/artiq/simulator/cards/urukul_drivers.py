"""The simulated drivers of an Urukul's CPLD and its DDS chips, and the settings that they take from the database."""

from qhil.devices.artiq.simulator.card import Bus, Driver
from qhil.devices.artiq.simulator.layout import TTLS, CrateLayout
from qhil.support.errors import InputError
from qhil.targets.artiq.clocks import DdsClock

DRIVER_SOURCE = """
URUKUL = 8  # chip select is active high
FAST = 2
SLOW = 16
ATTENUATOR_WRITE = 6
SELECT_CONFIG = 1
SELECT_ATTENUATORS = 2
CONTINUOUS = 0
TRACKING = 2


class SyncData:
    def init(self):
        pass


class CPLD:
    def init(self, blind=False):
        config = self.cfg_reg
        self._hold_serial_ports_in_reset(blind)
        self.cfg_write(config)
        self._start_sync_clock()
        delay_mu(MS)

    def _hold_serial_ports_in_reset(self, blind):
        if self._release > 8:
            self.bus._configure(URUKUL, 24, FAST, SELECT_CONFIG)
            delay_mu(US)
        if blind:
            self._write_field(self._io_reset_bit, 1, 1)
        else:
            self.cfg_reg |= int64(1) << self._io_reset_bit
            if self.sta_read() >> 16 & 0x7F != self.proto_rev:
                raise ValueError("the Urukul has another protocol revision")
        delay_mu(100 * US)

    def _start_sync_clock(self):
        if self.sync_div:
            delay_mu(-(now_mu() % 16))
            rtio_output(self._sync_channel << 8, 16 // self.sync_div)

    def _write_field(self, first_bit, mask, bits):
        self.cfg_write(self.cfg_reg & ~(int64(mask) << first_bit) | int64(bits) << first_bit)

    def io_rst(self):
        self._write_field(self._io_reset_bit, 1, 1)
        self._write_field(self._io_reset_bit, 1, 0)

    def cfg_sw(self, channel: TInt32, on):
        self._write_field(channel, 1, on != 0)

    def cfg_switches(self, state: TInt32):
        self._write_field(0, 15, state)

    def cfg_mask_nu(self, channel: TInt32, on):
        self._write_field(self._mask_bit + channel, 1, on != 0)

    def cfg_mask_nu_all(self, state: TInt32):
        self._write_field(self._mask_bit, 15, state)

    def set_all_att_mu(self, att_reg: TInt32):
        self.att_reg = att_reg
        self.bus._send(URUKUL | SPI_END, 32, ATTENUATOR_WRITE, SELECT_ATTENUATORS, att_reg)

    def set_att_mu(self, channel: TInt32, att: TInt32):
        self.set_all_att_mu(self.att_reg & ~(0xFF << 8 * channel) | att << 8 * channel)

    def get_att_mu(self):
        # Reading shifts zeros in, so the chip select is held until the settings have been written back.
        self.bus._send(URUKUL | SPI_INPUT, 32, SLOW, SELECT_ATTENUATORS, 0)
        self.bus._configure(URUKUL | SPI_END, 32, ATTENUATOR_WRITE, SELECT_ATTENUATORS)
        delay_mu(10 * US)
        self.att_reg = self.bus.read()
        self.bus.write(self.att_reg)
        return self.att_reg


class CPLD8(CPLD):
    def cfg_write(self, cfg: TInt64):
        self.cfg_reg = cfg
        self.bus._send(URUKUL | SPI_END, 24, FAST, SELECT_CONFIG, int32(cfg << 8))

    def sta_read(self):
        self.bus._send(URUKUL | SPI_END | SPI_INPUT, 24, SLOW, SELECT_CONFIG, int32(self.cfg_reg << 8))
        return self.bus.read()

    def set_profile(self, channel: TInt32, profile: TInt32):
        self._write_field(8, 7, profile & 7)

    def _raise_update(self, pin):
        self._write_field(12, 1, 1)


class CPLD9(CPLD):
    def _shift_config(self, flags, divider):
        self.bus._send(URUKUL, 24, FAST, SELECT_CONFIG, int32(self.cfg_reg >> 28 << 8))
        self.bus._send(URUKUL | SPI_END | flags, 28, divider, SELECT_CONFIG, int32(self.cfg_reg << 4))

    def cfg_write(self, cfg: TInt64):
        self.cfg_reg = cfg
        self._shift_config(0, FAST)

    def sta_read(self):
        self._shift_config(SPI_INPUT, SLOW)
        return self.bus.read()

    def set_profile(self, channel: TInt32, profile: TInt32):
        self._write_field(8 + 3 * channel, 7, profile & 7)

    def cfg_osk(self, channel: TInt32, on):
        self._write_field(20 + channel, 1, on != 0)

    def cfg_drctl(self, channel: TInt32, on):
        self._write_field(24 + channel, 1, on != 0)

    def cfg_drhold(self, channel: TInt32, on):
        self._write_field(28 + channel, 1, on != 0)

    def cfg_att_en(self, channel: TInt32, on):
        self._write_field(47 + channel, 1, on != 0)

    def cfg_att_en_all(self, state: TInt32):
        self._write_field(47, 15, state)

    def _raise_update(self, pin):
        self._write_field(32 + pin, 1, 1)


class UpdateThroughCPLD:
    def pulse_mu(self, duration: TInt64):
        config = self.cpld.cfg_reg
        self.cpld._raise_update(self._pin)
        delay_mu(duration)
        self.cpld.cfg_write(config)


class DDS:
    def _send(self, flags, bits, word):
        self.bus._send(URUKUL | flags, bits, FAST, self.chip_select, word)

    def _receive(self, bits):
        self.bus._send(URUKUL | SPI_END | SPI_INPUT, bits, SLOW, self.chip_select, 0)
        return self.bus.read()

    def set_att_mu(self, att: TInt32):
        self.cpld.set_att_mu(self._pin, att)

    def cfg_sw(self, state):
        self.cpld.cfg_sw(self._pin, state)

    def cfg_mask_nu(self, state):
        self.cpld.cfg_mask_nu(self._pin, state)

    def cfg_att_en(self, state):
        self.cpld.cfg_att_en(self._pin, state)


class AD9910(DDS):
    def write32(self, addr: TInt32, data: TInt32):
        self._send(0, 8, addr << 24)
        self._send(SPI_END, 32, data)

    def write64(self, addr: TInt32, data_high: TInt32, data_low: TInt32):
        self._send(0, 8, addr << 24)
        self._send(0, 32, data_high)
        self._send(SPI_END, 32, data_low)

    def read32(self, addr: TInt32):
        self._send(0, 8, (0x80 | addr) << 24)
        return self._receive(32)

    def write16(self, addr: TInt32, data: TInt32):
        self._send(SPI_END, 24, addr << 24 | (data & 0xFFFF) << 8)

    def write_ram(self, data: TList(TInt32)):
        self._send(0, 8, 0x16 << 24)
        self.bus._configure(URUKUL, 32, FAST, self.chip_select)
        for index in range(len(data) - 1):
            self.bus.write(data[index])
        self._send(SPI_END, 32, data[len(data) - 1])

    def set_cfr1(
        self,
        power_down: TInt32 = 0,
        phase_autoclear: TInt32 = 0,
        drg_load_lrr: TInt32 = 0,
        drg_autoclear: TInt32 = 0,
        phase_clear: TInt32 = 0,
        internal_profile: TInt32 = 0,
        ram_destination: TInt32 = 0,
        ram_enable: TInt32 = 0,
        manual_osk_external: TInt32 = 0,
        osk_enable: TInt32 = 0,
        select_auto_osk: TInt32 = 0,
    ):
        ram = ram_enable << 31 | ram_destination << 29 | internal_profile << 17
        keying = manual_osk_external << 23 | osk_enable << 9 | select_auto_osk << 8
        clearing = drg_load_lrr << 15 | drg_autoclear << 14 | phase_autoclear << 13 | phase_clear << 11
        self.write32(0, ram | keying | clearing | power_down << 4 | 2)

    def set_profile_ram(
        self,
        start: TInt32,
        end: TInt32,
        step: TInt32 = 1,
        profile: TInt32 = 0,
        nodwell_high: TInt32 = 0,
        zero_crossing: TInt32 = 0,
        mode: TInt32 = 1,
    ):
        flags = nodwell_high << 5 | zero_crossing << 3 | mode
        self.write64(14 + profile, step << 8 | end >> 2, end << 30 | start << 14 | flags)

    def set_ftw(self, ftw: TInt32):
        self.write32(7, ftw)

    def set_pow(self, pow_: TInt32):
        self.write16(8, pow_)

    def set_asf(self, asf: TInt32):
        self.write32(9, asf << 2)

    def set_phase_mode(self, phase_mode: TInt32):
        self.phase_mode = phase_mode

    def set_mu(
        self,
        ftw: TInt32 = 0,
        pow_: TInt32 = 0,
        asf: TInt32 = 0x3FFF,
        phase_mode: TInt32 = -1,
        ref_time_mu: TInt64 = -1,
        profile: TInt32 = 7,
    ):
        charge_each_event(DDS_EVENT_COST)
        mode = self.phase_mode if phase_mode == -1 else phase_mode
        at_mu(now_mu() & -8)
        if mode != CONTINUOUS:
            self.set_cfr1(0, 1)
            if mode == TRACKING or ref_time_mu >= 0:
                elapsed = int32(now_mu() - max(ref_time_mu, 0))
                pow_ += elapsed * self.sysclk_per_mu * ftw >> 16
        self.write64(14 + profile, pow_ & 0xFFFF | asf << 16, ftw)
        delay_mu(self._io_update_delay)
        self.io_update.pulse_mu(8)
        at_mu(now_mu() & -8)
        if mode != CONTINUOUS:
            self.set_cfr1()
        charge_each_event(EVENT_COST)
        return pow_

    def _apply(self, register, word, pulse):
        self.write32(register, word)
        self.io_update.pulse_mu(pulse)

    def init(self, blind=False):
        if self._sync_seed >= 0 and not self.cpld.sync_div:
            raise ValueError("the AD9910 has a sync_delay_seed, and its CPLD has no sync_device")
        delay_mu(50 * MS)
        pulse = MS if self.cpld._release > 8 else US
        self._apply(0, 2, pulse)
        delay_mu(MS)
        if not blind:
            if self.read32(3) & 0xFF != 0x7F:
                raise ValueError("no AD9910 answers")
            delay_mu(50 * US)
        self._apply(1, 0x01010020, pulse)
        self._apply(2, self._pll_word | 0x400, US)
        if self.pll_en:
            self._apply(2, self._pll_word, pulse)
            self._await_lock(blind)
        delay_mu(10 * US)
        if self._sync_seed >= 0 and not blind:
            self._tune_sync()
        delay_mu(MS)
        if self.cpld._release > 8:
            self.cpld.cfg_write(self.cpld.cfg_reg)

    def _await_lock(self, blind):
        # The simulated PLL locks at once.
        if blind:
            delay_mu(100 * MS)
        else:
            self.cpld.sta_read()
            delay_mu(MS)

    def _tune_sync(self):
        # The simulated chip never reports a sampling error, so the search tries seven windows and keeps the sixth.
        for window in range(7):
            self._try_window(window)
            self.cpld.sta_read()
            delay_mu(100 * US)
        self._try_window(5)

    def _try_window(self, window):
        self.write32(10, window << 28 | 1 << 27 | self._sync_seed << 3)
        self._apply(1, 0x01010020, US)
        delay_mu(10 * US)
        self._apply(1, 0x01010000, US)
        delay_mu(100 * US)


class AD9912(DDS):
    def _apply(self, address, byte):
        self._send(0, 16, address << 16)
        self._send(SPI_END, 8, byte << 24)
        self.io_update.pulse_mu(2 * US)

    def init(self):
        self._apply(0, 0x99)
        self._send(0, 16, 0xA003 << 16)
        if self._receive(16) & 0xFFFF != 0x1982:
            raise ValueError("no AD9912 answers")
        delay_mu(50 * US)
        self._apply(0x10, 0x80 if self.pll_en else 0x90)
        if self.pll_en:
            self._apply(0x20, self.pll_n // 2 - 2)
            self._apply(0x22, 0xD if self._doubles_reference else 0x5)
        delay_mu(MS)

    def set_mu(self, ftw: TInt64, pow_: TInt32 = 0):
        charge_each_event(DDS_EVENT_COST)
        self._send(0, 16, 0x61AD << 16)
        self._send(0, 32, int32(ftw >> 32) & 0xFFFF | pow_ << 16)
        self._send(SPI_END, 32, int32(ftw))
        self.io_update.pulse_mu(10)
        charge_each_event(EVENT_COST)
"""


def chip_of(layout: CrateLayout, name: str) -> str:
    """A SUServo's chips are AD9910s, whatever the class of their entry."""
    return "AD9912" if layout.driver(name) == "AD9912" else "AD9910"


def dds_clock(layout: CrateLayout, name: str) -> DdsClock:
    entries = (layout.device_db[layout.resolve(each)] for each in (name, layout.part(name, "cpld_device", "CPLD")))
    return DdsClock(chip_of(layout, name), *(entry.get("arguments", {}) for entry in entries))


def dds_clock_hz(layout: CrateLayout, name: str) -> float:
    return float(dds_clock(layout, name).hz)


def revision_of(layout: CrateLayout, cpld: str) -> int:
    revision = layout.number(cpld, "proto_rev", 9)
    if revision not in (8, 9):
        raise InputError(f"'{cpld}' has protocol revision {revision}", "Revisions 8 and 9 are supported.")
    return revision


def default_config(layout: CrateLayout, cpld: str, revision: int | None = None) -> int:
    """Return the register as its driver first holds it, with profile 7 and the attenuators on."""
    switches, clock, sync, divider = (
        layout.number(cpld, argument, 0) for argument in ("rf_sw", "clk_sel", "sync_sel", "clk_div")
    )
    clock_bits = clock & 1 | sync << 1 | (clock >> 1) << 4 | divider << 5
    if (revision or revision_of(layout, cpld)) == 8:
        return switches | 7 << 8 | clock_bits << 17
    return switches | 0o7777 << 8 | clock_bits << 40 | 0xF << 47


def driver(layout: CrateLayout, name: str) -> Driver:
    return {"CPLD": _cpld, "AD9910": _ad9910, "AD9912": _ad9912}[layout.driver(name)](layout, name)


def _cpld(layout: CrateLayout, name: str) -> Driver:
    revision, sync = revision_of(layout, name), layout.setting(name, "sync_device")
    numbers = {
        "proto_rev": revision,
        "_release": layout.number(name, "release", 9),
        "att_reg": (layout.number(name, "att", 0) + 2**31) % 2**32 - 2**31,
        "sync_div": layout.number(name, "sync_div", 2) if sync else 0,
        "_sync_channel": layout.number(sync, "channel") if sync else 0,
        "_io_reset_bit": 20 if revision == 8 else 43,
        "_mask_bit": 13 if revision == 8 else 36,
    }
    parts = {"bus": layout.part(name, "spi_device", "SPIMaster")}
    if update := layout.optional_part(name, "io_update_device", *TTLS):
        parts["io_update"] = update
    config = {"cfg_reg": default_config(layout, name)}
    return Driver(f"CPLD{revision}", numbers, config, parts, title=f"CPLD revision {revision}")


def _dds(layout: CrateLayout, name: str, numbers: dict[str, int], **more: Driver) -> Driver:
    select, cpld = layout.number(name, "chip_select"), layout.part(name, "cpld_device", "CPLD")
    if not 4 <= select <= 7:
        raise InputError(f"'{name}' has chip select {select}, which is not that of one DDS", "Use 4 to 7.")
    through_cpld = Driver("UpdateThroughCPLD", {"_pin": select - 4}, parts={"cpld": cpld})
    parts: dict[str, str | Bus | Driver] = {
        "cpld": cpld,
        "bus": layout.part(cpld, "spi_device", "SPIMaster"),
        "io_update": layout.optional_part(cpld, "io_update_device", *TTLS) or through_cpld,
        **more,
    }
    if switch := layout.optional_part(name, "sw_device", *TTLS):
        parts["sw"] = switch
    common = {"chip_select": select, "_pin": select - 4, "pll_en": _has_pll(layout, name)}
    return Driver(layout.driver(name), common | numbers, parts=parts)


def _has_pll(layout: CrateLayout, name: str) -> bool:
    return bool(layout.setting(name, "pll_en", 1))


def _calibrated(layout: CrateLayout, name: str, argument: str, default: int) -> int:
    """A string names a place in the card's EEPROM, which is taken to be blank."""
    return default if isinstance(layout.setting(name, argument), str) else layout.number(name, argument, default)


def ad9910_settings(layout: CrateLayout, name: str) -> dict[str, int]:
    pll = layout.number(name, "pll_vco", 5) << 24 | layout.number(name, "pll_cp", 7) << 19
    return {
        "pll_en": _has_pll(layout, name),
        "phase_mode": 0,
        "sysclk_per_mu": round(dds_clock_hz(layout, name) / 1e9),
        "_pll_word": 0x0807C000 | pll | dds_clock(layout, name).pll_n << 1 | _has_pll(layout, name) << 8,
        "_io_update_delay": _calibrated(layout, name, "io_update_delay", 0),
        "_sync_seed": _calibrated(layout, name, "sync_delay_seed", -1),
    }


def _ad9910(layout: CrateLayout, name: str) -> Driver:
    numbers = ad9910_settings(layout, name)
    return _dds(layout, name, numbers, sync_data=Driver("SyncData", {"io_update_delay": numbers["_io_update_delay"]}))


def _ad9912(layout: CrateLayout, name: str) -> Driver:
    reference_hz = layout.setting(layout.part(name, "cpld_device", "CPLD"), "refclk", 125e6)
    return _dds(layout, name, {"pll_n": dds_clock(layout, name).pll_n, "_doubles_reference": reference_hz < 11e6})
