"""Writes a plan as the JSON documents `batches`, `programs` and `plan` of a result file, and reads it back.

The first two have what people look for, under fixed keys. `plan` has every other field of the plan's dataclasses,
whichever those are. The first release did not write it.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cache
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter
from pydantic_core import to_jsonable_python

from qhil.artefacts.artiq import KernelProgram
from qhil.artefacts.plan import Batch, Plan, Program, Timing
from qhil.artefacts.qblox import ClusterProgram
from qhil.results.store.reader import ResultFile

Document = dict[str, Any]

# The fields that `programs` has, and their keys in it.
_PROGRAM_KEYS = {
    "instrument": "instrument",
    "source": "kernel",
    "isa": "isa",
    "cluster_settings": "settings",
    "module_settings": "modules",
}
_SEQUENCER_KEYS = {
    "channel": "channel",
    "slot": "slot",
    "index": "sequencer",
    "sequence": "sequence",
    "settings": "settings",
}


def plan_documents(plan: Plan) -> dict[str, Any]:
    programs: dict[int, tuple[Document, Document]] = {}
    for batch in plan.batches:
        for program in batch.programs.values():
            if id(program) not in programs:
                programs[id(program)] = _split(program)
            programs[id(program)][0].setdefault("batches", []).append(batch.index)
    return {
        "batches": [
            {"points": [[part.start, part.stop] for part in batch.box], "shots": [batch.shots.start, batch.shots.stop]}
            for batch in plan.batches
        ],
        "programs": [shown for shown, _ in programs.values()],
        "plan": {
            "plan": _columns([plan], but=("batches",)),
            "batches": _columns(plan.batches, but=("index", "box", "shots", "programs")),
            "instruments": list(dict.fromkeys(name for batch in plan.batches for name in batch.programs)),
            "programs": [rest for _, rest in programs.values()],
        },
    }


def read_outline(file: ResultFile) -> Plan:
    """Every file has this much: each batch's points and shots, without its timing or its programs."""
    return Plan(
        tuple(
            Batch(index, tuple(range(*ends) for ends in each["points"]), range(*each["shots"]), Timing(0, 0), 0, {})
            for index, each in enumerate(file.document("batches"))
        )
    )


def read_plan(file: ResultFile) -> Plan:
    """It raises pydantic's `ValidationError` if the plan has a field that this qhil does not know."""
    rest, outline = file.document("plan"), read_outline(file).batches
    played: list[dict[str, Program]] = [{} for _ in outline]
    for shown, others in zip(file.document("programs"), rest["programs"], strict=True):
        program = _join(shown, others)
        for index in shown["batches"]:
            played[index][program.instrument] = program
    columns = _read_columns(Batch, rest["batches"])
    batches = tuple(
        Batch(
            index=batch.index,
            box=batch.box,
            shots=batch.shots,
            programs={name: programs[name] for name in rest["instruments"] if name in programs},
            **{name: column[batch.index] for name, column in columns.items()},
        )
        for batch, programs in zip(outline, played, strict=True)
    )
    return Plan(batches, **{name: only for name, (only,) in _read_columns(Plan, rest["plan"]).items()})


def to_json(document: Any) -> str:
    """Pydantic's own encoder fails on a file's name that is not UTF-8."""
    return json.dumps(document, default=to_jsonable_python)


def _split(program: Program) -> tuple[Document, Document]:
    (rest,) = _dump(type(program), [program])
    shown = _take(rest, _PROGRAM_KEYS)
    if "sequencers" in rest:
        shown["sequencers"] = [_take(each, _SEQUENCER_KEYS) for each in rest["sequencers"]]
    return shown, rest


def _join(shown: Document, rest: Document) -> Program:
    whole = _put_back(shown, rest, _PROGRAM_KEYS)
    if "sequencers" in rest:
        pairs = zip(shown["sequencers"], rest["sequencers"], strict=True)
        whole["sequencers"] = [_put_back(*pair, _SEQUENCER_KEYS) for pair in pairs]
    program: Program = _adapter(KernelProgram if "kernel" in shown else ClusterProgram).validate_python([whole])[0]
    return program


def _take(document: Document, keys: Mapping[str, str]) -> Document:
    return {key: document.pop(name) for name, key in keys.items() if name in document}


def _put_back(shown: Document, rest: Document, keys: Mapping[str, str]) -> Document:
    return rest | {name: shown[key] for name, key in keys.items() if key in shown}


def _columns(rows: Sequence[Plan] | Sequence[Batch], but: Sequence[str]) -> Document:
    hints = get_type_hints(type(rows[0]))
    names = [each.name for each in fields(rows[0]) if each.name not in but]
    return {name: _dump(hints[name], [getattr(row, name) for row in rows]) for name in names}


def _read_columns(kind: type, columns: Document) -> Document:
    hints = get_type_hints(kind)
    # Nothing is valid as the type `None`, so a field of a later qhil is refused like any other.
    return {name: _adapter(hints.get(name)).validate_python(column) for name, column in columns.items()}


def _dump(kind: Any, values: list[Any]) -> list[Any]:
    return list(_adapter(kind).dump_python(values, warnings=False))


@cache
def _adapter(kind: Any) -> TypeAdapter[list[Any]]:
    return TypeAdapter(list[kind], config=ConfigDict(extra="forbid"))
