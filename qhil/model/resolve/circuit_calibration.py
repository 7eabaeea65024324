"""What a bench's `circuits:` section says that its pulses do. The check reads it here, apart from the compiler."""

from __future__ import annotations

import math
import tomllib
from collections.abc import Callable, Mapping
from itertools import combinations
from typing import Any

from qhil.model import steps
from qhil.model.circuit import (
    CalibratedIon,
    CalibratedTransmon,
    Cz,
    Drive,
    GateCalibration,
    IonGateCalibration,
    TransmonGateCalibration,
)
from qhil.model.quantities.scope import Scope
from qhil.model.quantities.units import ANGLE, FREQUENCY
from qhil.model.resolve.shot.steps import StepResolver
from qhil.model.spec import bench, sequence


def read_gate_calibration(
    gates: bench.IonGates | bench.TransmonGates, resolver: StepResolver, scope: Scope, read: Callable[[str], str]
) -> GateCalibration:
    """The compiler has accepted this section already. `read` gives the text of a file that it names."""
    if isinstance(gates, bench.IonGates):
        return _ions(
            gates, resolver, scope, tomllib.loads(read(gates.qubit_toml)), tomllib.loads(read(gates.gate_toml))
        )
    qubits = tuple(
        CalibratedTransmon(
            resolver.pulses(each.x90, each.location)[0],
            None if each.x180 is None else resolver.pulses(each.x180, each.location)[0],
            resolver.measure(each.measure.model_copy(update={"as_": "measure"}), each.location, {}),
        )
        for each in gates.qubits
    )
    cz = tuple(
        Cz(
            tuple(scope.count("qubits", text, each.location) for text in each.qubits),
            resolver.pulses(each.pulse, each.location),
            tuple(scope.value("rz", text, each.location, ANGLE) for text in each.rz),
        )
        for each in gates.cz
    )
    return TransmonGateCalibration(resolver.block(gates.prepare, {}), qubits, cz)


def _ions(
    gates: bench.IonGates, resolver: StepResolver, scope: Scope, atoms: Mapping[str, Any], beams: Mapping[str, Any]
) -> IonGateCalibration:
    raman_hz = float(scope.constant("raman_reference", gates.raman_reference, gates.location, FREQUENCY))
    (species,) = atoms["ions"].values()
    energies = {level["label"]: float(level["energy"]) for level in species["levels"].values()}
    addressed = species["transitions"].get("upstate_estate") or species["transitions"]["estate_upstate"]
    splitting = abs(energies[addressed["level2"]] - energies[addressed["level1"]])

    def drive(timing: Mapping[str, Any], *tones: Mapping[str, Any]) -> Drive:
        tones_hz = tuple((splitting + float(tone["detuning"])) / math.tau - raman_hz for tone in tones)
        detuning = float(timing["detuning"])
        return Drive(tones_hz, float(timing["rabi"]) ** 2 / (2e9 * detuning) if detuning > 0 else 0.0)

    def light(channels: tuple[str, ...]) -> tuple[steps.Pulse, ...]:
        return resolver.pulses(sequence.Pulse(channel=channels, duration="0"), gates.location)

    drives: dict[tuple[int, ...], Drive] = {(ion,): drive(beam, beam) for ion, beam in enumerate(beams["beams1"])}
    listed = iter(beams.get("beams2", ()))
    # Three beams for each pair of n ions make 3 n (n - 1) / 2 entries.
    coupled = math.isqrt(len(beams.get("beams2", ())) * 2 // 3) + 1
    for pair, both, red, blue in zip(combinations(range(coupled), 2), listed, listed, listed, strict=False):
        drives[pair] = drive(both, blue, red)
    qubits = tuple(
        CalibratedIon(
            light(each.tones),
            resolver.pulses(each.reset, each.location),
            light(each.detect),
            each.counter,
            scope.count("threshold", each.threshold, each.location, 1),
        )
        for each in gates.qubits
    )
    lit = [species["transitions"][beam["transition"]] for beam in beams.get("detection_beam", ())]
    is_up_bright = any("upstate" in (each["level1"], each["level2"]) for each in lit[:1])
    detection_s = float(beams.get("measurement_duration", 100e-6))
    prepare = resolver.block(gates.prepare, {})
    return IonGateCalibration(prepare, qubits, drives, raman_hz, detection_s, int(is_up_bright))
