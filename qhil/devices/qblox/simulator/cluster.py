"""Executes a Cluster's programs, instruction by instruction, from their text, waveforms and settings alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qhil.artefacts.data import BatchData
from qhil.artefacts.faults import ProgramFault
from qhil.artefacts.qblox import ClusterProgram
from qhil.artefacts.trace import CLOSE, Events, Foreteller, Response, Source, Waves
from qhil.devices.qblox.acquisitions import Acquisitions, decode
from qhil.devices.qblox.simulator.cores import engine
from qhil.devices.qblox.simulator.cores.state import BIN, Op
from qhil.devices.qblox.simulator.inputs import InputPaths
from qhil.devices.qblox.simulator.machine import Machine
from qhil.devices.qblox.simulator.markers import ModuleMarkers
from qhil.devices.qblox.simulator.scope import Oscilloscope
from qhil.devices.qblox.simulator.static_outputs import static_sources
from qhil.devices.qblox.simulator.trigger_input import first_arrival_ns
from qhil.model.wiring import TRIGGER_INPUT
from qhil.targets.qblox.hardware import TRIGGER_SPACING_NS

GRACE_NS = 10**9
"""A sequencer is endless if it runs for this long beyond twice its batch's duration, from the latest trigger."""


class ClusterSimulator:
    """This `Simulator` has as sources the program's sequencers, in order, then what the host holds, then markers.

    `stale_sync` names, by slot and index, other sequencers of the Cluster that have `sync_en` set. Readings go into
    the bins as they are given, unless they are `at_connector`: they then pass the inputs' gains and delays first,
    and edges at the trigger input keep to the network's grid.
    Given the batch's `duration_ns`, it takes a sequencer that runs far beyond that to be endless.
    """

    least_slack = None

    def __init__(
        self,
        program: ClusterProgram,
        stale_sync: Sequence[tuple[int, int]] = (),
        at_connector: bool = False,
        duration_ns: int | None = None,
    ) -> None:
        self._program, self._duration_ns, self._calls = program, duration_ns, 0
        self._machine = machine = Machine(program, stale_sync)
        self._bins = np.zeros(sum(upload.bins for upload in machine.uploads), BIN)
        self._scopes = {
            source: Oscilloscope(routing) for source, routing in enumerate(machine.routings) if routing.has_scope
        }
        self._last_external_ns = -TRIGGER_SPACING_NS
        self._inputs = InputPaths(machine.routings) if at_connector else None
        analog = [*(routing.source for routing in machine.routings), *static_sources(program)]
        self._markers = ModuleMarkers(program, machine, len(analog))
        self.sources: Sequence[Source] = [*analog, *self._markers.sources]
        self.waves: Waves = machine.waves
        self.external_triggers = 0
        """The trigger input has put this many triggers on the network."""

    @property
    def horizon_ns(self) -> int:
        return int(self._machine.cluster["horizon_ns"])

    @property
    def end_ns(self) -> int:
        """Once all sequencers have stopped, this is when the last one did."""
        return int(self._machine.sequencers["time_ns"].max(initial=0))

    def registers(self, source: int) -> list[int]:
        return [int(value) for value in self._machine.sequencers[source]["registers"]]

    def advance(self) -> Events:
        events = self._machine.run()
        # Feedback makes a call for every shot, so those that give events are looked at only now and then.
        self._calls += 1
        if self._duration_ns is not None and (not len(events) or self._calls % 64 == 0):
            # A Cluster may wait any time for its first trigger, while a kernel prepares.
            self._machine.refuse_endless(self._last_external_ns + 2 * self._duration_ns + GRACE_NS)
        return self._markers.apply(events, self.horizon_ns)

    def supply(self, events: Events, response: Response) -> None:
        machine = self._machine
        response = self._inputs.apply(events, response) if self._inputs else response
        events, readings = np.ascontiguousarray(events), np.ascontiguousarray(response.readings)
        engine.take_readings(machine.clusters, machine.sequencers, machine.external, self._bins, events, readings)
        machine.raise_fault()
        for source, scope in self._scopes.items():
            for index in np.flatnonzero((events["kind"] == CLOSE) & (events["source"] == source)):
                scope.record(events[index], response.samples.get(int(index)))

    def trigger(self, arrivals_ns: Sequence[int], known_until_ns: int) -> None:
        machine = self._machine
        machine.cluster["external_known_ns"] = known_until_ns
        if not len(arrivals_ns) or not machine.cluster["external_address"]:
            return
        arrivals = np.asarray(arrivals_ns, np.int64)
        gaps_ns = np.diff(arrivals, prepend=self._last_external_ns)
        if gaps_ns.min() < TRIGGER_SPACING_NS:
            raise ProgramFault(
                f"{self._program.instrument} is triggered {gaps_ns.min()} ns apart (TRIGGER_NETWORK_CONFLICT)",
                f"The network carries one trigger in {TRIGGER_SPACING_NS} ns. Lengthen the shot.",
                time_ns=int(arrivals[gaps_ns.argmin()]),
            )
        passed = engine.forget_external(machine.clusters, machine.sequencers, machine.external)
        machine.external = np.concatenate([machine.external[passed:], arrivals])
        self._last_external_ns = int(arrivals[-1])
        self.external_triggers += len(arrivals)

    def foresee(self, edges: Foreteller) -> None:
        """Hand over the next edge at the trigger input, once the sequencers are waiting for it."""
        if not self._program.awaited:
            return
        machine, now_ns, name = self._machine, self.horizon_ns, self._program.instrument
        machine.cluster["external_known_ns"] = max(self._last_external_ns, 0)
        waiting_at = [
            sequencer.origins.get(int(upload.code["line"][state["pc"]]))
            for state, upload, sequencer in zip(
                machine.sequencers, machine.uploads, self._program.sequencers, strict=False
            )
            if state["begun"] and state["time_ns"] == now_ns and upload.code["op"][state["pc"]] == Op.WAIT_TRIGGER
        ]
        if not waiting_at or self._last_external_ns >= now_ns:
            return
        awaited = max(self._program.awaited, key=lambda each: (each.location in waiting_at, each.timeout_ns))
        grid_origin_ns = int(machine.cluster["released_ns"]) if self._inputs else None
        arrival_ns = first_arrival_ns(edges, f"{name}.{TRIGGER_INPUT}", now_ns, grid_origin_ns)
        if arrival_ns is None or arrival_ns - now_ns >= awaited.timeout_ns or not machine.cluster["external_address"]:
            cause, remedy = awaited.no_edge(name)
            remedy += " On a simulated bench, only a `clock` model supplies its edges."
            raise ProgramFault(cause, remedy, awaited.location)
        self.trigger([arrival_ns], arrival_ns)

    def acquisitions(self) -> Acquisitions:
        """Return what a Cluster would, with each module's scope stored in the acquisitions that want a trace."""
        return {
            (sequencer.slot, sequencer.index): self._acquisitions_of(source)
            for source, sequencer in enumerate(self._program.sequencers)
        }

    def data(self) -> BatchData:
        return decode(self._program, self.acquisitions())

    def _acquisitions_of(self, source: int) -> dict[str, Any]:
        traced = {bins.acquisition for bins in self._program.sequencers[source].bins if bins.trace}
        found = {}
        for index, acquisition in self._machine.uploads[source].acquisitions.items():
            first = self._machine.sequencers[source]["acquisitions"][index, 0]
            bins = self._bins[first : first + acquisition.bins]
            count = np.where(bins["count"], bins["count"], np.nan)
            integration = {"path0": bins["sum"].real / count, "path1": bins["sum"].imag / count}
            stored = acquisition.name in traced and source in self._scopes
            found[acquisition.name] = {
                "index": index,
                "acquisition": {
                    "bins": {
                        "integration": integration,
                        "threshold": bins["ones"] / count,
                        "avg_cnt": bins["count"].copy(),
                    },
                    "scope": self._scopes[source].read() if stored else {},
                },
            }
        return found
