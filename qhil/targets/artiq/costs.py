"""What a kernel's calls cost the core device's CPU. Slack worked out from these is an estimate.

`event`, `dds_set`, `dma_record` and `dma_playback` are the upper bounds that ARTIQ's own hardware tests assert, and
`rpc` is their bound on the mean. Where ARTIQ 8 and 9 differ they are the slower, as a kernel must run on both.
The others are assumed. A bench's `cpu_costs` replaces any of them.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class CpuCosts:
    """All are in nanoseconds. A driver call costs `event` for each RTIO event that it submits, unless listed here."""

    event: int = 480
    dds_set: int = 11_000
    """An AD9910's or AD9912's `set_mu` costs this for each 8 of its events."""
    input: int = 1_000
    """One read of an input FIFO costs this, after its data has arrived."""
    statement: int = 40
    """One simple statement, test or loop turn of the kernel's own code costs this."""
    async_rpc: int = 100_000
    async_rpc_word: int = 100
    rpc: int = 3_500_000
    dma_record: int = 11_000
    """Each event that is recorded costs this."""
    dma_playback: int = 4_500
    dma_event: int = 64
    """Each event that is played back costs this."""

    @property
    def wide_word(self) -> int:
        """Each word of a wide event after the first costs this."""
        return self.event // 8


CPU_COSTS = {
    "rv32g": CpuCosts(),
    "rv32ima": CpuCosts(),
    "cortexa9": CpuCosts(event=810, statement=10, dma_playback=6_200),
}

FASTER_IN_ARTIQ_9 = {
    "rv32g": {"dma_playback": 3_000},
    "rv32ima": {"dma_playback": 3_000},
    "cortexa9": {"dma_playback": 4_500},
}
