"""A module's scope. Raw samples are slow to simulate and seldom fetched, so they are made only when they are asked for.

The device models are copied as the scope's sequencer starts. The copies then hear the same trace again, with the
scope's windows in it.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, EVENT, OPEN, OPEN_RAW, Events, Listener, Response
from qhil.devices.qblox.virtual.faults import unmodelled
from qhil.devices.qblox.virtual.front_panel import FrontPanel
from qhil.devices.qblox.virtual.memories import ScopePath
from qhil.devices.qblox.virtual.modules import Sequencer
from qhil.devices.qblox.virtual.signal_paths import lo_turns
from qhil.devices.time_order import in_time_order
from qhil.targets.qblox.hardware import SCOPE_SAMPLES

MOST_ROWS = 400_000
MOST_SAMPLES = 300_000_000
"""More than this would take longer than the driver waits for an answer."""
_ROWS_AT_ONCE = 512
_LARGE_BYTES = 2**20


class Capture:
    """This is what two paths of a scope record, from a start of the sequencer that triggers them."""

    def __init__(
        self, sequencer: Sequencer, pair: int, panel: FrontPanel, devices: Sequence[Listener], shared: Sequence[object]
    ) -> None:
        module, self._paths = sequencer.module, (2 * pair, 2 * pair + 1)
        self.sequencer = sequencer
        self.is_open = True
        self.is_lost = False
        self.averages = [module.scope["avg_en_path"][path] for path in self._paths]
        ports = [port for port in panel.inputs(module) if not module.kind.is_rf or port.connector.numbers[0] == pair]
        self._inputs = {panel.scope_sources[port]: panel.input_path(module, port) for port in ports}
        self._shifts_hz = panel.input_sources(sequencer)
        self._shared, self._why_uncopied = shared, ""
        try:
            self._devices = _copies(devices if ports else (), shared)
        except (TypeError, copy.Error) as error:  # A lab's model may hold anything, and few runs ask for the scope.
            self._why_uncopied = str(error)
        self._parts: list[Events] = []
        self._rows = 0
        self._read: list[ScopePath] | None = None

    def add(self, rows: Events) -> None:
        self._rows += len(rows)
        self._read = None
        self.is_lost |= self._rows > MOST_ROWS
        self._parts = [] if self.is_lost else self._parts
        self._parts.append(rows)

    def read(self) -> list[ScopePath]:
        if self._read is None:
            self._read = self._replay()
        return self._read

    def _replay(self) -> list[ScopePath]:
        if self._why_uncopied:
            what = f"the scope beside a device model that cannot be copied ({self._why_uncopied})"
            raise unmodelled(what, "Keep open files and the like out of the model's attributes.")
        rows = np.concatenate([np.empty(0, EVENT), *self._parts])
        triggers = rows[(rows["kind"] == OPEN) & np.isin(rows["source"], list(self._shifts_hz))]
        triggers = triggers[np.unique(triggers["time_ns"], return_index=True)[1]]
        triggers = triggers if any(self.averages) else triggers[-1:]
        if not len(triggers) and not self.is_lost:
            return [ScopePath(), ScopePath()]
        starts_ns = triggers["time_ns"]
        ends_ns = np.minimum(starts_ns + SCOPE_SAMPLES, np.append(starts_ns[1:], starts_ns[-1:] + SCOPE_SAMPLES))
        if self.is_lost or (ends_ns - starts_ns).sum() * len(self._inputs) > MOST_SAMPLES:
            what = f"the scope of a run with over {MOST_ROWS:,} changes of signal, or {MOST_SAMPLES:,} samples"
            raise unmodelled(what, "Take the trace in a run of fewer shots.")
        ncos_hz = triggers["frequency_hz"] - [self._shifts_hz[source] for source in triggers["source"].tolist()]
        for source in self._inputs:
            rows = in_time_order(rows, self._windows(source, starts_ns, ends_ns, ncos_hz))
        total, last = self._listen(rows, ncos_hz)
        return [
            _digitised(part(total if averages else last), len(triggers) if averages else 1)
            for part, averages in zip((np.real, np.imag), self.averages, strict=True)
        ]

    def _windows(self, source: int, starts_ns: Any, ends_ns: Any, ncos_hz: Any) -> Events:
        """They are tuned as the sequencer's are, since a model may share out its noise by frequency."""
        path, windows = self._inputs[source], np.zeros((len(starts_ns), 2), EVENT)
        windows["source"], windows["kind"], windows["attenuation_db"] = source, (OPEN_RAW, CLOSE), np.nan
        windows["time_ns"] = windows["wave_start_ns"] = np.stack([starts_ns, ends_ns], axis=1)
        windows["wave_i"] = windows["wave_q"] = -1
        windows["frequency_hz"], windows["tag"] = ncos_hz[:, None] + path.shift_hz, np.arange(len(ncos_hz))[:, None]
        windows["phase_turns"] = lo_turns(path.shift_hz, windows["time_ns"] - path.port.flight_ns)
        return windows.ravel()

    def _listen(self, rows: Events, ncos_hz: Any) -> tuple[NDArray[np.complex128], NDArray[np.complex128]]:
        """Return the sum of all windows and the last one, with the pair's first path as the real part."""
        devices, (total, last) = _copies(self._devices, self._shared), np.zeros((2, SCOPE_SAMPLES), np.complex128)
        carriers: dict[float, NDArray[np.complex128]] = {}
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            part = rows[first : first + _ROWS_AT_ONCE]
            response = Response(np.zeros(len(part), np.complex128))
            for device in devices:
                device.respond(part, response)
            for row, samples in response.samples.items():
                path, window = self._inputs[int(part["source"][row])], int(part["tag"][row])
                if (nco_hz := ncos_hz[window]) not in carriers:
                    carriers = {nco_hz: np.exp(2j * np.pi * nco_hz * 1e-9 * np.arange(SCOPE_SAMPLES))}
                signal: Any = path.gain * samples * carriers[nco_hz][: len(samples)]
                numbers = path.port.connector.numbers
                if len(numbers) == 1 and not self.sequencer.module.kind.is_rf:
                    signal = signal.real * 1j ** numbers[0]
                total[: len(signal)] += signal
                if window == len(ncos_hz) - 1:
                    last[: len(signal)] += signal
        return total, last


def _digitised(sums: NDArray[np.float64], count: int) -> ScopePath:
    return ScopePath(sums.clip(-count, count), count, bool(np.abs(sums).max() > count))


def _copies(devices: Sequence[Listener], shared: Sequence[object]) -> list[Listener]:
    """Copy the devices' state, but neither what is `shared`, nor their machine code, nor their empty buffers."""
    memo: dict[int, object] = {id(each): each for each in shared}
    for value in (each for device in devices for each in vars(device).values() if id(each) not in memo):
        if hasattr(value, "py_func"):
            memo[id(value)] = value
        elif isinstance(value, np.ndarray) and value.nbytes >= _LARGE_BYTES and not value.ravel().view(np.uint8).any():
            memo[id(value)] = np.zeros(value.shape, value.dtype)
    return copy.deepcopy(list(devices), memo)
