"""Makes the instructions of a loop conditional, so that a turn can be skipped as fast as the classical core allows.

Every sequencer must take equally long to skip a turn. The loop's first instruction makes up the difference.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from qhil.compile.qblox.code import Instruction, Loop, Node
from qhil.compile.qblox.queue_budget import turn_core_ns
from qhil.support.errors import InputError
from qhil.targets.qblox.q1_isa import MAX_DURATION_NS, MIN_DURATION_NS, QUEUE_DEPTH


def skippable(loop: Loop, test: tuple[int, int]) -> Loop:
    """`test` is the mask and the operator of the condition under which a turn is played. It begins with a wait."""
    # While the first instruction lasts, the core queues the others. More than the queue holds must keep pace with it.
    draft = _under(loop, test, MIN_DURATION_NS, MIN_DURATION_NS)
    each_ns = MIN_DURATION_NS
    if sum(_least_ns(node) > 0 for node in draft.body) > QUEUE_DEPTH // 2:
        each_ns = max(turn_core_ns(replace(loop, body=group)) for group in _groups(draft.body))
        draft = _under(loop, test, MIN_DURATION_NS, each_ns)
    rest_ns = sum(map(_least_ns, draft.body)) - MIN_DURATION_NS
    first_ns = max(turn_core_ns(draft) - rest_ns, each_ns)
    if first_ns + rest_ns > MAX_DURATION_NS:
        cause = "a turn of this `repeat` has too many instructions for a sequencer to skip"
        raise InputError(cause, "Put fewer steps into it.", loop.origin)
    return replace(_under(loop, test, first_ns, each_ns), skipped_ns=first_ns + rest_ns)


def skipped_in(loop: Loop, skipped_ns: int) -> Loop:
    """Return a skippable loop that takes this long, and no less, for each turn that it skips."""
    condition, *rest = loop.body
    assert isinstance(condition, Instruction)
    *test, first_ns = condition.operands
    assert isinstance(first_ns, int)
    padded = replace(condition, operands=(*test, first_ns + max(skipped_ns - loop.skipped_ns, 0)))
    return replace(loop, body=[padded, *rest])


def longest_skip_ns(nodes: Sequence[Node]) -> int:
    return max((node.skipped_ns or longest_skip_ns(node.body) for node in nodes if isinstance(node, Loop)), default=0)


def _under(loop: Loop, test: tuple[int, int], first_ns: int, each_ns: int) -> Loop:
    """Each instruction's `least_ns` becomes the time that skipping it takes."""

    def going_on(skipped_ns: int) -> Instruction:
        return Instruction("set_cond", (1, *test, skipped_ns), loop.origin)

    first, *rest = loop.body
    assert isinstance(first, Instruction)
    body: list[Node] = [going_on(first_ns), replace(first, least_ns=first_ns), going_on(each_ns)]
    skipped_ns = each_ns
    for node in rest:
        if isinstance(node, Loop):  # It only waits.
            waits = [each for each in node.body if isinstance(each, Instruction)]
            slow_ns = turn_core_ns(node)
            waiting = replace(node, body=[replace(each, least_ns=slow_ns) for each in waits])
            body += [going_on(slow_ns), waiting, going_on(each_ns)]
            continue
        assert isinstance(node, Instruction)
        if node.mnemonic == "latch_rst":  # It ends the turn, and acts in one that is skipped too.
            body += [Instruction("set_cond", (0, 0, 0, MIN_DURATION_NS), loop.origin), node]
            continue
        if node.mnemonic == "set_cond":
            node = node if node.operands[0] else going_on(each_ns)
            assert isinstance(node.operands[-1], int)
            skipped_ns = node.operands[-1]
        body.append(replace(node, least_ns=skipped_ns) if node.least_ns else node)
    return replace(loop, body=body)


def _least_ns(node: Node) -> int:
    if isinstance(node, Loop):
        return node.most_turns * sum(map(_least_ns, node.body))
    return node.least_ns if isinstance(node, Instruction) else 0


def _groups(nodes: Sequence[Node]) -> list[list[Node]]:
    """Return each real-time instruction with those that prepare it."""
    groups: list[list[Node]] = [[]]
    for node in (node for node in nodes if isinstance(node, Instruction)):
        groups[-1].append(node)
        groups += [[]] if node.least_ns else []
    return groups
