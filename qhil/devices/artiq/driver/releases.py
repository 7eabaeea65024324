"""Holds the lab's ARTIQ to what a kernel was compiled for, and explains where its releases differ."""

from collections.abc import Mapping
from typing import Any

from qhil.model.wiring import CoreDevice
from qhil.support.errors import InstrumentError
from qhil.targets.artiq.clocks import TUNING_BITS, DdsClock

SUPPORTED = (8, 9)
_NAMES_SHOWN = 3


def require_supported(core: CoreDevice, version: str) -> None:
    if version.partition(".")[0] not in map(str, SUPPORTED):
        cause = f"{core.name} has ARTIQ {version}, and qhil writes kernels for ARTIQ 8 and 9, so nothing was played"
        key = "`master` in the bench to a master" if core.master else "`bin` in the bench to the commands"
        remedy = f"Set {key} of ARTIQ 8 or 9, whose firmware the core device must have."
        raise InstrumentError(cause, remedy, core.location)


def require_clock(core: CoreDevice, name: str, compiled: DdsClock, found_hz: float) -> None:
    if abs(found_hz / compiled.hz - 1) < 1e-12:
        return
    cause = (
        f"ARTIQ runs '{name}' at {found_hz / 1e6:.9g} MHz, and the kernel was compiled for "
        f"{float(compiled.hz) / 1e6:.9g} MHz, so nothing was played"
    )
    remedy = "Its driver does not work out the clock as ARTIQ's own does. Use ARTIQ's, or correct `refclk`."
    if compiled.is_ambiguous:
        remedy = _add_pll_n(core, name, compiled.pll_n_for(found_hz))
    raise InstrumentError(cause, remedy, core.location)


def refused_dds(core: CoreDevice, version: str, name: str, clock: DdsClock, text: str) -> InstrumentError:
    """`text` is what ARTIQ said as it built the driver."""
    cause, remedy = f"ARTIQ {version} refuses '{name}': {text}", "Correct its entry in the device database."
    if "'pll_n'" in text:
        cause = f"ARTIQ {version} refuses the `pll_n` of '{name}', as it works that out itself, for a 1 GHz clock"
        remedy = (
            f"Remove `pll_n` from every AD9910 and AD9912 in the device database{_then(core)}. "
            "Initialise again any card whose clock changes."
        )
    elif "AssertionError" in text and clock.needs_artiq_9:
        cause = f"'{name}' has no `pll_n`, and the default of ARTIQ {version} does not suit its reference clock"
        remedy = _add_pll_n(core, name, clock.pll_n)
    return InstrumentError(cause, remedy, core.location)


def _add_pll_n(core: CoreDevice, name: str, pll_n: int) -> str:
    return f"Give '{name}', and every DDS like it, the argument `pll_n` of {pll_n} in the device database{_then(core)}."


def _then(core: CoreDevice) -> str:
    """`qhil resume` would use the database that the result file keeps."""
    return f"{', run `artiq_client scan-devices`' if core.master else ''}, and begin a new run"


def dds_names(device_db: Mapping[str, Any]) -> list[str]:
    return [name for name, entry in device_db.items() if isinstance(entry, dict) and entry.get("class") in TUNING_BITS]


def remedy_for_keys(device_db: Mapping[str, Any]) -> str:
    """The remedy is empty if the released ARTIQ 9 takes every key."""
    if keys := [key for key in device_db if not key.isidentifier()]:
        return f"ARTIQ 9 takes only letters, digits and _ in a device's name, and no digit first: rename {_some(keys)}."
    return ""


def remedy_for_pll_n(device_db: Mapping[str, Any]) -> str:
    if names := [name for name in dds_names(device_db) if "pll_n" in device_db[name].get("arguments", {})]:
        return f"The released ARTIQ 9 refuses `pll_n`: remove it from {_some(names)}."
    return ""


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + more
