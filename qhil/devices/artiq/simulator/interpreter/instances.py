"""Makes a driver for each device that a kernel asks for, from its card's source or from `coredevice.kernel`."""

import ast
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from qhil.devices.artiq.simulator.card import Bus, Driver
from qhil.devices.artiq.simulator.dispatch import CARD_OF_CLASS
from qhil.devices.artiq.simulator.interpreter.code import Builder, Type
from qhil.devices.artiq.simulator.interpreter.constants import Constant, Folder, Number
from qhil.devices.artiq.simulator.interpreter.scope import Instance, Module
from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.targets.artiq.costs import CpuCosts

_CORE_CLASSES = ("Core", "CoreDMA", "SPIMaster")
_EVENTS_OF_A_DDS_SET = 8

_parse = cache(ast.parse)


@cache
def _core_source() -> str:
    return files(__package__).joinpath("coredevice.kernel").read_text(encoding="utf-8")


class _Library:
    """This holds the constants and the classes of one source of drivers."""

    def __init__(self, code: Builder, source: str, given: Mapping[str, Constant]) -> None:
        self.module = Module(code, given)
        self.classes: dict[str, dict[str, ast.FunctionDef]] = {}
        tree = _parse(source)
        assert isinstance(tree, ast.Module)
        for node in tree.body:
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self.module.constants[name] = Folder(code, self.module.constants).fold(value)
                case ast.ClassDef(name=name, bases=bases, body=body):
                    inherited = self.classes[ast.unparse(bases[0])] if bases else {}
                    own = {method.name: method for method in body if isinstance(method, ast.FunctionDef)}
                    self.classes[name] = inherited | own


class Drivers:
    def __init__(self, code: Builder, layout: CrateLayout, costs: CpuCosts) -> None:
        self.made: dict[str, Instance] = {}
        self._code, self._layout = code, layout
        given = {
            "CYCLE": layout.cycle_ns,
            "EVENT_COST": costs.event,
            "WIDE_WORD_COST": costs.wide_word,
            "DDS_EVENT_COST": costs.dds_set // _EVENTS_OF_A_DDS_SET,
            "DMA_PLAYBACK_COST": costs.dma_playback,
        }
        self._core = _Library(code, _core_source(), {name: Number(value, Type.INT64) for name, value in given.items()})
        self._libraries: dict[str, _Library] = {}

    def get(self, name: str) -> Instance:
        name, driver = self._layout.resolve(name), self._layout.driver(name)
        if driver not in _CORE_CLASSES and driver not in CARD_OF_CLASS:
            known = ", ".join([*_CORE_CLASSES, *CARD_OF_CLASS])
            remedy = f"If it behaves as one of {known}, say so in the bench's `acts_as`."
            raise self._code.refuse(f"'{name}' is a {driver}, which the simulator does not know", remedy)
        if name not in self.made:
            self.made[name] = self._of_core(name, driver) if driver in _CORE_CLASSES else self._of_card(name, driver)
        return self.made[name]

    def _of_card(self, name: str, driver: str) -> Instance:
        card = CARD_OF_CLASS[driver]
        if card.driver_source not in self._libraries:
            self._libraries[card.driver_source] = _Library(self._code, card.driver_source, self._core.module.constants)
        return self._new(name, card.driver(self._layout, name), self._libraries[card.driver_source])

    def _of_core(self, name: str, driver: str) -> Instance:
        if driver == "SPIMaster":
            number = self._layout.number
            bus = self._new(name, Driver(driver, {"channel": number(name, "channel")}), self._core)
            return self._time_transfers(bus, number(name, "length", 0), number(name, "div", 0))
        if driver == "Core":
            return self._new(name, Driver(driver), self._core)
        dma = self._new(name, Driver(driver, int64={"_resume_at": 0}), self._core)
        epoch = dma.attributes["_epoch"] = self._code.variable(Type.INT64)
        self._code.clocks.append(epoch.address)
        return dma

    def _new(self, name: str, driver: Driver, library: _Library) -> Instance:
        title = f"'{name}' ({driver.title or driver.kind})"
        instance = Instance(title, library.module, library.classes[driver.kind], is_driver=True)
        for width, numbers in ((Type.INT32, driver.int32), (Type.INT64, driver.int64)):
            instance.attributes |= {key: self._code.variable(width, int(number)) for key, number in numbers.items()}
        for attribute, part in driver.parts.items():
            if isinstance(part, Bus):
                instance.attributes[attribute] = self._time_transfers(self.get(part.device), part.bits, part.divider)
            else:
                instance.attributes[attribute] = (
                    self.get(part) if isinstance(part, str) else self._new(name, part, library)
                )
        return instance

    def _time_transfers(self, bus: Instance, bits: int, divider: int) -> Instance:
        duration_mu = ((bits + 1) * divider + 1) * self._layout.cycle_ns
        bus.attributes["xfer_duration_mu"] = self._code.variable(Type.INT64, duration_mu)
        return bus
