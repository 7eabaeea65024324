"""Puts a draft in its batch: the start, the loop over shots, the time between them and the end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from qhil.compile.qblox import code
from qhil.compile.qblox.affine import SHOTS
from qhil.compile.qblox.code import Ending, Instruction, Loop, Node
from qhil.compile.qblox.encoding import frequency_word, level_word, set_level
from qhil.compile.qblox.queue_budget import Underflow, check_queue
from qhil.compile.qblox.search import SequencerDraft
from qhil.compile.qblox.skipping import skipped_in
from qhil.targets.qblox import hardware
from qhil.targets.qblox.q1_isa import MAX_DURATION_NS, MIN_DURATION_NS, START_LEAD_NS

FILLING_NS = 4000
"""From `wait_sync` on, the classical core has this long to enter its loops and fill the queue."""

_SILENCE = Instruction("set_awg_offs", (0, 0))
_TRIGGER_MARGIN_NS = hardware.TRIGGER_GRID_NS
"""A sequencer is waiting this long before the earliest trigger."""


@dataclass(frozen=True)
class ShotLoop:
    """`lead_ns` is from `wait_sync`, or where `triggered` from each trigger, to the beginning of the shot."""

    draft: SequencerDraft
    lead_ns: int
    triggered: bool
    skipped_turn_ns: int = 0

    @property
    def _opening_ns(self) -> int:
        return self.lead_ns - self.draft.sequencer.route.channel.latency_ns - self.draft.early_ns

    @property
    def taken_ns(self) -> int:
        """This is the part of the set-up time that is not a wait after the last instruction."""
        waiting_ns = self._opening_ns + _TRIGGER_MARGIN_NS if self.triggered else 0
        return self.draft.early_ns + waiting_ns + MIN_DURATION_NS * self.draft.listens

    def least_setup_ns(self, at_least_ns: int, isa: int) -> int:
        """Return the shortest time between shots, from `at_least_ns` up, with which the queue never runs dry."""

        def keeps_up(setup_ns: int) -> bool:
            try:
                check_queue(self.program(setup_ns, hardware.AVERAGES_PER_BIN**2 - 1), START_LEAD_NS, isa)
            except Underflow:
                return False
            return True

        first_ns = max(at_least_ns, self.taken_ns + self.draft.least_extra_ns)
        too_few, more_ns = -MIN_DURATION_NS, 0
        while not keeps_up(first_ns + more_ns) and more_ns < MAX_DURATION_NS:
            too_few, more_ns = more_ns, max(2 * more_ns, 64)
        while more_ns - too_few > MIN_DURATION_NS:
            middle = (too_few + more_ns) // 2
            too_few, more_ns = (too_few, middle) if keeps_up(first_ns + middle) else (middle, more_ns)
        return first_ns + more_ns

    def program(self, setup_ns: int, shots: int) -> list[Node]:
        forget: list[Node] = code.timed("latch_rst", (), MIN_DURATION_NS, None) if self.draft.listens else []
        listen = [*code.timed("set_latch_en", (1,), MIN_DURATION_NS, None), *forget] if forget else []
        slewing = self.draft.slewing
        start_ns = self._opening_ns - MIN_DURATION_NS * len(listen) - slewing.lead_in.length_ns
        body = self._finished(self.draft.nodes, setup_ns - self.taken_ns, forget)
        return [
            *self._taking_over(),
            *code.timed("wait_sync", (), FILLING_NS if self.triggered else start_ns, None),
            *listen,
            *([] if self.draft.idle else [_SILENCE]),  # An earlier program may have left an offset behind.
            *slewing.lead_in.to(level_word(self.draft.first_offset)),
            *([Loop(shots, shots, body, SHOTS)] if shots > 1 else body),
            *slewing.tail.to(0),
            *self._handing_back(),
            *code.timed("upd_param", (), MIN_DURATION_NS, None),
        ]

    def _taking_over(self) -> list[Node]:
        route, idle = self.draft.sequencer.route, self.draft.idle
        if idle is None and route.marker is None:
            return []
        tuning = (
            [Instruction("set_freq", (frequency_word(idle.carrier.frequency_hz),))] if idle and idle.carrier else []
        )
        level = set_level(route, idle.level if idle else 0)
        return [*tuning, level, *code.timed("upd_param", (), MIN_DURATION_NS, None)]

    def _handing_back(self) -> list[Node]:
        """A marker is left as it stands between batches. Other outputs get that state from the driver."""
        route = self.draft.sequencer.route
        if route.marker is not None:
            return [set_level(route, route.standing.level)]
        return [] if self.draft.idle else [_SILENCE]

    def _finished(self, nodes: Sequence[Node], extra_ns: int, closing: Sequence[Node]) -> list[Node]:
        done: list[Node] = []
        begins = self.triggered
        for node in nodes:
            if isinstance(node, Loop) and node.counter and isinstance(node.counter.over, int):
                done.append(replace(node, body=self._finished(node.body, extra_ns, closing)))
                continue
            if isinstance(node, Loop) and node.skipped_ns:
                node = skipped_in(node, self.skipped_turn_ns)
            if begins:
                done += code.timed("wait_trigger", (hardware.EXTERNAL_TRIGGER_ADDRESS,), self._opening_ns, None)
            begins = self.triggered and isinstance(node, Ending)
            if isinstance(node, Ending):
                done += [*code.timed(node.mnemonic, node.operands, node.rest_ns + extra_ns, node.origin), *closing]
            else:
                done.append(node)
        return done
