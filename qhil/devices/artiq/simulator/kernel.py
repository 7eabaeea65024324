"""Executes one batch of a kernel's source on a simulated crate."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.artiq import END, TIMED_OUT, KernelProgram
from qhil.artefacts.data import BatchData
from qhil.artefacts.faults import ProgramFault, Slack
from qhil.artefacts.plan import Batch
from qhil.artefacts.trace import CLOSE, FOREVER, MARK, OUTPUT, START, WAITING, Events, Foreteller, Response, Waves
from qhil.devices.artiq.simulator.crate import Crate
from qhil.devices.artiq.simulator.faults import Finding
from qhil.devices.artiq.simulator.interpreter import machine
from qhil.devices.artiq.simulator.interpreter.code import DMA_RECORD, NEXT_BATCH, Executable
from qhil.devices.artiq.simulator.interpreter.leftovers import Leftovers, Watch
from qhil.devices.artiq.simulator.interpreter.source import compile_kernel
from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.devices.artiq.simulator.prior import PriorState
from qhil.devices.artiq.simulator.state import PAUSED, RAISED
from qhil.devices.artiq.words import decode_words, words_expected
from qhil.model.bench_state import Output
from qhil.model.wiring import CoreDevice
from qhil.targets.artiq.costs import CpuCosts

DMA_EVENTS = 2**20
GRACE_NS = 10**10
"""A kernel is endless if it plays for this long beyond twice its batch's duration. Initialising 100 DDS takes less."""
SILENT_STEPS = 20_000_000
"""A kernel is also endless if it runs this many statements, and one for each 8 ns of its batch, with no event."""
UPTIME_NS = 2**33
"""A crate that is astray has been on for this long, so that a time that is cut to 32 bits shows."""
_UNTOUCHED = PriorState()


@dataclass(frozen=True)
class _Key:
    """It stands for a program by its identity, which the cache keeps in use by holding the program."""

    identity: int
    costs: CpuCosts
    program: KernelProgram = field(compare=False)


@lru_cache(maxsize=4)
def _executable(key: _Key) -> Executable:
    return compile_kernel(key.program, key.costs)


class KernelSimulator:
    """It runs the kernel from its start, and answers `next_batch()` with those `before`, this batch, and `ending`.

    Listeners hear of the batches before only the state that they leave: each source's last row. Their windows read 1,
    or one of their channel's `readings`.
    The crate starts with `outputs` idle, or `astray`.
    `leftovers` is told what each batch finds and leaves in the kernel's memory.
    `raw_events` is given arrays of the timestamp, target and data of every event, in the order of submission.
    """

    def __init__(
        self,
        program: KernelProgram,
        core: CoreDevice,
        batch: Batch,
        prior: PriorState = _UNTOUCHED,
        slack_marks: bool = False,
        raw_events: list[NDArray[np.int64]] | None = None,
        *,
        outputs: Sequence[Output] = (),
        astray: bool = False,
        before: Sequence[Batch] = (),
        ending: int = END,
        leftovers: Leftovers | None = None,
        readings: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        self._readings = readings or {}
        costs = CrateLayout(program.device_db, program.ports).costs(core)
        self._program, self._batch, self._raw_events = program, batch, raw_events
        self._executable = executable = _executable(_Key(id(program), costs, program))
        layout = CrateLayout(program.device_db, program.ports, executable.devices)
        self.crate = Crate(layout, core, prior, slack_marks, program.origins, outputs, astray)
        self.crate.wait_until(UPTIME_NS * astray)
        self.sources, self.waves = self.crate.sources, Waves()
        machines = np.zeros(1, machine.MACHINE)
        state = self._machine = machines[0]
        self._answers = [*(program.number_of(each) for each in (*before, batch)), ending]
        self._unheard = len(before)
        state["logging"], state["rpc_cost"] = raw_events is not None, costs.rpc
        state["report_cost"], state["word_cost"] = costs.async_rpc, costs.async_rpc_word
        state["record_cost"], state["replay_cost"] = costs.dma_record, costs.dma_event
        state["awaits_start"] = not executable.uses(NEXT_BATCH)
        state["deadline"] = sum(2 * each.duration_ns + program.ramps_ns for each in (*before, batch))
        state["deadline"] += 2 * program.ramps_ns + GRACE_NS + self.crate.clock_ns
        state["most_silent_steps"] = SILENT_STEPS + max(each.duration_ns for each in (*before, batch)) // 8
        self._words = np.zeros(words_expected(program, batch), np.int64)
        tape = np.zeros(DMA_EVENTS * executable.uses(DMA_RECORD), machine.TAPE)
        memory = executable.memory.copy()
        self._watch = Watch(leftovers, executable, memory) if leftovers else None
        uses = self._watch.uses if self._watch else np.zeros(0, np.uint8)
        self._arguments = (self.crate.states, machines, executable.instructions, memory, tape, self._words, uses)
        self._halted = self._ended = False
        self._unfired: Finding | None = None

    @property
    def horizon_ns(self) -> int:
        return FOREVER if self._ended else self.crate.horizon_ns

    @property
    def least_slack(self) -> Slack | None:
        return self.crate.least_slack

    def advance(self) -> Events:
        try:
            return self._play_unheard() if self._unheard else self._advance()
        except ProgramFault as fault:
            events = self.crate.take()
            fault.start_ns = next(iter(events["time_ns"][events["kind"] == START].tolist()), None)
            raise

    def _play_unheard(self) -> Events:
        """Play the batches before, and return the rest of the trace so far."""
        count, self._unheard = self._unheard, 0
        heard: list[Events] = []
        waits_ns: list[int] = []
        chance, choices = random.Random(0), [self._readings.get(each.channel or "", [1]) for each in self.sources]
        while len(waits_ns) <= count or self.horizon_ns <= waits_ns[count]:
            if self._ended:
                cause = f"the kernel ends after {len(waits_ns)} of the {count + 1} batches that it is asked for"
                raise ProgramFault(cause, "Correct the kernel.")
            events = self._advance()
            times_ns, kinds = events["time_ns"], events["kind"]
            waits_ns += times_ns[(kinds == MARK) & (events["tag"] == WAITING)].tolist()
            first_ns, last_ns = [*waits_ns, FOREVER][0], [*waits_ns[count:], FOREVER][0]
            is_unheard = (first_ns < times_ns) & (times_ns < last_ns)
            windows = events[is_unheard & (kinds == CLOSE)]
            readings = (
                [chance.choice(choices[source]) for source in windows["source"].tolist()] if self._readings else 1
            )
            self.supply(windows, Response(np.full(len(windows), readings, np.complex128)))
            heard = [_last_rows(np.concatenate([*heard, events[~is_unheard | (kinds == OUTPUT)]]), first_ns, last_ns)]
        return heard[0]

    def _advance(self) -> Events:
        if not self._halted:
            self._answer()
            status = self._run()
            if self._raw_events is not None:
                self._raw_events.append(self._machine["log"][: self._machine["logged"]].copy())
                self._machine["logged"] = 0
            if status != PAUSED:
                self._stop(status)
        if self._halted and not self._ended:
            self._ended = self.crate.finish()
            _raise_first(*self.crate.findings(), (self._unfired or self.crate.unread()) if self._ended else None)
        return self.crate.take()

    def _run(self) -> int:
        status = machine.run(*self._arguments)
        while status == PAUSED and self.crate.has_rare_cards and self.crate.catches_up():
            status = machine.run(*self._arguments)
        return status

    def _answer(self) -> None:
        state = self._machine
        position = int(state["position"])
        if not state["has_answer"] and self._executable.instructions[position, 0] == NEXT_BATCH:
            if self._watch:
                self._watch.waits_at(position, int(state["next_batch"]))
            state["next_batch"], state["has_answer"] = self._answers.pop(0), 1
            state["is_judged"] = len(self._answers) == 1

    def supply(self, events: Events, response: Response) -> None:
        self.crate.supply(events, response)

    def foresee(self, edges: Foreteller) -> None:
        self.crate.foresee(edges)

    def trigger(self, arrivals_ns: Sequence[int], known_until_ns: int) -> None:
        """A link only ever leads away from a core device."""

    def data(self) -> BatchData:
        return decode_words(self._program, self._batch, self._words[: self._machine["reported"]])

    def _stop(self, status: int) -> None:
        _raise_first(*self.crate.findings(), self.crate.last_exception() if status == RAISED else None)
        if status == machine.HALTED:
            self._halted, self._unfired = True, self.crate.unfired()
            if self._watch:
                self._watch.ends()
            return
        line = int(self.crate.states[0]["line"])
        if status == machine.FAILED and self._executable.messages[int(self._machine["figure"])].endswith(TIMED_OUT):
            cause, _, remedy = TIMED_OUT.partition(". ")
            remedy += ". On a simulated bench, a `clock` model supplies edges."
            raise ProgramFault(cause, remedy, self._program.origins.get(line))
        cause = f"line {abs(line)} of the kernel {self._failure(status, int(self._machine['figure']))}"
        raise ProgramFault(cause, "Correct the kernel.", self._program.origins.get(line))

    def _failure(self, status: int, figure: int) -> str:
        if status == machine.FAILED:
            return f"raises {self._executable.messages[figure]}"
        return {
            machine.BAD_INDEX: f"raises IndexError: index {figure} is outside its list",
            machine.BAD_OPERAND: "divides by zero, or shifts by a negative amount",
            machine.NO_RECORDING: "raises DMAError: nothing is recorded under that name",
            machine.RECORDING_FULL: f"records more than the {DMA_EVENTS} DMA events that the simulator holds",
            machine.SPINNING: "goes round and round with no event, and seems never to end",
            machine.OVERDUE: f"has an event at {figure} ns, long after its batch, and seems never to end",
        }[status]


def _last_rows(events: Events, after_ns: int, before_ns: int) -> Events:
    """Drop the rows between these times, but for each source's last."""
    is_kept = (events["time_ns"] <= after_ns) | (before_ns <= events["time_ns"])
    latest_first = np.flatnonzero(~is_kept)[::-1]
    is_kept[latest_first[np.unique(events["source"][latest_first], return_index=True)[1]]] = True
    return events[is_kept]


def _raise_first(*findings: Finding | None) -> None:
    for finding in findings:
        if finding:
            raise finding.fault
