"""Conditions on bits that were measured inside an `if`, and on bits together with a swept input."""

import math
import operator
from itertools import product
from random import Random

import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, qasm3

from qhil.compile.circuits import bits
from qhil.model.quantities.values import Value
from qhil.model.steps import AllOf, AtLeast, Not, comparisons
from tests.compile.circuits.benches import ion_bench, transmon_bench
from tests.compile.circuits.oracle import assert_drawn_from, probabilities, run_qasm

HEAD = 'include "stdgates.inc"; qubit[2] q; bit[2] c; bit done;\n'
BENCHES = pytest.mark.parametrize("make_bench", [ion_bench, transmon_bench])


@pytest.mark.parametrize(("make_bench", "retries"), [(ion_bench, 1), (ion_bench, 9), (transmon_bench, 2)])
def test_repeat_until_success(tmp_path, make_bench, retries):
    """Each try fails with a chance of 0.8, and only a last failure flips the second qubit."""
    angle = 2 * math.acos(math.sqrt(0.8))
    attempt = f"ry({angle}) q[0]; c[0] = measure q[0];"
    text = f"{HEAD} x q[0]; {attempt} {f'if (c[0]) {{ {attempt} }}' * retries} if (c[0]) x q[1]; c[1] = measure q[1];"
    failure = 0.8 ** (retries + 1)
    counts = run_qasm(tmp_path, text, make_bench(tmp_path), "shots: 500").counts
    assert_drawn_from(counts, {"0 11": failure, "0 00": 1 - failure})


def test_repeat_until_a_register_has_a_value(tmp_path):
    attempt = "reset q; h q; c = measure q;"
    text = f"{HEAD} {attempt} for int i in [1:4] if (c != 2) {{ {attempt} }}"
    failure = 0.75**5
    exact = {"0 10": 1 - failure} | dict.fromkeys(("0 00", "0 01", "0 11"), failure / 3)
    assert_drawn_from(run_qasm(tmp_path, text, ion_bench(tmp_path), "shots: 400").counts, exact)


def circuit_that_measures_in_arms(random, rounds):
    early, final = ClassicalRegister(2, "early"), ClassicalRegister(2, "final")
    circuit = QuantumCircuit(QuantumRegister(2, "q"), early, final)

    def arm():
        qubit = random.randrange(2)
        circuit.ry(random.uniform(1, 2), qubit)
        if random.randrange(4):
            circuit.measure(qubit, random.choice(early))

    circuit.h(0)
    circuit.measure(0, early[0])
    for _ in range(rounds):
        condition = random.choice([(random.choice(early), random.randrange(2)), (early, random.randrange(4))])
        with circuit.if_test(condition) as otherwise:
            arm()
        if random.randrange(2):
            with otherwise:
                arm()
    circuit.measure(range(2), final)
    return circuit


@pytest.mark.parametrize("seed", range(3))
def test_random_circuits_that_measure_in_arms(tmp_path, seed):
    circuit = circuit_that_measures_in_arms(Random(seed), 3)
    result = run_qasm(tmp_path, qasm3.dumps(circuit), ion_bench(tmp_path), "shots: 400", seed)
    assert_drawn_from(result.counts, probabilities(circuit))


@BENCHES
@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("c == n", operator.eq),
        ("n > c", operator.lt),
        ("c[0] && n / 2.0 > 0.7", lambda c, n: (c & 1) * (n > 1)),
        ("!c[1] || n == 4", lambda c, n: (c < 2) | (n == 4)),
    ],
)
def test_a_condition_on_bits_and_a_swept_input(tmp_path, make_bench, condition, holds):
    """The first qubit is flipped in exactly the shots in which the condition holds."""
    text = f"{HEAD} input int n; h q; c = measure q; if ({condition}) x q[0]; done = measure q[0];"
    more = "sweep: {n: {from: 0, to: 4, step: 1}}\nshots: 30\nkeep: shots"
    data = run_qasm(tmp_path, text, make_bench(tmp_path), more).dataset
    c, n = data["c_shots"].values.astype(int), np.arange(5)[:, None]
    assert set(c.flat) == {0, 1, 2, 3}
    np.testing.assert_array_equal(data["done_shots"] != c & 1, holds(c, n))


def truth(bit, states):
    if isinstance(bit, bool | AtLeast):
        return bit if isinstance(bit, bool) else states[int(bit.result)]
    if isinstance(bit, Not):
        return not truth(bit.term, states)
    return (all if isinstance(bit, AllOf) else any)(truth(term, states) for term in bit.terms)


@pytest.mark.parametrize("seed", range(20))
def test_simplifying_keeps_every_truth_table(seed):
    random, rows = Random(seed), list(product((False, True), repeat=4))
    made = [True, False, *(AtLeast(str(place), Value(1)) for place in range(4))]
    logic = [
        (bits.negated, operator.not_, 1),
        (bits.both, operator.and_, 2),
        (bits.either, operator.or_, 2),
        (bits.differ, operator.ne, 2),
        (bits.selected, lambda condition, then, otherwise: then if condition else otherwise, 3),
    ]
    for _ in range(60):
        ours, plain, count = random.choice(logic)
        bit = ours(*(operands := random.choices(made, k=count)))
        assert [truth(bit, row) for row in rows] == [plain(*(truth(each, row) for each in operands)) for row in rows]
        if not isinstance(bit, bool) and len(list(comparisons(bit))) < 20:
            made.append(bit)
