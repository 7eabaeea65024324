"""Staircases that move a Zotino's output no faster than its `slew`.

The kernel keeps the code that each such output rests at, so a ramp is one call, and lasts only as long as it must.
"""

from dataclasses import dataclass, replace
from math import ceil, floor

from qhil.compile.artiq.binding import BoundChannel, Level
from qhil.compile.artiq.formulas import Tables, formula
from qhil.model.bench_state import PROGRAM_STEP_NS
from qhil.model.quantities.values import Box, round_half_up
from qhil.targets.artiq import rules
from qhil.targets.artiq.costs import CpuCosts
from qhil.targets.artiq.devices import Dac

_STEP_EVENTS, _STEP_STATEMENTS, _CALL_STATEMENTS = 3, 8, 6
_SETTLE_MU = rules.whole_cycles_mu(rules.DAC_SETTLE_MU)


@dataclass(frozen=True)
class Ramp:
    """To `goal`, in at most `steps` of `step_codes`. Each step ends a `step_mu`, and the call itself has `call_mu`."""

    line: BoundChannel
    goal: Level
    steps: int
    step_codes: int
    step_mu: int
    call_mu: int
    within: tuple[int, int] | None = None
    """In place of `goal`, the nearest code from the first of these to the second."""

    @property
    def longest_mu(self) -> int:
        return self.call_mu + self.steps * self.step_mu

    def statement(self, box: Box, tables: Tables) -> str:
        line = self.line
        assert isinstance(line.device, Dac)
        goal = f"{formula(self.goal.code, box, tables):32}"
        if self.goal.kept:
            goal = f"{line.found_code} + {goal}"
        if self.within:
            goal = f"max({self.within[0]}, min({line.resting_code}, {self.within[1]}))"
        arguments = f"{line.device.index}, {line.resting_code}, {goal}, {self.step_codes}, int64({self.step_mu})"
        return f"{line.resting_code} = self.ramp_{line.card}({arguments})"


def ramp(line: BoundChannel, origin: Level | None, goal: Level, costs: CpuCosts) -> Ramp:
    """From any point of `origin`, or from anywhere, to any point of `goal`."""
    slew_per_s = line.output.slew_per_s
    assert slew_per_s is not None and isinstance(line.device, Dac)
    codes_per_ns = slew_per_s / line.output.connector.amplitude_step / 10**9
    step_codes = min(max(1, floor(codes_per_ns * PROGRAM_STEP_NS)), rules.DAC_TOP_CODE)
    least_mu = max(_transfer_mu(line.device), _step_ns(costs))
    step_mu = rules.whole_cycles_mu(max(ceil(step_codes / codes_per_ns), least_mu))
    return Ramp(line, goal, ceil(_distance(origin, goal) / step_codes), step_codes, step_mu, _call_mu(costs))


def ramp_into_sweep(line: BoundChannel, costs: CpuCosts) -> Ramp:
    """From anywhere to the nearest level that the sweep spans. A kernel that goes on with a run thus moves nothing."""
    code = line.level.code
    within = round_half_up(code.minimum), min(round_half_up(code.maximum), rules.DAC_TOP_CODE)
    return replace(ramp(line, None, line.level, costs), within=within)


def ramp_method(line: BoundChannel, costs: CpuCosts) -> str:
    assert isinstance(line.device, Dac)
    return f'''\
@kernel
def ramp_{line.card}(self, pin: TInt32, code: TInt32, goal: TInt32, most: TInt32, step_mu: TInt64) -> TInt32:
    """Step from `code` to `goal`, waiting before each step, and leave the cursor after the last."""
    goal = min(goal, {rules.DAC_TOP_CODE})
    done_mu = now_mu() + {_call_mu(costs)}
    while code != goal:
        code = max(code - most, min(code + most, goal))
        done_mu += step_mu
        at_mu(done_mu - {_transfer_mu(line.device)})
        self.{line.card}.write_dac_mu(pin, code)
        at_mu(done_mu - {rules.DAC_LOAD_MU})
        self.{line.card}.load()
    at_mu(done_mu)
    return code
'''


def _distance(origin: Level | None, goal: Level) -> int:
    """The most codes between them."""
    if origin is not None and origin.kept == goal.kept:
        return ceil(max(goal.code.maximum - origin.code.minimum, origin.code.maximum - goal.code.minimum))
    known = goal if origin is None or origin.kept else origin
    if known.kept:
        return rules.DAC_TOP_CODE
    return ceil(max(known.code.maximum, rules.DAC_TOP_CODE - known.code.minimum))


def _transfer_mu(dac: Dac) -> int:
    return rules.dac_write_mu(dac) + _SETTLE_MU + rules.DAC_LOAD_MU


def _step_ns(costs: CpuCosts) -> int:
    return _STEP_EVENTS * costs.event + _STEP_STATEMENTS * costs.statement


def _call_mu(costs: CpuCosts) -> int:
    return rules.whole_cycles_mu(_CALL_STATEMENTS * costs.statement + _step_ns(costs) + rules.UNDERFLOW_MARGIN_MU)
