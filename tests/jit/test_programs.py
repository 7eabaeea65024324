"""Seeded random programs, and each way to reach memory, run compiled and as plain Python."""

import itertools
import random
import sys
import threading
from collections import namedtuple
from typing import NamedTuple

import numpy as np
import pytest

from qhil.support.jit import jit
from qhil.support.jit.values import UnsupportedError

NAMES = ["a", "b", "c"]


def expression(chance, depth, callees):
    if depth == 0:
        return chance.choice([*NAMES, str(chance.randint(-3, 9)), "i", "cells[a % 6 - 3]"])
    forms = ["{} + {}", "{} - {}", "{} * {} % 101", "{} // ({} | 1)", "{} and {} or {}", "{} if {} else {}"]
    forms += ["int({} < {} <= {})", "int(not {})", "max({}, {})", *(f"{name}({{}}, {{}}, cells)" for name in callees)]
    return f"({chance.choice(forms).format(*(expression(chance, chance.randrange(depth), callees) for _ in range(3)))})"


def block(chance, depth, callees, in_loop=False):
    def value():
        return expression(chance, 3, callees)

    def inner(in_loop):
        return [f" {line}" for line in block(chance, depth - 1, callees, in_loop)]

    lines = []
    for kind in chance.choices(range(9 if depth else 4), k=chance.randint(1, 3)):
        if kind == 0:
            lines += [f"{', '.join(chance.sample(NAMES, 2))} = {value()} % 97, {value()} % 89"]
        elif kind == 1:
            lines += [f"cells[{value()} % 6] ^= {value()} % 1000"]
        elif kind == 2:
            lines += [f"cells[{value()} % 6] = {chance.choice(NAMES)} = {value()} % 83"]
        elif kind == 3:
            lines += [
                f"if {value()} > 2: {chance.choice(['break', 'continue'] * in_loop + [f'return {value()} % 79'])}"
            ]
        elif kind in (4, 5):
            lines += [f"if {value()}:", *inner(in_loop), f"elif {value()}:", *inner(in_loop), "else:", *inner(in_loop)]
        elif kind == 6:
            bounds = chance.choice(["a % 4", "b % 3, 4", "4, c % 3, -1", "a % 5, b % 5, c % 2 * 4 - 2"])
            lines += [f"for i in range({bounds}):", *inner(True)]
        elif kind == 7:
            lines += [f"for item{depth} in (a, 2, b):", f" c = item{depth}", *inner(True)]
        else:
            lines += [
                f"turns{depth} = 0",
                f"while turns{depth} < 3 and {value()}:",
                f" turns{depth} += 1",
                *inner(True),
            ]
    return lines


@pytest.mark.parametrize("seed", range(6))
def test_random_programs(module_of, seed):
    chance, source = random.Random(seed), []
    for name, depth, callees in (("leaf", 1, []), ("middle", 2, ["leaf"]), ("top", 3, ["leaf", "middle"])):
        body = ["a, b, c, i = a % 50, b % 50, 1, 0", *block(chance, depth, callees), *block(chance, 1, callees)]
        source += ["@jit_inner", f"def {name}(a, b, cells):", *(f" {line}" for line in body), " return a + b + c + i"]
    module = module_of("\n".join([*source, "run = jit(top)"]))
    for _ in range(40):
        a, b, *plain = (chance.randint(-20, 20) for _ in range(8))
        cells = np.array(plain)
        assert (module.run(a, b, cells), cells.tolist()) == (module.top(a, b, plain), plain)


INNER = np.dtype([("flag", "?"), ("small", "i2"), ("word", "u4"), ("level", "c16")])
OUTER = np.dtype([("count", "u1"), ("first", INNER), ("grid", "i4", (2, 3)), ("others", INNER, (2,))])


class State(NamedTuple):
    rows: np.ndarray
    cube: np.ndarray
    scale: float


def test_records_arrays_and_tuples(module_of):
    run = module_of("""
TABLE = np.array([[1.5, 2.5], [3.5, 4.5]])

@jit_inner
def last(rows):
    return rows[-1]

@jit
def run(state, index):
    row, total = last(state.rows), 0.0
    row.first.flag, row.first["small"], row.first.word = index > 0, -5, -1
    row.first.level += 2j * state.scale
    row.others[1] = row.first
    row.grid[1][-1], row.grid[0, index] = -7, len(row.grid) + row.grid.shape[1]
    for line in state.cube[1][1:3]:
        total += line[index]
    state.cube[-1, 0, 2] = TABLE[index, 0]
    return row.others[1].flag, row.first.small + row.first.word + row.count + row.grid[1, 2], total
""").run
    state = State(np.zeros(2, OUTER), np.arange(24.0).reshape(2, 3, 4), 1.5)
    state.rows["count"] = 200
    rows, cube = state.rows.copy(), state.cube.copy()
    rows["first"][1] = rows["others"][1, 1] = (True, -5, 2**32 - 1, 3j)
    rows["grid"][1], cube[1, 0, 2] = [[0, 5, 0], [0, 0, -7]], 3.5
    assert run(state, 1) == (True, 2**32 - 1 - 5 + 200 - 7, 17.0 + 21.0)
    assert state.rows.tobytes() == rows.tobytes() and state.cube.tolist() == cube.tolist()


def test_a_variable_does_not_mix_up_the_fields_of_two_named_tuples(module_of):
    run = module_of("@jit\ndef run(a, b):\n a = b\n return a.x").run
    with pytest.raises(UnsupportedError, match="does not have the fields x, y"):
        run(namedtuple("A", "x y")(1, 2), namedtuple("B", "y x")(3, 4))


def test_slices(module_of):
    total = module_of("def total(cells, a, b):\n n = 0\n for cell in cells[a:b]: n += cell\n return n").total
    run, cells = jit(total), np.array([1, 10, 100])
    for bounds in itertools.product(range(-5, 6), repeat=2):
        assert run(cells, *bounds) == total(cells, *bounds)


def test_each_kind_of_argument_gets_its_own_code(module_of):
    run = module_of("@jit\ndef run(cells, n):\n return cells[1] * n").run
    given = [(np.array([1, 3]), 2), (np.array([1, 3], "i2"), 0.5), (np.array([1, 0.25]), np.int64(2))]
    given += [(np.array([1, 3], "i4"), 2), (np.array([1, 3]), 2.0), (np.frombuffer(bytes(16), "i8"), True)]
    assert [repr(run(*each)) for each in given * 2] == ["6", "1.5", "0.5", "6", "6.0", "0"] * 2
    with pytest.raises(TypeError, match="C-contiguous"):
        run(np.arange(6)[::2], 2)
    with pytest.raises(TypeError, match="but not"):
        run([1, 3], 2)
    with pytest.raises(UnsupportedError, match="no type in common"):
        run(np.ones((2, 2), "i8"), 2)
    for wrong in [(np.arange(6),), (np.arange(6), 2, 2)]:
        with pytest.raises(UnsupportedError, match="each of its arguments"):
            run(*wrong)
    with pytest.raises(OverflowError):
        run(np.arange(6), 2**63)


def test_a_call_gives_its_result_as_python_would_and_keeps_no_reference(module_of):
    run = module_of("@jit\ndef run(pair):\n return (pair[1] > 0,), (pair[0][0], pair[1])").run
    pair = np.array([0.5]), 10**12
    assert repr(run(pair)) == "((True,), (0.5, 1000000000000))"
    before = list(map(sys.getrefcount, (pair, *pair)))
    assert sys.getrefcount(run(pair)) == sys.getrefcount((*pair,))
    assert list(map(sys.getrefcount, (pair, *pair))) == before


def test_python_goes_on_while_compiled_code_runs(module_of):
    run = module_of("@jit\ndef run(stop, turns):\n while not stop[0] and turns[0] < 10**10: turns[0] += 1").run
    stop, turns = np.zeros((2, 1), "i8")
    (thread := threading.Thread(target=run, args=(stop, turns))).start()
    while thread.is_alive():
        stop[0] = turns[0]
        thread.join(0.01)
    assert 0 < turns[0] < 10**10


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("n = 0.5", "float does not widen to int"),
        ("cells[0] = n / 2", "float does not widen to int"),
        ("cells[n / 2] = 0", "float does not widen to int"),
        ("n = np.uint64(n) + n", "no type in common"),
        ("n = 2**n", "does not have the operator Pow"),
        ("n = plain(n)", "nor marked"),
        ("n = len([n])", "not in the subset"),
        ("n = max(n, 1, key=abs)", "not in the subset"),
        ("n = later; later = 1", "has no value here"),
        ("n = (1, 2)[n]", "must be a constant"),
        ("cells[0].time = 1", "no field"),
        ("assert n", "not in the subset"),
        ("n = ~(n > 0)", "of a bool"),
        ("n = run(cells, n)", "calls itself"),
        ("n = same(n, 1)", "each of its arguments"),
        ("n = int(same(math).pi)", "a module or an enum"),
        ("TABLE[0].grid[1] = n", "cannot be written"),
        ("same(TABLE[0:1])[0] = TABLE[0]", "cannot be written"),
        ("if n: m = 1\n n = m", "no value on some path"),
        ("for m in range(n): n += 1\n n = m", "no value on some path"),
        ("while True:\n  if n: break\n  m = 1\n n = m", "no value on some path"),
        ("for m in (1, 2):\n  for m in (3, 4): n += m", "names of its own"),
    ],
)
def test_what_is_outside_the_subset_is_refused_at_its_line(module_of, line, cause):
    outside = (
        "later, TABLE = 3, np.zeros(1, [('grid', 'i8', 2)])\ndef plain(n): return n\n@jit_inner\ndef same(n): return n"
    )
    run = module_of(f"{outside}\n@jit\ndef run(cells, n):\n {line}\n return n").run
    with pytest.raises(UnsupportedError, match=cause) as refusal:
        run(np.zeros(1, "i8"), 1)
    assert refusal.value.__notes__[0].endswith(f"loops.py:{12 + len(line.splitlines())}")
