"""The simulators' loops do the same when Python itself runs them, which also checks each index."""

import inspect
import sys
from collections import Counter
from copy import deepcopy
from functools import wraps
from importlib import import_module

import numpy as np
import pytest

import qhil
from qhil.support.jit.marks import is_marked
from tests.support import write

CALLS = 3
LOOPS = [
    "artiq.simulator.kernel",
    "qblox.simulator.cluster",
    "cosimulator",
    "physics.models.transmon",
    "physics.models.ion",
]
"""These modules of `qhil.devices` import the loops, which must be there to be replaced."""
ACTIVE_RESET = """
sequence:
  - wait: 10 us
  - pulse: q0.x180
  - measure: {use: q0.measurement, as: before}
  - wait: 400 ns
  - if: {condition: before == 1, then: [pulse: q0.x180]}
  - measure: {use: q0.measurement, as: after}
"""
TWO_QUBITS = """
sequence:
  - wait: 10 us
  - parallel: [pulse: q0.x180, pulse: q1.x180]
  - parallel: [measure: {use: q0.measurement, as: first}, measure: {use: q1.measurement, as: second}]
"""
ION = """
sequence:
  - pulse: {channel: pump, duration: 20 us}
  - pulse: {channel: probe, duration: 4 us, amplitude: 0.5, SHAPE}
  - parallel: [pulse: {channel: cool, duration: 200 us}, count: {channel: pmt, duration: 200 us, as: photons}]
  - wait: 20 us
  - if: {condition: photons < 3, then: [pulse: {channel: pump, duration: 20 us}]}
"""


class View:
    """It reads a record's fields as attributes, and its ints with 64 bits, as compiled code does."""

    def __init__(self, of):
        object.__setattr__(self, "_of", of)

    def __len__(self):
        return len(self._of)

    def __getitem__(self, key):
        return viewed(self._of[key])

    def __setitem__(self, key, value):
        self._of[key] = value._of if isinstance(value, View) else np.asarray(value)

    def __getattr__(self, name):
        return self._of.shape if isinstance(self._of, np.ndarray) and name == "shape" else self[name]

    __setattr__ = __setitem__


def viewed(thing):
    if isinstance(thing, tuple):
        return getattr(thing, "_make", tuple)(map(viewed, thing))
    if isinstance(thing, np.ndarray | np.void):
        return View(thing)
    return np.int64(thing) if isinstance(thing, int | np.signedinteger | np.uint32) else thing


def assert_alike(plain, compiled, where):
    if isinstance(plain, tuple):
        for number, pair in enumerate(zip(plain, compiled, strict=True)):
            assert_alike(*pair, f"{where}[{number}]")
    elif (plain := np.asarray(plain)).dtype.names:
        for name in plain.dtype.names if plain.tobytes() != compiled.tobytes() else ():
            assert_alike(plain[name], compiled[name], f"{where}.{name}")
    elif plain.dtype.kind in "fc":  # NumPy rounds powers and complex quotients in its own way.
        np.testing.assert_allclose(plain, compiled, rtol=1e-9, atol=1e-12, err_msg=where)
    else:
        np.testing.assert_array_equal(plain, compiled, err_msg=where)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("bench", "sequence", "loop"),
    [
        ("transmon", ACTIVE_RESET, "transmon._respond"),
        ("two_transmons", TWO_QUBITS, "chip.loop"),
        ("ion", ION.replace("SHAPE", "frequency: ion.carrier"), "trap.loop"),
        ("servo_trap", ION.replace("SHAPE", "shape: gaussian"), "_play_all_cards"),
    ],
    ids=["transmon", "chip", "trap", "rare cards"],
)
def test_the_first_calls_of_each_loop(bench, sequence, loop, tmp_path, monkeypatch):
    calls = Counter()

    def both_ways(compiled):
        function = inspect.unwrap(compiled)
        name = f"{function.__module__}.{function.__name__}"

        @wraps(function)
        def call(*given):
            if isinstance(given[0], View):
                return function(*given)
            calls[name] += 1
            if calls[name] > CALLS:
                return compiled(*given)
            copies, result = deepcopy(given), compiled(*given)
            assert_alike((function(*viewed(copies)), *copies), (result, *given), name)
            return result

        return call

    for name in LOOPS:
        import_module(f"qhil.devices.{name}")
    import_module("qhil.checker.comparison")
    for module in [module for name, module in sys.modules.items() if name.startswith("qhil.")]:
        for name, member in list(vars(module).items()):
            if is_marked(member) and hasattr(member, "__wrapped__"):
                monkeypatch.setattr(module, name, both_ways(member))
    qhil.run(write(tmp_path, f"qhil: 1\nshots: 2{sequence}", bench), output=tmp_path / "result.nc")
    assert all(any(part in name for name in calls) for part in (loop, "simulator", "checker"))
