"""Seeded random circuits, as each tool exports them, with the probabilities that its own local simulator gives."""

import inspect
import math
from collections import Counter
from typing import NamedTuple

import numpy as np

QUBITS, GATES, REFERENCE_SHOTS = 3, 8, 10_000
AER_BASIS = "u cx unitary delay measure reset if_else switch_case while_loop for_loop break_loop continue_loop"


class Export(NamedTuple):
    """`register` is the place, in a key of the counts, of the register that the probabilities are of."""

    text: str
    probabilities: dict[str, float]
    register: int = 0


def _angles(random, count):
    return [random.choice((random.uniform(-6, 6), random.uniform(-6, 6), math.pi / 2)) for _ in range(count)]


def _first_qubit_highest(probabilities):
    return {f"{state:0{QUBITS}b}"[::-1]: float(chance) for state, chance in enumerate(probabilities)}


def _unitary(random, qubits):
    from scipy.stats import unitary_group

    return unitary_group.rvs(2**qubits, random_state=random.randrange(2**31))


def qiskit(random, number):
    """Every other circuit is OpenQASM 3, with control flow."""
    from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, qasm2, qasm3
    from qiskit.circuit import Gate, SessionEquivalenceLibrary
    from qiskit.circuit.library import get_standard_gate_name_mapping
    from qiskit.transpiler.passes import BasisTranslator
    from qiskit_aer import AerSimulator

    known = [g for g in get_standard_gate_name_mapping().values() if isinstance(g, Gate) and 0 < g.num_qubits <= QUBITS]
    early, final = ClassicalRegister(2, "early"), ClassicalRegister(QUBITS, "final")
    circuit = QuantumCircuit(QuantumRegister(QUBITS, "q"), early, final)

    def gates(count):
        for like in random.choices(known, k=count):
            gate = like.base_class(*_angles(random, len(like.params)))
            circuit.append(gate, random.sample(range(QUBITS), gate.num_qubits))

    def turn_all():
        for qubit in range(QUBITS):
            circuit.u(*_angles(random, 3), qubit)

    turn_all()
    gates(GATES // 2)
    circuit.unitary(_unitary(random, 1), [random.randrange(QUBITS)])
    circuit.delay(random.randrange(40_000, 60_000), 0)
    circuit.measure([1, 2], early)
    for kind in random.sample(["if", "switch", "while", "break", "continue", "box"], 2) if number % 2 else ["if"]:
        if kind == "if":
            with circuit.if_test((early, random.randrange(4))):
                gates(1)
        elif kind == "switch":
            with circuit.switch(early) as case:
                for values in ((0, 3), (1,), (case.DEFAULT,)):
                    with case(*values):
                        gates(1)
        elif kind == "box":
            with circuit.box():
                gates(2)
        elif kind == "while":
            with circuit.while_loop((early[0], 1)):
                circuit.reset(1)
                circuit.cry(0.3, 0, 1)
                circuit.measure(1, early[0])
        else:
            with circuit.for_loop(range(2)):
                circuit.h(2)
                circuit.measure(2, early[1])
                with circuit.if_test((early[1], 1)):
                    circuit.break_loop() if kind == "break" else circuit.continue_loop()
                gates(1)
    turn_all()
    circuit.measure(range(QUBITS), final)
    # Aer has no boxes.
    plain, simulator = circuit.copy_empty_like(), AerSimulator(seed_simulator=0, shot_branching_enable=False)
    for each in circuit.data:
        plain.compose(each.operation.body, each.qubits, inplace=True) if each.name == "box" else plain.append(each)
    plain = BasisTranslator(SessionEquivalenceLibrary, AER_BASIS.split())(plain)
    counts = simulator.run(plain, shots=REFERENCE_SHOTS).result().get_counts()
    found = Counter()
    for key, seen in counts.items():
        found[key.split()[0]] += seen / REFERENCE_SHOTS
    return Export((qasm3 if number % 2 else qasm2).dumps(circuit), dict(found))


def braket(random, number):
    """A quarter of the gates have controls or a power. Some circuits are verbatim, and some ask for a result."""
    from braket.circuits import Circuit, Gate, Instruction, gates
    from braket.default_simulator import linalg_utils
    from braket.devices import LocalSimulator

    # Its short cuts for `cnot` and `swap` ignore a power. Without them it applies its own matrices.
    linalg_utils.TWO_QUBIT_GATE_DISPATCH = {}
    known = [each for each in vars(gates).values() if inspect.isclass(each) and each.__module__ == gates.__name__]
    circuit = Circuit()
    for kind in random.sample([each for each in known if each not in (Gate.PulseGate, Gate.GPhase)], GATES):
        if kind is Gate.Unitary:
            gate, modifiers = kind(_unitary(random, random.choice((1, 2)))), {}
        else:
            gate = kind(*_angles(random, sum("angle" in name for name in inspect.signature(kind).parameters)))
            modifiers = {"power": random.choice((-1, 2, 0.5, -0.3))} if random.random() < 0.15 else {}
        qubits = random.sample(range(QUBITS), QUBITS)
        spare = qubits[gate.qubit_count :]
        if spare and kind is not Gate.Unitary and random.random() < 0.15:
            modifiers |= {"control": spare, "control_state": [random.randrange(2) for _ in spare]}
        circuit.add_instruction(Instruction(gate, qubits[: gate.qubit_count], **modifiers))
    first, last = Circuit(), Circuit()
    for qubit in range(QUBITS):
        first.u(qubit, *_angles(random, 3))
        last.u(qubit, *_angles(random, 3))
    whole = first + circuit + last
    exact = LocalSimulator().run(whole.copy().probability(), shots=0).result().values[0]
    exported = (whole, Circuit().add_verbatim_box(whole), whole.copy().probability())[number % 3]
    return Export(exported.to_ir("OPENQASM").source, _first_qubit_highest(exact))


def pennylane(random, number):
    """Every third circuit acts on a measurement in its middle."""
    import pennylane as qml

    names = """Hadamard PauliX PauliY PauliZ S T SX RX RY RZ PhaseShift Rot U2 U3 CNOT CZ CY CH SWAP ISWAP ECR SISWAP
        CRX CRY CRZ CRot ControlledPhaseShift IsingXX IsingYY IsingZZ IsingXY PSWAP
        SingleExcitation Toffoli CSWAP CCZ"""
    with qml.tape.QuantumTape() as tape:
        for wire in range(QUBITS):
            qml.Rot(*_angles(random, 3), wire)
        for name in random.sample(names.split(), GATES):
            kind = getattr(qml, name)
            gate = kind(*_angles(random, kind.num_params), wires=random.sample(range(QUBITS), kind.num_wires))
            if random.random() < 0.15:
                qml.adjoint(gate)
        qml.GlobalPhase(0.3, wires=0)
        if number % 3 == 0:
            qml.cond(qml.measure(0), qml.RY)(*_angles(random, 1), wires=1)
        for wire in range(QUBITS):
            qml.Rot(*_angles(random, 3), wire)
        qml.probs(wires=range(QUBITS))
    (deferred,), _ = qml.defer_measurements(tape)
    (exact,) = qml.execute([deferred], qml.device("default.qubit"))
    return Export(qml.to_openqasm(tape), _first_qubit_highest(exact), register=-1)


def cirq(random, number):
    """Every other circuit is OpenQASM 3, and every third acts on a measurement in its middle."""
    import cirq

    qubits, (a, b, c) = cirq.LineQubit.range(QUBITS), _angles(random, 3)
    known = [
        cirq.X,
        cirq.Y,
        cirq.Z,
        cirq.H,
        cirq.S,
        cirq.T,
        cirq.CNOT,
        cirq.CZ,
        cirq.SWAP,
        cirq.ISWAP,
        cirq.XX,
        cirq.YY,
    ]
    known += [cirq.ZZ, cirq.CCX, cirq.CCZ, cirq.I]
    known = [gate ** random.choice((1, 1, -0.5, a)) for gate in known]
    known += [
        cirq.CSWAP,
        cirq.FSimGate(a, b),
        cirq.PhasedXPowGate(phase_exponent=b, exponent=c),
        cirq.ms(c),
        cirq.rx(a),
    ]
    known += [cirq.MatrixGate(_unitary(random, 2)), cirq.H.controlled(), cirq.Y.controlled()]

    def turn_all():
        return [cirq.PhasedXZGate.from_matrix(_unitary(random, 1))(qubit) for qubit in qubits]

    circuit = cirq.Circuit(turn_all())
    circuit.append(gate(*random.sample(qubits, gate.num_qubits())) for gate in random.sample(known, GATES))
    if number % 3 == 0:
        circuit.append([cirq.measure(qubits[0], key="early"), cirq.H(qubits[1]).with_classical_controls("early")])
    circuit.append([turn_all(), cirq.measure(*qubits, key="final")])
    rows = (
        cirq.Simulator(seed=0).run(cirq.defer_measurements(circuit), repetitions=REFERENCE_SHOTS).measurements["final"]
    )
    exact = np.bincount(rows @ (1 << np.arange(QUBITS)[::-1]), minlength=2**QUBITS) / REFERENCE_SHOTS
    text = circuit.to_qasm(version="3.0" if number % 2 else "2.0")
    is_last = text.rfind("m_early", 0, text.index("m_final")) >= 0
    return Export(text, _first_qubit_highest(exact), register=0 if is_last else -1)


def pytket(random, number):
    """Every third circuit has the header `hqslib1`. pytket's own simulator takes no measurement before the end."""
    from pytket import Circuit, OpType
    from pytket.qasm import circuit_to_qasm_str

    kinds = {
        (0, 1): "X Y Z H S Sdg T Tdg SX SXdg V Vdg",
        (1, 1): "Rx Ry Rz U1",
        (2, 1): "U2",
        (3, 1): "U3",
        (0, 2): "CX CY CZ CH CSX CSXdg CV CVdg CS CSdg SWAP ISWAPMax ZZMax ECR",
        (1, 2): "CRx CRy CRz CU1 XXPhase YYPhase ZZPhase ISWAP ESWAP",
        (2, 2): "FSim PhasedISWAP",
        (3, 2): "CU3 TK2",
        (0, 3): "CCX CSWAP BRIDGE",
        (1, 3): "XXPhase3",
    }
    if number % 3 == 0:
        kinds = {
            (0, 1): "H X S",
            (1, 1): "Rz Rx",
            (2, 1): "PhasedX",
            (0, 2): "ZZMax CX",
            (1, 2): "ZZPhase",
            (3, 2): "TK2",
        }
    known = [(getattr(OpType, name), *shape) for shape, names in kinds.items() for name in names.split()]
    turns = [(OpType.U3, 3, qubit) for qubit in range(QUBITS)]
    circuit = Circuit(QUBITS)
    for kind, angles, qubit in turns:
        circuit.add_gate(kind, _angles(random, angles), [qubit])
    for kind, angles, qubits in random.sample(known, GATES):
        circuit.add_gate(kind, _angles(random, angles), random.sample(range(QUBITS), qubits))
    for kind, angles, qubit in turns:
        circuit.add_gate(kind, _angles(random, angles), [qubit])
    exact = abs(circuit.get_statevector()) ** 2
    text = circuit_to_qasm_str(circuit.measure_all(), header="qelib1" if number % 3 else "hqslib1")
    return Export(text, _first_qubit_highest(exact))


EXPORTERS = {each.__name__: each for each in (qiskit, braket, pennylane, cirq, pytket)}
