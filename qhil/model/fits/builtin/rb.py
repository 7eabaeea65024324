"""The decay `offset + amplitude * p^x` of randomised benchmarking. Its one coordinate is that of `exponential`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from qhil.model.fits.builtin.exponential import Exponential
from qhil.model.fits.protocol import Constant, Coordinates, ModelParameter, Pin, Sweep
from qhil.model.quantities.units import NUMBER


def _most_error(x: Sweep) -> float:
    """This is the error of a Clifford that leaves the qubits fully mixed."""
    return 1 - math.pow(0.5, x.fixed["qubits"])


class RandomisedBenchmarking(Exponential):
    parameters: Mapping[str, ModelParameter] = {
        "error": ModelParameter(
            "1", Pin(0, lambda x, error: -np.log1p(-error / _most_error(x)) * x.length), True, below=0.5
        ),
        "p": ModelParameter("1", Pin(0, lambda x, p: -math.log(p) * x.length), is_positive=True, below=1),
        "qubits": ModelParameter("1"),
        "amplitude": ModelParameter("y"),
    }
    constants: ClassVar = {"qubits": Constant(1, "a whole number above 0", lambda value: value >= 1 and value % 1 == 0)}
    essential = ("error",)
    x_dimension = NUMBER

    def values(self, x: Sweep, coordinates: Coordinates, factors: Sequence[float]) -> dict[str, Any]:
        rate, amplitude = coordinates[0] / x.length, super().values(x, coordinates, factors)["amplitude"]
        return {"error": -np.expm1(-rate) * _most_error(x), "p": np.exp(-rate), "amplitude": amplitude}


MODEL = RandomisedBenchmarking()
