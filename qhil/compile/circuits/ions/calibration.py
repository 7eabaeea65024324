"""Catalyst's calibration of an ion trap, read from its qubit and gate TOML files. Rates are in rad/s."""

from __future__ import annotations

import difflib
import math
import re
import tomllib
from dataclasses import dataclass
from itertools import combinations
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from qhil.compile.circuits.dialects.ion import Beam, Level, Phonon, Transition
from qhil.support.errors import InputError, Location, suggest

Model = TypeVar("Model", bound=BaseModel)
Positive = Annotated[FiniteFloat, Field(gt=0)]

GLOBAL_TRANSITION, ADDRESSED_TRANSITION = "downstate_estate", "upstate_estate"
_ADDRESSED_REVERSED = "estate_upstate"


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


class _QubitFile(BaseModel):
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

    is_reversed = ADDRESSED_TRANSITION not in order and _ADDRESSED_REVERSED in order
    shared = index(GLOBAL_TRANSITION, qubit_file)
    own = index(_ADDRESSED_REVERSED if is_reversed else ADDRESSED_TRANSITION, qubit_file)
    if shared != 0:
        cause = f"the transition '{order[0]}' sorts before '{GLOBAL_TRANSITION}', which must be transition 0"
        raise InputError(cause, "Rename it.", Location(qubit_file))
    ions = len(gates.beams1)
    coupled_by_entries = {3 * math.comb(count, 2): count for count in range(1, ions + 1)}
    if (coupled := coupled_by_entries.get(len(gates.beams2))) is None and gates.beams2:
        cause = f"`beams1` is for {ions} ions, so `beams2` needs {3 * math.comb(ions, 2)} entries"
        remedy = "Give the global, red and blue beam of each pair in turn, among all the ions or among the first few."
        raise InputError(f"{cause}; it has {len(gates.beams2)}", remedy, Location(gate_file))
    pairs = combinations(range(coupled or 0), 2)
    triples = zip(pairs, gates.beams2[::3], gates.beams2[1::3], gates.beams2[2::3], strict=True)
    modes = gate_content.get(f"phonons{coupled if gates.beams2 else ions}", ())
    return IonCalibration(
        name,
        species,
        tuple(Transition(*species.transitions[key].model_dump().values()) for key in order),
        _validate(_Modes, {"modes": modes}, gate_file).modes,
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
