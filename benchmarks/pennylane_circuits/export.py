"""Writes seeded random circuits at each of Catalyst's stages, with the results of PennyLane's own simulator.

    python benchmarks/pennylane_circuits/export.py FOLDER [CIRCUITS] [FIRST_SEED]

Run it with a Python that has `pennylane` and `pennylane-catalyst`. `compare.py` reads the folder.
"""

import json
import subprocess
import sys
import warnings
from pathlib import Path
from random import Random

import catalyst
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from jax.core import ShapedArray
from scipy.stats import unitary_group

WIRES = 4
"""Catalyst picks a pair's beams by the register's size, so that must be the calibration's."""

TOMLS = Path(__file__).resolve().parents[2] / "configs" / "benches" / "ion_chain"
TO_PULSES = (
    f"func.func(ions-decomposition),func.func(gates-to-pulses{{device-toml-loc={TOMLS}/qubit.toml "
    f"qubit-toml-loc={TOMLS}/qubit.toml gate-to-pulse-toml-loc={TOMLS}/gate.toml}})"
)
STAGES = {
    "quantum": "quantum-compilation-stage",
    "hlo": "hlo-lowering-stage",
    "buffers": "gradient-lowering-stage,bufferization-stage",
}
ION_GATES = ["Hadamard", "PauliZ", "S", "T", "RX", "RY", "RZ", "IsingXX", "IsingXX"]
"""Catalyst's ion passes take these, with `IsingXX` named `MS`. What its 0.15.0 makes of a CNOT is another gate."""

GATES = [
    *ION_GATES[:-2],
    *("CNOT", "PauliX", "PauliY", "SX", "PhaseShift", "Rot", "U3", "CZ", "CY", "CH", "SWAP", "ISWAP", "PSWAP", "ECR"),
    *("CRX", "CRY", "CRZ", "CRot", "ControlledPhaseShift", "IsingXX", "IsingYY", "IsingZZ", "IsingXY"),
    *("SingleExcitation", "DoubleExcitation", "Toffoli", "CSWAP"),
]


class RandomCircuit:
    """Each step is a function of the arguments, `theta` and `weights`, that applies gates."""

    def __init__(self, seed, for_ions):
        self.random = random = Random(seed)
        self.for_ions = for_ions
        self.arguments = random.uniform(-3, 3), np.array([[random.uniform(-1, 1) for _ in range(2)] for _ in range(3)])
        self.shots = 100 if random.random() < 0.4 else None
        self.capture = not for_ions and random.random() < 0.2
        kinds = [self.gate] * 6 + [self.repeated, self.on_argument]
        if not for_ions:
            kinds += [self.over_wires, self.adjoint, self.controlled, self.special, self.template, self.feedback]
        self.steps = [self.start(), *(random.choice(kinds)() for _ in range(random.randrange(4, 9)))]
        self.statistics = [self.statistic() for _ in range(1 if for_ions else random.choice((1, 1, 2, 3)))]

    def wires(self, count):
        return self.random.sample(range(WIRES), count)

    def angle(self):
        number, row, column = self.random.uniform(-6, 6), self.random.randrange(3), self.random.randrange(2)
        return self.random.choice(
            [
                lambda theta, weights: number,
                lambda theta, weights: number,
                lambda theta, weights: theta * number / 3 + 1,
                lambda theta, weights: weights[row, column],
                lambda theta, weights: jnp.arccos(weights[row, column]) * jnp.sin(theta),
                lambda theta, weights: jnp.dot(weights[row], weights[0]) + jnp.sum(weights**2),
            ]
        )

    def start(self):
        angles, wires = [self.random.uniform(0.3, 2.8) for _ in range(WIRES)], self.wires(2)
        state = unitary_group.rvs(4, random_state=self.random.randrange(2**32))[0]
        bits = np.array([self.random.randrange(2) for _ in wires])
        choices = [lambda *_: [qml.RY(angle, wire) for wire, angle in enumerate(angles)]] * 3
        if not self.for_ions:
            choices += [lambda *_: qml.StatePrep(state, wires), lambda *_: qml.BasisState(bits, wires)]
        return self.random.choice(choices)

    def gate(self, among=range(WIRES)):
        gates = [getattr(qml, name) for name in (ION_GATES if self.for_ions else GATES)]
        gate = self.random.choice([each for each in gates if each.num_wires <= len(among)])
        angles, wires = [self.angle() for _ in range(gate.num_params)], self.random.sample(among, gate.num_wires)

        def apply(*arguments):
            gate(*(angle(*arguments) for angle in angles), wires=wires)

        return apply

    def gates(self, among=range(WIRES)):
        steps = [self.gate(among) for _ in range(self.random.choice((1, 2)))]

        def apply(*arguments):
            for step in steps:
                step(*arguments)

        return apply

    def repeated(self):
        body, times = self.gates(), self.random.randrange(2, 6)
        return lambda *arguments: qml.for_loop(0, times)(lambda _: body(*arguments))()

    def on_argument(self):
        then, otherwise, limit = self.gates(), self.gates(), self.random.uniform(-2, 2)
        return lambda *arguments: qml.cond(arguments[0] > limit, then, otherwise)(*arguments)

    def over_wires(self):
        def turn(weights, wire):
            qml.RY(weights[wire, 1], wire)
            qml.CNOT([wire, (wire + 2) % WIRES])

        return lambda theta, weights: qml.for_loop(0, 3)(lambda wire: turn(weights, wire))()

    def adjoint(self):
        body = self.random.choice((self.gates, self.gates, self.repeated, self.over_wires))()
        return lambda *arguments: qml.adjoint(body)(*arguments)

    def controlled(self):
        wires, count = self.wires(WIRES), self.random.choice((1, 1, 2))
        body, states = self.gate(wires[count : count + 2]), [self.random.random() < 0.7 for _ in range(count)]
        return lambda *arguments: qml.ctrl(lambda: body(*arguments), wires[:count], states)()

    def special(self):
        angle, wires = self.angle(), self.wires(3)
        word, size = "".join(self.random.choices("XYZ", k=3)), self.random.choice((1, 2))
        matrix = unitary_group.rvs(2**size, random_state=self.random.randrange(2**32))
        return self.random.choice(
            [
                lambda *arguments: qml.PauliRot(angle(*arguments), word, wires),
                lambda *arguments: qml.MultiRZ(angle(*arguments), wires),
                lambda *arguments: qml.PCPhase(angle(*arguments), 3, wires[:2]),
                lambda *arguments: qml.GlobalPhase(angle(*arguments)),
                lambda *arguments: qml.QubitUnitary(matrix, wires[:size]),
            ]
        )

    def template(self):
        wires = self.wires(3)
        return self.random.choice(
            [
                lambda theta, weights: qml.AngleEmbedding(weights[:, 0], wires),
                lambda theta, weights: qml.BasicEntanglerLayers(weights.T, wires),
                lambda theta, weights: qml.StronglyEntanglingLayers(weights.reshape(1, 2, 3), wires[:2]),
                lambda theta, weights: qml.QFT(wires),
            ]
        )

    def feedback(self):
        measured, *others = self.wires(WIRES)
        arm, resets = self.gate(others[:2]), self.random.random() < 0.3
        return lambda *arguments: qml.cond(qml.measure(measured, reset=resets), lambda: arm(*arguments))()

    def observable(self):
        def word():
            factors = [
                self.random.choice((qml.X, qml.Y, qml.Z))(wire) for wire in self.wires(self.random.randint(1, 2))
            ]
            return qml.prod(*factors) if factors[1:] else factors[0]

        matrix = unitary_group.rvs(2, random_state=self.random.randrange(2**32))
        terms = qml.sum(*(qml.s_prod(self.random.uniform(-1, 1), word()) for _ in range(3)))
        return self.random.choice([word(), word(), terms, qml.Hermitian(matrix + matrix.conj().T, self.wires(1))])

    def statistic(self):
        kinds = ["expval", "probs", *(("sample", "counts") if self.shots else ("expval", "var"))]
        kind = self.random.choice(kinds)
        return kind, self.observable() if kind in ("expval", "var") else self.wires(self.random.randint(1, 3))

    def function(self, is_exact):
        def circuit(theta, weights):
            for step in self.steps:
                step(theta, weights)
            results = []
            for kind, of in self.statistics:
                if isinstance(of, list):
                    results.append(getattr(qml, "probs" if is_exact else kind)(wires=of))
                else:
                    results.append(getattr(qml, kind)(of))
            return results

        return circuit

    def expected(self):
        qnode = qml.QNode(self.function(True), qml.device("default.qubit"), mcm_method="deferred")
        found = qnode(*self.arguments)
        return [[kind, np.asarray(each).tolist()] for (kind, _), each in zip(self.statistics, found, strict=True)]

    def mlir(self):
        function = self.function(False)
        function.__annotations__ = {"theta": float, "weights": ShapedArray((3, 2), float)}
        qnode = qml.QNode(function, qml.device("lightning.qubit", wires=WIRES))
        return catalyst.qjit(qml.set_shots(qnode, self.shots), target="mlir", capture=self.capture).mlir


def lowered(text, passes):
    command = [Path(sys.executable).with_name("catalyst"), "--tool=opt", f"--pass-pipeline=builtin.module({passes})"]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def export(folder, seed, for_ions):
    circuit, name = RandomCircuit(seed, for_ions), f"{'ions' if for_ions else 'any'}_{seed}"
    theta, weights = circuit.arguments
    params = {"arg0": theta} | {f"arg1_{row}_{column}": weights[row, column] for row, column in np.ndindex(3, 2)}
    record = {"params": params, "results": circuit.expected()}
    (folder / f"{name}.json").write_text(json.dumps(record), encoding="utf-8")
    text = circuit.mlir()
    if for_ions:
        text = text.replace('"IsingXX"', '"MS"')
        stages = {"pulses": ",".join([*STAGES.values(), TO_PULSES])}
    else:
        stages = STAGES
        (folder / f"{name}.qjit.mlir").write_text(text, encoding="utf-8")
    for stage, passes in stages.items():
        text = lowered(text, passes)
        (folder / f"{name}.{stage}.mlir").write_text(text, encoding="utf-8")


def main(folder, circuits=40, first_seed=0):
    Path(folder).mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for seed in range(int(first_seed), int(first_seed) + int(circuits)):
        for for_ions in (False, True):
            try:
                export(Path(folder), seed, for_ions)
            except Exception as error:  # Catalyst fails on some valid circuits, and then there is nothing to read.
                reason = (getattr(error, "stderr", "") or str(error)).replace("\n", " ")
                print(f"seed {seed}{' for ions' * for_ions}: PennyLane or Catalyst failed: {reason[:200]}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
