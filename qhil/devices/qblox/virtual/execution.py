"""Arming, starting and stopping, and how far time moves on when the client gives a command.

Nothing runs in the background. Before a command, programs are brought as far as a Cluster would have come by then.
A client that asks for a sequencer's state does not have to wait for the rest. Loops that never end are not followed
for their own sake, but go along with whatever else takes time.
"""

import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.trace import FOREVER, Events, Listener
from qhil.devices.qblox.simulator.cores.state import Fault, Op
from qhil.devices.qblox.simulator.machine import MOST_BEHIND_NS
from qhil.devices.qblox.virtual import program_faults
from qhil.devices.qblox.virtual.faults import ClusterFault, Kind, RefusalError, Report, model_fault
from qhil.devices.qblox.virtual.front_panel import FrontPanel
from qhil.devices.qblox.virtual.memories import WavePool
from qhil.devices.qblox.virtual.modules import Sequencer
from qhil.devices.qblox.virtual.scope import Capture
from qhil.devices.qblox.virtual.timeline import TAIL_NS, Timeline
from qhil.support.errors import QhilError

HOST_NS = 1_000_000
"""A start takes this long to arrive. A look at an endless loop moves it on by as much."""
LEAD_NS = 100_000_000
"""The next command finds programs this much further than the wall clock says, so that short ones are over."""
PATIENCE_S = 5.0
"""A client may ask this long after a sequencer that waits for something that nothing is going to send."""

_POLL_S = 0.5
_LONGEST_S = 20.0
"""No command simulates for longer, as the driver gives up after a minute."""
_LEAST_STEP_NS = 100_000

Mask = NDArray[np.bool_]


class Execution:
    def __init__(
        self, sequencers: Sequence[Sequencer], timeline: Timeline, panel: FrontPanel, pool: WavePool, report: Report
    ) -> None:
        self._sequencers, self._timeline, self._panel, self._pool = sequencers, timeline, panel, pool
        self._report, self._records = report, timeline.records
        self.devices: Sequence[Listener] = ()
        self.shared: Sequence[object] = ()
        """A copy of the devices shares these with them."""
        self.captures: dict[tuple[int, int], Capture] = {}
        """Each slot and pair of scope paths has what it last recorded."""
        self.at_first_reading: Callable[[list[Sequencer]], None] = lambda running: None
        self._running, self._endless = np.zeros((2, len(sequencers)), np.bool_)
        self._executed, self._moved_ns, self._reached_ns = np.zeros((3, len(sequencers)), np.int64)
        self._reported = np.zeros(len(sequencers), np.int64)
        self._started_ns = self._due_ns = 0
        self._owed_ns = 0
        """A Cluster had come this far when the simulation last failed to keep up."""
        self._readings_at_start: int | None = None
        self._left_s = time.monotonic()
        self._stuck_since_s: float | None = None
        self._was_cut_short = False
        self._generation = pool.generation
        timeline.on_rows = self._record_scopes
        timeline.cluster["waived"] = program_faults.waived_mask(report.allowed)

    def arm(self, sequencer: Sequencer) -> None:
        self.stop([sequencer] * (sequencer.state == "RUNNING"))
        sequencer.clear_flags()
        sequencer.state = "ARMED"

    def start(self, sequencers: Sequence[Sequencer]) -> None:
        """Those that one command starts begin together."""
        self._started_ns = start_ns = max(self._timeline.host_ns, self._started_ns) + HOST_NS
        self._due_ns, self._stuck_since_s, self._was_cut_short = start_ns + LEAD_NS, None, False
        self._owed_ns = 0
        for sequencer in sequencers:
            self._report.starts += 1
            if self._refuse_start(sequencer):
                continue
            number, sequencer.state = sequencer.number, "RUNNING"
            self._timeline.start(sequencer, start_ns)
            self._panel.modules["overflow_dac"][sequencer.module.number] = -1
            self._running[number], self._endless[number], self._reported[number] = True, False, 0
            self._executed[number], self._moved_ns[number] = -1, start_ns
            if sequencer.program and sequencer.program.acquires:
                self._readings_at_start = self._timeline.readings
                self._open_scopes(sequencer)

    def stop(self, sequencers: Sequence[Sequencer]) -> None:
        running = [each for each in sequencers if not self._records["stopped"][each.number]]
        if any(self._endless[each.number] for each in running):
            self.pass_time(HOST_NS)
        for sequencer in running:
            self._blame_if_stuck(sequencer)
            self.blame_if_behind(sequencer)
        for sequencer in sequencers:
            if sequencer.state == "ARMED":
                sequencer.info_flags.append("DISARMED")
            elif not self._records["stopped"][sequencer.number]:
                self.force_stop(sequencer)
            sequencer.state = "RUNNING" if sequencer.state == "RUNNING" else "STOPPED"
        if ending := [each.number for each in sequencers if each.state == "RUNNING"]:
            self._run_until(int(self._timeline.settled_ns()[ending].max()))

    def force_stop(self, sequencer: Sequencer) -> None:
        sequencer.info_flags += ["FORCED_STOP"] * ("FORCED_STOP" not in sequencer.info_flags)
        self._was_cut_short |= not self._records["begun"][sequencer.number]
        self._timeline.halt(sequencer)

    def registers_changed(self, sequencer: Sequencer) -> None:
        """A loop that had repeated itself may now end."""
        record = self._records[sequencer.number]
        record["excused"] &= ~(1 << Fault.ENDLESS)
        record["jumps"] = record["next_snapshot"] = self._endless[sequencer.number] = 0
        self.wake()

    def wake(self) -> None:
        """The host has done something that a waiting sequencer may go on from."""
        self._moved_ns[:] = np.maximum(self._moved_ns, self._timeline.host_ns)
        self._due_ns, self._stuck_since_s = max(self._due_ns, self._timeline.host_ns + LEAD_NS), None

    def catch_up(self) -> None:
        """Run programs for as long as the client has left them to run."""
        if self._running.any():
            self._due_ns += round((time.monotonic() - self._left_s) * 1e9)
            if not self._run(lambda busy: self._timeline.now_ns < self._due_ns, _LONGEST_S):
                self._owed_ns, self._due_ns = max(self._owed_ns, self._due_ns), self._timeline.now_ns
        self._left_s = time.monotonic()

    def blame_if_behind(self, sequencer: Sequencer) -> None:
        """A client that has slept for a program's length would take a part of its shots for all of them."""
        if self._timeline.now_ns < self._owed_ns and self._busy()[sequencer.number]:
            cause = "it is stopped or read before its simulation has come as far as a Cluster would have"
            remedy = "Wait for its end with `get_sequencer_status`, or take fewer shots."
            self._report.add(sequencer.fault(Kind.UNMODELLED, cause, remedy))

    def poll(self, sequencer: Sequencer) -> None:
        """Run on towards a sequencer's end."""
        number = sequencer.number
        if not self._running[number]:
            return
        self._run(lambda busy: bool(busy[number] or self._records["begun"][number]), _POLL_S)
        if not self._running[number] or self._busy().any():
            self._stuck_since_s = None
        elif self._is_stuck(sequencer):
            self._stuck_since_s = self._stuck_since_s or time.monotonic()
            if self._has_partner_failed() or time.monotonic() - self._stuck_since_s > PATIENCE_S:
                self._give_up()
        self.look_at_loops()

    def look_at_loops(self) -> None:
        if (self._running & self._endless).any():
            self.pass_time(HOST_NS)

    def pass_time(self, duration_ns: int) -> None:
        self._run_until(self._timeline.host_ns + duration_ns)

    def settle_settings(self) -> None:
        """Let what the host has just set be heard, unless a program is taking its own time."""
        if self._timeline.ends_ns.max(initial=0) > self._timeline.now_ns and not self._busy().any():
            self.pass_time(TAIL_NS)

    def finish(self) -> list[Sequencer]:
        """Run every program that has an end to that end. Return those that are too long for it."""
        self._run(lambda busy: True, _LONGEST_S)
        self.pass_time(TAIL_NS)
        return [each for each in self._sequencers if self._busy()[each.number]]

    def close(self) -> None:
        for sequencer in self.finish():
            self._report.assume("still running at the end, and not checked beyond it", str(sequencer))
        for sequencer in self._sequencers:
            self._blame_if_stuck(sequencer)

    def _run(self, goes_on: Callable[[Mask], bool], most_s: float) -> bool:
        """Step while some sequencer is busy. Return False if that takes too long."""
        deadline_s = time.monotonic() + most_s
        while (busy := self._busy()).any() and goes_on(busy):
            if time.monotonic() > deadline_s:
                return False
            # Steps grow with the run, as loops and waiting sequencers go to the end of each.
            elapsed_ns = max(self._timeline.now_ns - self._started_ns, 0)
            self._step(self._started_ns + elapsed_ns + max(_LEAST_STEP_NS, elapsed_ns // 4), ends_early=True)
        return True

    def _run_until(self, time_ns: int) -> None:
        while self._timeline.now_ns < time_ns:
            self._step(time_ns, ends_early=False)

    def _step(self, until_ns: int, ends_early: bool) -> None:
        try:
            self._timeline.step(until_ns, ends_early)
        except QhilError as error:
            self._abandon(model_fault(error))
        self._take_stock()
        self._left_s = time.monotonic()

    def _busy(self) -> Mask:
        """Tell which sequencers will get somewhere, given time."""
        records, now_ns = self._records, self._timeline.now_ns
        is_live = records["stopped"] == 0
        is_waiting = is_live & (records["begun"] != 0)
        busy = self._running & ~(is_live & self._endless)
        if is_waiting.any():
            may_serve = is_live & self._endless & ~is_waiting & ((records["sends_to"] | records["sync_en"]) != 0)
            patience_ns = LEAD_NS if may_serve.any() else TAIL_NS
            edge_ns = self._timeline.next_edge_ns(int(max(self._moved_ns.max(), self._reached_ns.max())))
            busy &= ~is_waiting | (now_ns < self._moved_ns + patience_ns) | (now_ns - TAIL_NS < edge_ns < FOREVER)
        return np.asarray(busy)

    def _take_stock(self) -> None:
        timeline, records = self._timeline, self._records
        if timeline.cluster["fault"]:
            self._take_fault()
        if not self._running.any():
            return
        has_moved = records["executed"] != self._executed
        self._reached_ns[has_moved] = records["time_ns"][has_moved]
        self._executed[:], self._moved_ns[has_moved] = records["executed"], max(timeline.now_ns, self._started_ns)
        if self._readings_at_start is not None and timeline.readings > self._readings_at_start:
            self._readings_at_start = None
            self.at_first_reading([each for each in self._sequencers if each.state == "RUNNING"])
        for sequencer, fault, flag in program_faults.out_of_range(self._sequencers, self._panel):
            self._report.add(fault)
            sequencer.flag(flag, fault)
        for number in np.flatnonzero(self._running).tolist():
            self._watch(self._sequencers[number])

    def _watch(self, sequencer: Sequencer) -> None:
        number, program = sequencer.number, sequencer.program
        record = self._records[number]
        if new := int(record["excused"] & ~self._reported[number]):
            self._reported[number] |= new
            self._excuse(sequencer, [fault for fault in Fault if new >> fault & 1])
        if record["stopped"]:
            if self._timeline.now_ns >= self._timeline.settled_ns()[number]:
                self._conclude(sequencer)
        elif record["core_ns"] - record["time_ns"] > MOST_BEHIND_NS and not record["begun"]:
            self._fail(sequencer, *program_faults.starved(sequencer, int(record["snapshot_pc"])))
        elif record["excused"] >> Fault.ENDLESS & 1:
            self._endless[number] = True
        elif program and record["time_ns"] > record["start_ns"] + LEAD_NS and record["pc"] in program.trapped:
            self._endless[number] = True  # A loop that counts its turns takes too long to repeat itself.

    def _excuse(self, sequencer: Sequencer, faults: Sequence[Fault]) -> None:
        for fault in (each for each in faults if each != Fault.ENDLESS):
            address, value = self._records["excused_at"][sequencer.number, fault].tolist()
            found, flag = program_faults.in_words(sequencer, fault, address, value)
            self._report.add(found)
            if fault == Fault.EXIT_CODE:
                sequencer.exit_code = value
            elif fault in program_faults.FLAGGED_WHILE_RUNNING:
                sequencer.flag(flag, found)

    def _take_fault(self) -> None:
        cluster = self._timeline.cluster
        fault, sequencer = Fault(cluster["fault"]), self._sequencers[cluster["fault_source"]]
        cluster["fault"] = 0
        self._fail(sequencer, *program_faults.in_words(sequencer, fault, cluster["fault_pc"], cluster["fault_value"]))

    def _fail(self, sequencer: Sequencer, fault: ClusterFault, flag: str) -> None:
        self._report.add(fault)
        sequencer.flag(flag, fault)
        self._timeline.halt(sequencer)

    def _conclude(self, sequencer: Sequencer) -> None:
        self._running[sequencer.number], sequencer.state = False, "STOPPED"
        windows = self._panel.generators["windows"][sequencer.number]
        for (_, pair), capture in self.captures.items():
            if capture.sequencer is sequencer and capture.is_open:
                capture.is_open = False
                for path, averages in enumerate(capture.averages if windows else (), 2 * pair):
                    sequencer.info_flags.append(f"ACQ_SCOPE_DONE_PATH_{path}")
                    sequencer.info_flags += [f"ACQ_SCOPE_OVERWRITTEN_PATH_{path}"] * int(windows > 1 and not averages)
        sequencer.info_flags += ["ACQ_BINNING_DONE"] * sequencer.can_acquire

    def _abandon(self, fault: ClusterFault) -> None:
        """A device model has failed, so no data can be trusted."""
        self._report.add(fault)
        self._timeline.drop_windows()
        for sequencer in (each for each in self._sequencers if each.state == "RUNNING"):
            sequencer.flag("ACQ_BINNING_COMM_ERROR", fault)
            self._conclude(sequencer)

    def _refuse_start(self, sequencer: Sequencer) -> bool:
        for fault in self._reasons_not_to_start(sequencer):
            if fault is not sequencer.refused_upload:
                self._report.add(fault)
            if fault.kind not in self._report.allowed & {Kind.UNMODELLED, Kind.CUT_OFF} or sequencer.program is None:
                sequencer.flag(program_faults.ILLEGAL, fault)
        if sequencer.error_flags:
            self._conclude(sequencer)
        return bool(sequencer.error_flags)

    def _reasons_not_to_start(self, sequencer: Sequencer) -> Iterator[ClusterFault]:
        if sequencer.refused_upload is not None:
            yield sequencer.refused_upload
        elif sequencer.program is not None:
            refusals: list[RefusalError] = [*self._panel.refusals(sequencer, sequencer.program.acquires)]
            yield from (sequencer.fault(each.kind, each.cause, each.remedy) for each in refusals)
            yield from program_faults.before_start(sequencer, sequencer.program)

    def _is_stuck(self, sequencer: Sequencer) -> bool:
        """A loop that serves triggers for ever is meant to be left waiting."""
        record, program = self._records[sequencer.number], sequencer.program
        if record["stopped"] or not record["begun"] or program is None or self._busy().any():
            return False
        is_sync = program.code["op"][record["pc"]] == Op.WAIT_SYNC
        return bool(is_sync or record["pc"] not in program.trapped)

    def _blame_if_stuck(self, sequencer: Sequencer) -> ClusterFault | None:
        if not self._is_stuck(sequencer):
            return None
        record = self._records[sequencer.number]
        absent = [
            each for each in self._sequencers if each.syncs and self._records["syncs"][each.number] < record["syncs"]
        ]
        fault = program_faults.stuck(sequencer, record, absent)
        # One that waits for a sequencer that has failed, or was stopped, is not itself to blame.
        if not self._was_cut_short and not self._has_partner_failed():
            self._report.add(fault)
        return fault

    def _has_partner_failed(self) -> bool:
        """Tell whether a sequencer that others may wait for has been stopped by a fault."""
        failed = [each for each in self._sequencers if each.error_flags and self._records["stopped"][each.number]]
        return any(each.syncs or self._records["sends_to"][each.number] for each in failed)

    def _give_up(self) -> None:
        """A Cluster would wait for ever. The client is spared its time-out, unless such faults are allowed."""
        stuck = {each: fault for each in self._sequencers if (fault := self._blame_if_stuck(each))}
        self._stuck_since_s = None
        halted = [each for each, fault in stuck.items() if fault.kind not in self._report.allowed]
        for sequencer in halted:
            sequencer.flag("FORCED_STOP", stuck[sequencer])
            self._timeline.halt(sequencer)
        self._run(lambda busy: True, _POLL_S)

    def _open_scopes(self, sequencer: Sequencer) -> None:
        module = sequencer.module
        for pair in range(module.adcs // 2):
            if module.scope["sel_path"][2 * pair] == sequencer.index:
                self.captures[module.slot, pair] = Capture(sequencer, pair, self._panel, self.devices, self.shared)

    def _record_scopes(self, rows: Events) -> None:
        for capture in self.captures.values():
            capture.is_lost |= self._generation != self._pool.generation
            if capture.is_open:
                capture.add(rows)
        self._generation = self._pool.generation
