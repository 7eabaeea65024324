"""What the simulated devices carry from one batch to the next, which is little: they otherwise start at rest."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class History:
    """Runs that follow one another on the same simulated bench share one of these."""

    elapsed_ns: int = 0
    """The next batch begins this long after the first did."""
    kept: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each device has a place of its own here, under its name."""
