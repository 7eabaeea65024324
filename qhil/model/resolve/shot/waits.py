"""What must hold of the steps whose length only the instrument learns: `wait_for`, and a `repeat` with `until`."""

from __future__ import annotations

from dataclasses import replace

from qhil.model import steps
from qhil.model.limits import MAX_NESTED_UNTILS
from qhil.model.quantities.values import ZERO
from qhil.model.wiring import Channel
from qhil.support.errors import InputError, Location


def with_reaction_times(block: steps.Steps) -> steps.Steps:
    """Make the `wait` that directly follows a `wait_for` a part of it."""
    done: list[steps.Step] = []
    for step in block:
        before = done[-1] if done else None
        if isinstance(step, steps.Wait) and isinstance(before, steps.WaitFor) and before.reaction_ns == ZERO:
            done[-1] = before.with_reaction(step.duration_ns)
        else:
            done.append(step)
    return tuple(done)


def alone_in(parallel: steps.Parallel) -> steps.Steps:
    """Return the steps of a `parallel` that waits. Other branches could not know when theirs are due."""
    branches = [branch for branch in parallel.branches if branch]
    if len(branches) == 1:
        return branches[0]
    step = next(steps.open_ended((parallel,)))
    remedy = "Take it out of the `parallel`. Under `for_each`, give the experiment `take_turns: all`."
    if isinstance(step, steps.WaitFor):
        remedy += " To keep channels on meanwhile, list them under `during`."
    raise InputError(f"nothing can run beside {steps.title_of(step)}, whose length is not known", remedy, step.location)


def with_until(loop: steps.Repeat, condition: steps.Condition, name: str | None) -> steps.Repeat:
    given = {steps.result_of(step) for step in steps.walk(loop.body)}
    if not any(comparison.result in given for comparison in steps.comparisons(condition)):
        cause = "`until` tests no result of its own `repeat`, so no turn could change it"
        raise InputError(cause, "Measure, count or read inside `do`, and test that.", loop.location)
    if _nesting(loop.body) >= MAX_NESTED_UNTILS:
        cause = f"`until` is nested deeper than the limit of {MAX_NESTED_UNTILS}"
        raise InputError(cause, "Join the conditions with `and`.", loop.location)
    return replace(loop, until=condition, name=name)


def _nesting(block: steps.Steps) -> int:
    return max(
        (
            _nesting(inner) + (isinstance(step, steps.Repeat) and step.until is not None)
            for step in block
            for inner in steps.blocks_of(step)
        ),
        default=0,
    )


def check_line(channel: Channel, location: Location) -> None:
    if channel.inverted:
        cause = f"'{channel.name}' is `inverted`, and edges and levels are read as they are at the connector"
        raise InputError(cause, "Remove `inverted`, and ask for the other edge or level.", location)
