"""The simulators' loops do the same when Python itself runs them, which also checks each index."""

import inspect
import sys
from collections import Counter
from copy import deepcopy

import numpy as np
import pytest

import qhil
from qhil.support.jit.marks import is_marked
from tests.support import EXPERIMENTS

CALLS = 3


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
    ("example", "model"),
    [("active_reset", "transmon"), ("heralded", "trap.loop"), ("rabi_all", "chip.loop"), ("ion_gaussian", "playback")],
)
def test_the_first_calls_of_each_loop(example, model, tmp_path, monkeypatch):
    calls = Counter()

    def both_ways(compiled):
        function = inspect.unwrap(compiled)
        name = f"{function.__module__}.{function.__name__}"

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

    def run(name):
        qhil.run(EXPERIMENTS / f"{example}.yaml", output=tmp_path / name, overrides={"shots": 2})

    run("to load the machine code.nc")
    for module in [module for name, module in sys.modules.items() if name.startswith("qhil.")]:
        for name, member in list(vars(module).items()):
            if is_marked(member) and hasattr(member, "__wrapped__"):
                monkeypatch.setattr(module, name, both_ways(member))
    run("both ways.nc")
    assert all(any(part in name for name in calls) for part in (model, "simulator", "checker"))
