"""Drafts a bench file from a lab's device database: a channel for each device that qhil can drive."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qhil.model.wiring import CoreDevice
from qhil.support.errors import InputError, Location
from qhil.targets.artiq.card import Device
from qhil.targets.artiq.device_db import read_device_db
from qhil.targets.artiq.devices import DRIVER_MODULES, ONLY_SIMULATED, PORT_CLASSES, cpu_costs, find_device
from qhil.targets.artiq.entries import resolve_alias

_INSTRUMENT = "kasli"
_PLAIN = re.compile(r"[A-Za-z_][\w./-]*", re.ASCII)
_NOT_TEXT = {"null", "true", "false"}
_CORE_SERVICES = ("Core", "CoreDMA", "CoreCache")


@dataclass(frozen=True)
class BenchDraft:
    text: str
    left_out: list[str]
    """Between them, these lines name every device that no channel uses."""


def draft_bench(device_db: Path, named_as: str) -> BenchDraft:
    """Draft a bench that loads as it is. `named_as` is the path by which that bench will find the database."""
    devices, where = read_device_db(device_db), Location(str(device_db))
    cpu_costs(CoreDevice(_INSTRUMENT, where, device_db), devices)
    channels, left_out = _channels(devices, where)
    if not channels:
        remedy = f"qhil needs a device of one of these classes: {', '.join(PORT_CLASSES)}."
        raise InputError("this device database has nothing that a channel could use", remedy, where)
    lines = [
        "# Drafted from the device database. Name each channel after what it does, and delete those not in use.",
        "# A run drives the channels that it names, and each that you give an `offset`. It leaves a named one off,",
        "# unless it is `idle: enabled`. Say `inverted: true` of a line that is active low.",
        "qhil: 1",
        "",
        "instruments:",
        f"  {_INSTRUMENT}:",
        "    type: artiq",
        f"    device_db: {_scalar(named_as)}",
        "    # initialise: true  # start each run by initialising the cards that it uses",
        *_unknown_drivers(devices),
        "",
        "# A DDS may have a `frequency`, an `amplitude` and an `attenuation`; a counter a `max_rate`; any a `latency`.",
        "channels:",
        *channels,
    ]
    lines += ["", "# Left out:", *(f"#   {line}" for line in left_out)] if left_out else []
    return BenchDraft("\n".join(lines) + "\n", left_out)


def _channels(devices: Mapping[str, Any], where: Location) -> tuple[list[str], list[str]]:
    aliases = _aliases(devices)
    parts = {part for name in devices for part in _parts_of(devices, name)}
    used, refused = [], set()
    names: set[str] = set()
    channels, skipped = [], []
    for name, entry in devices.items():
        if not isinstance(entry, dict) or str(entry.get("class")) not in PORT_CLASSES or name in parts:
            continue
        called, pins = aliases.get(name, name), PORT_CLASSES[entry["class"]].pins
        ports = [f"{called}.{pin}" for pin in range(pins)] if pins else [called]
        try:
            found = [find_device(devices, port, where) for port in ports]
        except InputError as error:
            skipped.append(_comment(f"{name} ({entry['class']}): {error.cause}"))
            refused.add(name)
            continue
        used.append(name)
        for port, device in zip(ports, found, strict=True):
            wiring = f"{'input' if device.has_input else 'output'}: {_scalar(f'{_INSTRUMENT}.{port}')}"
            channels.append(f"  {_scalar(_new_name(port, names))}: {{{wiring}}}  # {_describe(entry, device, port)}")
    for name in used:  # The list grows with each part found.
        used.extend(part for part in _parts_of(devices, name) if part not in used)
    return channels, skipped + _others(devices, {*used, *refused})


def _others(devices: Mapping[str, Any], known: set[str]) -> list[str]:
    """Return a line for each class of device that is not `known`."""
    groups: dict[str, list[str]] = {}
    for name, entry in devices.items():
        if isinstance(entry, dict) and name not in known and entry.get("class") not in _CORE_SERVICES:
            kind = str(entry.get("class", entry.get("type")))
            reason = "part of another device that is left out" if kind in DRIVER_MODULES else "qhil cannot drive it"
            reason = "only your own kernels can use it, under `qhil core`" if kind in ONLY_SIMULATED else reason
            groups.setdefault(f"({kind}): {reason}", []).append(name)
    return [_comment(f"{', '.join(names)} {why}") for why, names in groups.items()]


def _aliases(devices: Mapping[str, Any]) -> dict[str, str]:
    """Return each device's last alias, which says best what the lab uses it for."""
    aliases = {}
    for name, entry in devices.items():
        try:
            if isinstance(entry, str):
                aliases[resolve_alias(devices, name)] = name
        except InputError:
            continue  # An alias that leads nowhere matters only to whoever uses it.
    return aliases


def _parts_of(devices: Mapping[str, Any], name: str) -> Iterator[str]:
    """Give the devices that this one is built from, such as a DDS's switch."""
    arguments = devices[name].get("arguments") if isinstance(devices[name], dict) else None
    for key, value in arguments.items() if isinstance(arguments, dict) else ():
        for part in value if isinstance(value, list) else [value]:
            if key.endswith(("_device", "_devices")) and isinstance(part, str):
                with suppress(InputError):  # The device that needs it is left out, with this reason.
                    yield resolve_alias(devices, part)


def _new_name(port: str, taken: set[str]) -> str:
    name = base = re.sub(r"\W", "_", port, flags=re.ASCII) or "channel"
    for number in range(2, len(taken) + 2):
        if name not in taken:
            break
        name = f"{base}_{number}"
    taken.add(name)
    return name


def _describe(entry: Mapping[str, Any], device: Device, port: str) -> str:
    what = str(entry["class"]) + ("" if port.startswith(device.name) else f" {_comment(device.name)}")
    return f"{what}; {device.remark}" if device.remark else what


def _unknown_drivers(devices: Mapping[str, Any]) -> Iterator[str]:
    """Give a hint for each class from outside ARTIQ."""
    local = [entry for entry in devices.values() if isinstance(entry, dict) and entry.get("type") == "local"]
    foreign = sorted({str(e.get("class")) for e in local if not str(e.get("module")).startswith("artiq.")})
    if foreign:
        yield "    # acts_as:  # qhil does not know these drivers. To use one, say which of ARTIQ's it behaves as."
    for name in foreign:
        guess = max((known for known in DRIVER_MODULES if known in name), key=len, default="CLASS")
        yield f"    #   {_scalar(name)}: {guess}"


def _scalar(text: str) -> str:
    return text if _PLAIN.fullmatch(text) and text.lower() not in _NOT_TEXT else json.dumps(text)


def _comment(text: str) -> str:
    return json.dumps(text)[1:-1]
