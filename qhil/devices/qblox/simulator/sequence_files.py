"""Reads a sequence JSON or a `.q1asm` file, and remembers where in the file each part of it stands."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qhil.devices.qblox.programs import SequenceError
from qhil.devices.qblox.simulator.faults import quote_line
from qhil.model.spec.files import Files, display_name
from qhil.support.errors import InputError, Location

_SECTIONS = ("program", "waveforms", "weights", "acquisitions")
_PUNCTUATION = re.compile(r"[\s,:]*")


@dataclass(frozen=True)
class SequenceFile:
    name: str
    sequence: Mapping[str, Any]
    is_bare: bool
    """A `.q1asm` file is bare: it has only a program."""
    section_lines: Mapping[str, int] = field(default_factory=dict)
    program_lines: Sequence[int] = ()
    """Where a program is kept as a list, this gives each entry's line in the file."""

    @property
    def ignored_keys(self) -> list[str]:
        """The vendor's driver passes over these keys too."""
        return [key for key in self.section_lines if key not in _SECTIONS]

    def refusal(self, error: SequenceError) -> InputError:
        if not error.line:
            return InputError(error.cause, error.remedy, Location(self.name, self.section_lines.get(error.section, 0)))
        line = error.line if self.is_bare else self.section_lines["program"]
        if self.program_lines:
            line = self.program_lines[error.line - 1]
        cause = f"{quote_line(self.sequence['program'], error.line)}: {error.cause}"
        return InputError(cause, error.remedy, Location(self.name, line))


def read_sequence_file(path: Path) -> SequenceFile:
    name, text = display_name(path), _with_plain_line_ends(Files().read(path))
    if path.suffix.lower() != ".json":
        return SequenceFile(name, {"program": text}, is_bare=True)
    sequence = _parse_json(text, name)
    if not isinstance(sequence, dict) or "program" not in sequence:
        raise InputError("this is not a sequence: it has no 'program'", f"Give {', '.join(_SECTIONS)}.", Location(name))
    members = list(_members(text, text.index("{")))
    starts = {key: start for (key, _, _), (_, start, _) in zip(members[::2], members[1::2], strict=True)}
    section_lines = {key: line for key, _, line in members[::2]}
    program, program_lines = sequence["program"], []
    if isinstance(program, list):
        parts = [(_as_text(part, Location(name, line)), line) for part, _, line in _members(text, starts["program"])]
        program = "\n".join(part for part, _ in parts)
        program_lines = [line for part, line in parts for _ in part.split("\n")]
    program = _as_text(program, Location(name, section_lines["program"]))
    waveforms = sequence.get("waveforms", {})
    if isinstance(waveforms, dict):
        waveforms = {key: _waveform(key, entry) for key, entry in waveforms.items()}
    sequence |= {"program": program, "waveforms": waveforms}
    return SequenceFile(name, sequence, False, section_lines, program_lines)


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _parse_json(text: str, name: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise InputError(f"the key '{key[:60]}' is repeated", "Only the last would count.", Location(name))
        return dict(pairs)

    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        location = Location(name, error.lineno, error.colno)
        raise InputError(f"this is not JSON: {error.msg}", "Write the sequence with `json.dump`.", location) from None
    except (RecursionError, ValueError):
        cause = "this JSON nests too deeply, or has too long a number"
        raise InputError(cause, "Write the sequence with `json.dump`.", Location(name)) from None


def _members(text: str, start: int) -> Iterator[tuple[Any, int, int]]:
    """Yield the items, or the keys and values in turn, of the valid JSON at `start`, with their offsets and lines."""
    decoder, end, line = json.JSONDecoder(), start + 1, text.count("\n", 0, start) + 1
    while (gap := _PUNCTUATION.match(text, end)) and text[gap.end()] not in "]}":
        line += text.count("\n", start, gap.end())
        start = gap.end()
        value, end = decoder.raw_decode(text, start)
        yield value, start, line


def _as_text(part: Any, location: Location) -> str:
    """Some tools keep a line as its label, mnemonic, operands and comment."""
    if isinstance(part, list) and len(part) == 4 and all(isinstance(each, str) for each in part):
        label, mnemonic, operands, _ = part
        part = f"{label}{':' if label else ''} {mnemonic} {operands}"
    if not isinstance(part, str):
        raise InputError("'program' is not text, or a list of lines", "Give the Q1ASM as a string.", location)
    return _with_plain_line_ends(part)


def _waveform(key: str, entry: Any) -> Any:
    """Some tools keep a waveform as its samples, under its index."""
    is_index = key.isascii() and key.isdigit() and len(key) < 10
    return {"data": entry, "index": int(key)} if isinstance(entry, list) and is_index else entry
