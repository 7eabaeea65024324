"""Lays the targets' copies of a sequence side by side in one shot, and has those take turns that cannot be."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from qhil.model.quantities.scope import Scope
from qhil.model.resolve.calibration import Calibration
from qhil.model.resolve.expand.substitution import changed, parts_of
from qhil.model.spec.schema import Model
from qhil.model.spec.sequence import Choose, Cliffords, Pulse, Ramp, Repeat, Step
from qhil.support.errors import InputError, Location

Steps = tuple[Step, ...]
_CHANNEL_KEYS = ("channel", "during")


class SideBySide:
    """A step that is the same for every target is one object in all the `copies` of the `written` steps."""

    def __init__(self, written: Steps, copies: Mapping[str, Steps], calibration: Calibration, scope: Scope) -> None:
        self._calibration, self._scope = calibration, scope
        self._written = tuple(_flat(written))
        self._copies = {name: tuple(_flat(steps)) for name, steps in copies.items()}
        self._pulse_channels: dict[int, tuple[str, ...]] = {}
        self._together = self._steps_together()

    def turns(self, are_apart: Callable[[str, str], bool]) -> list[list[str]]:
        """Give each target the first turn in which it shares no channel, and meets none that it must keep from."""
        turns: list[tuple[list[str], set[str]]] = []
        for name, steps in self._copies.items():
            own = {c for pair in zip(self._written[: self._together], steps, strict=False) for c in self._own(*pair)}
            own.update(channel for step in steps[self._together :] for channel in self._channels(step))
            free = (t for t in turns if own.isdisjoint(t[1]) and not any(are_apart(name, other) for other in t[0]))
            if (turn := next(free, None)) is None:
                turns.append(turn := ([], set()))
            turn[0].append(name)
            turn[1].update(own)
        return [names for names, _ in turns]

    def steps(self, names: Sequence[str]) -> Steps:
        """Return one turn of these targets."""
        copies, count = [self._copies[name] for name in names], self._together
        if len(copies) == 1:
            return copies[0]
        together: Steps = _merged(self._written[:count], [each[:count] for each in copies])
        if count == len(self._written):
            return together
        location = self._written[count].location
        branches = tuple(new_step(location, sequence=each[count:]) for each in copies)
        return (*together, new_step(location, parallel=branches))

    def _steps_together(self) -> int:
        """Count the steps that all targets begin together.

        Waiting for the slowest would stretch a target's own delay, such as that of its T1. So from the first such delay
        on, each goes at its own pace. Waits before anything has been played lose nothing by being longer.
        """
        has_played = False
        for place, step in enumerate(self._written):
            has_played |= step.wait is None
            if has_played and self._has_own_pace(step, [each[place] for each in self._copies.values()]):
                return place
        return len(self._written)

    def _has_own_pace(self, written: Model, copies: Sequence[Model]) -> bool:
        if copies[0] is written or isinstance(written, Pulse):
            return False
        if isinstance(written, Cliffords):  # Waiting for slower gates would add to a target's error per gate.
            return True
        key = {Step: "wait", Repeat: "times", Choose: "index", Ramp: "duration"}.get(type(written))
        if key and getattr(written, key) is not None and self._differ([getattr(c, key) for c in copies], written):
            return True
        inside = zip(parts_of(written), *map(parts_of, copies), strict=True)
        return any(self._has_own_pace(part, others) for part, *others in inside)

    def _differ(self, texts: Sequence[str], written: Model) -> bool:
        if len(set(texts)) == 1:
            return False
        try:
            return len({self._scope.quantity(text, written.location).value for text in texts}) > 1
        except InputError:  # It follows a loop's index, or has a mistake that is reported later.
            return True

    def _own(self, written: Step, copy: Step) -> Iterator[str]:
        """Yield the channels of what is played for one target alone."""
        if copy is written:
            return
        if not _can_merge(written, copy):
            yield from self._channels(copy)
            return
        for pair in zip(_inner_steps(written), _inner_steps(copy), strict=True):
            yield from self._own(*pair)

    def _channels(self, written: Model) -> Iterator[str]:
        if isinstance(written, Pulse):
            if id(written) not in self._pulse_channels:
                self._pulse_channels[id(written)] = self._calibration.fields(written).get("channel", ())
            yield from self._pulse_channels[id(written)]
            return
        for key in _CHANNEL_KEYS:
            named = written.__dict__.get(key) or ()
            yield from [named] if isinstance(named, str) else named
        for part in parts_of(written):
            yield from self._channels(part)


def new_step(location: Location, **kind: Any) -> Step:
    return changed(_empty_step(), location, **kind)


@cache
def _empty_step() -> Step:
    return Step.model_validate({})


def _flat(steps: Steps) -> Iterator[Step]:
    for step in steps:
        is_sequence = step.sequence is not None and len(step.__pydantic_fields_set__) == 1
        yield from _flat(step.sequence or ()) if is_sequence else (step,)


def _inner_steps(written: Model) -> Iterator[Step]:
    for part in parts_of(written):
        yield from [part] if isinstance(part, Step) else _inner_steps(part)


def _holds_steps(value: Any) -> bool:
    return isinstance(value, Step) or (isinstance(value, tuple) and any(map(_holds_steps, value)))


def _can_merge(written: Model, copy: Model) -> bool:
    """Tell whether they differ only in the steps inside them, so that one loop or one branch can serve all."""
    return all(
        old is new or _holds_steps(old) or (isinstance(old, Model) and _can_merge(old, new))
        for old, new in zip(written.__dict__.values(), copy.__dict__.values(), strict=True)
    )


def _merged(written: Any, copies: Sequence[Any]) -> Any:
    if copies[0] is written:
        return written
    if isinstance(written, tuple):
        return tuple(_merged(part, others) for part, *others in zip(written, *copies, strict=True))
    if isinstance(written, Step) and not _can_merge(written, copies[0]):
        return new_step(written.location, parallel=tuple(copies))
    parts = {
        key: _merged(part, [each.__dict__[key] for each in copies])
        for key, part in written.__dict__.items()
        if copies[0].__dict__[key] is not part
    }
    return changed(written, **parts)
