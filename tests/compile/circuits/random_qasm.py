"""Random OpenQASM with everything in it: every library gate, awkward angles, delays, loops, conditions and inputs."""

import math

from qhil.compile.circuits.qasm.gates import library_gates

SWEEP = "sweep: {theta: {values: [0 deg, 0.02 deg, -100 deg]}, n: {values: [0, 1, 5]}, t: {values: [1 us, 1.5 us]}}"
_CONDITIONS = (
    "c[0]",
    "!c[1]",
    "c == 1",
    "c != 2",
    "c > 2",
    "c[0] && !c[2]",
    "c[0] ^ c[1] || c[2]",
    "(~c << 1) >= 4",
    "c == n",
    "n > 0",
    "n == 1",
)


def random_qasm(random, qubits, length, delays=("200us", "300us", "200 * t"), feedback=True, widest=3):
    """It takes the axes of `SWEEP`. Each statement has a line of its own."""
    gates = [(name, gate) for name, gate in library_gates().items() if gate.qubits <= min(qubits, widest)]

    def angle():
        tiny = random.choice((1e-8, 1e-4, 1e-3, 1e-2)) * random.uniform(-3, 3)
        plain = random.randrange(-4, 5) * math.pi / 2
        return random.choice((random.uniform(-7, 7), random.uniform(-7, 7), tiny, plain, plain + tiny, "theta"))

    def operands(count):
        return ", ".join(f"q[{qubit}]" for qubit in random.sample(range(qubits), count))

    def block(count, depth, measures):
        return "".join(statement(depth, measures) for _ in range(count))

    def statement(depth, measures):
        kind = random.choice(["gate"] * 6 + ["delay"] * 3 * bool(delays) + ["barrier", "measure", "reset", "if", "for"])
        if kind == "delay":
            return f"delay[{random.choice(delays)}] {operands(min(qubits, random.choice((1, 1, 1, 2))))};\n"
        if kind == "barrier":
            return f"barrier {operands(random.randint(1, qubits))};\n"
        if kind in ("measure", "reset") and measures:
            return (
                f"reset {operands(1)};\n" if kind == "reset" else f"c[{random.randrange(3)}] = measure {operands(1)};\n"
            )
        if kind == "if" and depth < 2:
            condition = random.choice(_CONDITIONS)
            arms = [block(random.randint(1, 3), depth + 1, measures and "n" not in condition) for _ in range(2)]
            return f"if ({condition}) {{\n{arms[0]}}}" + (f" else {{\n{arms[1]}}}\n" if random.randrange(2) else "\n")
        if kind == "for" and depth < 2:
            last = random.choice((0, 1, 2, 3, 7, 40, "n"))
            return f"for int i{depth} in [1:{last}] {{\n{block(random.randint(1, 3), depth + 1, False)}}}\n"
        name, gate = random.choice(gates)
        return f"{name}({', '.join(str(angle()) for _ in gate.parameters)}) {operands(gate.qubits)};\n"

    head = f'include "stdgates.inc"; input angle theta; input int n; input duration t; qubit[{qubits}] q; bit[3] c;\n'
    every_axis = "rx(theta * n * (t / 1us)) q[0];\n"
    return f"{head}bit[{qubits}] last;\n{every_axis}{block(length, 0, feedback)}last = measure q;\n"
