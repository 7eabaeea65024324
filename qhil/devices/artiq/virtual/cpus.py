"""The three kernel CPUs: their registers, their calling conventions, and the few routines that run as their own code.

A call into the firmware loads its number into a scratch register and jumps to `STUBS`, where the emulator stops. That
costs tens of microseconds, so `rtio_output` does not: it appends to a ring, and only stops when the ring is full.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import unicorn
from unicorn import arm_const as arm
from unicorn import riscv_const as riscv

from qhil.devices.artiq.virtual.memory import CURSOR, RING_LIMIT, RING_NEXT, STUBS

_NEXT, _LIMIT = RING_NEXT - CURSOR, RING_LIMIT - CURSOR


@dataclass(frozen=True)
class Cpu:
    architecture: tuple[int, int]
    model: int | None
    enable_fpu: tuple[tuple[int, int], ...]
    by_dwarf_number: Mapping[int, int]
    """It lists each register that a call preserves, with the stack pointer and the return address."""
    stack_number: int
    link_number: int
    pc: int
    call_number: int
    arguments: tuple[int, ...]
    float_arguments: tuple[int, ...]
    aligns_pairs: bool
    cursor_low: int
    trap: Callable[[int, int], list[int]]
    """It gives the instructions, at an address, that stop the emulator with a call's number."""
    routines: Mapping[str, list[int]]
    """Each routine runs on into its own trap, unless it has returned."""


def _riscv_trap(address: int, number: int) -> list[int]:
    offset = STUBS - (address + 4)
    jump = (offset >> 20 & 1) << 31 | (offset >> 1 & 0x3FF) << 21 | (offset >> 11 & 1) << 20 | offset & 0xFF000
    return [number << 20 | 5 << 7 | 0x13, jump | 0x6F]  # li t0, number; j STUBS


def _riscv_output(cursor_low: int) -> list[int]:
    t0, t1, t2, a0, a1 = 5, 6, 7, 10, 11

    def load(register: int, offset: int) -> int:
        return offset << 20 | t0 << 15 | 2 << 12 | register << 7 | 0x03

    def store(register: int, base: int, offset: int) -> int:
        return register << 20 | base << 15 | 2 << 12 | offset << 7 | 0x23

    return [
        CURSOR | t0 << 7 | 0x37,  # lui t0, CURSOR
        load(t1, _NEXT),
        *(load(t2, cursor_low), store(t2, t1, 0), load(t2, 0), store(t2, t1, 4)),
        *(store(a0, t1, 8), store(a1, t1, 12)),
        0x0103_0313,  # addi t1, t1, 16
        store(t1, t0, _NEXT),
        load(t2, _LIMIT),
        0x0073_0463,  # beq t1, t2, past the return
        0x0000_8067,  # ret
    ]


def _riscv(has_fpu: bool) -> Cpu:
    saved = [8, 9, *range(18, 28)]
    registers = {number: riscv.UC_RISCV_REG_X0 + number for number in (1, 2, *saved)}
    floats = {32 + number: riscv.UC_RISCV_REG_F0 + number for number in saved if has_fpu}
    cursor_low = 8 if has_fpu else 4
    return Cpu(
        architecture=(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32),
        model=None,
        enable_fpu=((riscv.UC_RISCV_REG_MSTATUS, 0x6000),),  # `arithmetic.py` uses it on either CPU.
        by_dwarf_number=registers | floats,
        stack_number=2,
        link_number=1,
        pc=riscv.UC_RISCV_REG_PC,
        call_number=riscv.UC_RISCV_REG_T0,
        arguments=tuple(riscv.UC_RISCV_REG_X10 + index for index in range(8)),
        float_arguments=tuple(riscv.UC_RISCV_REG_F10 + index for index in range(8) if has_fpu),
        aligns_pairs=False,
        cursor_low=cursor_low,
        trap=_riscv_trap,
        routines={"rtio_output": _riscv_output(cursor_low)},
    )


def _arm_move(opcode: int, half: int) -> int:
    return opcode | (half >> 12) << 16 | 12 << 12 | half & 0xFFF


def _arm_trap(address: int, number: int) -> list[int]:
    return [_arm_move(0xE300_0000, number), 0xEA00_0000 | (STUBS - (address + 12)) >> 2 & 0xFF_FFFF]  # movw r12; b


def _arm_routines() -> dict[str, list[int]]:
    def load(register: int, offset: int) -> int:
        return 0xE59C_0000 | register << 12 | offset

    def store(register: int, offset: int, base: int = 12) -> int:
        return 0xE580_0000 | base << 16 | register << 12 | offset

    point = [_arm_move(0xE300_0000, CURSOR & 0xFFFF), _arm_move(0xE340_0000, CURSOR >> 16)]  # r12 = CURSOR
    back = 0xE12F_FF1E  # bx lr
    add = [0xE090_0002, 0xE0A1_1003]  # adds r0, r0, r2; adc r1, r1, r3
    return {
        "now_mu": [*point, load(0, 4), load(1, 0), back],
        "at_mu": [*point, store(0, 4), store(1, 0), back],
        "delay_mu": [*point, load(2, 4), load(3, 0), *add, store(0, 4), store(1, 0), back],
        "rtio_output": [
            *point,
            load(2, _NEXT),
            *(store(0, 8, 2), store(1, 12, 2)),
            *(load(0, 4), store(0, 0, 2), load(0, 0), store(0, 4, 2)),
            0xE282_2010,  # add r2, r2, 16
            store(2, _NEXT),
            load(3, _LIMIT),
            0xE152_0003,  # cmp r2, r3
            0x112F_FF1E,  # bxne lr
        ],
    }


ARM_FIRST_DOUBLE = 256
"""This is the DWARF number of d0."""

_CORTEX_A9 = Cpu(
    architecture=(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_ARM),
    model=arm.UC_CPU_ARM_CORTEX_A9,
    enable_fpu=((arm.UC_ARM_REG_C1_C0_2, 0xF << 20), (arm.UC_ARM_REG_FPEXC, 1 << 30)),
    by_dwarf_number={
        **{number: arm.UC_ARM_REG_R0 + number for number in range(4, 12)},
        13: arm.UC_ARM_REG_SP,
        14: arm.UC_ARM_REG_LR,
        **{ARM_FIRST_DOUBLE + number: arm.UC_ARM_REG_D0 + number for number in range(8, 16)},
    },
    stack_number=13,
    link_number=14,
    pc=arm.UC_ARM_REG_PC,
    call_number=arm.UC_ARM_REG_R12,
    arguments=tuple(arm.UC_ARM_REG_R0 + index for index in range(4)),
    float_arguments=tuple(arm.UC_ARM_REG_D0 + index for index in range(8)),
    aligns_pairs=True,
    cursor_low=4,
    trap=_arm_trap,
    routines=_arm_routines(),
)

CPUS = {"rv32g": _riscv(has_fpu=True), "rv32ima": _riscv(has_fpu=False), "cortexa9": _CORTEX_A9}
