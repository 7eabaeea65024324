"""The `dummy` backend: the real driver on the vendor's dummy Cluster, which executes nothing.

What the driver uploaded and set is read back from the dummy and simulated. The results are injected into the dummy, for
the driver to fetch.
"""

import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import qblox_instruments
from qblox_instruments import ClusterType, DummyBinnedAcquisitionData, DummyScopeAcquisitionData

from qhil.artefacts.qblox import ClusterProgram, SequencerProgram, Settings
from qhil.devices.qblox.assembler import find_assembler
from qhil.devices.qblox.driver.cluster import ClusterDriver, unique_name
from qhil.devices.qblox.driver.controls import Controls, reported
from qhil.devices.qblox.routing import Routing
from qhil.devices.qblox.simulator.backend import finished
from qhil.devices.qblox.simulator.cluster import ClusterSimulator
from qhil.model.scan import Scan
from qhil.model.wiring import Cluster
from qhil.support.errors import InstrumentError
from qhil.targets.qblox.hardware import MODULE_TYPES, neutral_module_settings, neutral_sequencer_settings, parse_port
from qhil.targets.qblox.settings import FILTER, INPUT_GAIN, Parameter, given_parameters
from qhil.targets.qblox.states import PortStates

log = logging.getLogger("qhil")

_QRC_BIN_SCALE = 2
"""The driver multiplies a QRC's bins by this, and the dummy does not divide what is injected."""
_TRIGGER_COUNT = "TNN:TRG:MON:COUNT"
_FORGOTTEN = ("TRG:IN:MAP:ENAble", "TRG:IN:MAP:ADDRess", "STATus:QUEStionable:FREQuency:REFerence:SRC")
"""The dummy takes the settings of the trigger input and of the clock's source, and does not keep them."""


class DummyCluster(ClusterDriver):
    def __init__(self, scan: Scan, cluster: Cluster) -> None:
        super().__init__(scan, dataclasses.replace(cluster, address=None))
        self._cluster = dataclasses.replace(self._cluster, modules=_modules_in_use(scan, cluster, self._ports.states))
        self._assembler = find_assembler()
        self._texts: dict[tuple[int, int], str] = {}
        self._simulator: ClusterSimulator | None = None
        self._answers: dict[str, str] = {}

    def connect(self) -> None:
        super().connect()
        log.info("'%s' is a dummy Cluster; its programs go through %s", self._cluster.name, self._assembler.description)

    def arm(self) -> None:
        self._simulator = None
        super().arm()

    def simulator(self) -> ClusterSimulator:
        if self._simulator is None:
            with reported(f"{self._cluster.name} cannot be read back"):
                self._simulator = ClusterSimulator(*self._read_back(), at_connector=True)
        return self._simulator

    def start(self) -> None:
        simulator = finished(self._simulator, self._cluster)
        self._answers[_TRIGGER_COUNT] = str(int(self._answers.get(_TRIGGER_COUNT, 0)) + simulator.external_triggers)
        with reported(f"{self._cluster.name} refuses the simulated data"):
            for (slot, index), acquisitions in simulator.acquisitions().items():
                scale = _QRC_BIN_SCALE if self._cluster.modules[slot] == "QRC" else 1
                if index < MODULE_TYPES[self._cluster.modules[slot]].readout_sequencers:
                    _inject(self.controls.sequencer(slot, index), acquisitions, scale)
        super().start()

    def describe(self) -> Mapping[str, str]:
        return {**super().describe(), "backend": "dummy", "assembler": self._assembler.description}

    def _open(self) -> Any:
        """The dummy's own assembly writes into the current folder, and it knows no triggers: we answer for both."""
        modules = {slot: ClusterType[MODULE_TYPES[name].dummy_type] for slot, name in self._cluster.modules.items()}
        instrument = qblox_instruments.Cluster(unique_name(), dummy_cfg=modules)
        transport = instrument._transport
        transport._cmds[f"{_TRIGGER_COUNT}:RST"] = lambda *command: self._answers.pop(_TRIGGER_COUNT, None)
        for name in _FORGOTTEN:
            transport._cmds[name] = partial(self._remember, name)
        for name in (_TRIGGER_COUNT, *_FORGOTTEN):
            transport._cmds[f"{name}?"] = partial(self._answer, name, transport)
        for slot in modules:
            module = transport._modules[str(slot)]
            module._cmds["SEQuencer#:PROGram"] = partial(self._take_program, slot, module)
        self._start_idle(Controls(instrument))
        return instrument

    def _start_idle(self, controls: Controls) -> None:
        """A run takes the bench to be idle already."""
        bypass_filters(controls.instrument)
        for port in (port for port in self._ports.states if port.connector.slot in controls.modules):
            controls.write(controls.modules[port.connector.slot], port.idle.module_settings)
            for holder in port.idle.holders:
                controls.configure(port.connector.slot, holder.index, self._ports.kind(port), holder.settings)

    def _sleep(self, seconds: float) -> None:
        """Simulated time need not be waited for."""

    def _read_isa(self, sequencer: Any) -> int:
        """The dummy always says 2, and assembles both."""
        return self._cluster.isa

    def _take_program(self, slot: int, module: Any, numbers: list[str], arguments: list[str], block: bytes) -> None:
        text = self._texts[slot, int(numbers[0])] = module._decode_bin(block).decode()
        refusal = self._assembler.refusal(text, self._cluster.isa)
        module._asm_status, module._asm_log = refusal is None, refusal or ""
        if refusal is not None:
            module._system_error.append(f"assembly failed: {refusal}")

    def _remember(self, name: str, numbers: list[str], arguments: list[str], block: bytes | None) -> None:
        self._answers[name] = arguments[0]

    def _answer(self, name: str, transport: Any, *command: object) -> None:
        transport._data_out = self._answers.get(name, "0")

    def _read_back(self) -> tuple[ClusterProgram, list[tuple[int, int]]]:
        """Return the sequencers in use as a program, and the others that are set to synchronise."""
        controls, asked = self.controls, self.program
        places = {(each.slot, each.index) for each in asked.sequencers}
        stale = [(slot, i) for slot, i, unit in controls.sequencers() if (slot, i) not in places and unit.sync_en.get()]
        program = dataclasses.replace(
            asked,
            sequencers=tuple(self._read_sequencer(each) for each in asked.sequencers),
            module_settings={slot: self._read_module(slot) for slot in self._cluster.modules},
            ports=tuple(map(self._read_port, self._ports.states)),
            given=tuple(self._read_input_gains()),
            cluster_settings=_read(controls.instrument, ["ext_trigger_input_trigger_en", *asked.cluster_settings]),
        )
        return program, stale

    def _read_module(self, slot: int) -> Settings:
        kind = MODULE_TYPES[self._cluster.modules[slot]]
        offsets = [] if kind.is_rf else [f"out{number}_offset" for number in range(kind.outputs)]
        names = [*neutral_module_settings(kind), *offsets, *self.program.settings_of_module(slot)]
        return _read(self.controls.modules[slot], names)

    def _read_input_gains(self) -> Iterator[Parameter]:
        for slot, module in self.controls.modules.items():
            for name in filter(INPUT_GAIN.fullmatch, module.parameters):
                yield Parameter(name, module.parameters[name].get(), slot)

    def _read_port(self, port: PortStates) -> PortStates:
        holders = []
        for holder in port.in_batch.holders:
            names = [*neutral_sequencer_settings(self._ports.kind(port), holder.index)]
            settings = _read(self.controls.sequencer(port.connector.slot, holder.index), names)
            holders.append(dataclasses.replace(holder, settings=settings))
        return dataclasses.replace(port, in_batch=dataclasses.replace(port.in_batch, holders=tuple(holders)))

    def _read_sequencer(self, asked: SequencerProgram) -> SequencerProgram:
        unit, kind = self.controls.sequencer(asked.slot, asked.index), MODULE_TYPES[self._cluster.modules[asked.slot]]
        sequence = {
            "program": self._texts.get((asked.slot, asked.index), ""),
            "waveforms": unit.get_waveforms(as_numpy=True),
        }
        if asked.index < kind.readout_sequencers:
            sequence["weights"] = unit.get_weights(as_numpy=True)
            sequence["acquisitions"] = {}
            for name, entry in unit.get_acquisitions(as_numpy=True).items():
                counts = entry["acquisition"]["bins"]["avg_cnt"]
                if counts.any():  # A Cluster would average them in, where injecting replaces them.
                    raise InstrumentError(f"{Routing(self.program, asked).name} still holds data in '{name}'")
                sequence["acquisitions"][name] = {"index": entry["index"], "num_bins": len(counts)}
        # The vendor's driver drops comments and empty lines.
        kept = [n for n, line in enumerate(asked.sequence["program"].split("\n"), 1) if line.split("#")[0].strip()]
        return dataclasses.replace(
            asked,
            sequence=sequence,
            settings=_read(unit, [*neutral_sequencer_settings(kind, asked.index), *asked.settings]),
            origins={new: asked.origins[old] for new, old in enumerate(kept, 1) if old in asked.origins},
        )


def bypass_filters(instrument: Any) -> None:
    """The dummy's filters answer that they are on until they are first set."""
    for module in instrument.get_connected_modules().values():
        for name in (name for name in module.parameters if FILTER.fullmatch(name) and name.endswith("_config")):
            module.parameters[name].set("bypassed")


def _modules_in_use(scan: Scan, cluster: Cluster, states: Sequence[PortStates]) -> dict[int, str]:
    """Each of the dummy's modules takes a third of a second to build."""
    ports = [port for channel in scan.channels.values() for port in (channel.output, channel.input) if port]
    connectors = [parse_port(port.name) for port in ports if port.instrument == cluster.name]
    slots = {connector.slot for connector in connectors if connector}
    slots |= {port.connector.slot for port in states if port.is_driven or port.idle.holders}
    slots |= {each.slot for each in given_parameters(scan.wiring, cluster) if each.slot is not None}
    return {slot: name for slot, name in cluster.modules.items() if slot in slots}


def _read(target: Any, names: list[str]) -> Settings:
    return {name: target.parameters[name].get() for name in dict.fromkeys(names)}


def _inject(unit: Any, acquisitions: Mapping[str, Any], scale: int) -> None:
    unit.delete_dummy_binned_acquisition_data()
    for name, entry in acquisitions.items():
        bins, scope = entry["acquisition"]["bins"], entry["acquisition"]["scope"]
        sums = [(bins["integration"][path] / scale).tolist() for path in ("path0", "path1")]
        rows = zip(*sums, bins["threshold"].tolist(), bins["avg_cnt"].tolist(), strict=True)
        data = [DummyBinnedAcquisitionData((i, q), state, count) if count else None for i, q, state, count in rows]
        unit.set_dummy_binned_acquisition_data(name, data)
        if scope:
            paths = list(scope.values())
            length = min(len(path["data"]) for path in paths)
            samples = np.transpose([path["data"][:length] for path in paths]).tolist()
            counts = tuple(path["avg_cnt"] for path in paths)
            unit.set_dummy_scope_acquisition_data(DummyScopeAcquisitionData(samples, (False,) * len(paths), counts))
