"""Writes a trace as a value change dump, for GTKWave and the like."""

import heapq
import itertools
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from vcd.writer import VCDWriter

from qhil.artefacts.trace import CLOSE, OPEN, OPEN_RAW, OUTPUT, Events, Response, Source, Waves
from qhil.support.errors import InputError
from qhil.support.writing import check_place_for


def check_vcd_path(path: Path) -> None:
    check_place_for(path)
    if path.suffix.lower() != ".vcd":
        raise InputError(f"{path} does not end in .vcd", "It would be overwritten: name a .vcd file.")


def plain_text(text: str) -> str:
    """A VCD is ASCII, and `$` begins its keywords. Any other character is spelt out, as `Delta` is for its letter."""
    return re.sub(r"[^ -#%-~]", lambda found: _spelt(found[0]), text)


def _spelt(character: str) -> str:
    greek = re.fullmatch(r"GREEK (CAPITAL|SMALL) LETTER (\w+)", unicodedata.name(character, ""))
    if greek:
        return greek[2].capitalize() if greek[1] == "CAPITAL" else greek[2].lower()
    return "_" if character.isascii() else f"u{ord(character):04x}"


def new_scope(name: str, taken: set[str]) -> str:
    """Give an identifier for a channel that is not among those taken, to which it is added."""
    scope = stem = re.sub(r"\W", "_", plain_text(name)) or "_"
    for number in itertools.count(1):
        if scope not in taken:
            break
        scope = f"{stem}_{number}"
    taken.add(scope)
    return scope


def _signals(source: Source) -> dict[str, str]:
    """Give each signal's name and VCD type."""
    signals = {}
    if source.output is not None or source.input is None:
        modulated = source.frequency_step_hz > 0
        signals["level"] = "real" if modulated or source.amplitude_step else "wire"
        signals |= dict.fromkeys(("level_q", "frequency_hz", "phase_turns") if modulated else (), "real")
        signals |= {"attenuation_db": "real"} if source.attenuation_step_db else {}
    return signals | ({"gate": "wire", "reading": "real"} if source.input is not None else {})


class VcdListener:
    """This is a `Listener`. Put it after the device models, so that it sees their readings, and close it at the end.

    Each source is a scope. `phase_turns` is the phase at the instant of the change, and `frequency_hz` includes the LO.
    """

    def __init__(self, file: TextIO, sources: Sequence[Source], waves: Waves) -> None:
        self._writer = VCDWriter(file, timescale="1 ns", date="")
        self._sources, self._waves = sources, waves
        self._variables: list[dict[str, Any]] = []
        self._shaped: dict[int, Any] = {}
        """For each source, this is the row whose waveforms are still being written."""
        self._written_until_ns = 0
        taken: set[str] = set()
        for source in sources:
            scope = new_scope(source.channel or source.output or source.input or "source", taken)
            self._variables.append(
                {
                    name: self._writer.register_var(scope, name, kind, size=1 if kind == "wire" else None, init=0)
                    for name, kind in _signals(source).items()
                }
            )

    def respond(self, events: Events, response: Response) -> None:
        for row, reading in zip(events, response.readings, strict=True):
            kind, source, time_ns = row["kind"], int(row["source"]), int(row["time_ns"])
            if kind not in (OUTPUT, OPEN, OPEN_RAW, CLOSE):
                continue
            self._write_waveforms(time_ns)
            if kind == OUTPUT:
                self._output(source, time_ns, row)
            else:
                self._change(source, time_ns, gate=int(kind != CLOSE))
                if kind == CLOSE:
                    self._change(source, time_ns, reading=reading.real)

    def close(self) -> None:
        self._write_waveforms(max((self._wave_end_ns(row) + 1 for row in self._shaped.values()), default=0))
        self._writer.close()

    def _output(self, source: int, time_ns: int, row: Any) -> None:
        self._shaped.pop(source, None)
        if self._wave_end_ns(row) > time_ns:
            self._shaped[source] = row.copy()
        else:
            self._change(source, time_ns, level=row["level"].real, level_q=row["level"].imag)
        frequency_hz = row["frequency_hz"] + self._sources[source].lo_hz
        self._change(source, time_ns, frequency_hz=frequency_hz, phase_turns=row["phase_turns"])
        if not math.isnan(row["attenuation_db"]):
            self._change(source, time_ns, attenuation_db=row["attenuation_db"])

    def _change(self, source: int, time_ns: int, **values: float) -> None:
        for name, value in values.items():
            if (variable := self._variables[source].get(name)) is not None:
                self._writer.change(variable, max(time_ns, 0), int(value) if variable.size == 1 else float(value))

    def _length(self, wave: int) -> int:
        return 0 if wave < 0 else int(self._waves.starts[wave + 1] - self._waves.starts[wave])

    def _wave_end_ns(self, row: Any) -> int:
        length = max(self._length(row["wave_i"]), self._length(row["wave_q"]))
        return int(row["wave_start_ns"]) + length if length else -1

    def _sample(self, wave: int, index: int) -> float:
        return float(self._waves.samples[self._waves.starts[wave] + index]) if 0 <= index < self._length(wave) else 0.0

    def _write_waveforms(self, before_ns: int) -> None:
        def instants(source: int, row: Any) -> Iterator[tuple[int, int]]:
            first, end = max(int(row["time_ns"]), self._written_until_ns), min(self._wave_end_ns(row) + 1, before_ns)
            return ((time_ns, source) for time_ns in range(first, end))

        for time_ns, source in heapq.merge(*(instants(*item) for item in self._shaped.items())):
            row = self._shaped[source]
            index = time_ns - int(row["wave_start_ns"])
            level = row["level"].real + row["gain_i"] * self._sample(row["wave_i"], index)
            level_q = row["level"].imag + row["gain_q"] * self._sample(row["wave_q"], index)
            self._change(source, time_ns, level=level, level_q=level_q)
        self._written_until_ns = before_ns
