"""Tells a simulator that waits for an edge how long it can sleep."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from qhil.artefacts.trace import FOREVER, Events, Listener, Response
from qhil.devices.physics.models.clock import SquareWave


class EdgeForecast:
    """This is the `Foreteller` of a bench's devices. `wired` has those that answer each input port."""

    def __init__(self, wired: Mapping[str, Sequence[Listener]]) -> None:
        self._wired = wired

    def respond(self, events: Events, response: Response) -> None:
        pass

    def next_edge_ns(self, port: str, after_ns: int, edges: int) -> int | None:
        devices = self._wired.get(port, ())
        known = [each.first_edge_ns(after_ns, edges) for each in devices if isinstance(each, SquareWave)]
        return min(known, default=FOREVER) if len(known) == len(devices) else None
