"""A module's scope. It records the inputs before any sequencer demodulates them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.devices.qblox.routing import Routing
from qhil.devices.qblox.simulator.cores.state import LENGTH_BITS, Record
from qhil.targets.qblox.hardware import SCOPE_SAMPLES


class Oscilloscope:
    """Only the window itself is simulated: the samples after it are 0."""

    def __init__(self, routing: Routing) -> None:
        self._paths = routing.scope_paths
        self._all_paths = range(routing.kind.inputs * (2 if routing.kind.is_rf else 1))
        self._averages = [routing.module_settings[f"scope_acq_avg_mode_en_path{path}"] for path in self._paths]
        self._sum = np.zeros(SCOPE_SAMPLES, np.complex128)
        self._last = np.zeros(0, np.complex128)
        self._count = 0

    def record(self, close: Record, demodulated: NDArray[np.complex128] | None) -> None:
        """Take the window that this `CLOSE` row ends. Without samples, nothing was connected."""
        length_ns = int(close["tag"]) & ((1 << LENGTH_BITS) - 1)
        samples = np.zeros(0) if demodulated is None else demodulated[:SCOPE_SAMPLES]
        turns = close["phase_turns"] + close["frequency_hz"] * 1e-9 * (np.arange(len(samples)) - length_ns)
        self._last = samples * np.exp(2j * np.pi * turns)
        self._sum[: len(samples)] += self._last
        self._count += 1

    def read(self) -> dict[str, Any]:
        scope = {
            f"path{path}": {"data": np.zeros(SCOPE_SAMPLES), "out-of-range": False, "avg_cnt": 1}
            for path in self._all_paths
        }
        last = np.pad(self._last, (0, SCOPE_SAMPLES - len(self._last)))
        for path, averages, part in zip(self._paths, self._averages, (np.real, np.imag), strict=False):
            data = part(self._sum / max(self._count, 1) if averages else last)
            scope[f"path{path}"] |= {
                "data": data if self._count else data[:0],
                "avg_cnt": self._count if averages else 1,
            }
        return scope
