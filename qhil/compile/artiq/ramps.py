"""Staircases that move a DAC's output no faster than its `slew`.

The kernel keeps the code that each such output rests at, so a ramp is one call, and lasts only as long as it must.
"""

from dataclasses import dataclass, replace
from math import ceil, floor

from qhil.compile.artiq.card import (
    DacChannel,
    Level,
)
from qhil.compile.artiq.formulas import Tables, formula
from qhil.model.bench_state import PROGRAM_STEP_NS
from qhil.model.quantities.values import Box, round_half_up
from qhil.targets.artiq import rules
from qhil.targets.artiq.costs import CpuCosts

_STEP_STATEMENTS, _CALL_STATEMENTS = 8, 6


@dataclass(frozen=True)
class Ramp:
    """It reaches `goal` in at most `steps` of `step_codes`. Each ends a `step_mu`, and the call takes `call_mu`."""

    bound: DacChannel
    goal: Level
    steps: int
    step_codes: int
    step_mu: int
    call_mu: int
    within: tuple[int, int] | None = None
    """If this is given, the goal is the nearest code from the first of these to the second."""

    @property
    def longest_mu(self) -> int:
        return self.call_mu + self.steps * self.step_mu

    def statement(self, box: Box, tables: Tables) -> str:
        bound = self.bound
        goal = f"{formula(bound.code(self.goal), box, tables):32}"
        if self.goal.kept:
            goal = f"{bound.found_code} + {goal}"
        if self.within:
            goal = f"max({self.within[0]}, min({bound.resting_code}, {self.within[1]}))"
        arguments = f"{bound.device.index}, {bound.resting_code}, {goal}, {self.step_codes}, int64({self.step_mu})"
        return f"{bound.resting_code} = self.ramp_{bound.card}({arguments})"


def ramp(bound: DacChannel, origin: Level | None, goal: Level, costs: CpuCosts) -> Ramp:
    """Plan a ramp from any point of `origin`, or from anywhere, to any point of `goal`."""
    slew_per_s = bound.output.slew_per_s
    assert slew_per_s is not None
    codes_per_ns = slew_per_s / bound.output.connector.amplitude_step / 10**9
    step_codes = min(max(1, floor(codes_per_ns * PROGRAM_STEP_NS)), bound.device.top_code)
    least_mu = max(max(ahead_mu for ahead_mu, _ in bound.ramp_step()), _step_ns(bound, costs))
    step_mu = rules.whole_cycles_mu(max(ceil(step_codes / codes_per_ns), least_mu))
    return Ramp(
        bound, goal, ceil(_distance(bound, origin, goal) / step_codes), step_codes, step_mu, _call_mu(bound, costs)
    )


def ramp_into_sweep(bound: DacChannel, costs: CpuCosts) -> Ramp:
    """Plan a ramp to the nearest level that the sweep spans. A kernel that goes on with a run thus moves nothing."""
    code = bound.code(bound.level)
    within = round_half_up(code.minimum), min(round_half_up(code.maximum), bound.device.top_code)
    return replace(ramp(bound, None, bound.level, costs), within=within)


def ramp_method(bound: DacChannel, costs: CpuCosts) -> str:
    step = "".join(f"        at_mu(done_mu - {ahead_mu})\n        {text}\n" for ahead_mu, text in bound.ramp_step())
    return f'''\
@kernel
def ramp_{bound.card}(self, pin: TInt32, code: TInt32, goal: TInt32, most: TInt32, step_mu: TInt64) -> TInt32:
    """Step from `code` to `goal`, waiting before each step, and leave the cursor after the last."""
    goal = min(goal, {bound.device.top_code})
    done_mu = now_mu() + {_call_mu(bound, costs)}
    while code != goal:
        code = max(code - most, min(code + most, goal))
        done_mu += step_mu
{step}\
    at_mu(done_mu)
    return code
'''


def _distance(bound: DacChannel, origin: Level | None, goal: Level) -> int:
    """Return the most codes that can lie between them."""
    if origin is not None and origin.kept == goal.kept:
        start, end = bound.code(origin), bound.code(goal)
        return ceil(max(end.maximum - start.minimum, start.maximum - end.minimum))
    known = goal if origin is None or origin.kept else origin
    if known.kept:
        return bound.device.top_code
    return ceil(max(bound.code(known).maximum, bound.device.top_code - bound.code(known).minimum))


def _step_ns(bound: DacChannel, costs: CpuCosts) -> int:
    return bound.timing.events * costs.event + _STEP_STATEMENTS * costs.statement


def _call_mu(bound: DacChannel, costs: CpuCosts) -> int:
    return rules.whole_cycles_mu(
        _CALL_STATEMENTS * costs.statement + _step_ns(bound, costs) + rules.UNDERFLOW_MARGIN_MU
    )
