"""A JSON file whose values remember being used, so that all the others can be listed."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import yaml

from qhil.model.limits import MAX_NESTING
from qhil.model.spec.files import Files, display_name
from qhil.model.yaml_text import Items, Table, Text, location_of, text_at
from qhil.support.errors import InputError, Location

SAVE_AGAIN = "Save the file again, as JSON, with a recent qblox-scheduler or quantify-scheduler."

_BOOKKEEPING = {
    *("name", "version", "config_type", "deserialization_type", "mode", "shape", "dtype", "sequence_to_file"),
    *("acq_label", "acq_channel", "keep_original_schedule", "scheduling_strategy", "acq_weights_sampling_rate"),
}
"""These keys shape no signal."""

_DEFAULTS = {
    "acq_weight_type": "SSB",
    "auto_lo_cal": "off",
    "auto_sideband_cal": "off",
    "distortion_correction_latency_compensation": "0",
    "marker_debug_mode_enable": "false",
    "mix_lo": "true",
    "num_points": "1",
    "pulse_type": "SquarePulse",
    "reset_clock_phase": "true",
    "retime_allowed": "false",
    "rf_output_on": "true",
}
"""At these values the schedulers play what qhil does."""

_SURROGATE = re.compile(r"(?<!\\)\\u[dD][89a-fA-F][0-9a-fA-F]{2}")
_UNSET = (None, "", "NaN")


@dataclass
class Entry:
    """An entry that the file lacks is unset, and so are all entries below it."""

    data: Any
    location: Location
    path: tuple[str, ...] = ()
    _children: dict[str, Entry] = field(default_factory=dict)
    _is_used: bool = False
    _reasons: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.data not in _UNSET

    def __getitem__(self, key: str) -> Entry:
        if key not in self._children:
            data = self._as(dict, "a table of keys").get(key)
            self._children[key] = Entry(data, location_of(data, self.location), (*self.path, key))
        return self._children[key]

    def items(self) -> list[tuple[str, Entry]]:
        return [(str(key), self[key]) for key in self._as(dict, "a table of keys")]

    def elements(self) -> list[Entry]:
        if not self._children:
            for index, data in enumerate(self._as(list, "a list")):
                self._children[str(index)] = Entry(data, location_of(data, self.location), (*self.path, str(index)))
        return list(self._children.values())

    def text(self) -> str:
        self.use()
        return str(self._as(str, "text"))

    def number(self) -> float | None:
        self.use()
        return self.peek_number()

    def peek_number(self) -> float | None:
        """Read the number without counting it as carried over."""
        if not self:
            return None
        with suppress(ValueError):
            if math.isfinite(number := float(self._as(str, "a number"))):
                return number
        self.refuse("is not a number", "Correct it.")

    def use(self) -> None:
        self._is_used = True

    def leave_out(self, reason: str) -> None:
        """List this entry with a reason, in place of what is unused below it."""
        self.use()
        self._reasons.append(reason)

    def refuse(self, cause: str, remedy: str = SAVE_AGAIN) -> NoReturn:
        raise InputError(f"`{'.'.join(self.path) or 'the file'}` {cause}", remedy, self.location)

    def left_out(self) -> Iterator[str]:
        """Give a line for each reason, and for each largest part that has a meaning and was not used."""
        yield from (f"{self.location}: {'.'.join(self.path)}: {reason}" for reason in self._reasons)
        if self._is_touched():
            yield from (line for child in self._all_children() for line in child.left_out())
        elif self._has_meaning() and not self._is_used:
            yield f"{self.location}: {'.'.join(self.path)}"

    def _all_children(self) -> list[Entry]:
        if self._is_used:
            return list(self._children.values())
        if isinstance(self.data, dict):
            return [child for _, child in self.items()]
        return self.elements() if isinstance(self.data, list) else []

    def _is_touched(self) -> bool:
        if self._is_used:
            return False
        return any(child._is_used or child._is_touched() for child in self._children.values())

    def _has_meaning(self) -> bool:
        key = self.path[-1] if self.path else ""
        if isinstance(self.data, dict | list) and key not in _BOOKKEEPING:
            return any(child._has_meaning() for child in self._all_children())
        return bool(self) and key not in _BOOKKEEPING and self.data != _DEFAULTS.get(key)

    def _as(self, kind: type, described: str) -> Any:
        if self and not isinstance(self.data, kind):
            self.refuse(f"should be {described}")
        return self.data if self else kind()


def read_json(path: Path) -> Entry:
    name, source = display_name(path), Files().read(path)
    try:
        json.loads(source, parse_int=str)
        # JSON is YAML, whose parser keeps each value's line, but for the way in which it escapes an emoji.
        root = yaml.compose(_SURROGATE.sub("_", source), yaml.CBaseLoader)
    except json.JSONDecodeError as error:
        raise InputError(f"this is not JSON: {error.msg}", SAVE_AGAIN, Location(name, error.lineno)) from None
    except (RecursionError, yaml.YAMLError):
        cause = "this is nested too deeply, or has a character that cannot be read"
        raise InputError(cause, SAVE_AGAIN, Location(name)) from None
    return Entry(_located(root, name, 0), Location(name, root.start_mark.line + 1))


def _located(node: Any, file: str, depth: int) -> Text | Table | Items | None:
    location = Location(file, node.start_mark.line + 1)
    if depth > MAX_NESTING:
        raise InputError(f"this is nested deeper than the limit of {MAX_NESTING}", SAVE_AGAIN, location)
    if isinstance(node, yaml.ScalarNode):
        return None if node.value == "null" and not node.style else text_at(node.value, location)
    data: Table | Items
    if isinstance(node, yaml.MappingNode):
        data = Table((key.value, _located(value, file, depth + 1)) for key, value in node.value)
    else:
        data = Items(_located(each, file, depth + 1) for each in node.value)
    data.location = location
    return data
