"""Moves a channel's offset between shots as a staircase.

A register follows the level. Each step takes it towards the target by no more than the slew allows, so the same loop
serves every jump of a sweep, and lasts the same time.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from qhil.compile.qblox import code
from qhil.compile.qblox.code import APPROACH, Instruction, Loop, Node, SweptWord
from qhil.model.bench_state import PROGRAM_STEP_NS
from qhil.model.quantities.values import Value
from qhil.targets.qblox.words import LEVEL_STEPS, level_word

_SHORTEST_STEP_NS = 500
"""The classical core works out a step in less."""


@dataclass(frozen=True)
class Staircase:
    steps: int = 0
    words: int = 0
    step_ns: int = 0

    @staticmethod
    def over(span_words: int, slew_per_s: Fraction) -> Staircase:
        if not span_words:
            return Staircase()
        words_per_ns = slew_per_s * LEVEL_STEPS / 10**9
        steps = math.ceil(span_words / max(1, math.floor(words_per_ns * PROGRAM_STEP_NS)))
        words = math.ceil(span_words / steps)
        return Staircase(steps, words, max(_SHORTEST_STEP_NS, math.ceil(words / words_per_ns)))

    @property
    def length_ns(self) -> int:
        return self.steps * self.step_ns

    def to(self, target: int | SweptWord) -> list[Node]:
        body = [Instruction(APPROACH, (target, self.words)), *code.timed("upd_param", (), self.step_ns, None)]
        return [Loop(self.steps, self.steps, body)] if self.steps else []


@dataclass(frozen=True)
class Slewing:
    lead_in: Staircase = Staircase()
    before_shot: Staircase = Staircase()
    tail: Staircase = Staircase()

    @staticmethod
    def of(offset: Value, slew_per_s: Fraction | None, triggered: bool) -> Slewing:
        """Nothing tells a core device when a lead-in is over, so where it triggers the shots there is none."""
        if slew_per_s is None:
            return Slewing()
        lowest, highest = level_word(offset.minimum), level_word(offset.maximum)
        tail = Staircase.over(max(highest, -lowest), slew_per_s)
        if triggered:
            return Slewing(Staircase(), Staircase.over(max(highest, 0) - min(lowest, 0), slew_per_s), tail)
        return Slewing(tail, Staircase.over(highest - lowest, slew_per_s), tail)
