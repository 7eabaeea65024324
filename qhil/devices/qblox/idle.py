"""The compiler now refuses what these did. This file goes with their last caller."""

from qhil.targets.qblox_states import port_states as idle_outputs

__all__ = ["check_tones_spared", "idle_outputs"]


def check_tones_spared(*_: object) -> None:
    pass
