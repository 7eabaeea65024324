"""Catalyst's calibration of an ion trap, read from its qubit and gate TOML files. Rates are in rad/s."""

from __future__ import annotations

import difflib
import re
import tomllib
from dataclasses import dataclass
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from qhil.compile.circuits.dialects.ion import Beam, Level, Phonon, Transition
from qhil.support.errors import InputError, Location, suggest

Model = TypeVar("Model", bound=BaseModel)
Positive = Annotated[FiniteFloat, Field(gt=0)]

GLOBAL_TRANSITION, ADDRESSED_TRANSITION = "downstate_estate", "upstate_estate"


class _Transition(BaseModel):
    level1: str
    level2: str
    einstein_a: float
    multipole: str


class Species(BaseModel):
    mass: float
    charge: float
    position: tuple[float, ...]
    levels: dict[str, Level]
    transitions: dict[str, _Transition]


class _QubitFile(BaseModel, extra="allow"):
    ions: Annotated[dict[str, Species], Field(min_length=1, max_length=1)]


class _Modes(BaseModel):
    modes: tuple[Phonon, ...]


class BeamEntry(BaseModel):
    rabi: Positive
    detuning: FiniteFloat
    polarization: tuple[int, ...]
    wavevector: tuple[int, ...]

    def on(self, transition_index: int) -> Beam:
        return Beam(transition_index, self.rabi, self.detuning, self.polarization, self.wavevector)


class _DetectionBeam(BeamEntry):
    transition: str


class _GateFile(BaseModel):
    beams1: tuple[BeamEntry, ...]
    beams2: tuple[BeamEntry, ...] = ()
    detection_beam: tuple[_DetectionBeam, ...] = ()
    measurement_duration: Positive = 100e-6


@dataclass(frozen=True)
class IonCalibration:
    name: str
    species: Species
    transitions: tuple[Transition, ...]
    modes: tuple[Phonon, ...]
    carriers: tuple[tuple[Beam, ...], ...]
    """Each ion has the global beam, and its own."""
    pairs: dict[tuple[int, int], tuple[Beam, ...]]
    """Each pair, with the lower ion first, has the global beam, the blue tone and the red."""
    detection: Beam | None
    detection_s: float


def read_calibration(qubit_text: str, qubit_file: str, gate_text: str, gate_file: str) -> IonCalibration:
    qubits = _validate(_QubitFile, _parse(qubit_text, qubit_file), qubit_file)
    gate_content = _parse(gate_text, gate_file)
    _refuse_lost_keys(gate_content, gate_file)
    gates = _validate(_GateFile, gate_content, gate_file)
    ((name, species),) = qubits.ions.items()
    order = sorted(species.transitions)

    def index(transition: str, file: str) -> int:
        if transition not in order:
            raise InputError(f"the ion has no transition '{transition}'", suggest(transition, order), Location(file))
        return order.index(transition)

    shared, own = index(GLOBAL_TRANSITION, qubit_file), index(ADDRESSED_TRANSITION, qubit_file)
    if shared != 0:
        cause = f"the transition '{order[0]}' sorts before '{GLOBAL_TRANSITION}', which must be transition 0"
        raise InputError(cause, "Rename it.", Location(qubit_file))
    ions = len(gates.beams1)
    pairs = [(first, second) for first in range(ions) for second in range(first + 1, ions)]
    if len(gates.beams2) not in (0, 3 * len(pairs)):
        cause = f"`beams1` is for {ions} ions, so `beams2` needs {3 * len(pairs)} entries; it has {len(gates.beams2)}"
        raise InputError(cause, "Give the global, red and blue beam of each pair in turn.", Location(gate_file))
    triples = zip(pairs, gates.beams2[::3], gates.beams2[1::3], gates.beams2[2::3], strict=False)
    modes = (qubits.model_extra or {}).get(f"phonons{ions}", ())
    return IonCalibration(
        name,
        species,
        tuple(Transition(*species.transitions[key].model_dump().values()) for key in order),
        _validate(_Modes, {"modes": modes}, qubit_file).modes,
        tuple((beam.on(shared), beam.on(own)) for beam in gates.beams1),
        {pair: (both.on(shared), blue.on(own), red.on(own)) for pair, both, red, blue in triples},
        next((beam.on(index(beam.transition, gate_file)) for beam in gates.detection_beam), None),
        gates.measurement_duration,
    )


def _refuse_lost_keys(content: dict[str, object], file: str) -> None:
    """Catalyst's files hold keys that qhil does not read, so only one that was plainly meant for it is refused."""
    tables = (table for value in content.values() if isinstance(value, list) for table in value)
    if any(isinstance(table, dict) and "measurement_duration" in table for table in tables):
        remedy = "Move it above the first `[[table]]`."
        raise InputError("`measurement_duration` stands inside a table", remedy, Location(file))
    for key in sorted(content.keys() - _GateFile.model_fields.keys()):
        if close := difflib.get_close_matches(key, _GateFile.model_fields, 1, 0.85):
            raise InputError(f"unknown key '{key}'", f"Did you mean '{close[0]}'?", Location(file))


def _parse(text: str, file: str) -> dict[str, object]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        line = re.search(r"at line (\d+)", str(error))
        where = Location(file, int(line[1]) if line else 0)
        raise InputError(f"this is not valid TOML: {error}", "Mend the line.", where) from None


def _validate(model: type[Model], content: dict[str, object], file: str) -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"`{'.'.join(map(str, first['loc']))}`: {first['msg']}"
        raise InputError(cause, "docs/reference/circuits.md describes this file.", Location(file)) from None
