"""Each operator and function gives what Python gives, to the last bit."""

import cmath
import itertools
import math

import numpy as np
import pytest

from qhil.support.jit.functions import FUNCTIONS

INTS = [0, 1, -1, 2, 3, -7, 8, 63, 64, 65, 10**9 + 7, 2**53 + 1, 2**63 - 1, -(2**63)]
UNSIGNED = [0, 1, 5, 63, 64, 2**53 + 1, 2**63, 2**64 - 1]
FLOATS = [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.1, 3.0, -7.25, 1e-300, 1e18, math.inf, -math.inf, math.nan]
COMPLEXES = [0j, 1 + 0j, -2j, 0.3 - 0.7j, -4 + 0.1j, 1e200 + 3e200j, 1e-3 + 5j]
COMPARISONS = [f"a {op} b" for op in ("==", "!=", "<", "<=", ">", ">=")] + ["min(a, b)", "max(a, b)"]
LOGIC = ["a and b", "a or b", "not a", "bool(a)", "a if b else b", "a + b", "a - b", "a * b"]
BITS = ["a & b", "a | b", "a ^ b"]
CASES = {
    ("i8", "i8"): [
        *(*COMPARISONS, *LOGIC, *BITS, "-a", "~a", "abs(a)", "a // b", "a % b", "a << b % 70", "a >> b % 70"),
        *(
            "a << 3",
            "a >> 63",
            "a << 64",
            "a >> 64",
            "a // 8",
            "a % 8",
            "a // 10",
            "a % 10",
            "a // -4",
            "a % -4",
            "a**2",
            "a**3",
            "a % 999 / (b % 99)",
        ),
        *("float(a)", "round(a)", "math.ceil(a)", "0 <= a < b", "a in (1, b, 8)", "min(a, 2, b)", "np.int64(a)"),
        *("(a < b) + (a == b)", "(a < b) | (a > b)", "(a < b) < (a > 1)", "-(a < b)", "(a > 0) * 0.5", "int(a < b)"),
    ],
    ("u8", "u8"): [*COMPARISONS, *LOGIC, *BITS, "a >> (b & 127)", "a << (b & 127)", "a >> 3", "a >> 64"],
    ("u8", "f8"): ["float(a)", "a * b", "a > 5", "np.uint64(abs(b) % 1e19)"],
    ("f8", "f8"): [
        *(*COMPARISONS, *LOGIC, "-a", "abs(a)", "a / b", "a % b", "abs(a) ** b", "a**2", "10.0**a", "complex(a, b)"),
        *("int(a)", "round(a)", "math.ceil(a)", "math.floor(a)", "np.floor(a)", "np.ceil(a)", "np.rint(a)"),
        *(f"math.{name}(a)" for name in ("atan", "cos", "exp", "expm1", "isnan", "log", "log1p", "sin", "sqrt")),
        *("math.atan2(a, b)", "math.copysign(a, b)"),
    ],
    ("i8", "f8"): ["a + b", "a * b", "a / b", "b % a", "a % 1000 < b", "b ** (a % 5)"],
    ("c16", "c16"): [
        *(*LOGIC, "a == b", "a != b", "a / b", "-a", "abs(a)", "a.real", "a.imag", "a.conjugate()", "complex(a)"),
        *("cmath.phase(a)", "cmath.exp(a)"),
    ],
    ("c16", "i8"): ["a * b", "b - a", "a / b", "a == b"],
}
VALUES = {"i8": INTS, "u8": UNSIGNED, "f8": FLOATS, "c16": COMPLEXES}
RESULT = np.dtype([("whole", "i8"), ("number", "c16")])


def in_python(expression, a, b):
    try:
        return eval(expression, {"a": a, "b": b, "math": math, "cmath": cmath, "np": np})
    except (ArithmeticError, ValueError):
        return None


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kinds", CASES, ids="-".join)
def test_as_in_python(module_of, kinds):
    pairs = list(itertools.product(*map(VALUES.get, kinds)))
    wanted = {text: [in_python(text, *pair) for pair in pairs] for text in CASES[kinds]}
    is_whole = {text: all(isinstance(each, int | np.integer | None) for each in row) for text, row in wanted.items()}
    lines = [
        f"out[n, {k}].whole = np.int64({text})" if is_whole[text] else f"out[n, {k}].number = {text}"
        for k, text in enumerate(wanted)
    ]
    opening = "@jit\ndef run(left, right, out):\n for n in range(len(out)):\n  a, b = left[n], right[n]\n  "
    out = np.zeros((len(pairs), len(wanted)), RESULT)
    module_of(opening + "\n  ".join(lines)).run(*map(np.array, zip(*pairs, strict=True), kinds), out)
    for column, (text, row) in zip(out.T, wanted.items(), strict=True):
        assert sum(each is not None for each in row) > len(row) / 4, text
        for pair, right, got in zip(pairs, row, column, strict=True):
            if right is not None and is_whole[text]:
                assert (int(got["whole"]) - int(right)) % 2**64 == 0, (text, pair)
            elif right is not None:
                assert repr(complex(got["number"])) == repr(complex(right)), (text, pair)


def test_no_function_is_left_out_above():
    tried = " ".join(text for texts in CASES.values() for text in texts)
    assert [each.__name__ for each in FUNCTIONS if f"{each.__name__}(" not in tried] == ["len"]


def test_where_python_would_raise_nothing_traps(module_of):
    run = module_of("@jit\ndef run(a, b, x):\n return a // b, a % b, x / b, int(x), int(-x)").run
    assert run(7, 0, 1e30) == (0, 0, math.inf, 2**63 - 1, -(2**63))
