"""A copy of a device database through which ARTIQ can reach the virtual core device, and nothing else."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qhil.devices.artiq.driver.links import write_device_db
from qhil.model.wiring import ITSELF, CoreDevice
from qhil.model.yaml_text import location_of
from qhil.support.errors import InputError, suggest
from qhil.targets.artiq.devices import DRIVER_MODULES
from qhil.targets.artiq.entries import resolve_alias

_STAND_INS = "qhil_stand_ins"
_PLACEHOLDER = {"type": "dummy"}
"""An experiment may ask for such a device, and fails if it uses it."""

_COMMON_WORDS = ("Channel", "Grabber")
"""A lab's class of such a name may well be something else than ARTIQ's."""

_FROM_EEPROM = ("sync_delay_seed", "sync_delay_seeds", "io_update_delay")
"""As text, these name an EEPROM and a place in it. Without that EEPROM in the copy, a DDS gets the defaults."""


def isolated(device_db: Mapping[str, Any], address: str) -> dict[str, Any]:
    core = resolve_alias(device_db, "core")
    copy = {name: _isolated_entry(entry, device_db) for name, entry in device_db.items()}
    arguments = device_db[core].get("arguments", {})
    kept = {key: arguments[key] for key in ("ref_period", "ref_multiplier", "target") if key in arguments}
    return copy | {core: _local("artiq.coredevice.core", "Core", kept | {"host": address})}


def write_with_stand_ins(folder: Path, device_db: Mapping[str, Any], address: str, core: CoreDevice) -> Path:
    """Write the isolated database, with the bench's stand-ins, and beside it the module that has them."""
    copy = isolated(device_db, address)
    for name in [name for name, entry in copy.items() if entry is _PLACEHOLDER]:
        if not isinstance(device_db[name], dict) or device_db[name].get("type") != "dummy":
            copy[name] = _local(_STAND_INS, "Answers", {"name": name, "answers": {}})
    for given, stand_in in core.stand_ins.items():
        location = location_of(given, core.location)
        if given not in device_db:
            raise InputError(f"the device database has no '{given}' to stand in for", suggest(given, copy), location)
        name = resolve_alias(device_db, given, location)
        if name == resolve_alias(device_db, "core"):
            raise InputError(f"'{given}' is the core device, which qhil itself stands in for", "Remove it.", location)
        if stand_in == ITSELF:
            if device_db[name].get("type") != "local" or "host" in device_db[name].get("arguments", {}):
                cause = f"'{given}' would connect to an address, so it cannot stand in for itself"
                raise InputError(cause, "Give its methods' answers, or a class as `module:Class`.", location)
            entry = device_db[name]
            copy[name] = _local(
                entry.get("module"), entry.get("actual_class", entry.get("class")), entry.get("arguments", {})
            )
        elif isinstance(stand_in, str):
            copy[name] = _local(_STAND_INS, "of_the_lab", {"name": stand_in, "folder": str(core.folder.absolute())})
        else:
            copy[name] = _local(_STAND_INS, "Answers", {"name": name, "answers": stand_in})
    shutil.copy(Path(__file__).with_name("stand_ins.py"), folder / f"{_STAND_INS}.py")
    path = write_device_db(folder, copy)
    with path.open("a", encoding="utf-8") as file:
        file.write("\n" + Path(__file__).with_name("on_loading.py").read_text(encoding="utf-8"))
        file.write(f"\n\nprepare_artiq({[str(folder), str(core.device_db.parent.absolute())]!r})\n")
    return path


def _local(module: str, driver: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "local", "module": module, "class": driver, "arguments": arguments}


def _isolated_entry(entry: Any, device_db: Mapping[str, Any]) -> Any:
    """A driver from outside ARTIQ might connect anywhere. It is kept only if it is, or acts as, a known card's."""
    if isinstance(entry, str):
        return entry
    if not isinstance(entry, dict) or entry.get("type") != "local":
        return _PLACEHOLDER
    module, arguments = str(entry.get("module")), entry.get("arguments", {})
    is_known = entry.get("class") in DRIVER_MODULES and ("actual_class" in entry or entry["class"] not in _COMMON_WORDS)
    if "host" in arguments or not (module.startswith("artiq.coredevice.") or is_known):
        return _PLACEHOLDER
    arguments = {key: value for key, value in arguments.items() if not _lacks_eeprom(key, value, device_db)}
    return _local(module, str(entry.get("actual_class", entry.get("class"))), arguments)


def _lacks_eeprom(key: str, value: Any, device_db: Mapping[str, Any]) -> bool:
    if key not in _FROM_EEPROM or not isinstance(value, str):
        return False
    eeprom = device_db.get(value.partition(":")[0])
    return not (isinstance(eeprom, dict) and eeprom.get("class") == "KasliEEPROM")
