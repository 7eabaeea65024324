"""YAML to plain data that remembers where it was written.

Scalars stay text, so `0.03` is exact, `on` and `729` can be names, and the field that reads a value decides what it is.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from qhil.model.limits import MAX_NESTING, MAX_NODES
from qhil.support.errors import InputError, Location, suggest
from qhil.support.garbage import collecting_seldom

_NULLS = ("", "~", "null", "Null", "NULL")
_MERGE = "<<"
_SPLIT = re.compile(r"\d,\d")
_COMMA_REMEDY = (
    "Write a decimal point and no thousands separator (1.5, 1000), and a space after a comma between values."
)
_PASTED = (
    ("`", r"^```", "this line is a Markdown fence", "Remove it."),
    (
        "\u00a0\u202f",
        r"^(?:[ -]*|[^#'\"\n]*:)[\u00a0\u202f]",
        "a no-break space is used for spacing, which YAML takes for text",
        "Replace each with a plain space.",
    ),
)
"""A copy from a page or a document brings these characters along, which are mistakes where they match."""


class Text(str):
    __slots__ = ("is_quoted", "location")
    location: Location
    is_quoted: bool
    """Only text that a file has in quotes has this attribute."""


class Table(dict[Text, Any]):
    location: Location


class Items(list[Any]):
    location: Location


_PLACED = (Text, Table, Items)


def text_at(content: str, location: Location) -> Text:
    text = Text(content)
    text.location = location
    return text


def location_of(data: object, otherwise: Location) -> Location:
    return data.location if isinstance(data, _PLACED) else otherwise


@collecting_seldom()
def parse_yaml(source: str, file: str) -> Any:
    for characters, pattern, cause, remedy in _PASTED:
        if any(map(source.__contains__, characters)) and (found := re.search(pattern, source, re.MULTILINE)):
            raise InputError(cause, remedy, Location(file, source.count("\n", 0, found.end()) + 1))
    with suppress(yaml.YAMLError, UnicodeError):
        return _Reader(iter(yaml.CBaseLoader(source).get_event, None), source, file).document()
    # libyaml is many times faster, but knows YAML 1.1 alone, in which an anchor such as `&q0.x` is a mistake.
    try:
        return _Reader(YAML(typ="safe", pure=True).parse(source), source, file).document()
    except MarkedYAMLError as error:
        raise _explain(error, source, file) from None
    except ReaderError as error:
        raise InputError(
            f"the file holds the control character U+{error.character:04X}",
            "Remove it, and save the file with the encoding UTF-8.",
            Location(file, source.count("\n", 0, error.position) + 1),
        ) from None


_kind: Callable[[Any], str] = attrgetter("__class__.__name__")
"""The two parsers' events differ in their classes, but not in those classes' names or fields."""


class _Reader:
    """This builds from the parser's events, so that a limit stops it before the rest of the file is read."""

    def __init__(self, events: Iterator[Any], source: str, file: str) -> None:
        self._events = events
        self._source = source
        self._location = Location(file)
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._nodes = 0
        self._deepest = 0

    def document(self) -> Any:
        documents: list[Any] = []
        for event in self._events:
            if _kind(event) == "DocumentStartEvent":
                document = self._node(next(self._events), 0)
                if document is not None and documents:
                    raise InputError("a second YAML document starts here", "Remove the `---`.", self._at(event))
                documents += [] if document is None else [document]
        return documents[0] if documents else None

    def _at(self, event: Any) -> Location:
        if (line := event.start_mark.line + 1) != self._location.line:
            self._location = Location(self._location.file, line)
        return self._location

    def _node(self, event: Any, depth: int) -> Any:
        if (kind := _kind(event)) == "AliasEvent":
            return self._alias(event, depth)
        if event.tag is not None and str(event.tag) != "tag:yaml.org,2002:str":
            raise InputError(f"the YAML tag '{event.tag}' means nothing here", "Remove it.", self._at(event))
        if event.anchor:
            nodes_before, deepest_before, self._deepest = self._nodes, self._deepest, 0
        self._grow(1, depth, event)
        location = self._at(event)
        if kind == "ScalarEvent":
            data: Any = None if not event.style and event.value in _NULLS else text_at(event.value, location)
            if event.style:
                data.is_quoted = True
        else:
            data = (self._table if kind == "MappingStartEvent" else self._items)(event, depth + 1)
            data.location = location
        if event.anchor:
            self._anchors[event.anchor] = data, self._nodes - nodes_before, self._deepest - depth
            self._deepest = max(self._deepest, deepest_before)
        return data

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            cause = f"the alias *{event.anchor} has no finished anchor before it"
            raise InputError(cause, suggest(event.anchor, self._anchors), self._at(event))
        data, nodes, height = self._anchors[event.anchor]
        self._grow(nodes, depth + height, event)
        return data

    def _grow(self, nodes: int, depth: int, event: Any) -> None:
        self._nodes += nodes
        if depth > self._deepest:
            self._deepest = depth
        if depth > MAX_NESTING:
            raise InputError(f"this is nested deeper than the limit of {MAX_NESTING}", "Flatten it.", self._at(event))
        if self._nodes > MAX_NODES:
            cause = f"with its aliases written out, the file has more than the limit of {MAX_NODES:,} values"
            remedy = "Use `repeat`, or an axis with `from` and `to`, in place of what is written out."
            raise InputError(cause, remedy, self._at(event))

    def _items(self, start: Any, depth: int) -> Items:
        """`[1,2,3]` is three values, but `[1,000]` and `[0,5, 1,5]` were surely not meant as YAML reads them."""
        items, previous, split, spaced = Items(), None, None, False
        while (kind := _kind(event := next(self._events))) != "SequenceEndEvent":
            items.append(self._node(event, depth))
            if not start.flow_style or kind != "ScalarEvent" or event.style:
                continue
            if previous and event.start_mark.index - previous.end_mark.index > 1:
                spaced = True
            elif previous and self._is_split_number(previous, event):
                split = split or (previous, event)
                unit_on_one = event.value[-1].isalpha() and re.search(r"[1-9]", previous.value)
                if unit_on_one or (event.value[0] == "0" and event.value[1:2].isdecimal()):
                    raise self._comma_error(previous, event)
            previous = event
        if split and spaced:
            raise self._comma_error(*split)
        return items

    def _is_split_number(self, first: Any, second: Any) -> bool:
        end = first.end_mark.index
        return (
            second.start_mark.index == end + 1 and "." not in first.value and bool(_SPLIT.match(self._source, end - 1))
        )

    def _comma_error(self, first: Any, second: Any) -> InputError:
        cause = f"the comma in '{first.value},{second.value}' splits it into two values"
        return InputError(cause, _COMMA_REMEDY, self._at(first))

    def _table(self, start: Any, depth: int) -> Table:
        table = Table()
        keys: dict[str, Location] = {}
        previous = None
        while (kind := _kind(event := next(self._events))) != "MappingEndEvent":
            if kind != "ScalarEvent":
                raise InputError("a key must be a name", "Check the brackets and colons here.", self._at(event))
            key, value_event = text_at(event.value, self._at(event)), next(self._events)
            if start.flow_style and _kind(value_event) == "ScalarEvent" and not value_event.value:
                self._refuse_lone_key(event, previous)
            if key in keys:
                cause = f"the key '{key}' is repeated: it is already on line {keys[key].line}"
                raise InputError(cause, "Keep one. In a list of steps, each starts with its own '- '.", key.location)
            keys[key], previous = key.location, value_event
            value = self._node(value_event, depth)
            if key == _MERGE and not event.style:
                _merge(table, value, key.location)
            else:
                table[key] = value
        return table

    def _refuse_lone_key(self, key: Any, previous: Any) -> None:
        if _kind(previous) == "ScalarEvent" and self._is_split_number(previous, key):
            raise self._comma_error(previous, key)
        if ":" in key.value:
            raise missing_space(key.value, self._at(key))
        raise InputError(
            f"'{key.value}' has no value",
            "Give it one. Inside braces a comma ends a value, so put quotes around an expression that has one.",
            self._at(key),
        )


def missing_space(text: str, location: Location) -> InputError:
    return InputError(f"'{text}' has no space after its colon", f"Write '{text.replace(':', ': ', 1)}'.", location)


def _merge(table: Table, merged: Any, location: Location) -> None:
    for other in merged if isinstance(merged, Items) else [merged]:
        if not isinstance(other, Table):
            raise InputError("only keys and values can be merged with '<<'", "Point the alias at a mapping.", location)
        for key, value in other.items():
            table.setdefault(key, value)


def _explain(error: MarkedYAMLError, source: str, file: str) -> InputError:
    mark = error.problem_mark or error.context_mark
    location = Location(file, mark.line + 1)
    if "\t" in source[mark.index - mark.column : mark.index + 1]:
        return InputError("a tab is used for spacing, which YAML does not allow", "Use spaces.", location)
    context = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
    remedy = "Check the indentation, that brackets and quotes are closed, and that each colon has a space after it."
    return InputError(f"this is not YAML: {error.problem}{context}", remedy, location)
