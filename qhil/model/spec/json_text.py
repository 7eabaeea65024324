"""Writes a model that was built in Python as the JSON text that a result file stores."""

import json

from qhil.model.spec.schema import Model
from qhil.model.spec.sequence import Step

_encode = json.JSONEncoder(ensure_ascii=False).encode


def as_json(model: Model) -> str:
    """A long sequence has the same few steps many times, and each of those is written once."""
    given = vars(model)
    nested = {name for name in model.model_fields_set if _holds_steps(given[name])}
    plain = model.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=nested)
    if not nested:
        return _encode(plain)
    parts = []
    for name, key in zip(type(model).model_fields, model.written_keys(), strict=True):
        if name in nested or key in plain:
            text = _nested_json(given[name]) if name in nested else _encode(plain[key])
            parts.append(f'"{key}": {text}')
    return f"{{{', '.join(parts)}}}"


def _holds_steps(value: object) -> bool:
    if isinstance(value, tuple):
        return bool(value) and (isinstance(value[0], Step) or _holds_steps(value[0]))
    return isinstance(value, Model) and any(_holds_steps(vars(value)[name]) for name in value.model_fields_set)


def _nested_json(value: Model | tuple[Model, ...]) -> str:
    if isinstance(value, Model):
        return as_json(value)
    texts = {key: _nested_json(each) for key, each in dict(zip(map(id, value), value, strict=True)).items()}
    return f"[{', '.join(map(texts.__getitem__, map(id, value)))}]"
