"""How a long job tells of its progress."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""It is told a stage (`checking` or `running`) and the fraction of it that is done."""


def quietly(stage: str, done: float) -> None:
    pass
