"""Puts a Cluster's programs and settings into the records that the compiled loops run on."""

import cmath
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.faults import ProgramFault
from qhil.artefacts.qblox import ClusterProgram, Settings
from qhil.artefacts.trace import EVENT, FOREVER, OPEN, OPEN_RAW, Events, Waves
from qhil.devices.qblox.programs import SequenceError
from qhil.devices.qblox.routing import Routing, sequencer_name
from qhil.devices.qblox.simulator.cores import engine
from qhil.devices.qblox.simulator.cores.state import (
    CLUSTER,
    CODE,
    SEQUENCER,
    TURN,
    UNSET,
    Fault,
    Op,
    Record,
    Records,
    Times,
)
from qhil.devices.qblox.simulator.faults import COUNTER_REMEDY, SequencerFault, explain
from qhil.devices.qblox.simulator.upload import Upload, acquiring_lines, check_fit, read_upload
from qhil.targets.qblox import hardware, q1_isa
from qhil.targets.qblox.settings import is_simulated

_CHUNK_ROWS = 3072
"""With some turns of each sequencer, this stays in the CPU's cache, and in memory that malloc keeps."""
MOST_BEHIND_NS = 10**7
"""A classical core that is this late with its next real-time instruction is endless. One call gets that far."""
_NOT_SIMULATED = (
    *(f"{name}_awg_path{path}" for name in ("cont_mode_en", "upsample_rate") for path in (0, 1)),
    "real_mode_en",
    "ttl_acq_auto_bin_incr_en",
)


class Machine:
    """`stale_sync` names, by slot and index, sequencers that have `sync_en` set and are not started."""

    def __init__(self, program: ClusterProgram, stale_sync: Sequence[tuple[int, int]] = ()) -> None:
        self.routings = [Routing(program, sequencer) for sequencer in program.sequencers]
        self.names = [routing.name for routing in self.routings]
        self.names += [sequencer_name(program.instrument, slot, index) for slot, index in stale_sync]
        self.uploads = [_read(routing) for routing in self.routings]
        self.sequencers = np.zeros(len(self.names), SEQUENCER)
        self.sequencers["stopped"][len(self.routings) :] = self.sequencers["sync_en"][len(self.routings) :] = 1
        self.clusters = np.zeros(1, CLUSTER)
        self.cluster: Record = self.clusters[0]
        self.cluster["pause_ns"] = FOREVER
        if program.cluster_settings.get("ext_trigger_input_trigger_en"):
            self.cluster["external_address"] = program.cluster_settings.get("ext_trigger_input_trigger_address", 0)
        self.external: Times = np.zeros(0, np.int64)
        self._code = np.concatenate([np.zeros(0, CODE), *(upload.code for upload in self.uploads)])
        self._buffer = np.empty(_CHUNK_ROWS + 4 * engine.TURN_ROWS * len(self.names), EVENT)
        self._refuse_full_modules()
        _refuse_unsimulated(program)
        self.waves = self._load()
        self.shared_switches = self._load_markers(program)
        """Another sequencer's program may close these sources' RF switch, so `ModuleMarkers` works it for them."""

    def run(self) -> Events:
        rows = engine.run(self.clusters, self.sequencers, self._code, self.external, self._buffer)
        self.raise_fault()
        return self._buffer[:rows]

    def raise_fault(self) -> None:
        if not self.cluster["fault"]:
            return
        fault, source = Fault(self.cluster["fault"]), int(self.cluster["fault_source"])
        cause, remedy = explain(fault, int(self.cluster["fault_value"]), self.names)
        line = 0 if fault == Fault.TRIGGER_CONFLICT else self.uploads[source].code["line"][self.cluster["fault_pc"]]
        error = SequenceError(cause, remedy, int(line))
        raise SequencerFault(self.routings[source], error, int(self.cluster["fault_ns"]))

    def refuse_endless(self, deadline_ns: int) -> None:
        """A loop on a counter takes billions of turns to repeat a state, so the engine's own test would never end."""
        for routing, upload, state in zip(self.routings, self.uploads, self.sequencers, strict=False):
            if state["stopped"] or state["begun"]:  # What has begun waits for a trigger, or for the others.
                continue
            if state["core_ns"] - state["time_ns"] > MOST_BEHIND_NS:
                cause = "this loop goes on and on without a real-time instruction"
            elif state["time_ns"] > deadline_ns:
                cause = (
                    f"this loop is still running after {state['time_ns'] / 1e9:.3g} s, long after its batch should end"
                )
            else:
                continue
            line = int(upload.code["line"][state["snapshot_pc"]])
            raise SequencerFault(routing, SequenceError(cause, COUNTER_REMEDY, line))

    def _refuse_full_modules(self) -> None:
        bins: Counter[int] = Counter()
        for routing, upload in zip(self.routings, self.uploads, strict=True):
            bins[routing.sequencer.slot] += upload.bins
            if (used := bins[routing.sequencer.slot]) > routing.kind.bins:
                cause = f"its module needs {used:,} bins; a {routing.kind.name} holds {routing.kind.bins:,}"
                raise SequencerFault(routing, SequenceError(cause, "Split the run."))

    def _load_markers(self, program: ClusterProgram) -> list[int]:
        held = [port for port in program.ports if port.connector.direction == "marker"]
        left = {(port.connector.slot, each.index): each.settings for port in held for each in port.standing.holders}
        setting: dict[int, set[int]] = {}
        for source, (routing, upload) in enumerate(zip(self.routings, self.uploads, strict=True)):
            record, place = self.sequencers[source], (routing.sequencer.slot, routing.sequencer.index)
            record["marker"] = record["next_marker"] = left.get(place, {}).get("marker_ovr_value", 0)
            if (record["marker"] or Op.SET_MRK in upload.code["op"]) and not routing.settings["marker_ovr_en"]:
                record["reports_markers"] = 1
                setting.setdefault(routing.sequencer.slot, set()).add(source)
        shared = [
            source
            for source, routing in enumerate(self.routings)
            if routing.switch_mask and routing.is_tuned and setting.get(routing.sequencer.slot, set()) - {source}
        ]
        self.sequencers["switch_mask"][shared], self.sequencers["audible"][shared] = 0, 1
        return shared

    def _load(self) -> Waves:
        pairs = list(zip(self.routings, self.uploads, strict=True))
        acquiring = Counter(routing.sequencer.slot for routing, upload in pairs if acquiring_lines(upload))
        waves: list[NDArray[np.float64]] = []
        words = bins = 0
        for source, (routing, upload) in enumerate(pairs):
            record = self.sequencers[source]
            record["source"], record["code_start"], record["code_words"] = source, words, len(upload.code)
            words += len(upload.code)
            for table, samples in (("waveforms", upload.waveforms), ("weights", upload.weights)):
                for index, wave in samples.items():
                    record[table][index] = len(waves), len(wave)
                    waves.append(wave)
            record["acquisitions"][:] = -1
            for index, acquisition in upload.acquisitions.items():
                record["acquisitions"][index] = bins, acquisition.bins
                bins += acquisition.bins
            record["binning_ns"] = hardware.acquisition_interval_ns(acquiring[routing.sequencer.slot])
            record["core_ns"] = -q1_isa.START_LEAD_NS
            _set_output(record, routing)
            _set_input(record, routing)
            _set_conditions(record, routing.settings, upload.code)
        return Waves.of(waves)


def _refuse_unsimulated(program: ClusterProgram) -> None:
    for each in program.given:
        if not is_simulated(each.name, each.value):
            hint = " For a line that is active low, give its channel `inverted: true`." * each.name.endswith("_inv_en")
            cause = f"qhil does not simulate `{each.name}`, so it cannot check what would be played"
            raise ProgramFault(
                cause, f"Remove it, or write `keep` to accept what the Cluster has.{hint}", each.location
            )


def _read(routing: Routing) -> Upload:
    try:
        upload = read_upload(routing.sequencer.sequence, routing.program.isa)
        check_fit(upload, routing.kind, routing.sequencer.index)
        _check_settings(routing)
    except SequenceError as error:
        raise SequencerFault(routing, error) from None
    return upload


def _check_settings(routing: Routing) -> None:
    settings, index = routing.settings, routing.sequencer.index
    if index >= routing.kind.sequencers:
        raise SequenceError(f"a {routing.kind.name} has {routing.kind.sequencers} sequencers")
    if routing.output and not all(routing.kind.reaches(index, number) for number in routing.output.numbers):
        raise SequenceError(f"it cannot be routed to {routing.output}")
    for name in _NOT_SIMULATED:
        if settings.get(name):
            raise SequenceError(f"qhil does not simulate '{name}'")
    if abs(float(settings["nco_freq"])) > hardware.NCO_RANGE_HZ:
        raise SequenceError(f"nco_freq is {settings['nco_freq']} Hz; the NCO reaches {hardware.NCO_RANGE_HZ:,} Hz")
    length_ns, grid_ns = int(settings.get("integration_length_acq", 4)), hardware.INTEGRATION_GRID_NS
    if length_ns % grid_ns or not grid_ns <= length_ns <= hardware.MAX_INTEGRATION_NS:
        raise SequenceError(
            f"integration_length_acq is {length_ns}; it takes multiples of {grid_ns} "
            f"up to {hardware.MAX_INTEGRATION_NS:,}"
        )


def _set_output(record: Record, routing: Routing) -> None:
    settings = routing.settings
    record["audible"], record["switch_mask"] = routing.audible, routing.switch_mask
    record["modulates"], record["attenuation_db"] = routing.modulates, routing.attenuation_db
    record["static_gain"][:] = settings["gain_awg_path0"], settings["gain_awg_path1"]
    record["static_offset"] = routing.static_offset
    record["frequency"] = round(float(settings["nco_freq"]) * 4)
    record["phase_offset"] = round(float(settings["nco_phase_offs"]) / 360 * TURN)
    record["next_frequency"] = record["next_phase"] = UNSET
    record["gain_i"] = record["gain_q"] = record["next_gain_i"] = record["next_gain_q"] = 2**15 - 1


def _set_input(record: Record, routing: Routing) -> None:
    settings = routing.settings
    if routing.sequencer.index >= routing.kind.readout_sequencers:
        return
    record["demodulates"] = settings.get("demod_en_acq", True)
    record["open_kind"] = OPEN_RAW if routing.has_scope else OPEN
    record["integration_ns"] = settings["integration_length_acq"]
    record["rotation"] = cmath.exp(1j * math.radians(float(settings["thresholded_acq_rotation"])))
    record["threshold"] = settings["thresholded_acq_threshold"]
    if settings["thresholded_acq_trigger_en"]:
        record["sends_to"] = settings.get("thresholded_acq_trigger_address", 0)
        record["send_inverted"] = settings["thresholded_acq_trigger_invert"]


def _set_conditions(record: Record, settings: Settings, code: Records) -> None:
    record["sync_en"] = settings["sync_en"]
    for address in hardware.TRIGGER_ADDRESSES:
        record["count_thresholds"][address] = settings[f"trigger{address}_count_threshold"]
        record["counts_inverted"][address] = settings[f"trigger{address}_threshold_invert"]
    conditions = code[code["op"] == Op.SET_COND]
    masks = np.where(conditions["in_registers"], 0x7FFF, conditions["operands"][:, 1])
    record["listens"] = np.bitwise_or.reduce(masks)
