"""What the code of each kind of instrument provides: a simulator of one batch, and backends that run batches."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from qhil.artefacts.data import BatchData
from qhil.artefacts.faults import Slack
from qhil.artefacts.plan import Batch
from qhil.artefacts.trace import Events, Foreteller, Response, Source, Waves
from qhil.model.scan import Scan
from qhil.model.wiring import BackendName, Instrument


class Simulator(Protocol):
    """Executes one batch's program, pausing whenever it needs an input or has a chunk of trace to hand over."""

    @property
    def sources(self) -> Sequence[Source]: ...

    @property
    def waves(self) -> Waves: ...

    @property
    def horizon_ns(self) -> int:
        """Every event before this time has been handed over. It is `FOREVER` once the program has ended."""

    @property
    def least_slack(self) -> Slack | None: ...

    def advance(self) -> Events:
        """Run on, and return new events, which the next call may overwrite.

        Each source's rows come in time order, and none lies before the previous horizon. Raises `ProgramFault`.
        """

    def supply(self, events: Events, response: Response) -> None:
        """Take the readings of the `CLOSE` rows among these events, which are its own, in time order."""

    def trigger(self, arrivals_ns: Sequence[int], known_until_ns: int) -> None:
        """Take external triggers, and a promise that there are no others before `known_until_ns`.

        An arrival is when `wait_trigger` sees it. Until the first call, none is promised and none has come.
        """

    def data(self) -> BatchData:
        """Return what was measured, once the program has ended and every reading is supplied."""


@runtime_checkable
class AwaitsEdges(Protocol):
    """Such a simulator's program may wait for an edge on an input."""

    def foresee(self, edges: Foreteller) -> None:
        """Before each `advance`, learn when the edges come that the program is waiting for."""


class Backend(Protocol):
    """A backend drives one instrument for the length of a run. Its faults are `InstrumentError`s.

    For each batch the runner calls `upload` and `arm`, runs every backend's `simulator` together, and then calls
    `start`, `wait` and `fetch`. It calls `stand` before the first batch and before it takes one again, and `idle`
    after the last, whatever happened. `model/bench_state.py` says what both states are.
    """

    def connect(self) -> None: ...

    def upload(self, batch: Batch) -> None: ...

    def arm(self) -> None: ...

    def simulator(self) -> Simulator | None:
        """Return what stands in for the instrument in this batch, or None for real hardware."""

    def start(self) -> None: ...

    def wait(self) -> None: ...

    def fetch(self) -> BatchData: ...

    def unconfirmed(self) -> Set[int]:
        """The data of these batches was fetched but may yet prove wrong, or has. `idle` settles all that it can."""

    def stand(self) -> None:
        """From any state, bring the outputs that the run drives to their state between batches."""

    def idle(self) -> None:
        """From any state, bring the outputs that the run drives to their state outside a run."""

    def close(self) -> None: ...

    def describe(self) -> Mapping[str, str]:
        """Return versions, settings and the like, for the result file."""


@runtime_checkable
class Pausing(Protocol):
    """A backend has this method too if it must know that the host is about to wait for long."""

    def pause(self) -> None:
        """Confirm the batches so far, and keep the outputs standing until the next `upload`."""


@dataclass(frozen=True)
class Trial:
    """The check or the sheet says here how a batch is to be simulated. An instrument ignores what does not apply."""

    slack_marks: bool = False
    astray: bool = False
    """The program finds its instrument in another state than idle."""
    before: Sequence[Batch] = ()
    """A program that plays every batch plays these first."""
    leftovers: Any = None
    """This notes what such a program carries from one batch to the next."""
    readings: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """In the batches before, each of these inputs reads one of its numbers, so that loops end. Others read 1."""


class Vendor(Protocol):
    """The module `devices/KIND/backends.py` provides these for its own kind of instrument."""

    def open_backend(self, scan: Scan, instrument: Instrument, name: BackendName, /) -> Backend:
        """Nothing is connected until `connect`."""

    def simulator_of(self, scan: Scan, instrument: Instrument, batch: Batch, trial: Trial, /) -> Simulator: ...
