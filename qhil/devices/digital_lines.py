"""What the bench puts between a digital output and its device: an inverter, or a shutter that is slower one way."""

from collections.abc import Sequence

import numpy as np

from qhil.artefacts.trace import OUTPUT, Events, Source
from qhil.model.bench_state import Output


class DigitalLines:
    """Rewrites a trace so that 1 is active, and so that both edges of a shutter take its channel's `latency_ns`."""

    def __init__(self, sources: Sequence[Source], outputs: Sequence[Output]) -> None:
        special = {name: each for each in outputs if each.inverted or any(each.lags_ns) for name in each.port_names}
        self._outputs = {n: special[s.output] for n, s in enumerate(sources) if s.output and s.output in special}
        self._latest_ns = dict.fromkeys(self._outputs, 0)

    def apply(self, events: Events) -> None:
        for source, output in self._outputs.items():
            own = np.flatnonzero((events["source"] == source) & (events["kind"] == OUTPUT))
            if not len(own):
                continue
            if output.inverted:
                events["level"][own] = 1 - events["level"][own]
            # A shutter that is told to close before it has opened does both at once.
            lagged_ns = events["time_ns"][own] + np.where(events["level"][own] != 0, *output.lags_ns)
            events["time_ns"][own] = times_ns = np.maximum.accumulate(lagged_ns).clip(self._latest_ns[source])
            self._latest_ns[source] = int(times_ns[-1])
