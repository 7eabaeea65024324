"""The virtual core device as one long `Simulator`, for whatever experiments connect to it."""

from collections.abc import Callable, Sequence

from qhil.artefacts.data import BatchData
from qhil.artefacts.faults import Slack
from qhil.artefacts.trace import FOREVER, Events, Response, Source, Waves
from qhil.devices.artiq.simulator.faults import Finding
from qhil.devices.artiq.virtual.core import VirtualCore
from qhil.devices.artiq.virtual.kernel import Pause


class Session:
    """A session serves until `is_over` says so. Whatever is still queued when a host hangs up is played out."""

    waves = Waves()

    def __init__(self, core: VirtualCore, is_over: Callable[[], bool], found: Callable[[Finding], None]) -> None:
        self._core, self._crate, self._is_over, self._found = core, core.crate, is_over, found
        self._draining = self._closing = False
        self.kernels = 0

    @property
    def sources(self) -> Sequence[Source]:
        return self._crate.sources

    @property
    def horizon_ns(self) -> int:
        return FOREVER if self._closing and not self._draining else self._crate.horizon_ns

    @property
    def least_slack(self) -> Slack | None:
        return self._crate.least_slack

    def advance(self) -> Events:
        before_ns = self.horizon_ns
        while self.horizon_ns == before_ns and not self._step():
            pass
        return self._crate.take()

    def _step(self) -> bool:
        """Say whether the crate needs its trace taken."""
        if self._draining:
            paused = self._draining = not self._crate.finish()
        else:
            pause = self._core.step()
            paused = pause is Pause.TRACE
            self.kernels += pause is Pause.ENDED
            self._closing = pause in (Pause.BUSY, Pause.WAITING) and self._is_over()
            self._draining = self._closing or pause is Pause.HUNG_UP
        for finding in self._crate.findings():
            self._found(finding)
        return paused

    def supply(self, events: Events, response: Response) -> None:
        self._crate.supply(events, response)

    def trigger(self, arrivals_ns: Sequence[int], known_until_ns: int) -> None:
        pass

    def data(self) -> BatchData:
        return {}
