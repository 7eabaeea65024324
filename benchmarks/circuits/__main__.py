"""Measures how other tools' circuits run on simulated benches.

    python benchmarks/circuits exporters [--circuits N] [TOOL ...]
    python benchmarks/circuits line QASMBENCH
    python benchmarks/circuits pulses QASMBENCH
    python benchmarks/circuits experiments

QASMBENCH is your own copy of https://github.com/pnnl/QASMBench. The exit code is 1 if a figure misses its aim.
`docs/reference/circuits.md` and `qiskit.md` have the figures.
"""

import argparse
import logging
import sys
import tempfile
import time
import warnings
from collections import Counter
from itertools import permutations
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).parent.parent.parent))

from exporters import EXPORTERS
from qiskit import qasm2, transpile
from qiskit.primitives import BackendSamplerV2

from qhil import InputError
from qhil.checker.circuit.check import check_circuit
from qhil.checker.errors import MismatchError
from qhil.model import steps
from tests.compile.circuits.benches import in_a_line, ion_bench, transmon_bench
from tests.compile.circuits.oracle import QELIB1, assert_drawn_from, marginal, probabilities, run_qasm, scan_of_qasm

EXPORT_SHOTS, SHOTS, LINE, MOST_LINES = 300, 1000, 5, 20_000


def outcome(name, play, exact):
    """`play` gives counts. A refusal is printed with its cause."""
    try:
        assert_drawn_from(play(), exact)
    except (AssertionError, MismatchError) as error:
        print(f"  {name} is WRONG: {error}")
        return "wrong"
    except InputError as error:
        print(f"  {name} is refused: {error.cause}")
        return "refused"
    return "agree"


def agrees(counts, exact):
    try:
        assert_drawn_from(counts, exact)
    except AssertionError:
        return False
    return True


def exporters(folder, arguments):
    """To show what so few shots can tell apart, each circuit's counts are also held against the other circuits."""
    bench, more, met = ion_bench(folder), f"shots: {EXPORT_SHOTS}\nmax_turns: 5\nparams: {{delay_unit: 1 ns}}", True
    for tool in arguments.tools or EXPORTERS:
        outcomes, played, start = Counter(), [], time.process_time()
        for number in range(arguments.circuits):
            text, exact, register = EXPORTERS[tool](Random(f"{tool} {number}"), number)

            def play(text=text, exact=exact, register=register, seed=number, played=played):
                played.append((marginal(run_qasm(folder, text, bench, more, seed).counts, register), exact))
                return played[-1][0]

            outcomes[outcome(f"{tool} {number}", play, exact)] += 1
        mixed_up = [agrees(counts, exact) for (counts, _), (_, exact) in permutations(played, 2)]
        print(f"{tool}: {dict(outcomes)}, in {time.process_time() - start:.0f} s of CPU")
        print(f"  {sum(mixed_up)} of {len(mixed_up)} times, the counts would pass for another circuit's", flush=True)
        met &= not outcomes["wrong"] and outcomes["agree"] >= 0.95 * arguments.circuits
    return met


def small_circuits(root, most_qubits):
    for path in sorted(each for each in root.glob("small/*/*.qasm") if "transpiled" not in each.name):
        text = path.read_text(encoding="utf-8")
        if text.count("\n") > MOST_LINES:
            print(f"  {path.stem} is left out: it has over {MOST_LINES:,} lines")
            continue
        try:
            circuit = qasm2.loads(text, custom_instructions=QELIB1)
        except qasm2.QASM2ParseError as error:
            print(f"  {path.stem} is left out, as Qiskit cannot read it: {error}")
            continue
        if circuit.num_qubits <= most_qubits:
            yield path.stem, text, circuit


def line(folder, arguments):
    bench, outcomes = transmon_bench(folder, change=lambda bench: in_a_line(bench, LINE)), Counter()
    for name, text, circuit in small_circuits(arguments.qasmbench, LINE):

        def play(text=text):
            return run_qasm(folder, text, bench, "transpile: true\nshots: 200").counts

        outcomes[outcome(name, play, probabilities(circuit))] += 1
    print(f"on {LINE} transmons in a line: {dict(outcomes)}")
    return set(outcomes) == {"agree"}


def rotations(circuit):
    inside = sum(rotations(block) for each in circuit.data if each.is_control_flow() for block in each.operation.blocks)
    return inside + sum(each.name in ("rx", "ry") for each in circuit.data)


def pulses(folder, arguments):
    """An MS gate plays a blue and a red tone on each ion, and a rotation plays one blue tone."""
    bench, totals = ion_bench(folder, 10), Counter()
    for name, text, circuit in small_circuits(arguments.qasmbench, 10):
        found = Counter()
        for way in ("false", "true"):
            scan = scan_of_qasm(folder, text, bench, f"transpile: {way}")
            check_circuit(scan)
            tones = Counter(step.channel.split(".")[-1] for step in steps.walk(scan.steps) if type(step) is steps.Pulse)
            found[f"transpile: {way}"] = tones["blue"] - tones["red"]
        found["Qiskit"] = min(
            rotations(transpile(circuit, basis_gates=[*axes, "rz", "rxx"], optimization_level=3, seed_transpiler=0))
            for axes in (["rx"], ["rx", "ry"])
        )
        print(f"  {name}: {dict(found)}", flush=True)
        totals.update({"circuits": 1, **found})
    print(f"one-qubit pulses: {dict(totals)}, a ratio of {(ratio := totals['transpile: true'] / totals['Qiskit']):.2f}")
    return ratio <= 1.2


def experiments(folder, arguments):
    """The qubit is short-lived, so that short sequences show its errors."""
    from qiskit_experiments.library import T1, StandardRB

    from qhil.qiskit import Backend

    t1, t2, pulse = 10e-6, 8e-6, 40e-9

    def change(bench):
        bench["simulate"]["chip"]["qubits"][0].update(t1=f"{t1 * 1e6:g} us", t2=f"{t2 * 1e6:g} us")

    backend, met = Backend(transmon_bench(folder, noise=True, change=change), folder=folder), True
    decay = T1([0], delays=[n * 2e-6 for n in range(21)], backend=backend)
    cliffords = StandardRB([0], [1, 30, 80, 150, 250, 400], num_samples=8, seed=0, backend=backend)
    sequences = cliffords._transpiled_circuits()
    played = sum(each.count_ops().get(name, 0) for each in sequences for name in ("sx", "x"))
    per_clifford = played / sum(each.metadata["xval"] + 1 for each in sequences)
    # Relaxation and dephasing during one pulse give it this average infidelity.
    error = pulse / 6 * (1 / t1 + 2 / t2)
    ways = {"sampler": BackendSamplerV2(backend=backend, options={"seed_simulator": 0})}, {"backend_run": True}
    for experiment, way, name, true in zip(
        (decay, cliffords), ways, ("T1", "EPC"), (t1, per_clifford * error), strict=True
    ):
        before = len(list(folder.glob("*.nc")))
        data = experiment.run(shots=SHOTS, seed_simulator=0, **way).block_for_results()
        found = data.analysis_results(name, dataframe=True).iloc[0].value
        programs = len(list(folder.glob("*.nc"))) - before
        print(
            f"{name}: {found:.2ue} for the device's {true:.3e}, from {len(data.data())} circuits in {programs} programs"
        )
        met &= abs(found.n - true) <= 3 * found.s < 0.3 * true
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for measure in (exporters, line, pulses, experiments):
        command = commands.add_parser(measure.__name__)
        command.set_defaults(measure=measure)
        if measure in (line, pulses):
            command.add_argument("qasmbench", type=Path)
        elif measure is exporters:
            command.add_argument("--circuits", type=int, default=30)
            command.add_argument("tools", nargs="*", metavar="TOOL", help=f"some of: {', '.join(EXPORTERS)}")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        return 0 if arguments.measure(Path(folder), arguments) else 1


if __name__ == "__main__":
    sys.exit(main())
