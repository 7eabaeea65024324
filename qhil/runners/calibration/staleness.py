"""Tells whether a run still describes the bench, by loading its experiment again with today's files.

That finds whatever the run read, by name, through `use`, through an alias or through the bench, with no list of it.
"""

from __future__ import annotations

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from qhil.devices.physics.building import comparable_keys
from qhil.model.quantities.values import Value
from qhil.model.scan import Scan
from qhil.model.spec.bench import IonGates
from qhil.model.spec.files import Files, display_name
from qhil.model.spec.sequence import Pulse
from qhil.model.yaml_text import location_of
from qhil.runners.calibration.stored_run import Entries, StoredRun, entries_of
from qhil.support.errors import InputError, Location, QhilError

_RUN_AGAIN = "Nothing was written. Run the experiment again."
_MOST_SUSPECTS = 50


def check_unchanged(run: StoredRun, folder: Path, calibration: str, name: str) -> None:
    """`calibration` is today's text of the file `name`, and the run's other files are looked for from `folder`."""
    today = _check_bench(run, folder)
    stored, key = run.scan.inputs[run.scan.calibration_file], run.scan.calibration_file
    if not today and calibration == stored:
        return
    read = _what_was_read(run, {})

    def differs(texts: Mapping[str, str]) -> bool:
        try:
            return difference(read, _what_was_read(run, texts)) is not None
        except QhilError:
            return True

    if today and differs(today):
        cause = "the bench's gates are no longer those that this run played"
        raise InputError(cause, _RUN_AGAIN, Location(display_name(folder / next(iter(today)))))
    if calibration == stored or not differs({**today, key: calibration}):
        return
    old, new = entries_of(stored, name), entries_of(calibration, name)
    suspects = [keys for keys in new | old if (keys in old, old.get(keys)) != (keys in new, new.get(keys))]
    for keys in suspects[:_MOST_SUSPECTS]:
        edited = old | {keys: new[keys]} if keys in new else {each: old[each] for each in old if each != keys}
        if differs({key: _as_text(edited)}):
            was, now = (_shown(entries, keys) for entries in (old, new))
            cause = f"'{'.'.join(keys)}', on which this run depends, was {was} and is now {now}"
            raise InputError(cause, _RUN_AGAIN, location_of(new.get(keys), Location(name)))
    raise InputError("entries on which this run depends have been changed since", _RUN_AGAIN, Location(name))


def _check_bench(run: StoredRun, folder: Path) -> dict[str, str]:
    """Give the bench's files whose text has changed, by their stored names. Changed wiring raises `InputError`."""
    then, inputs = run.bench_with({}), run.scan.inputs
    remedy = f"{_RUN_AGAIN} If this is another bench's result, move it back."
    bench, gates = display_name(then.path), then.written.circuits
    databases = [display_name(path) for each in then.wiring.instruments.values() for path in each.input_files]
    tomls = [gates.qubit_toml, gates.gate_toml] if isinstance(gates, IonGates) else []
    names = [bench, *databases, *(display_name(then.path.parent / Path(each).expanduser()) for each in tomls)]
    # A bench that was built in Python has no file to have changed.
    on_disk = {name: Files().read(folder / name) for name in names if name in inputs and name != "<bench>"}
    today = {name: text for name, text in on_disk.items() if text != inputs[name]}
    for name in today.keys() & databases:
        if _without_comments(today.pop(name)) != _without_comments(inputs[name]):
            cause = "the device database is not the one that this run used"
            raise InputError(cause, remedy, Location(display_name(folder / name)))
    if bench in today:
        where: str | None = "what it needs of the calibration"
        with suppress(QhilError):
            before, after = (
                {
                    "wiring": replace(each.wiring, runners={}),
                    "calibration": each.calibration_file,
                    "simulate": comparable_keys(each.simulated) if run.simulated else None,
                }
                for each in (then, run.bench_with(today))
            )
            where = difference(before, after)
        if where is not None:
            cause = f"this is not the bench that the run used: it differs in {where.removeprefix('wiring.')}"
            raise InputError(cause, remedy, Location(display_name(folder / bench)))
    return today


def _what_was_read(run: StoredRun, texts: Mapping[str, str]) -> tuple[Scan, dict[str, Any]]:
    """Give the scan, and the pulses that take new values: an amplitude holds for one length, played or not."""
    scan, calibration = run.scan_with(texts), run.bench_with(texts).calibration
    updated = {}
    for group in {entry.rpartition(".")[0] for entry in (*scan.analysis.calibrate, *scan.followed_entries)}:
        with suppress(InputError):  # The group is no pulse.
            if "channel" in (given := calibration.fields(Pulse(use=group))):
                updated[group] = given
    return _as_read(scan), updated


def _as_read(scan: Scan) -> Scan:
    """A channel that the run did not name counts only if it holds something meanwhile."""
    channels = {
        name: channel
        for name, channel in scan.wiring.channels.items()
        if name in scan.channels or channel.offset is not None or channel.idle != "disabled"
    }
    wiring = replace(scan.wiring, channels=channels, runners={})
    upkeep = tuple(replace(each, scan=_as_read(each.scan)) for each in scan.upkeep)
    return replace(scan, wiring=wiring, inputs={}, simulated={}, plugins=(), upkeep=upkeep)


def difference(first: Any, second: Any) -> str | None:
    """Give the dotted path to the first part in which two things differ, in anything but where they were written."""
    if isinstance(first, Location):
        return None
    if is_dataclass(first) and type(first) is type(second) and not isinstance(first, Value):
        first, second = (
            {each.name: getattr(one, each.name) for each in fields(one) if each.compare} for one in (first, second)
        )
    elif isinstance(first, tuple) and isinstance(second, tuple):
        first, second = dict(enumerate(first)), dict(enumerate(second))
    if not (isinstance(first, Mapping) and isinstance(second, Mapping)):
        return None if first == second else ""
    for key in {**first, **second}:
        if (inner := difference(first[key], second[key]) if key in first and key in second else "") is not None:
            return f"{key}.{inner}".rstrip(".")
    return None


def _without_comments(text: str) -> str:
    """The database is parsed and never executed. JSON is Python too, as far as its syntax goes."""
    try:
        return ast.dump(ast.parse(text))
    except (SyntaxError, ValueError, RecursionError):
        return text


def _shown(entries: Entries, keys: tuple[str, ...]) -> str:
    value = entries.get(keys)
    return "absent" if keys not in entries else value if isinstance(value, str) else json.dumps(value)[:60]


def _as_text(entries: Entries) -> str:
    tree: dict[str, Any] = {}
    for (*groups, last), value in entries.items():
        table = tree
        for group in groups:
            if not isinstance(table.get(group), dict):
                table[group] = {}
            table = table[group]
        table[last] = value
    return json.dumps(tree, ensure_ascii=False)
