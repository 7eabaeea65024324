"""Writes an experiment out for each of its targets. Whatever does not depend on the target stays as it is, once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from qhil.model.limits import MAX_NESTING, MAX_TARGET_STEPS
from qhil.model.quantities.scope import Scope
from qhil.model.resolve.calibration import Calibration
from qhil.model.resolve.expand.side_by_side import SideBySide, Steps, new_step
from qhil.model.resolve.expand.substitution import Substitution, changed, heads_of, within
from qhil.model.resolve.expand.targets import Target
from qhil.model.spec.bench import Bench
from qhil.model.spec.experiment import Axis, Experiment
from qhil.model.spec.schema import Model
from qhil.model.spec.sequence import ChannelSettings, Measure, Step
from qhil.model.targets import Targets, context_of, own_name
from qhil.model.yaml_text import location_of, text_at
from qhil.support.errors import InputError, Location, suggest

_SUFFIXES = ("_i", "_q", "_trace_i", "_trace_q", "_time", "_times", "_arrival")
"""A step's results and their dimensions have its `as` name with one of these."""

_NAMED_SECTIONS = ("derive", "fit", "compute")


class WrittenOut(NamedTuple):
    experiment: Experiment
    abort_if: tuple[str, ...]
    targets: Targets
    when: tuple[tuple[str, ...], ...] = ()
    """Each entry of `between_batches` has here its condition, for each target."""


class ForEach:
    """The params and axes come first, since how the steps are laid side by side depends on their values."""

    def __init__(self, experiment: Experiment, targets: Sequence[Target], scope: Scope) -> None:
        self._experiment, self._targets, self._scope = experiment, targets, scope
        (self._variable,) = experiment.for_each
        self._own: dict[str, Callable[[str, str], str]] = {}
        """Each name that depends on the target has here the function that gives a target's own."""
        self._kept = {*scope.names, *experiment.params, *experiment.sweep}
        self._find_own_names()
        self._for = {target.name: self._substitution(target) for target in targets}
        for key in ("shots", "period"):
            if (text := getattr(experiment, key)) is not None and self._depends(text, self._for[targets[0].name]):
                cause = f"all targets share one `{key}`, so it cannot depend on '{self._variable}'"
                raise InputError(cause, "Give it one value that suits them all.", experiment.where(text))

    def params(self) -> dict[str, str]:
        return self._section("params")

    def own_axes(self) -> dict[str, dict[str, Axis]]:
        """Return each target's own form of the axes that depend on it."""
        return {
            name: {own_name(name, target): each.model(axis) for target, each in self._for.items()}
            for name, axis in self._experiment.sweep.items()
            if name in self._own
        }

    def written_out(self, bench: Bench, calibration: Calibration) -> WrittenOut:
        experiment = self._experiment
        written = experiment.sequence or ()
        copies = {target: tuple(map(each.model, written)) for target, each in self._for.items()}
        side_by_side = SideBySide(written, copies, calibration, self._scope)
        turns = side_by_side.turns(self._kept_apart(bench))
        sequence = None if experiment.sequence is None else self._in_turns([side_by_side.steps(t) for t in turns])
        calibrate, entries = self._calibrate()
        whole = changed(
            experiment,
            sequence=sequence,
            channels=self._channels(),
            expect=self._expectations(),
            calibrate=calibrate,
            **{key: self._section(key) for key in _NAMED_SECTIONS},
        )
        abort_if = () if experiment.abort_if is None else tuple(text for _, text in self._copies(experiment.abort_if))
        when = tuple(
            () if each.when is None else tuple(text for _, text in self._copies(each.when))
            for each in experiment.between_batches
        )
        return WrittenOut(whole, abort_if, Targets(tuple(self._for), tuple(map(tuple, turns)), entries), when)

    def _find_own_names(self) -> None:
        experiment = self._experiment
        steps = [each for step in experiment.sequence or () for each in within(step)]
        if (count := sum(isinstance(each, Step) for each in steps) * len(self._targets)) > MAX_TARGET_STEPS:
            cause = f"written out for each target, the sequence has {count:,} steps, past the limit of "
            raise InputError(f"{cause}{MAX_TARGET_STEPS:,}", "Use `repeat`, or fewer targets.", experiment.location)
        results = {name: each.location for each in steps if (name := _result_of(each))}
        named = {name: experiment.location for key in _NAMED_SECTIONS for name in getattr(experiment, key)}
        for name, location in (results | named).items():
            if name in self._kept and name not in experiment.fit:
                cause = f"'{name}' names a result, and also a param, an axis or a calibration entry"
                raise InputError(cause, "Rename one of them.", location_of(name, location))
        for name in (*results, *named, *experiment.params, *experiment.sweep):
            if name == self._variable:
                cause = f"'{name}' is the variable of `for_each`, and cannot name anything else"
                raise InputError(cause, "Rename one of them.", experiment.where(name))
        for name in results:
            self._own |= {name + suffix: _prefixed for suffix in ("", *_SUFFIXES) if name + suffix not in named}
        self._own = {name: rule for name, rule in self._own.items() if name not in self._kept}
        self._spread_to_dependants()

    def _spread_to_dependants(self) -> None:
        """Whatever uses a target's own name is that target's own too. A name may be used above its definition."""
        target, experiment = self._targets[0], self._experiment
        for _ in range(MAX_NESTING + 1):
            renamed, before = self._renamed(target), len(self._own)
            probe = Substitution(target.values, "", renamed=renamed, kept=self._kept)
            for key in ("params", "sweep", *_NAMED_SECTIONS):
                for name, value in getattr(experiment, key).items():
                    if name not in self._own and self._depends(value, probe):
                        self._own[name] = _prefixed if key in _NAMED_SECTIONS else own_name
                        renamed[name] = self._own[name](name, target.name)
                        if key not in _NAMED_SECTIONS:
                            self._kept.discard(name)
            if len(self._own) == before:
                return
        cause = f"names are defined by names more than {MAX_NESTING} deep"
        raise InputError(cause, "Define each above its uses.", experiment.location)

    def _renamed(self, target: Target) -> dict[str, str]:
        own = self._own.items()
        return {name: rule(name, target.name) for name, rule in own if self._variable not in heads_of(name)}

    def _substitution(self, target: Target) -> Substitution:
        return Substitution(target.values, context_of(target.name), renamed=self._renamed(target), kept=self._kept)

    def _substituted(self, value: Any, substitution: Substitution) -> Any:
        if isinstance(value, Model):
            return substitution.model(value)
        return substitution.expression(value, self._experiment.location)

    def _depends(self, value: Any, substitution: Substitution) -> bool:
        return self._substituted(value, substitution) is not value

    def _copies(self, *values: Any, is_named: bool = False) -> Iterator[tuple[Any, ...]]:
        """Yield each target with its copy of the values, or else None with the values. The first may be a name."""
        for target, each in self._for.items():
            first = each.name(values[0], self._experiment.location) if is_named else self._substituted(values[0], each)
            copies = (first, *(self._substituted(value, each) for value in values[1:]))
            if all(copy is value for copy, value in zip(copies, values, strict=True)):
                yield None, *values
                return
            yield target, *copies

    def _section(self, key: str) -> dict[str, Any]:
        section: dict[str, Any] = {}
        for name, value in getattr(self._experiment, key).items():
            for target, renamed, copy in self._copies(name, value, is_named=True):
                if target is not None and renamed is name:
                    renamed = text_at(self._own[name](name, target), self._experiment.where(name))
                if renamed in section:
                    cause = f"'{renamed}' is defined twice under `{key}`, once the targets are written out"
                    raise InputError(cause, "Rename one of them.", self._experiment.where(name))
                section[renamed] = copy
        return section

    def _expectations(self) -> dict[str, Any]:
        expect: dict[str, Any] = {}
        for written in self._experiment.expect.items():
            for _, text, bounds in self._copies(*written):
                while text in expect:  # One target may be held to further bounds by its own name.
                    text = text_at(f"({text})", bounds.where(text))
                expect[text] = bounds
        return expect

    def _calibrate(self) -> tuple[dict[str, str], dict[str, str]]:
        calibrate: dict[str, str] = {}
        entries: dict[str, str] = {}
        for written in self._experiment.calibrate.items():
            for target, entry, text in self._copies(*written, is_named=True):
                if entry in calibrate:
                    remedy = "Name an entry of each target's own, or run one of them at a time with --for."
                    raise InputError(f"'{entry}' would be given two values", remedy, self._experiment.where(entry))
                calibrate[entry] = text
                entries |= {} if target is None else {str(entry): target}
        return calibrate, entries

    def _channels(self) -> dict[str, ChannelSettings]:
        channels: dict[str, ChannelSettings] = {}
        for written in self._experiment.channels.items():
            for _, name, settings in self._copies(*written, is_named=True):
                earlier = channels.get(name, settings)
                given = {key: getattr(earlier, key) for key in earlier.model_fields_set}
                for key in given.keys() & settings.model_fields_set:
                    if given[key] != getattr(settings, key):
                        raise InputError(
                            f"'{name}' would have two values of `{key}`, which holds for the whole shot",
                            "Give it one for all targets, or run one of them at a time with --for.",
                            settings.location,
                        )
                channels[name] = changed(settings, **given)
        return channels

    def _kept_apart(self, bench: Bench) -> Callable[[str, str], bool]:
        if self._experiment.take_turns is None:
            return lambda first, second: False
        if self._experiment.take_turns == "all" or bench.neighbours is None:
            return lambda first, second: True
        known = {head for name in (*bench.channels, *self._scope.names) for head in heads_of(name)}
        for name in (name for group in bench.neighbours for name in group if name not in known):
            cause = f"the neighbour '{name}' has no channel and no calibration entry"
            raise InputError(cause, suggest(name, known), bench.where(name))
        members = {target.name: target.members & known for target in self._targets}
        near = {
            name: own.union(*(group for group in bench.neighbours if not own.isdisjoint(group)))
            for name, own in members.items()
        }
        return lambda first, second: not near[first].isdisjoint(members[second])

    def _in_turns(self, turns: Sequence[Steps]) -> Steps:
        """Each turn has a whole `period`, since an experiment may count on that for its qubits to relax."""
        if (period := self._experiment.period) is not None:
            at: Location = self._experiment.where(period)
            padded = [new_step(at, parallel=(new_step(at, sequence=t), new_step(at, wait=period))) for t in turns[:-1]]
            return (*padded, *turns[-1])
        return tuple(step for turn in turns for step in turn)


def for_each_target(settings: Mapping[str, str], targets: Sequence[Target]) -> dict[str, str]:
    """Write out the calibration entries to set, so that `q.x180.amplitude` stands for each target's."""
    each = [Substitution(target.values, context_of(target.name)) for target in targets]
    at = Location("--set")
    general = {one.name(name, at): one.expression(text, at) for one in each for name, text in settings.items()}
    return general | {name: text for name, text in settings.items() if not each or name in general}


def _prefixed(name: str, target: str) -> str:
    return f"{target}.{name}"


def _result_of(written: Model) -> str | None:
    name: str | None = written.__dict__.get("as_")
    if name is None and isinstance(written, Measure):
        raise InputError("the key 'as' is missing", "Under `for_each`, add it to this step.", written.location)
    return name
