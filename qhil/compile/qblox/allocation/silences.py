"""Which state each measurement tells by sending no trigger, so that a `repeat` with `until` stays ended.

A skipped turn sends nothing. Where one outcome alone goes on, that one is silent: the first trigger then ends the loop,
and nothing need be forgotten. Otherwise every turn forgets the states, skipped or not, and an outcome that ends the
loop is silent. Neither way needs a conditional `latch_rst`, on which Qblox's documentation and q1simulator disagree.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from itertools import product

from qhil.compile.qblox.allocation.conditions import truth_of
from qhil.model import steps
from qhil.model.scan import Scan
from qhil.support.errors import InputError, Location, located

Outcome = Mapping[str, int]


def silent_states(scan: Scan, addresses: Mapping[str, int], read: Container[str]) -> dict[int, int]:
    """Return the silent state of each trigger address that an `until` tests. `read` has the results that decide."""
    loops = [step for step in scan.open_ended_steps if isinstance(step, steps.Repeat) and step.most_turns > 1]
    choices = [(loop, _outcomes_that_may_be_silent(scan.steps, loop, read)) for loop in loops]
    silent: dict[int, int] = {}
    for loop, outcomes in sorted(choices, key=lambda choice: len(choice[1])):
        wishes = ({addresses[name]: state for name, state in outcome.items()} for outcome in outcomes)
        wish = next((each for each in wishes if each | silent == silent | each), None)
        if wish is None:
            raise cannot_stay_ended(loop.location)
        silent |= wish
    return silent


def cannot_stay_ended(origin: Location) -> InputError:
    cause = "this `until` needs a trigger address the other way up than another loop or another point does"
    return InputError(cause, "Test one state in each turn, or measure fewer channels on the module.", origin)


def _outcomes_that_may_be_silent(block: steps.Steps, loop: steps.Repeat, read: Container[str]) -> list[Outcome]:
    """The one that is quickest to skip comes first."""
    assert loop.until is not None
    with located(loop.location):
        truth = truth_of(loop.until)
    ending, going_on = list[Outcome](), list[Outcome]()
    for row in product((0, 1), repeat=len(truth.results)):
        (ending if row in truth.rows else going_on).append(dict(zip(truth.results, row, strict=True)))
    if not truth.results:
        return [{}]
    own = {step.name for step in steps.walk(loop.body) if isinstance(step, steps.Measure) and step.name in read}
    keeping = going_on if len(going_on) == 1 and own <= set(truth.results) else []
    settled = {name for name in truth.results if len({outcome[name] for outcome in ending}) == 1}
    inside = {id(step) for step in steps.walk(loop.body)}
    lost = (
        (each.result, step.location)
        for step in steps.walk(block)
        if isinstance(step, steps.If) and id(step) not in inside
        for each in steps.comparisons(step.condition)
        if each.result in own - settled
    )
    if (first := next(lost, None)) is None:
        return keeping + ending
    if keeping:
        return keeping
    raise InputError(
        f"a sequencer forgets '{first[0]}' as it skips the turns that are left of the `repeat` at {loop.location}",
        "Measure it again after the `repeat`, and test that result.",
        first[1],
    )
