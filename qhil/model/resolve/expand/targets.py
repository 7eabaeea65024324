"""Reads the targets under `for_each`, and those that `--for` puts in their place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from qhil.model.limits import MAX_TARGETS
from qhil.model.quantities.scope import check_name, is_name
from qhil.model.resolve.expand.substitution import Argument
from qhil.model.spec.experiment import Experiment
from qhil.model.yaml_text import location_of, text_at
from qhil.support.errors import InputError, Location, suggest

_FOR = Location("--for")


@dataclass(frozen=True)
class Target:
    name: str
    location: Location
    values: Mapping[str, Argument]
    """These are what the variable stands for, and each of its fields if the target is a record."""

    @property
    def members(self) -> frozenset[str]:
        """These are the names that it has or holds, as a pair holds its qubits."""
        return frozenset(
            each for value in self.values.values() for each in ([value] if isinstance(value, str) else value)
        )


def read_targets(experiment: Experiment, chosen: Sequence[str] | None) -> list[Target]:
    if not experiment.for_each:
        if chosen is not None or experiment.take_turns is not None:
            what = "`take_turns`" if chosen is None else "--for"
            remedy = "Add `for_each: {q: [q0, q1]}`, and write the steps for `q`."
            raise InputError(f"the experiment has no `for_each`, so {what} has no meaning", remedy, experiment.location)
        return []
    (variable, written), *others = experiment.for_each.items()
    location = experiment.where(variable)
    if others:
        remedy = "Make each target a record: `for_each: {pair: [{a: q0, b: q1}]}`."
        raise InputError("`for_each` takes one name", remedy, experiment.where(others[0][0]))
    if experiment.circuit is not None:
        raise InputError("`for_each` cannot play a `circuit`", "Write the experiment as a `sequence`.", location)
    check_name(variable, "the variable of `for_each`", location)
    targets = [_target(variable, each, location) for each in written]
    if chosen is not None:
        listed, has_records = {each.name: each for each in targets}, any(isinstance(each, dict) for each in written)
        for name in chosen if has_records else ():
            if name not in listed:
                raise InputError(f"`for_each` has no record '{name}'", suggest(name, listed), _FOR)
        targets, location = [listed.get(name) or _target(variable, text_at(name, _FOR), _FOR) for name in chosen], _FOR
    if not targets:
        raise InputError("there are no targets", "List them under `for_each`, or give --for q0,q1.", location)
    if len(targets) > MAX_TARGETS:
        raise InputError(f"{len(targets):,} targets are past the limit of {MAX_TARGETS}", "Use fewer.", location)
    seen: set[str] = set()
    for target in targets:
        if target.name in seen:
            remedy = "List it once. A record can be told from another by a `name`."
            raise InputError(f"the target '{target.name}' is listed twice", remedy, target.location)
        if any(each.partition(".")[0] == variable for each in target.members):
            cause = f"'{variable}' is the variable of `for_each`, so a target cannot be or hold that name"
            raise InputError(cause, "Give the variable another name.", target.location)
        seen.add(target.name)
    return targets


def _target(variable: str, written: str | Mapping[str, Argument], location: Location) -> Target:
    if isinstance(written, str):
        check_name(written, "a target", location)
        return Target(str(written), location_of(written, location), {variable: str(written)})
    location = location_of(next(iter(written), None), location)
    for key in written:
        check_name(key, "a record's field", location)
    name = written.get("name") or "_".join(each for each in written.values() if isinstance(each, str) and is_name(each))
    if not name or not isinstance(name, str):
        raise InputError("this record has no name to give its results", "Add `name: NAME`.", location)
    check_name(name, "a target", location)
    return Target(str(name), location, {variable: str(name)} | {f"{variable}.{key}": written[key] for key in written})
