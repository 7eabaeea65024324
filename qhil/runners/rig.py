"""The instruments of one run, from their locks to their idle state."""

from __future__ import annotations

import copy
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

from qhil.artefacts.data import BatchData
from qhil.artefacts.plan import Batch
from qhil.devices.physics.history import History
from qhil.devices.protocol import Backend, Pausing
from qhil.devices.vendors import vendor_of
from qhil.model.bench_state import Output, bias_of
from qhil.model.quantities.values import Box, Value
from qhil.model.scan import Scan
from qhil.model.wiring import BackendName, Cluster, Instrument, Wiring
from qhil.runners.clock import Clock
from qhil.runners.hosts import HostRig
from qhil.runners.idling import idling_plans
from qhil.runners.locks import InstrumentLock, address_of
from qhil.runners.playing import Conditions, simulators_behind, start_and_fetch, upload_and_arm, wire_up
from qhil.support.closed_console import is_closing
from qhil.support.errors import InstrumentError, QhilError
from qhil.support.interrupts import uninterrupted
from qhil.targets.outputs import outputs_of, unused_outputs

log = logging.getLogger("qhil")


def open_backend(scan: Scan, instrument: Instrument, name: BackendName) -> Backend:
    return vendor_of(instrument).open_backend(scan, instrument, name)


class Rig:
    def __init__(
        self, scan: Scan, backends: Mapping[str, BackendName], earlier: Mapping[str, str] | None = None
    ) -> None:
        """`earlier` is what the instruments said of themselves before the run was resumed."""
        self.clock = Clock(is_real="hardware" in backends.values())
        self.hosts = HostRig(scan.with_its_upkeep, backends, self.clock)
        self._earlier = earlier or {}
        self._is_lent = False
        self.history = History()
        self._names = backends
        self._maybe_busy: set[str] = set()
        """The outputs of these instruments may not be idle."""
        self._use(scan)

    def _use(self, scan: Scan) -> None:
        unused = unused_outputs(scan)
        self._unverified = _unverified_biases(unused)
        self.notes = [
            f"the experiment does not use '{name}', so its biases are unverified: {biases}"
            for name, biases in self._unverified.items()
        ]
        self._scan = scan
        self._outputs = outputs_of(scan) + unused
        self._backends: dict[str, Backend] = {}
        """These backends are connected, and Clusters come first."""
        self._settled: Box | None = None
        """The Clusters' settings for this block have had their time to settle."""

    @contextmanager
    def held(self, wait: bool = False) -> Iterator[None]:
        """Lock, connect and apply the biases. On the way out, whatever is not idle yet is made so."""
        with self._locked(wait):
            self.hosts.connect(self._earlier)
            self._connect()
            if failures := self.stand():
                raise failures[0]
            yield

    @contextmanager
    def lent_to(self, scan: Scan) -> Iterator[Rig]:
        """Give the instruments, which must be idle, to an experiment that runs between batches.

        The locks stay, and so do the host channels that the run has set. `take_back` connects this rig again.
        """
        self._disconnect()
        lent = copy.copy(self)
        lent._is_lent = True
        try:
            lent.take_back(scan)
            yield lent
        finally:
            with uninterrupted():
                for failure in lent.make_idle():
                    log.error("%s", failure)
                lent._disconnect()

    def take_back(self, scan: Scan) -> None:
        """Connect for this scan and apply its biases, unless that is done already."""
        if self._backends and scan is self._scan:
            return
        with uninterrupted():
            if failures := self.make_idle(with_hosts=False):
                raise failures[0]
            self._disconnect()
        notes = self.notes
        self._use(scan)
        self.notes = self.notes if self._is_lent else notes
        self._connect()
        if failures := self.stand():
            raise failures[0]

    def _disconnect(self) -> None:
        self._on_each(lambda name, backend: backend.close())
        self._backends = {}

    def only_idle(self, batch: Batch, wait: bool) -> None:
        """Go idle without playing. A core device needs the batch's kernel for that."""
        with self._locked(wait):
            self._connect_and_idle(batch)

    @contextmanager
    def _locked(self, wait: bool) -> Iterator[None]:
        used = [each for scan in reversed(self._scan.with_its_upkeep) for each in scan.instruments]
        real = {each.name: each for each in used if self._names[each.name] == "hardware"}
        wanted = [*(InstrumentLock(each, address_of(each)) for each in real.values()), *self.hosts.locks()]
        locks: list[InstrumentLock] = []
        try:
            # One order for everyone, so that two waiting runs cannot each hold half of the other's bench.
            for lock in sorted(wanted, key=lambda lock: lock.address):
                name = lock.instrument.name
                ports = self._driven_ports(real[name]) if name in real else self.hosts.set_channels(name)
                lock.acquire(self._scan.location.file, ports, wait)
                locks.append(lock)
                if name not in real:
                    self.hosts.take_over(lock)
                elif lock.abandoned_by:
                    self._maybe_busy.add(name)
            for lock in locks:
                if lock.instrument.name in real:
                    self._restore_abandoned(lock, real[lock.instrument.name])
            yield
        finally:
            with uninterrupted():
                try:
                    for failure in self.make_idle():
                        log.error("%s", failure)
                    self._on_each(lambda name, backend: backend.close())
                    self.hosts.close()
                finally:
                    for lock in locks:
                        name = lock.instrument.name
                        lock.release(is_idle=name not in self._maybe_busy and not self.hosts.is_away(name))

    def _driven_ports(self, instrument: Instrument) -> list[str]:
        scans = [
            scan for scan in self._scan.with_its_upkeep if instrument.name in (each.name for each in scan.instruments)
        ]
        return [each.port.name for scan in scans for each in outputs_of(scan, instrument) if each.is_driven]

    def _connect(self) -> None:
        failures: list[QhilError] = []
        for instrument in self._scan.instruments:
            backend = open_backend(self._scan, instrument, self._names[instrument.name])
            try:
                backend.connect()
                self._backends[instrument.name] = backend
                self._maybe_busy.add(instrument.name)
            except InstrumentError as error:
                failures.append(error)
                backend.close()
        if failures:
            raise failures[0]

    def _connect_and_idle(self, batch: Batch) -> None:
        self._connect()
        for backend in self._backends.values():
            backend.upload(batch)
        with uninterrupted():
            if failures := self.make_idle():
                raise failures[0]

    def _restore_abandoned(self, lock: InstrumentLock, instrument: Instrument) -> None:
        """Make idle the ports that a killed run was using, which need not be this run's."""
        if (holder := lock.abandoned_by) is None:
            return
        name, wired = lock.instrument.name, self._scan.wiring.channels.values()
        channels = {c.name: c for c in wired if c.instrument == name and c.output and c.output.name in holder.ports}
        note = f"the state of '{name}' was unknown, as the run by {holder} did not leave it idle; restoring it"
        if unknown := set(holder.ports) - {channel.output.name for channel in channels.values() if channel.output}:
            note += f", but for {', '.join(sorted(unknown))}, which this bench does not describe"
        log.warning("%s", note)
        self.notes.append(note)
        for scan, plan in idling_plans(self._scan.wiring, instrument, list(channels.values())):
            rig = Rig(scan, self._names)
            try:
                rig._connect_and_idle(plan.batches[0])
            finally:
                rig._on_each(lambda name, backend: backend.close())
        if name not in (each.name for each in self._scan.instruments):  # Only a run between batches uses it.
            self._maybe_busy.discard(name)

    def play(self, batch: Batch, seed: int) -> BatchData:
        backends = list(self._backends.values())
        self._maybe_busy |= set(self._backends)
        # A kernel that waits for long loses its place at a master, so it is loaded once the Clusters have settled.
        settle_s = self.settle_s(batch)
        first = [self._backends[each.name] for each in self._scan.used_of_kind(Cluster)] if settle_s else []
        upload_and_arm(first, batch)
        if "hardware" in (self._names[name] for name in self._backends):
            time.sleep(settle_s)
        self.clock.count(settle_s)
        self._settled = batch.box
        upload_and_arm([each for each in backends if each not in first], batch)
        # As on a real core device, the batch is played out: only a kernel that ends confirms the batches before it.
        cores = [self._names[each.name] for each in self._scan.instruments if each.sends_triggers]
        with uninterrupted() if "dummy" in cores else nullcontext():
            self._simulate(batch, seed)
        return start_and_fetch(backends)

    def settle_s(self, batch: Batch) -> float:
        return float(self._scan.settle_s(self._settled, batch.box))

    def _simulate(self, batch: Batch, seed: int) -> None:
        if simulators := simulators_behind(self._backends):
            cosimulator, devices = wire_up(simulators, self._conditions(batch, seed), self.history)
            cosimulator.run(devices)
        self.clock.count(batch.duration_ns / 1e9)

    def _conditions(self, batch: Batch, seed: int) -> Conditions:
        return Conditions(self._scan, self._outputs, self.hosts.devices(), batch, seed, self.clock.elapsed_ns)

    def pass_over(self, batch: Batch, seed: int) -> Conditions:
        """Let a simulated batch's time go by as `play` does, and return what a worker needs to simulate it."""
        self.clock.count(self.settle_s(batch))
        self._settled = batch.box
        conditions = self._conditions(batch, seed)
        self.clock.count(batch.duration_ns / 1e9)
        return conditions

    def twin(self) -> Rig:
        """Return a simulated rig as it stands, which can step its hosts and pass over batches while this one stays."""
        twin = copy.copy(self)
        twin.clock = copy.copy(self.clock)
        twin.hosts = self.hosts.twin(twin.clock)
        return twin

    def stand(self) -> list[QhilError]:
        """Bring every instrument to its state between batches."""
        self._maybe_busy |= set(self._backends)
        self._settled = None
        return self._on_each(lambda name, backend: backend.stand())

    def pause(self) -> None:
        """Tell the instruments that the host is about to wait for long."""
        for backend in reversed(self._backends.values()):
            if isinstance(backend, Pausing):
                backend.pause()

    def make_idle(self, with_hosts: bool = True) -> list[QhilError]:
        """Tries every instrument that needs it, whichever fail. The core device goes first, as it sends triggers."""

        def idle(name: str, backend: Backend) -> None:
            if name in self._maybe_busy:
                backend.idle()
                self._maybe_busy.discard(name)

        # Windows soon ends a process whose console has closed. Only a kernel then goes idle by itself.
        failures = self._on_each(idle, clusters_first=is_closing.is_set())
        return failures + (self.hosts.put_back(is_last=not self._is_lent) if with_hosts else [])

    def _on_each(self, action: Callable[[str, Backend], None], clusters_first: bool = False) -> list[QhilError]:
        failures: list[QhilError] = []
        for name, backend in self._backends.items() if clusters_first else reversed(self._backends.items()):
            try:
                action(name, backend)
            except QhilError as error:
                failures.append(error)
            except Exception as error:  # Whatever one driver does, the others get their turn.
                failures.append(InstrumentError(f"'{name}' failed: {error!r}", "Check its outputs by hand."))
        return failures

    def unconfirmed(self) -> set[int]:
        return {index for backend in self._backends.values() for index in backend.unconfirmed()}

    def describe(self) -> dict[str, str]:
        details = {f"{name}.unverified biases": biases for name, biases in self._unverified.items()}
        for name, backend in self._backends.items():
            details |= {f"{name}.{key}": value for key, value in backend.describe().items()}
        return details | self.hosts.describe()


def idle_bench(wiring: Wiring, backends: Mapping[str, BackendName], wait: bool = False) -> None:
    """Make every output of a bench idle. An instrument that fails keeps no other from it."""
    failures: list[QhilError] = []
    for instrument in wiring.instruments.values():
        channels = [each for each in wiring.channels.values() if each.output and each.instrument == instrument.name]
        try:
            for scan, plan in idling_plans(wiring, instrument, channels):
                Rig(scan, backends).only_idle(plan.batches[0], wait)
        except QhilError as error:
            failures.append(error)
    for name in (name for name in wiring.hosts.instruments if backends[name] == "hardware"):
        try:
            _idle_host(wiring, name, backends, wait)
        except QhilError as error:
            failures.append(error)
    for failure in failures[1:]:
        log.error("%s", failure)
    if failures:
        raise failures[0]


def _idle_host(wiring: Wiring, instrument: str, backends: Mapping[str, BackendName], wait: bool) -> None:
    channels = [each for each in wiring.hosts.channels.values() if each.instrument == instrument]
    values = {each.name: Value(each.idle) for each in channels if each.idle is not None}
    scan = Scan(wiring.location, wiring, {}, (), 1, (), {}, host_values=values)
    rig = Rig(scan, backends)
    with rig.held(wait):
        rig.hosts.step(scan, ())


def _unverified_biases(unused: Iterable[Output]) -> dict[str, str]:
    """Return, for each instrument, the biases that the run neither sets nor reads."""
    biases: dict[str, list[str]] = {}
    for output in unused:
        for channel in output.biased:
            biases.setdefault(channel.instrument, []).append(f"{channel.name} = {float(bias_of(channel)):g}")
    return {name: ", ".join(each) for name, each in biases.items()}
