"""What a Cluster can do of `wait_for` and `until`, as far as the steps alone tell."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from qhil.artefacts.qblox import AwaitedInput
from qhil.model import steps
from qhil.model.quantities.units import format_ns
from qhil.model.scan import Scan
from qhil.model.wiring import TRIGGER_INPUT, Channel, Cluster
from qhil.support.errors import InputError
from qhil.targets.qblox.hardware import EXTERNAL_LATENCY_NS, TRIGGER_GRID_NS, TRIGGER_SPACING_NS

_RESUMING_NS = 16
"""`wait_trigger` takes 4 ns, and the waveform that ends a pulse `during` it takes 12 ns."""


@dataclass(frozen=True)
class Tries:
    """Each turn of the `repeat` with `until` around a measurement has its own bins, along `axis` of its repeats."""

    axis: int
    times: int
    name: str | None


def is_trigger_input(channel: Channel) -> bool:
    return channel.output is None and channel.input is not None and channel.input.name == TRIGGER_INPUT


def tries_of(block: steps.Steps, axis: int = 0) -> dict[str, Tries]:
    """One measurement of each loop, which is in no further `repeat`, carries the name for its number of turns."""
    found: dict[str, Tries] = {}
    for step in block:
        if isinstance(step, steps.Repeat) and step.until is not None:
            counter = next(steps.comparisons(step.until)).result
            for each in (each for each in steps.walk(step.body) if isinstance(each, steps.Measure)):
                found[each.name] = Tries(axis, step.most_turns, step.name if each.name == counter else None)
        else:
            for inner in steps.blocks_of(step):
                found |= tries_of(inner, axis + isinstance(step, steps.Repeat))
    return found


def check_waits(scan: Scan, cluster: Cluster) -> None:
    for step in scan.distinct_steps:
        if isinstance(step, steps.Read) and scan.channels[step.channel].instrument == cluster.name:
            raise InputError("a Cluster cannot `read` a level", "Use a TTL of an ARTIQ core device.", step.location)
        if isinstance(step, steps.If) or steps.condition_of(step):
            _refuse_waits_inside(step)
    for step in scan.open_ended_steps:
        if scan.period_ns is not None:
            cause = f"a Cluster cannot keep a `period` across {steps.title_of(step)}"
            raise InputError(cause, "Remove `period`, and begin the sequence with a `wait`.", scan.period_location)
        if all(map(is_trigger_input, scan.channels.values())):
            raise InputError("the experiment plays nothing", "Add a `pulse` or a `measure`.", step.location)
        if isinstance(step, steps.WaitFor):
            _check_wait(scan, cluster, step)
        else:
            _check_loop(step)


def awaited_inputs(scan: Scan) -> tuple[AwaitedInput, ...]:
    waits = (step for step in scan.distinct_steps if isinstance(step, steps.WaitFor))
    return tuple(AwaitedInput(step.channel, step.timeout_ns, step.location) for step in waits)


def notes_on_waits(scan: Scan, skipped_turn_ns: int, sends_states: bool) -> Iterator[str]:
    for step in scan.open_ended_steps:
        if isinstance(step, steps.WaitFor):
            least_ns = _least_reaction_ns(scan.channels, step)
            yield (
                f"{step.location}: the least reaction time to this edge is {format_ns(least_ns)}, and what follows "
                f"keeps its time to {TRIGGER_GRID_NS} ns"
            ) + f"; an edge within {TRIGGER_SPACING_NS} ns of a measured state's trigger is a fault" * sends_states
        elif step.most_turns > 1:
            yield (
                f"{step.location}: a sequencer cannot leave a loop, so once `until` holds it skips each turn that is "
                f"left in {format_ns(skipped_turn_ns)}, which adds up to "
                f"{format_ns(skipped_turn_ns * (step.most_turns - 1))} after a first turn"
            )


def _refuse_waits_inside(step: steps.Step) -> None:
    inside: Sequence[steps.Step] = [each for block in steps.blocks_of(step) for each in block]
    if inner := next(steps.open_ended(tuple(inside)), None):
        around = "an `if`" if isinstance(step, steps.If) else "a `repeat` with `until`"
        cause = f"a sequencer cannot branch, so on a Cluster {steps.title_of(inner)} cannot stand inside {around}"
        raise InputError(cause, "Move it out.", inner.location)


def _least_reaction_ns(channels: Mapping[str, Channel], step: steps.WaitFor) -> int:
    playing = (each for each in channels.values() if not is_trigger_input(each))
    ahead_ns = max(each.latency_ns + max(each.opening_lag_ns, each.closing_lag_ns) for each in playing)
    return channels[step.channel].latency_ns + EXTERNAL_LATENCY_NS + _RESUMING_NS + ahead_ns


def _check_wait(scan: Scan, cluster: Cluster, step: steps.WaitFor) -> None:
    if not is_trigger_input(scan.channels[step.channel]):
        cause = f"a Cluster waits only for its trigger input, which '{step.channel}' is not"
        raise InputError(cause, f"Use a channel with `input: {cluster.name}.{TRIGGER_INPUT}`.", step.location)
    if step.edge != "rising":
        raise InputError("a Cluster's trigger input sees only rising edges", "Invert the signal.", step.location)
    if step.name is not None:
        cause = "a sequencer waits for ever, so on a Cluster a timeout is the host's, and always a fault"
        raise InputError(cause, "Remove `as`.", step.location)
    least_ns, given_ns = _least_reaction_ns(scan.channels, step), step.reaction_ns.minimum
    if given_ns < least_ns:
        where = scan.describe_point(step.reaction_ns.lowest_point())
        cause = f"the least reaction time to this edge is {format_ns(least_ns)}, and there is {format_ns(given_ns)}"
        remedy = f"Follow this step with a `wait` that is {least_ns - given_ns} ns longer than it has now."
        raise InputError(cause + where, remedy, step.location)


def _check_loop(loop: steps.Repeat) -> None:
    assert loop.until is not None
    if loop.index is not None:
        cause = "on a Cluster, a `repeat` with `until` cannot have an `index`"
        raise InputError(cause, "Remove the `index`, or write the turns out in `if`s.", loop.location)
    measures = {step.name: step for step in steps.walk(loop.body) if isinstance(step, steps.Measure)}
    for name in (each.result for each in steps.comparisons(loop.until) if each.result not in measures):
        cause = f"a sequencer forgets every state in each turn, so `until` cannot test '{name}' from before the loop"
        raise InputError(cause, "Test only the states that the turns measure.", loop.location)
    for measure in (measure for measure in measures.values() if measure.trace):
        cause = f"the scope would average every turn of the 'repeat' around '{measure.name}' into one trace"
        raise InputError(cause, "Take the trace outside the 'repeat'.", measure.location)
