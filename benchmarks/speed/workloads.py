"""The work, as plain data and text that qhil and the peers are both given."""

import random
from pathlib import Path
from typing import Any

CONFIGS = Path(__file__).resolve().parents[2] / "configs"
TRANSMON, ION_CHAIN = (str(CONFIGS / "benches" / f"{name}.yaml") for name in ("transmon", "ion_chain"))
CHIP = str(CONFIGS / "chip" / "bench.yaml")
IONS = 4

Gate = tuple[float, int]
"""A Gaussian pulse's amplitude, and its phase in degrees."""
IonGate = tuple[str, float, tuple[int, ...]]

_DRIVE = {"channel": "q0.drive", "shape": "gaussian", "duration": "40 ns", "frequency": "5.12 GHz"}
_TONE = {"channel": "q0.readout", "frequency": "7.21 GHz", "duration": "1 us", "amplitude": 0.1}
_READOUT = {"measure": {**_TONE, "rotation": "180 deg", "threshold": -0.052, "as": "p1"}}

WIRING = {
    "name": "transmon",
    "instruments": {"cluster": {"type": "qblox", "modules": {4: "QCM-RF", 6: "QRM-RF"}}},
    "channels": {
        "q0.drive": {"output": "cluster.4.out0", "lo": "5 GHz"},
        "q0.readout": {
            "output": "cluster.6.out0",
            "input": "cluster.6.in0",
            "lo": "7.1 GHz",
            "time_of_flight": "148 ns",
        },
    },
}
"""The part of the transmon's bench that qblox-scheduler's hardware configuration holds."""


def rabi(points: int = 100, shots: int = 1000) -> dict[str, Any]:
    """A wait of 200 us, a 40 ns Gaussian of swept amplitude, and a readout of 1 us."""
    return {
        "bench": TRANSMON,
        "sweep": {"amp": {"from": 0, "to": 0.8, "points": points}},
        "shots": shots,
        "sequence": [{"wait": "200 us"}, {"pulse": {**_DRIVE, "amplitude": "amp"}}, _READOUT],
    }


def three_level_bench() -> str:
    """The transmon's bench, with a third level."""
    text = Path(TRANSMON).read_text().replace("calibration: ", f"calibration: {CONFIGS / 'benches'}/")
    return text.replace("    t1:", "    anharmonicity: -250 MHz\n    t1:")


def chip_rabi(shots: int) -> dict[str, Any]:
    """The five qubits of the example chip are driven together and read together, at 20 amplitudes."""
    pulses = [{"pulse": {"use": f"q{k}.x180", "amplitude": "amp"}} for k in range(5)]
    measures = [{"measure": {"use": f"q{k}.measurement", "as": f"p{k}"}} for k in range(5)]
    sequence = [{"wait": "400 us"}, {"parallel": pulses}, {"parallel": measures}]
    return {"bench": CHIP, "sweep": {"amp": {"from": 0, "to": 0.8, "points": 20}}, "shots": shots, "sequence": sequence}


def random_gates(count: int) -> list[Gate]:
    """Quarter turns each way and half turns, about X and Y."""
    kinds = [(amplitude, phase) for amplitude in (0.1306, -0.1306, 0.2612) for phase in (0, 90)]
    return random.Random(0).choices(kinds, k=count)


def gate_sequence(gates: list[Gate]) -> dict[str, Any]:
    pulses = [{"pulse": {**_DRIVE, "amplitude": level, "phase": f"{phase} deg"}} for level, phase in gates]
    return {"bench": TRANSMON, "shots": 1000, "sequence": [{"wait": "200 us"}, *pulses, _READOUT]}


def clifford_sequences(count: int, length: int, shots: int) -> dict[str, Any]:
    """This is the shot of the routine `rb`, at one length and without its closing pulse."""
    gates = {"cliffords": {"x90": "q0.x90", "x180": "q0.x180", "length": length, "seed": "seed"}}
    sequence = [{"wait": "400 us"}, gates, {"measure": {"use": "q0.measurement", "as": "p1"}}]
    seeds = {"seed": {"from": 1, "to": count, "step": 1}}
    return {"bench": TRANSMON, "sweep": seeds, "shots": shots, "sequence": sequence}


def random_ion_gates(count: int) -> list[IonGate]:
    """One in five is an MS gate, and no two have the same angle."""
    chance = random.Random(0)
    names = chance.choices(["RX", "RY", "MS"], [2, 2, 1], k=count)
    return [
        (name, chance.uniform(0.5, 3.0), tuple(sorted(chance.sample(range(IONS), 2 if name == "MS" else 1))))
        for name in names
    ]


def tones_of(gates: list[IonGate]) -> int:
    """How many DDS pulses these gates are."""
    return sum(4 if name == "MS" else 1 for name, _, _ in gates)


def as_qasm(gates: list[IonGate]) -> str:
    names = {"RX": "rx", "RY": "ry", "MS": "rxx"}
    lines = [f"{names[name]}({angle!r}) {', '.join(f'q[{i}]' for i in ions)};" for name, angle, ions in gates]
    return "\n".join(["OPENQASM 3;", 'include "stdgates.inc";', f"qubit[{IONS}] q;", *lines, ""])


def as_catalyst(gates: list[IonGate]) -> str:
    """Each ion is taken from the register once, which is the shortest form, and Catalyst's quickest."""
    latest = [f"%q{ion}" for ion in range(IONS)]
    lines = ["func.func @circuit() attributes {qnode} {", f"%r0 = quantum.alloc({IONS}) : !quantum.reg"]
    lines += [f"%q{ion} = quantum.extract %r0[{ion}] : !quantum.reg -> !quantum.bit" for ion in range(IONS)]
    for number, (name, angle, ions) in enumerate(gates):
        taken = ", ".join(latest[ion] for ion in ions)
        for ion in ions:
            latest[ion] = f"%q{ion}_{number}"
        given, types = ", ".join(latest[ion] for ion in ions), ", ".join("!quantum.bit" for _ in ions)
        lines.append(f"%a{number} = arith.constant {angle!r} : f64")
        lines.append(f'{given} = quantum.custom "{name}"(%a{number}) {taken} : {types}')
    lines += [f"%r{i + 1} = quantum.insert %r{i}[{i}], {latest[i]} : !quantum.reg, !quantum.bit" for i in range(IONS)]
    return "\n".join(["module {", *lines, f"quantum.dealloc %r{IONS} : !quantum.reg", "return", "}", "}", ""])


def chained_diamonds(blocks: int) -> str:
    """A `q1_cf` graph of about this many blocks, whose branches no constant decides."""

    def wait(duration_ns: int) -> str:
        return f"q1.i.wait () <{{imm = #q1.duration_imm<{duration_ns}>}}> : () -> ()"

    lines = ["%x0 = q1.ir.move () <{imm = #q1.su32_imm<4>}> : () -> !q1.reg<R0>"]
    for n in range(1, (blocks + 1) // 3 + 1):
        lines += [
            f"%x{n} = q1.rir.add (%x{n - 1}) <{{imm = #q1.su32_imm<1>}}> : (!q1.reg<R0>) -> !q1.reg<R0>",
            f"q1_cf.unary_predicate_branch eqz %x{n} : !q1.reg<R0>, ^yes{n}(), ^no{n}()",
            *(f"^no{n}:", wait(100), f"q1_cf.jmp_branch ^join{n}()"),
            *(f"^yes{n}:", wait(200), f"q1_cf.jmp_branch ^join{n}()"),
            f"^join{n}:",
        ]
    opening = '"q1_sequence.sequence"() <{waveforms = [], weights = [], acquisitions = []}> ({'
    closing = '}) {sym_name = "seq"} : () -> ()'
    return "\n".join(["builtin.module {", opening, *lines, wait(8), "q1..stop () : () -> ()", closing, "}", ""])
