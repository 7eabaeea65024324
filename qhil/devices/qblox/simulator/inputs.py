"""What lies between an input's connector and its bins: a gain or an attenuator, and the demodulator's delay."""

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, Events, Response
from qhil.devices.qblox.routing import Routing
from qhil.targets.qblox.settings import INPUT_GAIN


class InputPaths:
    def __init__(self, routings: list[Routing]) -> None:
        self._gains = np.array([_gains(routing) for routing in routings]).reshape(-1, 2)
        self._delays_s = np.array([routing.compensated_ns * 1e-9 for routing in routings])

    def apply(self, events: Events, response: Response) -> Response:
        """The scope records before the demodulator, so its samples are not turned."""
        rows = np.flatnonzero(events["kind"] == CLOSE)
        sources, readings = events["source"][rows], response.readings.copy()
        turns = events["frequency_hz"][rows] * self._delays_s[sources]
        readings[rows] = self._amplified(readings[rows], sources) * np.exp(2j * np.pi * turns)
        samples = {row: self._amplified(each, events["source"][row]) for row, each in response.samples.items()}
        return Response(readings, samples)

    def _amplified(self, signal: NDArray[np.complex128], sources: NDArray[np.int32]) -> NDArray[np.complex128]:
        return np.asarray(signal.real * self._gains[sources, 0] + 1j * signal.imag * self._gains[sources, 1])


def _gains(routing: Routing) -> tuple[float, float]:
    """Return the gains of I and of Q. Demodulation mixes the two paths, so each then has their mean."""
    decibels = dict.fromkeys(routing.input.numbers if routing.input else (0,), 0.0)
    for each in routing.program.given:
        match = INPUT_GAIN.fullmatch(each.name)
        if match and each.slot == routing.sequencer.slot and int(match[1]) in decibels:
            assert isinstance(each.value, int | float)
            decibels[int(match[1])] += each.value if match[2] == "gain" else -each.value
    gains = [10 ** (each / 20) for each in decibels.values()]
    mean = sum(gains) / len(gains)
    return (mean, mean) if routing.settings.get("demod_en_acq", True) else (gains[0], gains[-1])
