"""The targets of a `for_each`: the qubits, ions or records for each of which an experiment is played."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Targets:
    names: tuple[str, ...] = ()
    turns: tuple[tuple[str, ...], ...] = ()
    """A shot plays the whole sequence once for each of these groups, whose members play side by side."""
    entries: Mapping[str, str] = field(default_factory=dict)
    """This gives the target for which each calibration entry is updated."""

    def of_name(self, name: str) -> str | None:
        """Return the target of a result, a fit or a computed value, as `q0` is of `q0.p1`."""
        head = name.partition(".")[0]
        return head if head != name and head in self.names else None


def context_of(target: str) -> str:
    """A location has this among its contexts where its line is played for this target."""
    return f"for the target {target}"


def own_name(name: str, target: str) -> str:
    """A target's own axis or param has the target last, so that `frequency.q0` is not the calibration's entry."""
    return f"{name}.{target}"
