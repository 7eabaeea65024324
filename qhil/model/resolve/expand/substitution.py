"""Puts values in place of names, throughout any part of an experiment as it is written.

It goes by each field's declared type, so a new step or key needs nothing here.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from functools import cache
from operator import is_
from typing import Any, Literal, TypeVar, get_args

from pydantic import BaseModel

from qhil.model.limits import MAX_EXPRESSION_CHARACTERS
from qhil.model.quantities.expressions import DIGITS_PATTERN, NAME_PATTERN
from qhil.model.spec.schema import Expression, Model, Name
from qhil.model.spec.sequence import Call
from qhil.model.yaml_text import Text, location_of, text_at
from qhil.support.errors import InputError, Location

Argument = str | tuple[str, ...]
Written = TypeVar("Written", bound=Model)
_TextKind = Literal["expression", "name", "result"] | None

# A word after a number is a unit, and one before a bracket is a function.
_TOKEN = re.compile(rf"{DIGITS_PATTERN}(?:\s*[^\W\d]\w*)?|(?P<name>{NAME_PATTERN})(?P<call>\s*\()?")
_ONE_NAME = re.compile(NAME_PATTERN)


class Substitution:
    """A name stands for its value also at the head of a dotted name, so `q.x180` becomes `q0.x180`."""

    def __init__(
        self,
        values: Mapping[str, Argument],
        context: str,
        *,
        renamed: Mapping[str, str] | None = None,
        kept: Container[str] = (),
        copies_all: bool = False,
    ) -> None:
        """`renamed` applies to expressions and results alone, and to no name among `kept`.

        Whatever changes has `context` added to its location. With `copies_all`, so has everything else.
        """
        self._values, self._renamed, self._kept = values, {} if renamed is None else renamed, kept
        self._context, self._copies_all = context, copies_all
        self._models: dict[int, tuple[Model, Model]] = {}

    def model(self, written: Written) -> Written:
        """Return the same object where nothing in it changes."""
        if id(written) not in self._models:
            changes = {}
            for name, kind in _text_kinds(type(written)).items():
                old = written.__dict__[name]
                if old is not None and (new := self._field(old, kind, written)) is not old:
                    changes[name] = new
            copy = (
                changed(written, self.placed(written.location), **changes) if changes or self._copies_all else written
            )
            self._models[id(written)] = written, copy
        return self._models[id(written)][1]  # type: ignore[return-value]

    def placed(self, location: Location) -> Location:
        return replace(location, contexts=(*location.contexts, *self._context.splitlines()))

    def expression(self, text: str, location: Location) -> str:
        def replaced(token: re.Match[str]) -> str:
            name = token["name"]
            if not name or token["call"] or (value := self._one(name, "expression", text, location)) is None:
                return token[0]
            return value if name == text or _ONE_NAME.fullmatch(value) else f"({value})"

        new = _TOKEN.sub(replaced, text)
        if len(new) > max(len(text), MAX_EXPRESSION_CHARACTERS):
            cause = f"with its params written out, this is past the limit of {MAX_EXPRESSION_CHARACTERS:,} characters"
            raise InputError(cause, "Give its parts names under `params`.", self._where(text, location))
        return self._like(text, new)

    def name(self, text: str, location: Location, kind: _TextKind = "name") -> str:
        return self._like(text, self._one(text, kind, text, location) or text)

    def argument(self, given: Argument, location: Location) -> Argument:
        if not isinstance(given, str):
            return self._listed(given, "expression", location)
        return listed if isinstance(listed := self._values.get(given), tuple) else self.expression(given, location)

    def _field(self, value: Any, kind: _TextKind, owner: Model) -> Any:
        if isinstance(value, Model):
            return self.model(value)
        if isinstance(value, str):
            return self._text(value, kind, owner.location)
        if isinstance(value, tuple) and value and isinstance(value[0], str):
            return self._listed(value, kind, owner.location)
        if isinstance(value, tuple):
            return _same_or(value, tuple(self._field(each, kind, owner) for each in value))
        if isinstance(value, dict):
            parts = {
                key: self.argument(each, owner.location) if isinstance(owner, Call) else self._field(each, kind, owner)
                for key, each in value.items()
            }
            return value if all(map(is_, parts.values(), value.values())) else parts
        return value

    def _listed(self, texts: tuple[str, ...], kind: _TextKind, location: Location) -> tuple[str, ...]:
        parts: list[str] = []
        for text in texts:
            listed = self._values.get(text)
            parts += listed if isinstance(listed, tuple) else [self._text(text, kind, location)]
        return _same_or(texts, tuple(parts))

    def _text(self, text: str, kind: _TextKind, location: Location) -> str:
        if kind is None:
            return text
        return self.expression(text, location) if kind == "expression" else self.name(text, location, kind)

    def _one(self, name: str, kind: _TextKind, text: str, location: Location) -> str | None:
        """Return what a name stands for, by the longest head of it that has a value."""
        is_renamed = kind == "result" or (kind == "expression" and name not in self._kept)
        for head in heads_of(name):
            value = self._values.get(head, self._renamed.get(head) if is_renamed else None)
            if isinstance(value, tuple):
                remedy = "A list can stand only for a whole list, such as a pulse's `channel`."
                raise InputError(f"'{head}' is a list, and one value belongs here", remedy, self._where(text, location))
            if value is not None:
                if head != name and kind == "expression" and not _ONE_NAME.fullmatch(value):
                    cause = f"'{head}' is {value}, which is no name, so there is no '{name}'"
                    raise InputError(cause, f"Give '{head}' a name, such as q0.", self._where(text, location))
                return f"{value}{name[len(head) :]}"
        return None

    def _like(self, old: str, new: str) -> str:
        if new == old and not self._copies_all:
            return old
        return text_at(new, self.placed(old.location)) if isinstance(old, Text) else new

    def _where(self, text: str, location: Location) -> Location:
        return self.placed(location_of(text, location))


def heads_of(name: str) -> Iterator[str]:
    """Yield `q0.x180.amplitude`, `q0.x180` and `q0`."""
    while name:
        yield name
        name = name.rpartition(".")[0]


def names_in_text(text: str) -> set[str]:
    """Unlike the parser, this takes a text with mistakes in it, and leaves those to whatever reads it."""
    return {token["name"] for token in _TOKEN.finditer(text) if token["name"] and not token["call"]}


def changed(written: Written, location: Location | None = None, /, **fields: Any) -> Written:
    """Return a copy with some fields replaced by values that are known to be valid."""
    copy = BaseModel.__copy__(written)
    copy.__dict__.update(fields)
    copy.__pydantic_fields_set__.update(fields)
    if location is not None:
        object.__setattr__(copy, "__pydantic_private__", {**(written.__pydantic_private__ or {}), "location": location})
    return copy


def parts_of(value: Any) -> Iterator[Model]:
    """Yield the models in a field's value, or those directly inside a model."""
    for part in value.__dict__.values() if isinstance(value, Model) else value:
        if isinstance(part, Model):
            yield part
        elif isinstance(part, tuple) and part and not isinstance(part[0], str):
            yield from parts_of(part)


def within(written: Model) -> Iterator[Model]:
    yield written
    for part in parts_of(written):
        yield from within(part)


def _same_or(old: tuple[Any, ...], new: tuple[Any, ...]) -> tuple[Any, ...]:
    return old if len(old) == len(new) and all(map(is_, old, new)) else new


@cache
def _text_kinds(model: type[Model]) -> dict[str, _TextKind]:
    def has(marks: Any, text_type: Any) -> bool:
        return any(each is get_args(text_type)[-1] or has(get_args(each), text_type) for each in marks)

    kinds: dict[str, _TextKind] = {}
    for name, field in model.model_fields.items():
        marks = (field.annotation, *field.metadata)
        kinds[name] = "expression" if has(marks, Expression) else "name" if has(marks, Name) else None
    if "as_" in kinds:
        kinds["as_"] = "result"
    return kinds | {"block": None} if model is Call else kinds
