"""Makes the drivers of `coredevice.kernel` for the devices that a kernel asks for."""

import ast
from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files

from qhil.devices.artiq.simulator.interpreter.code import Builder, Type
from qhil.devices.artiq.simulator.interpreter.constants import Folder, Number
from qhil.devices.artiq.simulator.interpreter.scope import Instance, Module
from qhil.devices.artiq.simulator.layout import Layout
from qhil.targets.artiq.costs import CpuCosts

_TTLS = ("TTLOut", "TTLInOut")
_EVENTS_OF_A_DDS_SET = 8
_GATE_LATENCY_CYCLES = 13


@cache
def _library() -> ast.Module:
    return ast.parse(files(__package__).joinpath("coredevice.kernel").read_text(encoding="utf-8"))


class Drivers:
    def __init__(self, code: Builder, layout: Layout, costs: CpuCosts) -> None:
        self.made: dict[str, Instance] = {}
        self._code, self._layout = code, layout
        given = {
            "CYCLE": layout.cycle_ns,
            "EVENT_COST": costs.event,
            "DDS_EVENT_COST": costs.dds_set // _EVENTS_OF_A_DDS_SET,
            "DMA_PLAYBACK_COST": costs.dma_playback,
        }
        self._module = Module(code, {name: Number(value, Type.INT64) for name, value in given.items()})
        self._classes: dict[str, dict[str, ast.FunctionDef]] = {}
        for node in _library().body:
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self._module.constants[name] = Folder(code, self._module.constants).fold(value)
                case ast.ClassDef(name=name, bases=bases, body=body):
                    inherited = self._classes[ast.unparse(bases[0])] if bases else {}
                    own = {method.name: method for method in body if isinstance(method, ast.FunctionDef)}
                    self._classes[name] = inherited | own

    def get(self, name: str) -> Instance:
        name, driver = self._layout.resolve(name), self._layout.driver(name)
        makers: Mapping[str, Callable[[str], Instance]] = {
            "Core": lambda name: self._new("Core", name),
            "CoreDMA": self._dma,
            "TTLOut": self._channel,
            "TTLInOut": self._channel,
            "EdgeCounter": self._channel,
            "SPIMaster": self._channel,
            "CPLD": self._cpld,
            "AD9910": self._ad9910,
            "AD9912": self._ad9912,
            "Zotino": self._zotino,
            "Sampler": self._sampler,
        }
        if driver not in makers:
            remedy = f"If it behaves as one of {', '.join(makers)}, say so in the bench's `acts_as`."
            raise self._code.refuse(f"'{name}' is a {driver}, which the simulator does not know", remedy)
        if name not in self.made:
            self.made[name] = makers[driver](name)
        return self.made[name]

    def _new(self, driver: str, name: str, **numbers: int) -> Instance:
        instance = Instance(f"'{name}' ({driver})", self._module, self._classes[driver], is_driver=True)
        for attribute, number in numbers.items():
            instance.attributes[attribute] = self._code.variable(Type.INT32, int(number))
        return instance

    def _add_wide(self, instance: Instance, **numbers: int) -> Instance:
        instance.attributes |= {name: self._code.variable(Type.INT64, number) for name, number in numbers.items()}
        return instance

    def _dma(self, name: str) -> Instance:
        dma = self._add_wide(self._new("CoreDMA", name), _resume_at=0)
        epoch = dma.attributes["_epoch"] = self._code.variable(Type.INT64)
        self._code.clocks.append(epoch.address)
        return dma

    def _channel(self, name: str) -> Instance:
        layout, driver = self._layout, self._layout.driver(name)
        channel = layout.number(name, "channel")
        instance = self._new(driver, name, channel=channel)
        if driver == "TTLInOut":
            latency = layout.number(name, "gate_latency_mu", _GATE_LATENCY_CYCLES * layout.cycle_ns)
            self._add_wide(instance, gate_latency_mu=latency)
        if driver == "SPIMaster":
            self._time_transfers(instance, layout.number(name, "length", 0), layout.number(name, "div", 0))
        return instance

    def _time_transfers(self, bus: Instance, bits: int, divider: int) -> Instance:
        return self._add_wide(bus, xfer_duration_mu=((bits + 1) * divider + 1) * self._layout.cycle_ns)

    def _bus(self, name: str, argument: str) -> Instance:
        return self.get(self._layout.part(name, argument, "SPIMaster"))

    def _ttls(self, name: str, **arguments: str) -> dict[str, Instance]:
        """Those of the device's TTLs that are wired, by attribute."""
        parts = {key: self._layout.optional_part(name, argument, *_TTLS) for key, argument in arguments.items()}
        return {attribute: self.get(part) for attribute, part in parts.items() if part}

    def _cpld(self, name: str) -> Instance:
        layout, revision = self._layout, self._layout.revision(name)
        sync = layout.setting(name, "sync_device")
        cpld = self._new(
            f"CPLD{revision}",
            name,
            proto_rev=revision,
            att_reg=(layout.number(name, "att", 0) + 2**31) % 2**32 - 2**31,
            sync_div=layout.number(name, "sync_div", 2) if sync else 0,
            _sync_channel=layout.number(sync, "channel") if sync else 0,
            _io_reset_bit=20 if revision == 8 else 43,
            _mask_bit=13 if revision == 8 else 36,
        )
        cpld.title = f"'{name}' (CPLD revision {revision})"
        cpld.attributes |= {"bus": self._bus(name, "spi_device"), **self._ttls(name, io_update="io_update_device")}
        return self._add_wide(cpld, cfg_reg=layout.default_config(name))

    def _dds(self, name: str, **numbers: int) -> Instance:
        layout = self._layout
        select, cpld = layout.number(name, "chip_select"), self.get(layout.part(name, "cpld_device", "CPLD"))
        if not 4 <= select <= 7:
            raise self._code.refuse(f"'{name}' has chip select {select}, which is not that of one DDS", "Use 4 to 7.")
        through_cpld = self._new("UpdateThroughCPLD", name, _pin=select - 4)
        through_cpld.attributes["cpld"] = cpld
        dds = self._new(
            layout.driver(name), name, chip_select=select, _pin=select - 4, pll_en=self._pll_on(name), **numbers
        )
        dds.attributes |= {"cpld": cpld, "bus": cpld.attributes["bus"], **self._ttls(name, sw="sw_device")}
        dds.attributes["io_update"] = cpld.attributes.get("io_update", through_cpld)
        return dds

    def _pll_on(self, name: str) -> bool:
        return bool(self._layout.setting(name, "pll_en", 1))

    def _calibrated(self, name: str, argument: str, default: int) -> int:
        """A string names a place in the card's EEPROM, which is taken to be blank."""
        stored = isinstance(self._layout.setting(name, argument), str)
        return default if stored else self._layout.number(name, argument, default)

    def _ad9910(self, name: str) -> Instance:
        number = self._layout.number
        pll = (
            number(name, "pll_vco", 5) << 24 | number(name, "pll_cp", 7) << 19 | self._layout.dds_clock(name).pll_n << 1
        )
        dds = self._dds(
            name,
            phase_mode=0,
            sysclk_per_mu=round(self._layout.dds_clock_hz(name) / 1e9),
            _pll_word=0x0807C000 | pll | self._pll_on(name) << 8,
            _io_update_delay=self._calibrated(name, "io_update_delay", 0),
            _sync_seed=self._calibrated(name, "sync_delay_seed", -1),
        )
        dds.attributes["sync_data"] = self._new("SyncData", name)
        return dds

    def _ad9912(self, name: str) -> Instance:
        reference_hz = self._layout.setting(self._layout.part(name, "cpld_device", "CPLD"), "refclk", 125e6)
        return self._dds(name, pll_n=self._layout.dds_clock(name).pll_n, _doubles_reference=reference_hz < 11e6)

    def _zotino(self, name: str) -> Instance:
        divider, unwired = self._layout.number(name, "div_write", 4), self._new("Unwired", name)
        dac = self._new("Zotino", name, div_write=divider, div_read=self._layout.number(name, "div_read", 16))
        dac.attributes["bus"] = self._time_transfers(self._bus(name, "spi_device"), 24, divider)
        dac.attributes |= {"ldac": unwired, "clr": unwired} | self._ttls(name, ldac="ldac_device", clr="clr_device")
        return dac

    def _sampler(self, name: str) -> Instance:
        divider = self._layout.number(name, "div", 8)
        adc = self._new("Sampler", name, div=divider, gains=self._layout.number(name, "gains", 0))
        adc.attributes["bus_adc"] = self._time_transfers(self._bus(name, "spi_adc_device"), 32, divider)
        adc.attributes["bus_pgia"] = self._time_transfers(self._bus(name, "spi_pgia_device"), 16, divider)
        adc.attributes["cnv"] = self.get(self._layout.part(name, "cnv_device", *_TTLS))
        return adc
