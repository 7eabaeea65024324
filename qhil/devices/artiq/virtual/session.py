"""The virtual core device as one long `Simulator`, for whatever experiments connect to it."""

from collections.abc import Callable, Sequence

from qhil.artefacts.data import BatchData
from qhil.artefacts.faults import Slack
from qhil.artefacts.trace import FOREVER, Events, Foreteller, Response, Source, Waves
from qhil.devices.artiq.simulator.faults import Finding
from qhil.devices.artiq.virtual.core import VirtualCore
from qhil.devices.artiq.virtual.kernel import Pause


class Session:
    """A session serves until `is_over` says so. Whatever is still queued when a host hangs up is played out.

    It also ends when a kernel's time is up. `look_up` is called every few milliseconds, and after each kernel.
    """

    waves = Waves()

    def __init__(
        self,
        core: VirtualCore,
        is_over: Callable[[], bool],
        found: Callable[[Finding], None],
        look_up: Callable[[], None],
    ) -> None:
        self._core, self._crate, self._is_over, self._found = core, core.crate, is_over, found
        self._draining = self._closing = False
        self._look_up = look_up
        self.kernels = 0
        self.was_cut_short = False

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
        pause = None
        if self._draining:
            paused = self._draining = not self._crate.finish()
        else:
            pause = self._core.step()
            paused = pause is Pause.TRACE
            if self._crate.is_time_up:
                self._crate.stop()
                self.was_cut_short = True
            self.kernels += pause is Pause.ENDED or self.was_cut_short
            self._closing = self.was_cut_short or (pause in (Pause.BUSY, Pause.WAITING) and self._is_over())
            self._draining = self._closing or pause is Pause.HUNG_UP
        for finding in self._crate.findings():
            self._found(finding)
        if pause in (Pause.BUSY, Pause.WAITING, Pause.ENDED) and not self._closing:
            self._look_up()
        return paused

    def supply(self, events: Events, response: Response) -> None:
        self._crate.supply(events, response)

    def foresee(self, edges: Foreteller) -> None:
        self._crate.foresee(edges)

    def trigger(self, arrivals_ns: Sequence[int], known_until_ns: int) -> None:
        pass

    def data(self) -> BatchData:
        return {}
