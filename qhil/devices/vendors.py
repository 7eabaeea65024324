"""Finds the backends and the simulator of each kind of instrument."""

from importlib import import_module
from typing import cast

from qhil.devices.protocol import Vendor
from qhil.model.wiring import Instrument


def vendor_of(instrument: Instrument) -> Vendor:
    return cast(Vendor, import_module(f"qhil.devices.{instrument.kind}.backends"))
