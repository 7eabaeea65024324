"""From an experiment's `between_batches` to the scans that keep its run going."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from qhil.model.analysis import Formula
from qhil.model.quantities.scope import Scope
from qhil.model.resolve.axes import wait_s
from qhil.model.resolve.expand.substitution import names_in_text
from qhil.model.scan import ResultSpec, Scan, Upkeep, played_entry
from qhil.model.spec.experiment import Experiment
from qhil.model.spec.schema import Model
from qhil.model.wiring import Wiring
from qhil.support.errors import InputError

_MOST_TRIES = 1_000
_FOR_THE_WHOLE_RUN = ("sweep", "shots", "period", "fit", "compute", "expect", "calibrate")


def with_upkeep(
    scan: Scan, written: Experiment, conditions: Sequence[Sequence[Formula]], scope: Scope, load: Callable[[str], Scan]
) -> Scan:
    """`conditions` has each entry's `when`, once for each target. `load` reads an experiment on the same bench."""
    entries = []
    for each, when in zip(written.between_batches, conditions, strict=True):
        location = each.location
        if (each.every is None) == (each.when is None):
            raise InputError("this needs either `every` or `when`", "Give one. For both, list it twice.", location)
        if when and not all(formula.names for formula in when):
            raise InputError(f"`when: {each.when}` uses no result", "Test something that is measured.", location)
        every_s = None if each.every is None else wait_s("every", each.every, location, scope)
        if every_s == 0 or (tries := scope.count("tries", each.tries, location, 1)) > _MOST_TRIES:
            raise InputError(f"`every` must be above 0, and `tries` at most {_MOST_TRIES:,}", "Correct it.", location)
        own = load(each.run)
        own = replace(own, wiring=with_loaded_instruments(own.wiring, scan.wiring))
        entries.append(Upkeep(own, location, every_s, tuple(when), tries))
    scan = replace(scan, upkeep=tuple(entries))
    _refuse_returning_biases(scan)
    _refuse_whole_run_uses(written, scan.followed_entries, scope.definitions)
    records = [
        ResultSpec(played_entry(entry), entry, "record", (), scan.location, scope.lookup(entry).dimension)
        for entry in scan.followed_entries
    ]
    for record in records:
        scope.claim(record.name, "a variable of the result file", record.location)
    return replace(scan, readings={**scan.readings, **{record.name: record for record in records}})


def with_loaded_instruments(wiring: Wiring, earlier: Wiring) -> Wiring:
    """All of a run's scans see one execution of a device database."""
    loaded = {name: each for name, each in earlier.instruments.items() if each.input_files}
    return replace(wiring, instruments={**wiring.instruments, **loaded})


def _refuse_returning_biases(scan: Scan) -> None:
    for channel in scan.channels.values():
        if channel.offset_is_sequential:
            cause = f"'{channel.name}' must not go back along its axis, but would be idle for `between_batches`"
            remedy = "Leave out its `order` and `settle`, or `between_batches`. A host channel does stay at its value."
            raise InputError(cause, remedy, scan.upkeep[0].location)


def _refuse_whole_run_uses(written: Experiment, entries: Collection[str], definitions: Mapping[str, str]) -> None:
    for key in _FOR_THE_WHOLE_RUN if entries else ():
        value = getattr(written, key)
        for text in _texts([*value, *value.values()] if key == "expect" else value):
            waiting = list(seen := names_in_text(text))
            while waiting:
                if (name := waiting.pop()) in entries:
                    cause = (
                        f"`{key}` holds for the whole run, so it cannot use '{name}', which `between_batches` changes"
                    )
                    remedy = f"Sweep a difference, and add '{name}' to it in the steps."
                    raise InputError(cause, remedy, written.where(text))
                waiting += (new := names_in_text(definitions.get(name, "")) - seen)
                seen |= new


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Model | dict):
        yield from _texts(list((vars(value) if isinstance(value, Model) else value).values()))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _texts(each)
