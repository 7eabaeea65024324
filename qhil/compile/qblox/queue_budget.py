"""Whether the classical core keeps the real-time queue fed, with its longest times against the shortest durations."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from qhil.compile.q1.costs import branch_ns, loop_entry_ns, loop_turn_ns
from qhil.compile.qblox.code import (
    APPROACH,
    CHANGING,
    Ending,
    Instruction,
    LongWait,
    Loop,
    Node,
    OffsetWord,
    SweptWord,
    Table,
)
from qhil.support.errors import Location
from qhil.targets.qblox.q1_isa import CYCLE_NS, MAX_DURATION_NS, MIN_DURATION_NS, QUEUE_DEPTH

_ARITHMETIC_NS = 16
"""An arithmetic instruction takes this long, with a `nop` before it."""
_LONG_WAIT_NS = 3 * _ARITHMETIC_NS + 4 * CYCLE_NS + loop_entry_ns(0)

_APPROACH_NS = 300

_State = tuple[int, tuple[int, ...]]


class _Stretch(NamedTuple):
    """These instructions lie between loops. Each has its time on the core, and its duration if it has one."""

    times_ns: list[tuple[int, int]]
    origins: list[Location | None]


class Underflow(Exception):
    """`slow` is the last loop before it whose turns take the core longer than they last."""

    def __init__(self, missing_ns: int, origin: Location | None, slow: Loop | None) -> None:
        self.missing_ns = missing_ns
        self.origin = origin
        self.slow = slow


def check_queue(nodes: Sequence[Node], ahead_ns: int, isa: int) -> None:
    """Raise `Underflow` unless a core that starts this far ahead is always in time."""
    _Queue(ahead_ns, isa).run(_stretches(nodes))


def turn_core_ns(loop: Loop) -> int:
    """Return the longest that the classical core takes for one turn of a loop, on either ISA."""
    inside_ns = sum(
        loop_entry_ns(node.carried) + node.most_turns * turn_core_ns(node) if isinstance(node, Loop) else _core_ns(node)
        for node in loop.body
    )
    stepping_ns = sum(max(_step_ns(each, isa) for isa in (1, 2)) for each in loop.swept_words)
    return inside_ns + loop_turn_ns(loop.carried) + stepping_ns


class _Queue:
    def __init__(self, ahead_ns: int, isa: int) -> None:
        self._isa = isa
        self._slack_ns = ahead_ns
        """The core is this far ahead of the next real-time instruction."""
        self._durations_ns = deque([ahead_ns] + [MAX_DURATION_NS] * QUEUE_DEPTH, QUEUE_DEPTH + 1)
        self._queued_ns = sum(self._durations_ns)
        """The core stalls rather than get further ahead than this."""
        self._slow: Loop | None = None
        self._outcomes: dict[tuple[Loop, _State], _State] = {}
        self._bodies: dict[Loop, list[Loop | _Stretch]] = {}

    def run(self, stretches: Sequence[Loop | _Stretch]) -> None:
        for stretch in stretches:
            self._loop(stretch) if isinstance(stretch, Loop) else self._feed(*stretch)

    def _feed(self, times_ns: Iterable[tuple[int, int]], origins: Iterable[Location | None]) -> None:
        slack_ns, queued_ns, durations_ns = self._slack_ns, self._queued_ns, self._durations_ns
        for (core_ns, duration_ns), origin in zip(times_ns, origins, strict=True):
            slack_ns -= core_ns
            if duration_ns:
                if slack_ns < 0:
                    raise Underflow(-slack_ns, origin, self._slow)
                queued_ns += duration_ns - durations_ns[0]
                durations_ns.append(duration_ns)
                slack_ns += duration_ns
                if slack_ns > queued_ns:
                    slack_ns = queued_ns
        self._slack_ns, self._queued_ns = slack_ns, queued_ns

    def _loop(self, loop: Loop) -> None:
        key = loop, self._state()
        if key not in self._outcomes:
            self._slack_ns -= loop_entry_ns(loop.carried)
            self._outcomes[key] = self._turns(loop)
        self._slack_ns, durations_ns = self._outcomes[key]
        self._durations_ns.extend(durations_ns)
        self._queued_ns = sum(durations_ns)

    def _turns(self, loop: Loop) -> _State:
        """Go round until the queue's contents repeat. From there the slack holds, grows or falls evenly."""
        turn_ns = loop_turn_ns(loop.carried) + sum(_step_ns(swept_word, self._isa) for swept_word in loop.swept_words)
        state, loss_ns, outer_slow = self._state(), 0, self._slow
        if loop not in self._bodies:
            self._bodies[loop] = _stretches(loop.body)
        least_ns, body = None, self._bodies[loop]
        for done in range(1, loop.most_turns + 1):
            self.run(body)
            self._slack_ns -= turn_ns
            before, state, earlier_loss_ns = state, self._state(), loss_ns
            loss_ns = before[0] - state[0]
            least_ns = state[0] if least_ns is None else min(least_ns, state[0])
            self._slow = loop if loss_ns > 0 and self._slow is outer_slow else self._slow
            if state[1] == before[1] and (loss_ns == 0 or (loss_ns < 0 and done > QUEUE_DEPTH)):
                break
            if state[1] == before[1] and 0 < loss_ns == earlier_loss_ns and done < loop.most_turns:
                self._slack_ns -= loss_ns * (loop.most_turns - done - 1)
                self.run(body)
                return self._slack_ns - turn_ns, state[1]
        # A swept number of turns may end the loop at its worst moment.
        return state[0] if isinstance(loop.turns, int) or least_ns is None else least_ns, state[1]

    def _state(self) -> _State:
        return self._slack_ns, tuple(self._durations_ns)


def _stretches(nodes: Sequence[Node]) -> list[Loop | _Stretch]:
    found: list[Loop | _Stretch] = []
    for node in nodes:
        if isinstance(node, Loop):
            found.append(node)
            continue
        if not found or isinstance(stretch := found[-1], Loop):
            found.append(stretch := _Stretch([], []))
        if isinstance(node, Table):
            times_ns = [(_core_ns(entry), entry.least_ns) for entry in node.entries]
            stretch.times_ns.extend(map(times_ns.__getitem__, node.order))
            stretch.origins.extend(node.origins)
        else:
            stretch.times_ns.append((_core_ns(node), MIN_DURATION_NS if isinstance(node, Ending) else node.least_ns))
            stretch.origins.append(node.origin)
    return found


def _step_ns(swept_word: SweptWord, isa: int) -> int:
    wrap_ns = branch_ns(isa, 1, 1) + _ARITHMETIC_NS if swept_word.wraps_at else 0
    return wrap_ns + (5 * _ARITHMETIC_NS + CYCLE_NS if swept_word.has_fraction else _ARITHMETIC_NS)


def _core_ns(instruction: Instruction | Table | LongWait | Ending) -> int:
    if isinstance(instruction, LongWait):
        return _LONG_WAIT_NS
    if isinstance(instruction, Table):
        return sum(_core_ns(instruction.entries[entry]) for entry in instruction.order)
    if instruction.mnemonic == APPROACH:
        return _APPROACH_NS
    for operand in instruction.operands:
        if isinstance(operand, CHANGING):
            # Its other operands may have to be moved to registers too.
            return 2 * CYCLE_NS * len(instruction.operands) + _ARITHMETIC_NS * isinstance(operand, OffsetWord)
    return CYCLE_NS
