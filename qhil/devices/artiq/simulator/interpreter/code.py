"""The instructions that a kernel becomes.

An instruction is a row `op, a, b, c, bits`. Its operands are addresses in one memory of 64-bit integers, which holds
constants, variables and lists alike: no call is recursive, so each has a fixed place. The result goes to `a`, wrapped
to `bits`. A list is the address of its length, which its items follow.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from qhil.support.errors import InputError, Location

# These compute a = b op c.
MOVE, ADD, SUBTRACT, MULTIPLY, AND, OR, XOR, LESS, AT_MOST, EQUAL, UNEQUAL, LEAST, GREATEST = range(13)
# So do these, for the operands on which ARTIQ raises no exception.
SHIFT_LEFT, SHIFT_RIGHT, DIVIDE, MODULO = range(13, 17)
# Here `a` is a row of the program, and `b` the condition or where the return address is kept.
JUMP, JUMP_IF, JUMP_UNLESS, CALL, RETURN = range(17, 22)
# a = len(b); a = b[c]; b[c] = a; every item of b = a; b[c] = the next count of the channel a
LENGTH, LOAD, STORE, FILL, STORE_COUNT = range(22, 27)
# STEP begins a statement of line `a`, which costs `c`. ENTER keeps the caller's line in `b`, for STEP to fall back on.
STEP, ENTER = range(27, 29)
# These are the firmware's and the host's calls, with their arguments in b and c.
OUTPUT, READ_DATA, READ_TIME, READ_COUNTER, WAIT, SPEND, RESET, START = range(29, 37)
DMA_RECORD, DMA_STOP, DMA_DURATION, DMA_PLAY, NEXT_BATCH, REPORT, FAIL, HALT = range(37, 45)

CURSOR, EVENT_COST = range(2)
"""These are the first addresses."""
MAX_DMA_NAMES = 1024
MAX_LIST_LENGTH = 2**24


class Type(Enum):
    """A boolean is a 32-bit integer here."""

    INT32 = "int32"
    INT64 = "int64"
    LIST32 = "list of int32"
    LIST64 = "list of int64"
    TEXT = "string"
    NONE = "None"


LIST_OF = {Type.INT32: Type.LIST32, Type.INT64: Type.LIST64}
ITEM_OF = {whole: item for item, whole in LIST_OF.items()}


@dataclass(frozen=True)
class Value:
    address: int
    type: Type


@dataclass(frozen=True)
class Executable:
    instructions: NDArray[np.int64]
    memory: NDArray[np.int64]
    messages: Sequence[str]
    """Each FAIL raises one of these."""
    devices: tuple[str, ...]
    clocks: tuple[int, ...]
    """These addresses hold what only ever goes forward: the cursor, and the count by which DMA handles expire."""

    def uses(self, operation: int) -> bool:
        return bool(np.any(self.instructions[:, 0] == operation))


class Builder:
    """A builder gathers instructions and memory as a kernel is compiled."""

    def __init__(self, file: str, rpc_cost_ns: int) -> None:
        self.rpc_cost_ns = rpc_cost_ns
        self.instructions: list[list[int]] = []
        self.memory = [0, 0]
        self.messages: list[str] = []
        self.clocks = [CURSOR]
        self.line = 0
        """This line of the kernel is being read."""
        self._file = file
        self._constants: dict[int, int] = {}
        self._texts: dict[str, int] = {}

    def refuse(
        self, cause: str, remedy: str = "docs/contributing/kernels.md lists what the simulator runs."
    ) -> InputError:
        return InputError(cause, remedy, Location(self._file, self.line))

    def variable(self, kind: Type, initial: int = 0) -> Value:
        self.memory.append(initial)
        return Value(len(self.memory) - 1, kind)

    def constant(self, number: int, kind: Type | None = None) -> Value:
        if number not in self._constants:
            self._constants[number] = self.variable(Type.INT64, number).address
        return Value(self._constants[number], kind or self.width_of(number))

    def width_of(self, number: int) -> Type:
        if not -(2**63) <= number < 2**63:
            raise self.refuse(f"an integer of {number.bit_length()} bits does not fit int64")
        return Type.INT32 if -(2**31) <= number < 2**31 else Type.INT64

    def text(self, text: str) -> Value:
        number = self._texts.setdefault(text, len(self._texts))
        if number >= MAX_DMA_NAMES:
            raise self.refuse(f"the kernel has more than {MAX_DMA_NAMES} DMA names")
        return self.constant(number, Type.TEXT)

    def table(self, items: Sequence[int], item_type: Type) -> Value:
        address = len(self.memory)
        self.memory += [len(items), *items]
        return self.constant(address, LIST_OF[item_type])

    def emit(self, op: int, a: int = 0, b: int = 0, c: int = 0, bits: int = 64) -> int:
        self.instructions.append([op, a, b, c, bits])
        return len(self.instructions) - 1

    def compute(self, op: int, kind: Type, *operands: Value) -> Value:
        result = self.variable(kind)
        b, c, *_ = *(operand.address for operand in operands), 0, 0
        self.emit(op, result.address, b, c, 32 if kind is Type.INT32 else 64)
        return result

    def assign(self, target: Value, value: Value, what: str) -> None:
        self.check_fits(target.type, value, what)
        self.emit(MOVE, target.address, value.address)

    def check_fits(self, kind: Type, value: Value, what: str) -> None:
        if value.type is not kind and (value.type, kind) != (Type.INT32, Type.INT64):
            remedy = "A type never changes: convert with int32() or int64()."
            raise self.refuse(f"{what} is of type {kind.value}, and is given {value.type.value}", remedy)

    def land(self, *jumps: int) -> None:
        """Make these jumps lead to the next instruction."""
        for jump in jumps:
            self.instructions[jump][1] = len(self.instructions)

    def fail(self, message: str) -> None:
        self.messages.append(message)
        self.emit(FAIL, len(self.messages) - 1)
