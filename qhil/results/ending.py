"""Adds to a result file how its run ended, with the fits and verdicts of a complete one."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

import numpy as np

from qhil.model.analysis import ComputedSpec, FitSpec
from qhil.model.quantities.units import NUMBER
from qhil.model.scan import Scan
from qhil.results.analysis.complete_run import analyse, unanalysed
from qhil.results.analysis.estimates import Estimate
from qhil.results.analysis.fits.families import Family
from qhil.results.analysis.fits.family_data import x_of
from qhil.results.store import documents, netcdf
from qhil.results.store.findings import run_status
from qhil.results.store.guarded_file import GuardedFile
from qhil.results.store.layout import Variable
from qhil.results.store.reader import checksum, reading


def add_ending(guarded: GuardedFile, scan: Scan, status: str, notes: Sequence[str], details: Mapping[str, str]) -> None:
    is_complete = status == "complete"
    with reading(guarded) as file:
        number = len(file.endings) + 1
        averaged = [each.path for each in file.variables.values() if "shot" not in dict(each.dims)]
        checksums = {name: checksum(file.array(name)) for name in averaged if is_complete}
        found = analyse(scan, file) if is_complete else unanalysed(scan)
    fits, verdicts = {name: family.fit for name, family in found.families.items()}, found.verdicts
    computed = [
        each
        for name, value in found.computed.items()
        for each in _computed_variables(name, scan.analysis.computed[name], value)
    ]
    ending = {
        "status": status,
        "ended": datetime.now().astimezone().isoformat(timespec="seconds"),
        "notes": [*notes, *found.notes],
        "details": dict(details),
        "fits": {name: fit.to_document() for name, fit in fits.items()},
        "verdicts": [asdict(verdict) for verdict in verdicts],
        "failures": found.failures,
        "failed_targets": sorted(found.failed_targets),
        "calibrate": found.calibrate,
        "computed": [asdict(variable) for variable, _ in computed],
        "checksums": checksums | {variable.path: checksum(values) for variable, values in computed},
    }
    with netcdf.amended_file(guarded) as draft:
        draft.set(
            {
                "status": run_status(status, verdicts, found.failures),
                "fits": json.dumps({name: fit.to_json() for name, fit in fits.items()}),
                "verdicts": json.dumps([verdict.to_json() for verdict in verdicts]),
            }
        )
        draft.add(*documents.as_variable(f"ending_{number}", ending))
        for variable, values in computed:
            draft.add(variable, values)
        for name, family in found.families.items():
            _add_curves(draft, f"qhil/fits/{name}", scan, scan.analysis.fits[name], family)


def _computed_variables(name: str, spec: ComputedSpec, found: Estimate) -> Iterator[tuple[Variable, Any]]:
    dims, dimension = tuple(filter(None, spec.slots)), spec.formula.dimension
    units = {"units": dimension.si_unit}
    for variable, values in (
        (Variable(name, dims, attributes={**units, "kind": "computed", "formula": spec.formula.text}), found.value),
        (Variable(f"{name}_stderr", dims, attributes=units), found.stderr),
    ):
        yield variable, np.asarray(np.reshape(values, variable.shape) * dimension.si_scale)


def _add_curves(draft: netcdf.Draft, group: str, scan: Scan, spec: FitSpec, family: Family) -> None:
    curve, line = family.curves, family.lines
    others, point, fine = curve.dims, ("_point", len(curve.x)), ("_line", len(line.x))
    # The shots of a discriminator are drawn as histograms.
    x, y = (spec.y.dimension, NUMBER) if curve.are_histograms else (spec.x.dimension, spec.y.dimension)
    for name, dims, values, dimension in (
        *([("x2", others[-1:], x_of(scan, spec, second=True), spec.x2.dimension)] if spec.x2 else []),
        ("x", (point,), curve.x, x),
        ("y", (*others, point), curve.y, y),
        ("y_stderr", (*others, point), curve.y_stderr, y),
        ("line_x", (fine,), line.x, x),
        ("line_y", (*others, fine), line.y, y),
    ):
        variable = Variable(f"{group}/{name}", dims, attributes={"units": dimension.si_unit})
        draft.add(variable, values * dimension.si_scale)
