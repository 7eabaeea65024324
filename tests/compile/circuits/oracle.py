"""Random Qiskit circuits, and the exact probabilities of their counts."""

import math
from collections import Counter
from itertools import pairwise

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, qasm2
from qiskit.circuit.library import CSdgGate, CSGate
from qiskit.quantum_info import Statevector

from qhil.artefacts.trace import OUTPUT
from qhil.runners import preparing
from qhil.runners.sheets import sheet_of
from tests import support

GATES = {
    1: {**dict.fromkeys(("x", "y", "z", "h", "s", "sdg", "t", "sx"), 0), "rx": 1, "ry": 1, "rz": 1, "p": 1, "u": 3},
    2: {"cx": 0, "cy": 0, "cz": 0, "ch": 0, "swap": 0, "cp": 1, "cry": 1, "rxx": 1, "rzz": 1},
}
QELIB1 = (
    *qasm2.LEGACY_CUSTOM_INSTRUCTIONS,
    qasm2.CustomInstruction("cs", 0, 2, CSGate, builtin=True),
    qasm2.CustomInstruction("csdg", 0, 2, CSdgGate, builtin=True),
)
"""Qiskit's gates for `qelib1.inc`, with the two that pytket adds."""


def run_qasm(folder, text, bench, more="shots: 200", seed=0):
    return support.run(folder, *_experiment(folder, text, bench, more), seed=seed)


def scan_of_qasm(folder, text, bench, more=""):
    return support.scan_of(folder, *_experiment(folder, text, bench, more))


def pulses_played(scan):
    """The start and the end of each pulse, by channel, in the first batch of programs that have passed the check."""
    prepared = preparing.prepare(scan)
    events, lab = support.trace_of(prepared.scan, prepared.plan.batches[0])
    edges = {}
    for row in events[events["kind"] == OUTPUT]:
        times = edges.setdefault(lab.sources[row["source"]].channel, [])
        if bool(row["level"]) != len(times) % 2:
            times.append(int(row["time_ns"]))
    return {name: list(zip(times[::2], times[1::2], strict=True)) for name, times in edges.items() if times}


def pulses_on(scan, channel, **at):
    """The start and the end of each pulse of one shot, shaped ones too, from programs that have passed the check."""
    sheet = sheet_of(scan, preparing.prepare(scan).plan, at)
    return [(pulse.start_ns, pulse.start_ns + pulse.duration_ns) for pulse in sheet.on(channel)]


def gaps(pulses):
    return [start - end for (_, end), (start, _) in pairwise(pulses)]


def _experiment(folder, text, bench, more):
    """`bench` is the name of an example bench, or the path of one in `folder`."""
    (folder / "circuit.qasm").write_text(text, encoding="utf-8")
    return f"circuit: circuit.qasm\n{more}", bench if isinstance(bench, str) else bench.read_text(encoding="utf-8")


def random_circuit(random, qubits, length, feedback, loops=True, least_delay_ns=0):
    """`feedback` is how many measurements and resets may come before the last measurements."""
    early, final = ClassicalRegister(2, "early"), ClassicalRegister(qubits, "final")
    circuit = QuantumCircuit(QuantumRegister(qubits, "q"), early, final)
    measured = []

    def gates(count):
        for _ in range(count):
            width = random.choice((1, 1, 2))
            name, parameters = random.choice(list(GATES[width].items()))
            angles = [random.choice((random.uniform(-7, 7), random.uniform(-7, 7), 0.002, math.pi)) for _ in range(3)]
            getattr(circuit, name)(*angles[:parameters], *random.sample(range(qubits), width))

    for _ in range(length):
        kind, qubit = (
            random.choice(("gate", "gate", "measure", "reset", "if", "if", "for", "idle")),
            random.randrange(qubits),
        )
        gates(1)
        if kind == "measure" and feedback:
            measured.append(early[len(measured) % 2])
            circuit.measure(qubit, measured[-1])
        elif kind == "reset" and feedback:
            circuit.reset(qubit)
        elif kind == "if" and measured:
            condition = random.choice([(random.choice(measured), random.randrange(2)), (early, random.randrange(4))])
            with circuit.if_test(condition) as otherwise:
                gates(2)
            if random.randrange(2):
                with otherwise:
                    gates(1)
        elif kind == "for" and loops:
            with circuit.for_loop(range(random.randrange(1, 6))):
                gates(2)
        elif kind == "idle":
            circuit.delay(random.randrange(1, 50) * 20 + least_delay_ns, qubit, unit="ns") if random.randrange(
                2
            ) else circuit.barrier()
        feedback -= bool(feedback and kind in ("measure", "reset"))
    circuit.measure(range(qubits), final)
    return circuit


def probabilities(circuit):
    """Keyed as Qiskit keys counts. Every outcome of every measurement is followed."""
    found = Counter()
    for chance, _, bits in _after(circuit, circuit, [(1.0, Statevector.from_int(0, 2**circuit.num_qubits), {})]):
        found[" ".join("".join(str(bits.get(bit, 0)) for bit in each[::-1]) for each in circuit.cregs[::-1])] += chance
    return found


def _after(block, circuit, paths):
    for instruction in block.data:
        qubits = [circuit.find_bit(qubit).index for qubit in instruction.qubits]
        paths = [after for path in paths for after in _step(instruction, qubits, circuit, *path)]
    return paths


def _step(instruction, qubits, circuit, chance, state, bits):
    operation, paths = instruction.operation, [(chance, state, bits)]
    if operation.name == "for_loop":
        for _ in operation.params[0]:
            paths = _after(operation.blocks[0], circuit, paths)
    elif operation.name == "if_else":
        tested, wanted = operation.condition
        tested = tested if isinstance(tested, ClassicalRegister) else [tested]
        holds = sum(bits.get(bit, 0) << place for place, bit in enumerate(tested)) == wanted
        for block in operation.blocks[:1] if holds else operation.blocks[1:]:
            paths = _after(block, circuit, paths)
    elif operation.name in ("measure", "reset"):
        paths = []
        for outcome, share in enumerate(state.probabilities(qubits)):
            if share > 1e-12:
                matrix = np.zeros((2, 2))
                matrix[outcome if instruction.clbits else 0, outcome] = share**-0.5
                paths.append(
                    (chance * share, state.evolve(matrix, qubits), bits | dict.fromkeys(instruction.clbits, outcome))
                )
    elif operation.name not in ("barrier", "delay"):
        paths = [(chance, state.evolve(operation, qubits), bits)]
    return paths


def marginal(counts, place):
    """The counts of one register, by its place in the keys."""
    found = Counter()
    for key, shots in counts.items():
        found[key.split()[place]] += shots
    return found


def assert_drawn_from(counts, exact):
    """Each count is within five standard deviations and one shot, and nothing impossible is seen twice."""
    shots = sum(counts.values())
    for key in counts.keys() | exact.keys():
        chance = min(exact.get(key, 0.0), 1.0)
        allowed = 5 * math.sqrt(shots * chance * (1 - chance)) + (3 if chance > 1e-9 else 1)
        assert abs(counts.get(key, 0) - shots * chance) <= allowed, (key, counts, exact)
