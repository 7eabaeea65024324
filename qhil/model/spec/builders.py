"""Makes a Python function for each step and each other part of an experiment, from the models that read the YAML."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, get_args, get_origin, get_type_hints

from qhil.model.spec.experiment import Experiment
from qhil.model.spec.schema import Model
from qhil.model.spec.sequence import Step
from qhil.support.errors import InputError, caller


@dataclass(frozen=True)
class Builder:
    """It takes a model's keys, or else the one value or the list of steps that its step has."""

    name: str
    annotation: Any
    is_step: bool

    @property
    def model(self) -> type[Model] | None:
        return next((each for each in _models_in(self.annotation) if each is not Step), None)

    @property
    def takes_steps(self) -> bool:
        return self.model is None and any(_models_in(self.annotation))

    @property
    def first_key(self) -> str | None:
        """This key may be given without its name."""
        required = (
            (name for name, field in self.model.model_fields.items() if field.is_required()) if self.model else ()
        )
        return getattr(self.model, "shorthand_key", None) or next(iter(required), None)

    def function(self) -> Callable[..., Any]:
        model, first_key, takes_steps = self.model, self.first_key, self.takes_steps

        def build(*values: Any, **keys: Any) -> Any:
            if takes_steps and not keys:
                given: Any = values[0] if len(values) == 1 and isinstance(values[0], list | tuple) else values
            elif model is None and len(values) == 1 and not keys:
                given = values[0]
            elif model is not None and (not values or (len(values) == 1 and first_key and first_key not in keys)):
                given = dict(zip([first_key], values, strict=False)) | keys
            else:
                wanted = "steps" if takes_steps else "one value" if model is None else "its values by name"
                remedy = f"Its keys: {', '.join(model.model_fields)}." if model else "Correct the call."
                raise InputError(f"`{self.name}` takes {wanted}", remedy, caller())
            return Step.model_validate({self.name: given}) if self.is_step or not model else model.model_validate(given)

        build.__name__ = build.__qualname__ = self.name
        build.__doc__ = model.__doc__ if model else None
        return build


def hints_of(model: type[Model]) -> dict[str, Any]:
    hints = get_type_hints(model, include_extras=True)
    return {name: hints[name] for name in model.model_fields}


def builders() -> list[Builder]:
    steps = [Builder(name, annotation, is_step=True) for name, annotation in hints_of(Step).items()]
    waiting: list[type[Model]] = [Experiment, Step]
    seen = set(waiting)
    while waiting:
        found = {each for annotation in hints_of(waiting.pop()).values() for each in _models_in(annotation)} - seen
        seen |= found
        waiting += found
    parts = seen - {Experiment, Step, *(each.model for each in steps)}
    named = {re.sub(r"(?<!^)(?=[A-Z])", "_", part.__name__).lower(): part for part in parts}
    return steps + [Builder(name, named[name], is_step=False) for name in sorted(named)]


def _models_in(annotation: Any) -> Iterator[type[Model]]:
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, Model):
        yield annotation
    for part in get_args(annotation):
        yield from _models_in(part)
