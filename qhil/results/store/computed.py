"""The variables in which a complete run's file holds the values under `compute`. Its ending lists them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from qhil.model.analysis import ComputedSpec
from qhil.results.analysis.estimates import Estimate
from qhil.results.store.findings import Parameter
from qhil.results.store.layout import Variable
from qhil.results.store.reader import ResultFile


def variables_of(name: str, spec: ComputedSpec, found: Estimate) -> Iterator[tuple[Variable, Any]]:
    dims, dimension = tuple(filter(None, spec.slots)), spec.formula.dimension
    units = {"units": dimension.si_unit}
    for variable, values in (
        (Variable(name, dims, attributes={**units, "kind": "computed", "formula": spec.formula.text}), found.value),
        (Variable(f"{name}_stderr", dims, attributes=units), found.stderr),
    ):
        yield variable, np.asarray(np.reshape(values, variable.shape) * dimension.si_scale)


def computed_variables(file: ResultFile) -> dict[str, Variable]:
    return {
        each["path"]: Variable(**each | {"dims": tuple(map(tuple, each["dims"]))})
        for each in file.outcome.get("computed", ())
    }


def computed_values(file: ResultFile) -> dict[str, Parameter]:
    return {
        name: Parameter(file.array(name)[()], file.array(f"{name}_stderr")[()], each.attributes["units"])
        for name, each in computed_variables(file).items()
        if "kind" in each.attributes
    }
