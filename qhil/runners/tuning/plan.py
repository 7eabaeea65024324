"""Reads a tune-up's plan, and gives the scan of each try of each of its steps."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from qhil.model.quantities.scope import check_name
from qhil.model.resolve.expand.substitution import changed
from qhil.model.resolve.expand.targets import read_targets
from qhil.model.resolve.loading import load
from qhil.model.scan import Scan
from qhil.model.spec.experiment import Experiment, Target
from qhil.model.spec.files import Files, display_name
from qhil.model.spec.tuning import PlanStep, TuningPlan
from qhil.model.yaml_text import parse_yaml
from qhil.runners import preparing
from qhil.runners.tuning.routines import find_routine
from qhil.support.errors import InputError, Location, located, suggest

_VARIABLE = "each_target"


@dataclass(frozen=True)
class Step:
    name: str
    written: PlanStep
    routine: Experiment
    targets: Mapping[str, Target]
    """These are its group's targets by name, as they are written."""
    tries: tuple[Mapping[str, str], ...]
    """These are the settings of the first try, and then of each retry."""

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """An error in a routine also says which step of the plan ran it."""
        try:
            with located(self.written.location):
                yield
        except InputError as error:
            if error.location and error.location.file != self.written.location.file:
                context = f"in the step '{self.name}' at {self.written.location}"
                error.location = replace(error.location, contexts=(*error.location.contexts, context))
            raise


@dataclass(frozen=True)
class Plan:
    path: Path
    bench: Path
    steps: tuple[Step, ...]
    holds: Mapping[str, Sequence[str]]
    """Each target has here the other targets that it is made of, as a pair has its qubits."""

    def scan(self, step: Step, attempt: int, targets: Sequence[str]) -> Scan:
        """`attempt` counts the step's tries from 0."""
        routine, chosen = step.routine, targets if step.routine.for_each else None
        if chosen and not all(isinstance(step.targets[name], str) for name in chosen):
            records = {variable: [step.targets[name] for name in chosen] for variable in routine.for_each}
            routine, chosen = routine.model_copy(update={"for_each": records}), None
        with step.blamed():
            return preparing.load(routine, self.bench, step.tries[attempt], chosen)

    def chosen(self, names: Iterable[str] | None) -> list[str]:
        """Give these targets, and every record that is made of them alone."""
        if names is None:
            return list(self.holds)
        named = known_targets(names, self.holds)
        return [name for name, parts in self.holds.items() if name in named or (parts and named.issuperset(parts))]

    def steps_from(self, first: str | None) -> tuple[Step, ...]:
        names = [step.name for step in self.steps]
        if first is not None and first not in names:
            raise InputError(f"the plan has no step '{first}'", suggest(first, names), Location(str(self.path)))
        return self.steps[0 if first is None else names.index(first) :]


def known_targets(names: Iterable[str], known: Collection[str]) -> set[str]:
    """`names` may also be one text with commas in it."""
    named = {name.strip() for name in (names.split(",") if isinstance(names, str) else map(str, names))}
    for name in sorted(named - set(known)) if named else [""]:
        raise InputError(f"the tune-up has no target '{name}'", suggest(name, known), Location("--for"))
    return named


def read_plan(path: Path) -> Plan:
    name = display_name(path)
    data = parse_yaml(Files().read(path), name)
    if not isinstance(data, dict) or data.keys() & {"instruments", "sequence", "circuit"}:
        raise InputError("this is not a plan", "A plan has a `bench`, `targets` and `steps`.", Location(name, 1))
    written = TuningPlan.model_validate(data)
    for key in ("targets", "steps"):
        if not getattr(written, key):
            raise InputError(f"the plan has no `{key}`", "Add at least one.", written.location)
    groups, members = _groups(written)
    steps: dict[str, Step] = {}
    for each in written.steps:
        step = _step(each, written, path.parent, groups, steps)
        steps[step.name] = step
    for key in written.set:
        if key not in (params := {"shots", *(param for step in steps.values() for param in step.routine.params)}):
            raise InputError(f"no routine of this plan has a param '{key}'", suggest(key, params), written.where(key))
    holds = {name: [part for part in members if part in own and part != name] for name, own in members.items()}
    Files().read(bench := path.parent / Path(written.bench).expanduser(), written.where(written.bench))
    return Plan(path, bench, tuple(steps.values()), holds)


def _groups(plan: TuningPlan) -> tuple[dict[str, dict[str, Target]], dict[str, frozenset[str]]]:
    groups: dict[str, dict[str, Target]] = {}
    members: dict[str, frozenset[str]] = {}
    for group, written in plan.targets.items():
        if not written:
            raise InputError(f"the group '{group}' has no targets", "List some, or remove it.", plan.where(group))
        targets = read_targets(changed(Experiment(), plan.where(group), for_each={_VARIABLE: written}), None)
        groups[group] = {target.name: each for target, each in zip(targets, written, strict=True)}
        for target in targets:
            members[target.name] = members.get(target.name, frozenset()) | target.members
    return groups, members


def _step(
    written: PlanStep,
    plan: TuningPlan,
    folder: Path,
    groups: Mapping[str, Mapping[str, Target]],
    taken: Collection[str],
) -> Step:
    path = find_routine(written.run, folder, written.where(written.run))
    if (group := written.for_ or next(iter(groups))) not in groups:
        raise InputError(f"`targets` has no group '{group}'", suggest(group, groups), written.where(group))
    Files().read(path, written.where(written.run))
    routine, name = load(path), _step_name(written, path, taken)
    for key in (key for settings in (written.set, *written.retry) for key in settings):
        if key not in (params := {"shots", *routine.params}):
            raise InputError(f"'{written.run}' has no param '{key}'", suggest(key, params), written.where(key))
    first = {key: text for key, text in plan.set.items() if key == "shots" or key in routine.params} | written.set
    return Step(name, written, routine, groups[group], (first, *(first | retry for retry in written.retry)))


def _step_name(written: PlanStep, routine: Path, taken: Collection[str]) -> str:
    if written.name is None:
        names = (routine.stem, *(f"{routine.stem}_{number + 2}" for number in range(len(taken))))
        return next(name for name in names if name not in taken)
    check_name(written.name, "a step", written.location)
    if written.name in taken:
        raise InputError(f"two steps are called '{written.name}'", "Rename one.", written.where(written.name))
    return str(written.name)
