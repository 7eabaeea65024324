"""The time of a run: the computer's, or with no real instrument a simulated one, for which nothing sleeps."""

from __future__ import annotations

import time
from fractions import Fraction

from qhil.support.interrupts import stop_if_interrupted

_NAP_S = 1.0
"""A long wait looks at the clock this often, so that it ends on time after the computer has slept."""


class Clock:
    def __init__(self, is_real: bool) -> None:
        self.is_real = is_real
        self._made_s = time.time()
        self.simulated_ns = 0

    def now_s(self) -> float:
        """A real clock counts from 1970, and a simulated one from the beginning of the run."""
        return time.time() if self.is_real else self.simulated_ns / 1e9

    @property
    def elapsed_ns(self) -> int:
        return round((time.time() - self._made_s) * 1e9) if self.is_real else self.simulated_ns

    def count(self, seconds: Fraction | float) -> None:
        """Take note of time that a simulated instrument would have taken."""
        self.simulated_ns += round(seconds * 10**9)

    def wait_until(self, due_s: float) -> None:
        if not self.is_real:
            self.simulated_ns = max(self.simulated_ns, round(due_s * 1e9))
        while self.is_real and (left_s := due_s - time.time()) > 0:
            stop_if_interrupted()
            time.sleep(min(left_s, _NAP_S))
