"""A bench's gates and couplings, as Qiskit describes a machine."""

from __future__ import annotations

from collections.abc import Sequence

from qiskit.circuit import Parameter
from qiskit.circuit.library import CZGate, RXGate, RXXGate, RZGate, SXGate, XGate
from qiskit.transpiler import InstructionProperties, Target

from qhil.compile.circuits.qasm.words import DT_SECONDS
from qhil.model import steps
from qhil.model.circuit import GateCalibration, IonGateCalibration


def couplings_of(calibration: GateCalibration) -> set[tuple[int, ...]]:
    """Return each pair of qubits that has a gate, in both orders."""
    is_ions = isinstance(calibration, IonGateCalibration)
    pairs = list(calibration.drives) if is_ions else [cz.qubits for cz in calibration.cz]  # type: ignore[union-attr]
    known = set(range(len(calibration.qubits)))
    return {each for pair in pairs if len(set(pair) & known) == 2 for each in (pair, pair[::-1])}


def lasting(pulse: steps.Pulse, more_ns: int = 0) -> InstructionProperties:
    return InstructionProperties(duration=float(pulse.duration_ns.maximum + more_ns) / 1e9)


def gate_target(calibration: GateCalibration, qubits: Sequence[int]) -> Target:
    """Return the unitary gates of some of the bench's qubits, which are numbered by their places in `qubits`."""
    target, angle = Target(num_qubits=len(qubits), dt=DT_SECONDS), Parameter("angle")
    singles = {(place,): qubit for place, qubit in enumerate(qubits)}
    coupled = (pair for pair in sorted(couplings_of(calibration)) if set(pair) <= set(qubits))
    pairs = {tuple(map(qubits.index, pair)): set(pair) for pair in coupled}
    target.add_instruction(RZGate(angle), {place: InstructionProperties(duration=0.0) for place in singles})
    if isinstance(calibration, IonGateCalibration):
        target.add_instruction(RXGate(angle), dict.fromkeys(singles))
        if pairs:
            target.add_instruction(RXXGate(angle), dict.fromkeys(pairs))
        return target
    transmons = {place: calibration.qubits[qubit] for place, qubit in singles.items()}
    target.add_instruction(SXGate(), {place: lasting(each.x90) for place, each in transmons.items()})
    halves = {
        place: lasting(each.x180) if each.x180 else lasting(each.x90, int(each.x90.duration_ns.maximum))
        for place, each in transmons.items()
    }
    target.add_instruction(XGate(), halves)
    if pairs:
        flux = {frozenset(cz.qubits): lasting(cz.pulses[0]) for cz in calibration.cz}
        target.add_instruction(CZGate(), {places: flux[frozenset(pair)] for places, pair in pairs.items()})
    return target
