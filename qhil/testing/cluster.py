"""What the `qhil_cluster` fixture gives a test."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from qhil.artefacts.trace import Listener, Source, Waves
from qhil.devices.qblox.virtual.faults import ClusterFault
from qhil.devices.qblox.virtual.instrument import Mishap, VirtualCluster
from qhil.model.spec.bench import Bench
from qhil.model.wiring import Wiring
from qhil.runners.virtual_cluster import ADDRESS_VARIABLE, ClusterRequest, serving
from qhil.support.errors import QhilError
from qhil.testing.cluster_trace import Recording, Trace


class ServedCluster:
    """A virtual Cluster serves at `address` until the test ends. Any fault that the test has not taken fails it."""

    def __init__(self, request: ClusterRequest) -> None:
        self._resources = contextlib.ExitStack()
        self._server = self._resources.enter_context(serving(request, lambda text: None, self._record))
        self.address = self._server.address

    @property
    def trace(self) -> Trace:
        """This has all that has been played, once every program that has an end has reached it."""
        with self._finished():
            return Trace(self._recording)

    @property
    def summary(self) -> list[str]:
        """These are the lines with which `qhil cluster` ends."""
        with self._finished() as cluster:
            return cluster.report.summary()

    def clear_trace(self) -> None:
        """Forget all but what still stands on the outputs."""
        with self._finished():
            self._recording.clear()

    def take_faults(self) -> list[ClusterFault]:
        """Return the faults so far, which then do not fail the test."""
        with self._finished() as cluster:
            faults = list(cluster.report.faults)
            cluster.report.faults.clear()
            return faults

    def trigger(self, count: int = 1, period_ns: int = 1_000_000) -> None:
        """Send edges to the Cluster's trigger input."""
        with self._server.between_commands() as cluster:
            cluster.trigger(count, period_ns)

    def inject(self, mishap: Mishap, after: int = 0) -> None:
        """Let a mishap befall a run as it takes its first reading, once `after` runs with readings have gone by."""
        with self._server.between_commands() as cluster:
            cluster.inject(mishap, after)

    def clear_system_fault(self) -> None:
        with self._server.between_commands() as cluster:
            cluster.has_system_fault = False

    def close(self) -> list[ClusterFault]:
        """Stop serving, judge the programs that were left running, and take the faults."""
        self._resources.close()
        report = self._server.cluster.report
        faults = list(report.faults)
        report.faults.clear()
        return faults

    def _record(self, wiring: Wiring, sources: Sequence[Source], waves: Waves) -> Listener:
        self._recording = Recording(wiring, sources, waves)
        return self._recording

    @contextlib.contextmanager
    def _finished(self) -> Iterator[VirtualCluster]:
        with self._server.between_commands() as cluster:
            if not self._server.is_closed:
                cluster.execution.finish()
            yield cluster


class Clusters:
    """Calling this starts a virtual Cluster. Paths are relative to the test's file."""

    def __init__(self, item: pytest.Item, monkeypatch: pytest.MonkeyPatch) -> None:
        self._item, self._monkeypatch = item, monkeypatch
        self._served: list[ServedCluster] = []

    def __call__(
        self,
        bench: Bench | str | Path | None = None,
        *,
        instrument: str | None = None,
        address: str | None = None,
        firmware: str | None = None,
        vcd: str | Path | None = None,
        allow: str | Sequence[str] = (),
    ) -> ServedCluster:
        config, folder = self._item.config, self._item.path.parent
        if config.option.qhil_bench:
            bench = config.invocation_params.dir / Path(config.option.qhil_bench).expanduser()
        if bench is None:
            pytest.fail("qhil_cluster has no bench. Name one, or give pytest --qhil-bench.", pytrace=False)
        bench = bench if isinstance(bench, Bench) else folder / bench
        dump, kinds = None if vcd is None else folder / vcd, [allow] if isinstance(allow, str) else allow
        try:
            served = ServedCluster(
                ClusterRequest(bench, instrument, address, firmware, dump, kinds, config.option.qhil_seed)
            )
        except QhilError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        self._served.append(served)
        self._monkeypatch.setenv(ADDRESS_VARIABLE, served.address)
        return served

    def faults_in_words(self, closing: bool = False) -> str:
        """Take the faults of all the test's Clusters."""
        faults = [fault for each in self._served for fault in (each.close() if closing else each.take_faults())]
        return "\n".join(f"the virtual Cluster: {fault}" for fault in faults)
