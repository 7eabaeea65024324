"""Circuits as Qiskit writes them, run through the emitted programs, against Qiskit's exact probabilities."""

from random import Random

import pytest
from qiskit import qasm2, qasm3

from qhil.support.errors import InputError
from tests import support
from tests.compile.circuits.benches import ion_bench, transmon_bench
from tests.compile.circuits.oracle import assert_drawn_from, probabilities, random_circuit, run_qasm

PUBLIC = support.ROOT.parent / "shared" / "public" / "qasm"


@pytest.mark.parametrize(("seed", "ions"), [(0, 2), (2, 4), (4, 3), (5, 6)])
def test_random_circuits_on_ions(tmp_path, seed, ions):
    circuit = random_circuit(Random(seed), ions, 10, feedback=3, least_delay_ns=100_000)
    result = run_qasm(tmp_path, qasm3.dumps(circuit), ion_bench(tmp_path, max(ions, 4)), "shots: 300", seed)
    assert_drawn_from(result.counts, probabilities(circuit))


@pytest.mark.parametrize("seed", range(1, 5))
def test_random_circuits_on_transmons(tmp_path, seed):
    circuit = random_circuit(Random(seed), 2, 10, feedback=2)
    result = run_qasm(tmp_path, qasm3.dumps(circuit), transmon_bench(tmp_path), "shots: 300", seed)
    assert_drawn_from(result.counts, probabilities(circuit))


def public(name):
    if not PUBLIC.is_dir():
        pytest.skip("the public circuits are not here")
    return (PUBLIC / f"{name}.qasm").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "make_bench"),
    [
        ("deutsch_n2", transmon_bench),
        ("iswap_n2", transmon_bench),
        ("iswap_n2", ion_bench),
        ("ipea_n2", ion_bench),
        ("teleportation_n3", ion_bench),
    ],
)
def test_qasmbench(tmp_path, name, make_bench):
    text = public(f"qasmbench__{name}")
    assert_drawn_from(
        run_qasm(tmp_path, text, make_bench(tmp_path), "shots: 20" if "ipea" in name else "shots: 200").counts,
        probabilities(qasm2.loads(text)),
    )


def test_the_specifications_examples(tmp_path):
    assert run_qasm(tmp_path, public("openqasm__rb"), transmon_bench(tmp_path)).counts == {"00": 200}
    counts = run_qasm(tmp_path, public("openqasm__teleport"), ion_bench(tmp_path), "shots: 200").counts
    one = 0.022331755  # sin(0.3 / 2) ** 2
    assert_drawn_from(
        counts, {f"{c2} {c1} {c0}": (one if c2 else 1 - one) / 4 for c2 in (0, 1) for c1 in (0, 1) for c0 in (0, 1)}
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [("defcal", "qasm:1: 'defcalgrammar' is not supported"), ("t1", "qasm:13: 'extern' is not supported")],
)
def test_the_specifications_examples_that_are_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        run_qasm(tmp_path, public(f"openqasm__{name}"), "two_transmons")
