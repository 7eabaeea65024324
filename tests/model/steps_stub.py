"""Writes `qhil/steps.pyi` from the models that read the YAML: `python -m tests.model.steps_stub`."""

from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from qhil.model.spec import experiment, sequence
from qhil.model.spec.bench import Bench
from qhil.model.spec.builders import builders, hints_of
from qhil.model.spec.schema import Expression, Model, Name, Names

STUB = Path(__file__).parents[2] / "qhil" / "steps.pyi"

KEYS_OF_KIND = {
    "_Time": "wait duration period timeout delay rise sigma settle every",
    "_Frequency": "frequency lo",
    "_Angle": "phase by rotation",
    "_Attenuation": "attenuation",
    "_Level": "amplitude offset",
    "_Whole": "shots times points steps timestamps index length seed",
    "_Number": "threshold samples samples_q weights weights_q",
}
"""A key that is not listed here takes a value of any kind."""

HEAD = """\
# `python -m tests.model.steps_stub` writes this file from qhil/model/spec.
# fmt: off
# ruff: noqa
from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qhil import units
from qhil.model.quantities.from_python import Symbol as Symbol
from qhil.model.spec import bench as _bench
from qhil.model.spec import experiment as _experiment
from qhil.model.spec import sequence as _sequence
from qhil.model.spec.sequence import Step as Step
from qhil.units import Quantities, Quantity

_Name: TypeAlias = str | Symbol | Path
_Whole: TypeAlias = int | np.integer[Any] | str | Symbol
_Number: TypeAlias = float | Fraction | np.floating[Any] | _Whole
_Level: TypeAlias = Quantity[units.Voltage] | _Number
_Time: TypeAlias = Quantity[units.Time] | str | Symbol | Literal[0]
_Frequency: TypeAlias = Quantity[units.Frequency] | str | Symbol | Literal[0]
_Angle: TypeAlias = Quantity[units.Angle] | str | Symbol | Literal[0]
_Attenuation: TypeAlias = Quantity[units.Attenuation] | str | Symbol | Literal[0]
_Value: TypeAlias = Quantity[Any] | _Number
_Array: TypeAlias = NDArray[Any] | Quantities[Any] | range

def load(path: str | Path) -> Experiment: ...
"""


def name_in_stub(model):
    return f"_{model.__module__.rpartition('.')[2]}.{model.__name__}"


def hint(annotation, key):
    origin, parts = get_origin(annotation), get_args(annotation)
    value = next((kind for kind, keys in KEYS_OF_KIND.items() if key in keys.split()), "_Value")
    if origin is Annotated:
        if annotation == Names:
            return "_Name | Sequence[_Name]"
        if get_args(Expression)[-1] in parts or get_args(Name)[-1] in parts:
            return value if get_args(Expression)[-1] in parts else "_Name"
        return hint(parts[0], key)
    if origin in (Union, UnionType):
        return " | ".join(dict.fromkeys(hint(part, key) for part in parts if part is not NoneType))
    if origin is Literal:
        return f"Literal[{', '.join(map(repr, parts))}]"
    if origin is tuple:
        return f"Sequence[{hint(parts[0], key)}]" + " | _Array" * (parts[0] in (Expression, str))
    if origin is dict:
        return f"Mapping[str, {hint(parts[1], '')}]" + " | Sequence[str]" * (NoneType in get_args(parts[1]))
    if isinstance(annotation, type) and issubclass(annotation, Model):
        has_shorthand = annotation.expand_shorthand.__func__ is not Model.expand_shorthand.__func__
        shorthand = " | _Array" if annotation is experiment.Axis else f" | {value}" * has_shorthand
        own = f"{name_in_stub(annotation)} | " * (annotation.__module__ in (experiment.__name__, sequence.__name__))
        return f"{own}Mapping[str, Any]{shorthand}"
    return {bool: "bool", int: "int", str: "_Value"}.get(annotation, "Any")


def parameters(model, first=None):
    lines = {
        key: f"    {key}: {hint(annotation, key)}{'' if model.model_fields[key].is_required() else ' = ...'},\n"
        for key, annotation in hints_of(model).items()
    }
    return lines.pop(first, "") + "    *,\n" * bool(lines) + "".join(lines.values())


def function(builder):
    if builder.takes_steps:
        return (
            f"def {builder.name}(*steps: Step | Mapping[str, Any] | Sequence[Step | Mapping[str, Any]]) -> Step: ...\n"
        )
    if builder.model is None:
        return f"def {builder.name}(value: {hint(builder.annotation, builder.name)}, /) -> Step: ...\n"
    returned = "Step" if builder.is_step else name_in_stub(builder.model)
    return f"def {builder.name}(\n{parameters(builder.model, builder.first_key)}) -> {returned}: ...\n"


def document(model):
    keys = parameters(model).replace("    ", "        ")
    head = f"class {model.__name__}({name_in_stub(model)}):"
    return f"{head}\n    def __init__(\n        self,\n{keys}    ) -> None: ...\n"


def stub_text():
    documents = [document(experiment.Experiment), document(Bench)]
    return "\n".join([HEAD, *documents, *map(function, builders())])


if __name__ == "__main__":
    STUB.write_text(stub_text())
