"""What the simulated devices carry from one batch to the next, which is little: they otherwise start at rest."""

from __future__ import annotations

import base64
import io
import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass
class History:
    """Runs that follow one another on the same simulated bench share one of these."""

    elapsed_ns: int = 0
    """The next batch begins this long after the first did."""
    kept: dict[str, dict[str, NDArray[Any]]] = field(default_factory=dict)
    """Each device has a place of its own here, under its name, for a few small arrays."""

    def snapshot(self) -> str:
        """Give what is kept as text, for a worker or a result file. It is equal for equal arrays, or else empty."""
        kept = {name: {key: _as_text(array) for key, array in own.items()} for name, own in self.kept.items() if own}
        return json.dumps(kept, sort_keys=True) if kept else ""

    def restore(self, snapshot: str) -> History:
        kept = json.loads(snapshot or "{}")
        self.kept = {name: {key: _as_array(text) for key, text in own.items()} for name, own in kept.items()}
        return self


def _as_text(array: NDArray[Any]) -> str:
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return base64.b64encode(file.getvalue()).decode()


def _as_array(text: str) -> NDArray[Any]:
    return np.array(np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False))
