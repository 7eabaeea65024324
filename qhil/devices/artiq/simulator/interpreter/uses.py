"""Notes which words of its memory a kernel reads before it has written them."""

import numpy as np
from numpy.typing import NDArray

from qhil.devices.artiq.simulator.interpreter import code as op
from qhil.support.jit import jit_inline

Uses = NDArray[np.uint8]
"""It has flags for each address of the memory, and then for each DMA name."""
FOUND, WRITTEN = 1, 2


@jit_inline
def _read(uses: Uses, address: int) -> None:
    if not uses[address]:
        uses[address] = FOUND


@jit_inline
def _note_list(uses: Uses, memory: NDArray[np.int64], operation: int, a: int, b: int, c: int) -> None:
    items = memory[b] + 1
    length = memory[items - 1]
    if operation != op.LOAD:
        _read(uses, a)
    if operation == op.FILL:
        for address in range(items, items + length):
            uses[address] |= WRITTEN
    elif -length <= memory[c] < length:
        address = items + memory[c] + length * (memory[c] < 0)
        if operation == op.LOAD:
            _read(uses, address)
        uses[a if operation == op.LOAD else address] |= WRITTEN


@jit_inline
def note_uses(uses: Uses, memory: NDArray[np.int64], operation: int, a: int, b: int, c: int) -> None:
    """Note the uses of an instruction that is about to run. An operand that it lacks is the cursor's address."""
    if operation == op.STEP or operation == op.ENTER:
        return
    if operation == op.CALL:
        uses[b] |= WRITTEN
        return
    _read(uses, b)
    _read(uses, c)
    if op.LOAD <= operation <= op.STORE_COUNT:
        _note_list(uses, memory, operation, a, b, c)
    elif not op.JUMP <= operation <= op.RETURN and operation < op.FAIL:
        uses[a] |= WRITTEN
    if operation == op.DMA_RECORD:
        uses[len(memory) + memory[b]] |= WRITTEN
    elif operation == op.DMA_PLAY and 0 <= memory[b] < op.MAX_DMA_NAMES:
        _read(uses, len(memory) + memory[b])
