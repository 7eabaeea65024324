"""Says when each round of a scan over time begins."""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np

from qhil.artefacts.plan import Batch, Plan
from qhil.model.quantities.units import TIME, format_quantity
from qhil.model.scan import Scan
from qhil.runners.clock import Clock
from qhil.runners.hosts import HostRig
from qhil.support.arrays import Floats

_SLACK = 0.01
"""A round that is late by less than this share of `every` is on time."""


def host_waits_s(scan: Scan, plan: Plan) -> float:
    """Estimate how long a run waits for its rounds and for what it steps, by going through it on simulated time."""
    if not (scan.host_values or scan.settling) and scan.rounds_axis is None:
        return 0.0
    clock = Clock(is_real=False)
    hosts, rounds = (
        HostRig([scan], defaultdict(lambda: "sim"), clock),
        Rounds(scan, plan, np.full(len(plan.batches), np.nan)),
    )
    before = None
    for batch in plan.batches:
        clock.wait_until(rounds.due_s(batch, clock.now_s()))
        hosts.step(scan, batch.box)
        clock.count(scan.settle_s(before, batch.box) + batch.duration_ns / 1e9)
        before = batch.box
    return (clock.simulated_ns - plan.duration_ns) / 1e9


class Rounds:
    """A round is due `every` after the one before. One that is late moves the rest, so that none is hurried."""

    def __init__(self, scan: Scan, plan: Plan, starts_s: Floats) -> None:
        """`starts_s` says when each batch began, and is NaN for those that are still to be taken."""
        self._axis = scan.rounds_axis
        self._every_s = 0.0 if self._axis is None else float(scan.axes[self._axis].every_s)
        self._began_s: dict[int, float] = {}
        self._late_s: list[float] = []
        for batch, start_s in zip(plan.batches, starts_s.tolist(), strict=True):
            if not math.isnan(start_s):
                self._began_s.setdefault(self._round_of(batch), start_s)

    def due_s(self, batch: Batch, now_s: float) -> float:
        """Return when a batch's turn comes."""
        number = self._round_of(batch)
        if number in self._began_s or not self._every_s:
            return now_s
        due_s = self._began_s.get(number - 1, now_s - self._every_s) + self._every_s
        if now_s - due_s > _SLACK * self._every_s:
            self._late_s.append(now_s - due_s)
        return self._began_s.setdefault(number, max(due_s, now_s))

    @property
    def notes(self) -> list[str]:
        if not self._late_s:
            return []
        most = format_quantity(max(self._late_s), TIME, 3)
        return [f"{len(self._late_s)} of the rounds began later than `every` asks, by up to {most}"]

    def _round_of(self, batch: Batch) -> int:
        return 0 if self._axis is None else batch.box[self._axis].start
