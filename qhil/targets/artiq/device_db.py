"""Reads an ARTIQ device database as labs keep it: Python that leaves a `device_db` dict, or the same as JSON.

Nothing here builds a device, so no controller is started or contacted, and a driver that qhil does not know matters
only when a channel uses it.
"""

import json
import marshal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from qhil.model.wiring import CoreDevice
from qhil.support.errors import InputError, Location, suggest
from qhil.targets.artiq.devices import DRIVER_MODULES
from qhil.targets.artiq.entries import resolve_alias

TIME_LIMIT_S = 20


def load_device_db(core: CoreDevice) -> dict[str, Any]:
    """Return the database as JSON data, with `acts_as` applied. An entry keeps its own class as `actual_class`."""
    if core.stored_db is not None:
        return dict(core.stored_db)
    if not core.loaded_db:
        core.loaded_db.update(_with_stand_ins(core))
    return dict(core.loaded_db)


def _with_stand_ins(core: CoreDevice) -> dict[str, Any]:
    devices = read_device_db(core.device_db, core.location)
    for name, known in core.acts_as.items():
        if known not in DRIVER_MODULES:
            cause = f"'{name}' cannot act as '{known}', which is not a driver that qhil knows"
            raise InputError(cause, suggest(known, DRIVER_MODULES), core.location)
    # A device's own name is more specific than its class's, so it is applied last.
    for name in sorted(core.acts_as, key=lambda name: name in devices):
        for entry in _entries_called(name, devices, core.location):
            entry.setdefault("actual_class", entry.get("class"))
            entry["class"] = core.acts_as[name]
    return devices


def read_device_db(path: Path, named_at: Location | None = None) -> dict[str, Any]:
    """Return the database as JSON data. A `.py` file is executed, in a child process with a time limit."""
    if not path.is_file():
        raise InputError(f"there is no device database at {path}", "Give the path of a .py or .json file.", named_at)
    devices = _read_json(path) if path.suffix.lower() == ".json" else _execute(path)
    if not isinstance(devices, dict):
        raise InputError("this is not a mapping of devices", "Make `device_db` a dict.", Location(str(path)))
    return devices


def _entries_called(name: str, devices: dict[str, Any], location: Location) -> list[dict[str, Any]]:
    if name in devices:
        return [devices[resolve_alias(devices, name, location)]]
    by_class: dict[str, list[dict[str, Any]]] = {}
    for entry in devices.values():
        if isinstance(entry, dict) and "class" in entry:
            by_class.setdefault(str(entry.get("actual_class", entry["class"])), []).append(entry)
    if name not in by_class:
        cause = f"`acts_as` names '{name}', which is neither a device nor a class in the device database"
        raise InputError(cause, suggest(name, [*devices, *by_class]), location)
    return by_class[name]


def _read_json(path: Path) -> Any:
    try:
        data = json.loads(path.read_text(encoding="utf-8-sig"))
    except json.JSONDecodeError as error:
        where = Location(str(path), error.lineno, error.colno)
        raise InputError(f"this is not JSON: {error.msg}", "Correct the file.", where) from None
    except (OSError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"cannot read this file: {error}", "Save it as JSON in UTF-8.", Location(str(path))) from None
    return data["device_db"] if isinstance(data, dict) and set(data) == {"device_db"} else data


def _execute(path: Path) -> Any:
    with tempfile.TemporaryDirectory(prefix="qhil-") as folder:
        answer = Path(folder, "answer")
        script = Path(__file__).with_name("device_db_child.py")
        command = [sys.executable, "-B", "-P", str(script), str(path.absolute()), str(answer)]
        if (status := _run(command, path.parent)) is None:
            cause = f"the device database was still running after {TIME_LIMIT_S} s"
            raise InputError(cause, "Remove what it waits for, or save it as JSON.", Location(str(path)))
        if not answer.exists():
            cause = f"the device database ended its process with status {status}"
            raise InputError(cause, "It should only define `device_db`.", Location(str(path)))
        outcome = marshal.loads(answer.read_bytes())
    if "error" in outcome:
        remedy = "Correct it. If it needs packages that only ARTIQ's Python has, save `device_db` as JSON there."
        where = Location(outcome["file"], outcome["line"])
        raise InputError(f"the device database failed to load: {outcome['error']}", remedy, where)
    return outcome["device_db"]


def _run(command: list[str], folder: Path) -> int | None:
    """Return the exit status, or None if time ran out. A thread waits, as subprocess's timeout is up to 50 ms late."""
    nowhere = subprocess.DEVNULL
    child = subprocess.Popen(command, cwd=folder, stdin=nowhere, stdout=nowhere, stderr=nowhere)
    with ThreadPoolExecutor(1) as waiter:
        try:
            return waiter.submit(child.wait).result(TIME_LIMIT_S)
        except TimeoutError:
            return None
        finally:
            child.kill()
