"""The classical core: arithmetic, jumps, and the settings that it latches for the real-time core."""

from qhil.devices.qblox.simulator.cores.state import WORD, Fault, Op, Record
from qhil.support.jit import jit_inline, jit_inner
from qhil.targets.qblox.hardware import NCO_RANGE_HZ
from qhil.targets.qblox.q1_isa import REGISTERS


@jit_inner
def fail(cluster: Record, sequencer: Record, fault: int, value: int) -> None:
    if cluster.waived >> fault & 1:
        if not sequencer.excused >> fault & 1:
            sequencer.excused |= 1 << fault
            sequencer.excused_at[fault, 0], sequencer.excused_at[fault, 1] = sequencer.pc, value
    elif not cluster.fault:
        cluster.fault, cluster.fault_value = fault, value
        cluster.fault_source, cluster.fault_pc, cluster.fault_ns = sequencer.source, sequencer.pc, sequencer.time_ns


@jit_inner
def operand(sequencer: Record, word: Record, position: int) -> int:
    """Return an operand as an unsigned 32-bit number."""
    value: int = word.operands[position]
    if word.in_registers >> position & 1:
        value = sequencer.registers[value]
    return value


@jit_inner
def signed(value: int, bits: int) -> int:
    half = 1 << (bits - 1)
    return ((value + half) & (2 * half - 1)) - half


@jit_inner
def _write(sequencer: Record, register: int, value: int) -> None:
    sequencer.registers[register] = value & WORD
    sequencer.written |= 1 << register


@jit_inline
def calculate(sequencer: Record, word: Record) -> None:
    op, left = word.op, operand(sequencer, word, 0)
    if op == Op.MOVE:
        _write(sequencer, word.operands[1], left)
        return
    right = operand(sequencer, word, 1)
    sequencer.carry = sequencer.overflow = 0
    if op >= Op.MULU32L:
        _multiply(sequencer, word, left, right)
        return
    result = _result(sequencer, op, left, right) & WORD
    sequencer.zero, sequencer.negative = result == 0, result >> 31
    if op != Op.CMP and op != Op.TEST:
        _write(sequencer, word.operands[word.last], result)


@jit_inline
def _result(sequencer: Record, op: int, left: int, right: int) -> int:
    if op == Op.NOT:
        return ~left
    if op <= Op.CMP:
        sign = 1 if op == Op.ADD else -1
        result, exact = left + sign * right, signed(left, 32) + sign * signed(right, 32)
        sequencer.carry, sequencer.overflow = result >> 32 != 0, exact != signed(exact, 32)
        return result
    if op <= Op.TEST:
        return left & right
    if op <= Op.XOR:
        return left | right if op == Op.OR else left ^ right
    if op == Op.LSL:
        result = left << min(right, 33)
        sequencer.carry, sequencer.overflow = result >> 32 & 1, (result ^ left) >> 31 & 1
        return result
    if op <= Op.ASR:
        sequencer.carry = (left << 1) >> min(right, 33) & 1
        return (signed(left, 32) if op == Op.ASR else left) >> min(right, 33)
    return (left & 0xFFFF) * (right & 0xFFFF) if op == Op.MULU16 else signed(left, 16) * signed(right, 16)


@jit_inner
def _multiply(sequencer: Record, word: Record, left: int, right: int) -> None:
    op = word.op
    product = left * right if op <= Op.MULU32 else signed(left, 32) * signed(right, 32)
    sequencer.zero, sequencer.negative = product == 0, product < 0
    if op != Op.MULU32H and op != Op.MULS32H:
        _write(sequencer, word.operands[2], product)
    if op != Op.MULU32L and op != Op.MULS32L:
        _write(sequencer, word.operands[word.last], product >> 32)


@jit_inline
def takes_jump(sequencer: Record, word: Record) -> bool:
    op: int = word.op
    if op == Op.JMP:
        return True
    if op == Op.LOOP:
        _write(sequencer, word.operands[0], operand(sequencer, word, 0) - 1)
        return operand(sequencer, word, 0) != 0
    if op >= Op.JUMP_BELOW:
        return (operand(sequencer, word, 0) < operand(sequencer, word, 1)) == (op == Op.JUMP_BELOW)
    less = sequencer.negative != sequencer.overflow
    if op <= Op.JNZ:
        return bool(sequencer.zero) == (op == Op.JZ)
    if op <= Op.JNO:
        return bool(sequencer.overflow) == (op == Op.JO)
    if op <= Op.JNS:
        return bool(sequencer.negative) == (op == Op.JS)
    if op == Op.JG or op == Op.JLE:
        return bool(less | sequencer.zero) == (op == Op.JLE)
    if op == Op.JGE or op == Op.JL:
        return bool(less) == (op == Op.JL)
    if op == Op.JA or op == Op.JBE:
        return bool(sequencer.carry | sequencer.zero) == (op == Op.JBE)
    return bool(sequencer.carry) == (op == Op.JB)


@jit_inner
def repeats_itself(sequencer: Record) -> bool:
    """Apply Brent's cycle test at a backward jump. No input reaches this core, so a state seen twice always recurs."""
    flags = sequencer.zero + 2 * sequencer.negative + 4 * sequencer.carry + 8 * sequencer.overflow
    if sequencer.jumps and sequencer.pc == sequencer.snapshot_pc and flags == sequencer.snapshot_flags:
        register = 0
        while register < REGISTERS and sequencer.registers[register] == sequencer.snapshot[register]:
            register += 1
        if register == REGISTERS:
            return True
    sequencer.jumps += 1
    if sequencer.jumps > sequencer.next_snapshot:
        sequencer.next_snapshot = 2 * sequencer.jumps
        sequencer.snapshot_pc, sequencer.snapshot_flags = sequencer.pc, flags
        for register in range(REGISTERS):
            sequencer.snapshot[register] = sequencer.registers[register]
    return False


@jit_inline
def latch(cluster: Record, sequencer: Record, word: Record) -> None:
    op, first, second = word.op, operand(sequencer, word, 0), operand(sequencer, word, 1)
    if op == Op.SET_AWG_GAIN:
        sequencer.next_gain_i, sequencer.next_gain_q = signed(first, 16), signed(second, 16)
    elif op == Op.SET_AWG_OFFS:
        sequencer.next_offset_i, sequencer.next_offset_q = signed(first, 16), signed(second, 16)
    elif op == Op.SET_MRK:
        sequencer.next_marker = first & 15
    elif op == Op.RESET_PH:
        sequencer.next_reset = 1
    elif op == Op.SET_FREQ:
        sequencer.next_frequency = signed(first, 32)
        if abs(sequencer.next_frequency) > 4 * NCO_RANGE_HZ:
            fail(cluster, sequencer, Fault.FREQUENCY, sequencer.next_frequency)
    elif op == Op.SET_COND:
        sequencer.conditional, sequencer.mask = first & 1, second & 0x7FFF
        sequencer.operator, sequencer.else_ns = operand(sequencer, word, 2), operand(sequencer, word, 3)
        if sequencer.conditional and sequencer.operator > 5:
            fail(cluster, sequencer, Fault.OPERATOR, sequencer.operator)
    elif first > 10**9:
        fail(cluster, sequencer, Fault.PHASE, first)
    elif op == Op.SET_PH:
        sequencer.next_phase = 4 * first
    else:
        sequencer.next_shift = 4 * first
