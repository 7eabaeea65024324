"""The Cluster's one clock: every sequencer's cores, the front panel and the device models, moved on together.

The records are those of the simulator, and last for the whole session. The host acts on them between two steps.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import CLOSE, EVENT, FOREVER, MARK, OPEN, Events, Foreteller, Listener, Response
from qhil.devices.digital_lines import DigitalLines
from qhil.devices.qblox.simulator.cores import engine, realtime, signals
from qhil.devices.qblox.simulator.cores.state import (
    BIN,
    CLUSTER,
    CODE,
    LENGTH_BITS,
    MARKERS_TAG,
    SEQUENCER,
    TURN,
    UNSET,
    Op,
    Record,
    Times,
)
from qhil.devices.qblox.simulator.trigger_input import first_arrival_ns
from qhil.devices.qblox.virtual.front_panel import FrontPanel
from qhil.devices.qblox.virtual.memories import WavePool
from qhil.devices.qblox.virtual.modules import Module, Sequencer
from qhil.devices.time_order import count_before, in_time_order
from qhil.targets.qblox import hardware, q1_isa
from qhil.targets.qblox.hardware import TRIGGER_SPACING_NS

TAIL_NS = 20_000
"""A sequencer is followed this long after it stops, which covers its last waveform, window of the scope and trigger."""

_WORDS = q1_isa.MAX_ADDRESS + 1
_CHUNK_ROWS = 6144
_FROM_ZERO = "pc executed written jumps next_snapshot queued issued begun owed_first owed_end excused"


class Timeline:
    """Every row before `now_ns` has been heard. A running sequencer is at that time, or somewhat beyond it."""

    def __init__(self, sequencers: Sequence[Sequencer], panel: FrontPanel, pool: WavePool, lines: DigitalLines) -> None:
        self._sequencers, self._panel, self._pool, self._lines = sequencers, panel, pool, lines
        self.listeners: Sequence[Listener] = ()
        self.on_rows: Callable[[Events], None] = lambda rows: None
        self.clock: tuple[Foreteller, str] | None = None
        """These devices may drive the trigger input, which has this name."""
        self.now_ns = self.readings = self._clocked_ns = 0
        self.records = np.zeros(len(sequencers), SEQUENCER)
        self._clusters = np.zeros(1, CLUSTER)
        self.cluster: Record = self._clusters[0]
        self.cluster["external_known_ns"] = FOREVER
        self.ends_ns = np.zeros(len(sequencers), np.int64)
        """Nothing that the host has done to a sequencer is still under way at this time."""
        self._code = np.zeros(_WORDS * len(sequencers), CODE)
        self._bins, self._first_bins = np.zeros(0, BIN), np.zeros(len(sequencers), np.int64)
        self._external: Times = np.zeros(0, np.int64)
        self._buffer = np.empty(_CHUNK_ROWS, EVENT)
        self._generated, self._at_ports = np.empty(0, EVENT), np.empty(0, EVENT)
        self._views = [each.view(np.recarray) for each in (self._clusters, self._buffer, self.records)]
        self._signals: dict[int, object] = {}
        self._tunings: dict[int, tuple[float, float]] = {}
        self._loaded: dict[int, int] = {}
        """This has the pool's generation for each sequencer whose waveforms are up to date."""
        self.records["stopped"] = 1

    @property
    def host_ns(self) -> int:
        """Whatever the host does now takes effect at this time, which no running sequencer has passed."""
        return int(self.records["time_ns"].max(initial=self.now_ns, where=self.records["stopped"] == 0))

    def step(self, until_ns: int, ends_early: bool = False) -> None:
        """Go on towards a time. With `ends_early`, go no further than there is something under way."""
        self._load_waves()
        self.cluster["pause_ns"] = until_ns
        self._take_edges(until_ns)
        rows = engine.run(self._clusters, self.records, self._code, self._external, self._buffer)
        self._generated = in_time_order(self._generated, self._buffer[:rows])
        if ends_early and self.cluster["horizon_ns"] == FOREVER:
            until_ns = min(until_ns, max(int(self.settled_ns().max(initial=0)), self.now_ns))
        from_ns, self.now_ns = self.now_ns, max(self.now_ns, min(int(self.cluster["horizon_ns"]), until_ns))
        for repeats in self._panel.repeats(from_ns, self.now_ns):
            self._generated = in_time_order(self._generated, repeats)
        self._deliver()

    def next_edge_ns(self, from_ns: int) -> int:
        """Return when a device's next edge at the trigger input reaches the sequencers."""
        if self.clock is None or not self.cluster["external_address"]:
            return FOREVER
        arrival_ns = first_arrival_ns(*self.clock, from_ns, int(self.cluster["released_ns"]))
        return FOREVER if arrival_ns is None else arrival_ns

    def _take_edges(self, until_ns: int) -> None:
        if self.clock is None or self.records["stopped"].all():
            return
        arrivals_ns, from_ns = [], max(self._clocked_ns, self.now_ns)
        while (arrival_ns := self.next_edge_ns(from_ns)) <= until_ns:
            arrivals_ns.append(arrival_ns)
            from_ns = arrival_ns + TRIGGER_SPACING_NS
        self._clocked_ns = max(from_ns, until_ns + 1)
        if arrivals_ns:
            self.trigger(arrivals_ns)
            self.cluster["sent_to"][self.cluster["external_address"]] += len(arrivals_ns)

    def settled_ns(self) -> NDArray[np.int64]:
        """Return when all that each sequencer has played will have been heard, if it is stopped."""
        windows_ns = np.where(self.records["close_ns"] == FOREVER, 0, self.records["close_ns"])
        return np.asarray(np.maximum(np.maximum(self.records["time_ns"], windows_ns) + TAIL_NS, self.ends_ns))

    def _deliver(self) -> None:
        count, closes = count_before(self._generated, self.now_ns)
        rows, self._generated = self._generated[:count], self._generated[count:]
        translated = self._panel.to_ports(rows, self.now_ns)
        self._lines.apply(translated)
        self._at_ports = in_time_order(self._at_ports, translated)
        due, _ = count_before(self._at_ports, self.now_ns)
        if not due:
            return
        heard, self._at_ports = self._at_ports[:due], self._at_ports[due:]
        response = Response(np.zeros(due, np.complex128))
        for listener in self.listeners:
            listener.respond(heard, response)
        self.on_rows(heard)
        if closes:
            self.readings += closes
            rows["tag"] += self._first_bins[rows["source"]] << LENGTH_BITS
            readings = self._panel.to_sequencers(heard, response.readings, count)
            engine.take_readings(self._clusters, self.records, self._external, self._bins, rows, readings)

    def warm_up(self) -> None:
        """Call every compiled loop once, with nothing to do."""
        none, nothing = np.empty(0, EVENT), np.empty(0, np.complex128)
        self.step(self.now_ns)
        for listener in self.listeners:
            listener.respond(none, Response(nothing))
        self._panel.to_sequencers(none, nothing, 0)
        engine.take_readings(self._clusters, self.records, self._external, self._bins, none, nothing)
        engine.forget_external(self._clusters, self.records, self._external)

    def reset(self, sequencer: Sequencer) -> None:
        """Put a stopped sequencer's registers and latched settings to what they are at power-on."""
        record, number = self.records[sequencer.number], sequencer.number
        time_ns = max(self.now_ns, int(record["time_ns"]))
        self.records[number] = np.zeros((), SEQUENCER)
        record["source"], record["code_start"], record["time_ns"] = number, number * _WORDS, time_ns
        record["stopped"] = record["audible"] = record["reports_markers"] = 1
        record["gain_i"] = record["gain_q"] = record["next_gain_i"] = record["next_gain_q"] = 2**15 - 1
        record["next_frequency"] = record["next_phase"] = UNSET
        record["open_kind"], record["syncs"] = OPEN, self.cluster["releases"]
        record["network_cursor"], record["external_cursor"] = self.cluster["triggers_sent"], len(self._external)
        record["settled_cursor"] = self.cluster["triggers_sent"]
        self._signals.pop(number, None)
        self._tunings.pop(number, None)
        self.follow(sequencer)

    def follow(self, sequencer: Sequencer, rewrites: bool = False) -> None:
        """Put a sequencer's settings in force."""
        record, awg, number = self.records[sequencer.number], sequencer.awg, sequencer.number
        if record["sync_en"] and not sequencer.syncs:  # Those that were waiting for it go on from now.
            self.cluster["last_sync_arrival_ns"] = max(self.cluster["last_sync_arrival_ns"], self.host_ns)
        if not record["sync_en"]:
            record["syncs"] = self.cluster["releases"]
        _set_conditions(record, sequencer)
        _set_input(record, sequencer)
        is_continuous = any(awg["cont_mode"]["en_path"])
        signal = awg, sequencer.outputs, sequencer.inputs, sequencer.acq["demod"]
        if signal == self._signals.get(number) and not rewrites:
            return
        self._signals[number] = signal
        record["static_gain"][:], record["static_offset"] = awg["gain_path"], complex(*awg["offs_path"])
        record["modulates"], record["continuous"] = awg["mixer"]["en"], is_continuous
        self._panel.route(sequencer, self.now_ns)
        record["time_ns"] = max(self.now_ns, record["time_ns"])
        if self._tunings.get(number) != (awg["nco"]["freq_hz"], awg["nco"]["po"]):
            self._tune(sequencer)
        self._rewrite(sequencer)

    def follow_module(self, module: Module) -> None:
        self._at_ports = in_time_order(self._at_ports, self._panel.follow_module(module, self.now_ns))
        for sequencer in module.sequencers:
            self.follow(sequencer, rewrites=True)

    def start(self, sequencer: Sequencer, time_ns: int) -> None:
        """Its registers, gains, offsets, markers and phase are as they were left. Its NCO returns to its settings."""
        assert sequencer.program is not None
        record, code = self.records[sequencer.number], sequencer.program.code
        self._code[record["code_start"] : record["code_start"] + len(code)] = code
        for field in _FROM_ZERO.split():
            record[field] = 0
        record["code_words"], record["syncs"] = len(code), self.cluster["releases"]
        record["time_ns"], record["core_ns"] = time_ns, time_ns - q1_isa.START_LEAD_NS
        record["start_ns"] = time_ns
        conditions = code[code["op"] == Op.SET_COND]
        record["listens"] = np.bitwise_or.reduce(
            np.where(conditions["in_registers"], 0x7FFF, conditions["operands"][:, 1]), initial=record["mask"]
        )
        self._tune(sequencer)
        self._rewrite(sequencer)
        self._panel.generators[sequencer.number]["windows"] = 0
        record["stopped"] = 0
        self._lay_out_bins(sequencer)
        self.memory_changed(sequencer)

    def halt(self, sequencer: Sequencer) -> None:
        """Stop a sequencer where it is. Its output stays as it stands."""
        cluster, events, record = self._as_attributes(sequencer)
        realtime.stop(cluster, events, record, 0)
        record.syncs, record.begun = min(record.syncs, cluster.releases), 0
        self._generated = in_time_order(self._generated, self._buffer[: cluster.rows])

    def drop_windows(self) -> None:
        """Halt every sequencer, and forget the windows that are still owed a reading."""
        self.records["stopped"], self.records["syncs"] = 1, self.cluster["releases"]
        self.records["is_open"] = self.records["begun"] = self.records["owed_first"] = self.records["owed_end"] = 0
        self._generated = self._generated[~np.isin(self._generated["kind"], (OPEN, CLOSE))]

    def memory_changed(self, sequencer: Sequencer) -> None:
        self._loaded.pop(sequencer.number, None)

    def _load_waves(self) -> None:
        """Bring up to date the waveforms and weights of the sequencers that need them."""
        pool = self._pool
        while stale := [each for each in self._sequencers if self._loaded.get(each.number) != pool.generation]:
            for sequencer in stale:
                self._loaded[sequencer.number], record = pool.generation, self.records[sequencer.number]
                if record["continuous"]:
                    self.follow(sequencer, rewrites=True)
                for field, memory in (("waveforms", sequencer.waveforms), ("weights", sequencer.weights)):
                    record[field][:] = 0
                    for entry in () if record["stopped"] else memory.entries.values():
                        record[field][entry.index] = pool.number_of(entry.data), len(entry.data)

    def trigger(self, arrivals_ns: Iterable[int]) -> None:
        """Take edges at the trigger input, which must lie ahead of every sequencer."""
        passed = engine.forget_external(self._clusters, self.records, self._external)
        self._external = np.concatenate([self._external[passed:], np.fromiter(arrivals_ns, np.int64)])

    def _lay_out_bins(self, started: Sequencer) -> None:
        """The compiled loop takes one array, so the acquisitions that may be written become parts of one."""
        record, first = self.records[started.number], 0
        record["acquisitions"][:] = -1
        for entry in started.acquisitions.entries.values():
            record["acquisitions"][entry.index] = first, len(entry.data)
            first += len(entry.data)
        running = [each for each in self._sequencers if each.state == "RUNNING"]
        entries = [(each.number, entry) for each in running for entry in each.acquisitions.entries.values()]
        self._bins, first = np.concatenate([np.zeros(0, BIN), *(entry.data for _, entry in entries)]), 0
        for place, (number, entry) in enumerate(entries):
            if not place or entries[place - 1][0] != number:
                self._first_bins[number] = first
            entry.data, first = self._bins[first : first + len(entry.data)], first + len(entry.data)
        acquiring = [
            each for each in running if each.module is started.module and each.program and each.program.acquires
        ]
        for each in acquiring:
            self.records["binning_ns"][each.number] = hardware.acquisition_interval_ns(len(acquiring))

    def _tune(self, sequencer: Sequencer) -> None:
        """The phase runs on through a change of frequency."""
        record, nco = self.records[sequencer.number], sequencer.awg["nco"]
        elapsed_ns = int(record["time_ns"] - record["phase_ns"])
        record["phase"] = (int(record["phase"]) + int(record["frequency"]) * elapsed_ns) % TURN
        record["phase_ns"], record["frequency"] = record["time_ns"], round(4 * nco["freq_hz"])
        record["phase_offset"] = round(nco["po"] / 360 * TURN)
        self._tunings[sequencer.number] = nco["freq_hz"], nco["po"]

    def _rewrite(self, sequencer: Sequencer) -> None:
        """Write a sequencer's markers and output anew, so that the front panel takes them by its new routes."""
        cluster, events, record = self._as_attributes(sequencer)
        signals.write_output(cluster, events, record)
        row = signals.add_row(cluster, events, sequencer.number, MARK, record.time_ns)
        row.tag, row.level = MARKERS_TAG, record.marker
        self._generated = in_time_order(self._generated, self._buffer[: cluster.rows])
        self.ends_ns[sequencer.number] = record.time_ns + TAIL_NS

    def _as_attributes(self, sequencer: Sequencer) -> tuple[Record, Events, Record]:
        """The cores' own functions run uncompiled on these views, and write their rows from the buffer's beginning."""
        self.cluster["rows"] = 0
        clusters, events, records = self._views
        return clusters[0], events, records[sequencer.number]


def _set_conditions(record: Record, sequencer: Sequencer) -> None:
    triggers = sequencer.config["seq_proc"]["trg"]
    record["sync_en"] = sequencer.syncs
    record["count_thresholds"][1:] = [each["count_threshold"] for each in triggers]
    record["counts_inverted"][1:] = [each["threshold_invert"] for each in triggers]


def _set_input(record: Record, sequencer: Sequencer) -> None:
    line, network = sequencer.acq["th_acq"], sequencer.acq["th_acq_trg_map"]
    record["demodulates"], record["integration_ns"] = sequencer.acq["demod"]["en"], line["non_weighed_integration_len"]
    record["rotation"] = complex(line["rotation_matrix_a11"], -line["rotation_matrix_a12"])
    record["threshold"] = line["discr_threshold"] * sequencer.module.bin_scale
    record["sends_to"], record["send_inverted"] = network["addr"] * network["en"], network["inv"]
