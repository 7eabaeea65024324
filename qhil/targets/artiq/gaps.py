"""The gaps that a sequence needs for a core device to keep up with its retunes and its feedback."""

from qhil.targets.artiq.cards.urukul import AD9910_SET_MU, DDS_SETTLE_MU, RETUNE_STATEMENTS
from qhil.targets.artiq.costs import CpuCosts
from qhil.targets.artiq.rules import COARSE_MU, TABLE_STATEMENTS, UNDERFLOW_MARGIN_MU


def retune_gap_ns(costs: CpuCosts, retunes: int, on_one_card: int | None = None, pulse_ns: int = 0) -> int:
    """Return the gap before each of a long run of pulses, when each needs new words on `retunes` AD9910 channels.

    `on_one_card` is the most of them that share an Urukul (default: all). The CPU works during the pulses too, so a
    longer `pulse_ns` shortens the gap, down to what the SPI bus needs.
    """
    bus_ns = (retunes if on_one_card is None else on_one_card) * AD9910_SET_MU + DDS_SETTLE_MU
    statements = 3 * (TABLE_STATEMENTS + 2) + RETUNE_STATEMENTS
    cpu_ns = retunes * (costs.dds_set + 2 * costs.event + statements * costs.statement)
    return max(bus_ns, cpu_ns - pulse_ns) if retunes else COARSE_MU


def feedback_gap_ns(costs: CpuCosts, reads: int = 1, retunes: int = 0, edges: int = 1) -> int:
    """Return the gap from the end of a gate to a pulse that depends on its count.

    `reads` is 1 for each EdgeCounter and 9 for each TTLInOut. `retunes` and `edges` are the AD9910 updates and the TTL
    edges that must then be submitted, up to that pulse's start.
    """
    statements = (2 * reads + retunes + edges + 2) * (TABLE_STATEMENTS + 3) + RETUNE_STATEMENTS * retunes
    retune_ns = max(costs.dds_set, AD9910_SET_MU + costs.dds_set // 8)
    cpu_ns = reads * costs.input + retunes * retune_ns + edges * costs.event + statements * costs.statement
    return cpu_ns + 2 * UNDERFLOW_MARGIN_MU + (DDS_SETTLE_MU if retunes else 0)
