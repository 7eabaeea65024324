"""The variables in which a complete run's file holds the values under `compute`. Its ending lists them."""

from qhil.results.store.findings import Parameter
from qhil.results.store.layout import Variable
from qhil.results.store.reader import ResultFile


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
