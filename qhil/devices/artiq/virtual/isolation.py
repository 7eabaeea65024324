"""A copy of a device database through which ARTIQ can reach the virtual core device, and nothing else."""

from collections.abc import Mapping
from typing import Any

from qhil.targets.artiq.devices import DRIVER_MODULES
from qhil.targets.artiq.entries import resolve_alias

_PLACEHOLDER = {"type": "dummy"}
"""An experiment may ask for such a device, and fails if it uses it."""

_FROM_EEPROM = ("sync_delay_seed", "io_update_delay")
"""An AD9910 reads these over I2C where they are text. A simulated one needs no tuning, so it gets the defaults."""


def isolated(device_db: Mapping[str, Any], address: str) -> dict[str, Any]:
    core = resolve_alias(device_db, "core")
    copy = {name: _isolated_entry(entry) for name, entry in device_db.items()}
    arguments = device_db[core].get("arguments", {})
    kept = {key: arguments[key] for key in ("ref_period", "ref_multiplier", "target") if key in arguments}
    return copy | {core: _local("artiq.coredevice.core", "Core", kept | {"host": address})}


def _local(module: str, driver: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "local", "module": module, "class": driver, "arguments": arguments}


def _isolated_entry(entry: Any) -> Any:
    """A driver from outside ARTIQ might connect anywhere. It is kept only if it is, or acts as, a known card's."""
    if isinstance(entry, str):
        return entry
    if not isinstance(entry, dict) or entry.get("type") != "local":
        return _PLACEHOLDER
    module, arguments = str(entry.get("module")), entry.get("arguments", {})
    is_known = entry.get("class") in DRIVER_MODULES
    if "host" in arguments or not (module.startswith("artiq.coredevice.") or is_known):
        return _PLACEHOLDER
    arguments = {key: value for key, value in arguments.items() if not (key in _FROM_EEPROM and isinstance(value, str))}
    return _local(module, str(entry.get("actual_class", entry.get("class"))), arguments)
