"""Upper bounds on the classical core's time for structured ops, with every move and `nop` that the passes may add."""

from collections.abc import Iterable

from xdsl.ir import Operation

from qhil.compile.q1.dialects.q1 import Instruction, TableOp
from qhil.compile.q1.dialects.q1_scf import IfOp, RepeatOp
from qhil.targets.qblox.q1_isa import CYCLE_NS, find_form

_MOVE_NS = 2 * CYCLE_NS
"""A move may need a `nop` before it."""
_EXCHANGE_NS = 3 * _MOVE_NS // 2
"""Each value that is handed on costs this much, as two that swap registers take three moves."""
_ISA_1_SIGNED_SHIFT_NS = 112


def instruction_ns(op: Instruction, isa: int) -> int:
    mnemonic = op.form.mnemonic
    if isa == 1 and mnemonic == "asr":
        return _ISA_1_SIGNED_SHIFT_NS
    # Whatever else both ISAs have takes the same time on both.
    form = find_form(mnemonic, op.form.pattern, 2)
    if form is None:
        raise ValueError(f"no time is known for {op.name}")
    return form.core_ns + (CYCLE_NS if op.operands else 0)


def loop_entry_ns(carried: int) -> int:
    """Return the time of the copies and of the test for no turns, which come once, before the first turn."""
    return 44 + _MOVE_NS * carried


def loop_turn_ns(carried: int) -> int:
    """Return the time at the end of each turn, to hand the carried values on, count and jump back."""
    return 28 + _EXCHANGE_NS * carried


def branch_ns(isa: int, registers: int, results: int) -> int:
    """Return what an `if` on so many registers adds to either arm. ISA 1 can only compare with constants."""
    compare_ns = 44 if isa == 2 else 48 if registers == 1 else 124
    return compare_ns + _MOVE_NS * results


def core_ns(ops: Iterable[Operation], isa: int) -> int:
    """Return the time of one pass through the ops, with one turn of each loop and the slower arm of each `if`."""
    total_ns = 0
    for op in ops:
        arms_ns = [core_ns(region.block.ops, isa) for region in op.regions]
        if isinstance(op, Instruction):
            total_ns += instruction_ns(op, isa)
        elif isinstance(op, TableOp):
            total_ns += sum(map([instruction_ns(entry, isa) for entry in op.entries].__getitem__, op.order))
        elif isinstance(op, RepeatOp):
            total_ns += loop_entry_ns(len(op.results)) + arms_ns[0] + loop_turn_ns(len(op.results))
        elif isinstance(op, IfOp):
            total_ns += branch_ns(isa, len(op.operands), len(op.results)) + max(arms_ns)
    return total_ns
