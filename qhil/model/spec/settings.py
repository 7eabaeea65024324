"""A bench's `settings` as they are written."""

from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from qhil.model.spec.schema import Name, as_text


def _as_setting(value: Any) -> str | tuple[str, ...]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return tuple(map(as_text, value))
    return str(value).lower() if isinstance(value, bool) else as_text(value)


_Written = Annotated[
    str | tuple[str, ...],
    PlainValidator(_as_setting),
    PlainSerializer(lambda value: str(value) if isinstance(value, str) else list(map(str, value))),
    WithJsonSchema({"type": ["string", "number", "boolean", "array"]}),
]
Settings = dict[Name, _Written]
