"""Looks up the devices of an ARTIQ crate in its device database, and leaves each to its card."""

from collections.abc import Mapping
from dataclasses import fields, replace
from fractions import Fraction
from typing import Any

from qhil.model.wiring import CoreDevice
from qhil.support.errors import InputError, Location, suggest
from qhil.targets.artiq.card import CardFacts, Device
from qhil.targets.artiq.cards import card_modules
from qhil.targets.artiq.cards.urukul import clock_of
from qhil.targets.artiq.clocks import DdsClock
from qhil.targets.artiq.costs import CPU_COSTS, CpuCosts
from qhil.targets.artiq.entries import Entry

_CARDS: list[CardFacts] = [module.CARD for module in card_modules().values()]

DRIVER_MODULES = {"Core": "core", "CoreDMA": "dma", "SPIMaster": "spi2"} | {
    driver: module for card in _CARDS for driver, module in card.drivers.items()
}
"""These are the classes that qhil knows, each with its module in `artiq.coredevice`."""

PORT_CLASSES = {driver: card for card in _CARDS for driver in card.port_classes}
"""A bench may name the devices of these classes."""

ONLY_SIMULATED = {driver for card in _CARDS for driver in card.only_simulated}


def find_entry(devices: Mapping[str, Any], name: str, location: Location | None = None) -> Entry:
    return Entry(devices, name, location, DRIVER_MODULES)


def find_device(devices: Mapping[str, Any], port: str, location: Location) -> Device:
    """Return the device behind a port such as `pmt`, `urukul0_ch0` or `zotino0.3`."""
    name, dot, number = port.rpartition(".")
    if port in devices or not dot:
        name, number = port, ""
    entry = find_entry(devices, name, location).expect(*PORT_CLASSES)
    card = PORT_CLASSES[entry.kind]
    if card.pins and number not in map(str, range(card.pins)):
        cause = f"'{name}' is a {entry.kind}, whose channels are 0 to {card.pins - 1}"
        raise InputError(cause, f"Name one of them, as in '{name}.0'.", location)
    if number and not card.pins:
        raise InputError(f"'{name}' is a {entry.kind}, which has no channel {number}", f"Write '{name}'.", location)
    assert card.device is not None
    return card.device(entry, int(number or 0))


def dds_clock(devices: Mapping[str, Any], name: str, location: Location | None = None) -> DdsClock:
    return clock_of(find_entry(devices, name, location))


def cpu_costs(core: CoreDevice, devices: Mapping[str, Any]) -> CpuCosts:
    """Return the costs of the database's CPU target, with the bench's own. Refuse a core that is not supported."""
    entry = find_entry(devices, "core", core.location).expect("Core")
    if entry.number("ref_period") != Fraction(1, 10**9) or entry.whole("ref_multiplier", 8) != 8:
        raise InputError(
            f"the core has a `ref_period` of {float(entry.number('ref_period')):g} s and a `ref_multiplier` of "
            f"{entry.whole('ref_multiplier', 8)}, which is not supported",
            "qhil needs a machine unit of 1 ns and a coarse cycle of 8 ns (a 125 MHz RTIO clock).",
            core.location,
        )
    target = str(entry.arguments.get("target", "rv32g"))
    if target not in CPU_COSTS:
        raise InputError(f"the core's `target` '{target}' is not supported", suggest(target, CPU_COSTS), core.location)
    known = [field.name for field in fields(CpuCosts)]
    for name in core.cpu_costs_ns:
        if name not in known:
            raise InputError(f"'{name}' is not one of the `cpu_costs`", suggest(name, known), core.location)
    return replace(CPU_COSTS[target], **core.cpu_costs_ns)
