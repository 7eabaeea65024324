"""Writes a stored run's data into a new result file, which gets fits and verdicts of its own."""

from __future__ import annotations

import secrets
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from qhil.model.scan import Scan
from qhil.results.ending import add_ending
from qhil.results.store import documents, journal, netcdf
from qhil.results.store.allocation import way_to
from qhil.results.store.guarded_file import GuardedFile
from qhil.results.store.layout import JOURNAL, Variable
from qhil.results.store.reader import Provenance, ResultFile, reading
from qhil.results.store.stored_plan import plan_documents, read_plan
from qhil.results.store.upkeep import document_name, upkeep_runs
from qhil.support.writing import name_without_replacing, writing_to


def write_analysed(
    source: Path, path: Path, scan: Scan, provenance: Provenance, batches: int, notes: Sequence[str]
) -> None:
    """The new file has the first `batches` of the source, and of each axis as many points as `scan` has."""
    sizes = {axis.name: axis.size for axis in scan.axes} | {"_batch": batches}
    with reading(source) as file:
        variables = [
            replace(each, dims=tuple((dim, sizes.get(dim, size)) for dim, size in each.dims))
            for each in file.variables.values()
        ]
        arrays = [_leading(source, file, each) for each in variables]
        texts = _documents(file, batches)
        folder = source.resolve().parent / file.run.get("folder", ".")
        for number, run in enumerate(upkeep_runs(file)):
            moved = way_to(source.resolve().parent / run.result, path.parent.resolve())
            texts[document_name(number)] = asdict(replace(run, result=moved))
    texts["inputs"] = dict(scan.inputs)
    with writing_to(path, "Free some space, or name another place with -o.", when_full=None):
        path.parent.mkdir(parents=True, exist_ok=True)
        texts["run"] |= {
            **vars(provenance),
            "id": secrets.token_hex(16),
            "folder": way_to(folder, path.parent.resolve()),
            "variables": [asdict(each) for each in variables],
        }
        with tempfile.TemporaryDirectory(prefix=".qhil-", dir=path.parent) as scratch:
            unfinished = Path(scratch, path.name).resolve()
            _write(unfinished, zip(variables, arrays, strict=True), texts, provenance)
            with ExitStack() as stack:
                add_ending(GuardedFile(unfinished, stack), scan, "complete", notes, {})
            name_without_replacing(unfinished, path)


def _leading(source: Path, file: ResultFile, variable: Variable) -> Any:
    """Single shots may not fit in memory, so they are mapped."""
    place = file.place(variable.path) if "shot" in dict(variable.dims) else None
    whole = np.memmap(source, place.dtype, "r", place.offset, place.shape) if place else file.array(variable.path)
    leading: Any = (*map(slice, variable.shape), ...)
    return whole[leading]


def _documents(file: ResultFile, batches: int) -> dict[str, Any]:
    names = ("run", "device_dbs", "batches", "programs", "plan")
    texts = {name: file.document(name) for name in names if file.has_document(name)}
    if batches < len(texts["batches"]):
        plan = read_plan(file)
        plan = replace(plan, batches=plan.batches[:batches])
        texts |= plan_documents(plan)
        texts["run"]["duration_ns"] = plan.duration_ns
    return texts


def _write(
    path: Path, arrays: Iterable[tuple[Variable, Any]], texts: Mapping[str, Any], provenance: Provenance
) -> None:
    with netcdf.new_file(path) as draft:
        draft.set(documents.first_attributes(provenance, texts["run"]["started"]))
        for variable, values in arrays:
            draft.add(variable, values)
        draft.add(Variable(JOURNAL, (("_journal", journal.capacity(())),), "<u1"))
        for name, document in texts.items():
            draft.add(*documents.as_variable(name, document))
