"""What each kernel op puts on the timeline, and what it costs the CPU."""

from typing import NamedTuple

from qhil.compile.artiq import dialect as kernel
from qhil.targets.artiq import rules
from qhil.targets.artiq.costs import CpuCosts

_CALL_STATEMENTS = 2
"""`at_mu` and the call itself."""
LOOP_STATEMENTS = 5
"""To enter a loop, and for each of its turns."""


class Work(NamedTuple):
    """`events` RTIO events, the last of them `reach_mu` after the first."""

    events: int
    reach_mu: int
    cpu_ns: int


def work_of(op: kernel.KernelOp, costs: CpuCosts) -> Work:
    """For an op that holds no others. A read's wait and its FIFO accesses are not included."""
    around_ns = _CALL_STATEMENTS * costs.statement
    match op:
        case kernel.TtlOp() | kernel.GateOp() | kernel.DacWriteOp():
            return Work(1, 0, costs.event + around_ns)
        case kernel.RetuneOp():
            statements = rules.RETUNE_STATEMENTS + op.clear.data
            cpu_ns = costs.dds_set * (1 + op.clear.data) + statements * costs.statement + around_ns
            return Work(16, 2128, cpu_ns) if op.clear.data else Work(8, rules.AD9910_SET_MU, cpu_ns)
        case kernel.SetFrequencyOp():
            return Work(8, rules.AD9910_SET_MU, costs.dds_set + around_ns)
        case kernel.SwitchOp():
            return Work(4, 0, 4 * costs.event + 2 * around_ns)
        case kernel.AttenuateOp() | kernel.DacLoadOp():
            return Work(2, 0, 2 * costs.event + around_ns)
        case kernel.ConvertOp():
            events = 2 + rules.adc_transfers(kernel.integers(op.inputs))
            return Work(events, 0, events * (costs.event + costs.statement) + around_ns)
    return Work(0, 0, around_ns)
