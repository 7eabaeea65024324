"""The results that a shot gives, and the formulas over them: `derive`, `fit`, `compute`, `expect` and the rest."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from itertools import zip_longest

from qhil.model import steps
from qhil.model.analysis import (
    Analysis,
    ComputedSpec,
    DerivedSpec,
    ExpectationSpec,
    FitSpec,
    Formula,
    Slots,
)
from qhil.model.limits import MAX_EXPRESSION_CHARACTERS
from qhil.model.quantities.dimensions import dimension_of
from qhil.model.quantities.expressions import Apply, Literal, Name, Node, names_in, parse
from qhil.model.quantities.numeric import is_reduction
from qhil.model.quantities.scope import Scope, check_name, fixed
from qhil.model.quantities.units import NUMBER, PI, TIME, Dimension, describe_dimension
from qhil.model.resolve.fit_models import FindPlugin, declared_model, resolve_model
from qhil.model.scan import Axis, ResultSpec
from qhil.model.spec import experiment
from qhil.model.targets import Targets
from qhil.model.yaml_text import location_of
from qhil.support.errors import InputError, Location, located, suggest

Dims = tuple[tuple[str, int], ...]


def collect_results(shot: steps.Steps, scope: Scope, targets: Targets) -> dict[str, ResultSpec]:
    """Give every result, with its names claimed in `scope`."""
    results = {}
    for spec in _results(shot, (), _RepeatNames(targets)):
        _claim_variable(spec.name, "a result", spec.location, scope)
        results[spec.name] = spec
    for dim, location in {dim: spec.location for spec in results.values() for dim, _ in spec.dims}.items():
        scope.claim(dim, "a dimension of a result", location)
    return results


def _claim_variable(name: str, role: str, location: Location, scope: Scope) -> None:
    scope.claim(name, role, location)
    for suffix in ("stderr", "shots"):
        scope.claim(f"{name}_{suffix}", f"the {suffix} of '{name}' in the result file", location)


class _RepeatNames:
    """Each target counts its own repeats, so that `repeat` means the same to all, whether or not they share a loop."""

    def __init__(self, targets: Targets) -> None:
        self._targets = targets
        self._names: dict[str | None, dict[int, str]] = {}
        self._sizes: dict[str, int] = {}

    def dim(self, repeat: steps.Repeat, result: str) -> tuple[str, int]:
        times = int(fixed("times", repeat.times, repeat.location))
        if times == 0:
            raise InputError("a `repeat` that gives results must play at least once", "Raise `times`.", repeat.location)
        target = self._targets.of_name(result)
        names = self._names.setdefault(target, {})
        name = names.setdefault(id(repeat), f"repeat_{len(names) + 1}" if names else "repeat")
        return name if self._sizes.setdefault(name, times) == times else f"{target}.{name}", times


def _results(block: steps.Steps, repeats: tuple[steps.Repeat, ...], names: _RepeatNames) -> Iterator[ResultSpec]:
    for step in [step for step in block if type(step) not in (steps.Pulse, steps.Wait)]:
        if isinstance(step, steps.Measure | steps.Count | steps.Sample):
            yield from _results_of(step, tuple(names.dim(repeat, step.name) for repeat in repeats))
        elif (name := steps.result_of(step)) is not None:
            dims = tuple(names.dim(repeat, name) for repeat in repeats)
            yield ResultSpec(name, name, "count" if isinstance(step, steps.Repeat) else "state", dims, step.location)
        own = (step,) if isinstance(step, steps.Repeat) and step.until is None else ()
        for inner in steps.blocks_of(step):
            yield from _results(inner, (*repeats, *own), names)


def _results_of(step: steps.Measure | steps.Count | steps.Sample, dims: Dims) -> Iterator[ResultSpec]:
    name, location = step.name, step.location
    if isinstance(step, steps.Sample):
        yield ResultSpec(name, name, "sample", dims, location)
    elif isinstance(step, steps.Count):
        yield ResultSpec(name, name, "count", dims, location)
        if step.timestamps:
            yield ResultSpec(f"{name}_times", name, "times", (*dims, (f"{name}_arrival", step.timestamps)), location)
    else:
        if step.threshold is not None:
            yield ResultSpec(name, name, "state", dims, location)
        yield ResultSpec(f"{name}_i", name, "i", dims, location)
        yield ResultSpec(f"{name}_q", name, "q", dims, location)
        if step.trace:
            samples = (*dims, (f"{name}_time", int(step.window_ns.constant)))
            yield ResultSpec(f"{name}_trace_i", name, "trace_i", samples, location)
            yield ResultSpec(f"{name}_trace_q", name, "trace_q", samples, location)


class AnalysisResolver:
    def __init__(
        self, axes: tuple[Axis, ...], results: Mapping[str, ResultSpec], scope: Scope, find_plugin: FindPlugin
    ) -> None:
        self._scope = scope
        self._find_plugin = find_plugin
        self._results = results
        self._axes = {each.name: each.dimension for axis in axes for each in (axis, *axis.of_targets)}
        self._numbered_by = {each.name: axis.name for axis in axes for each in axis.of_targets}
        self._data = {name: TIME if spec.kind == "times" else spec.dimension for name, spec in results.items()}
        self._dims = {name: spec.dims for name, spec in results.items()}
        self._swept: Slots = tuple((axis.name, axis.size) for axis in axes)
        self._slots: dict[str, Slots] = {axis.name: (*[None] * n, self._swept[n]) for n, axis in enumerate(axes)}
        self._slots |= {name: self._slots[axis] for name, axis in self._numbered_by.items()}
        self._slots |= {name: (*self._swept, *spec.dims) for name, spec in results.items()}
        self._computed: dict[str, Dimension] = {}
        self._fitted: dict[str, Dimension] = {}
        self._defined_later: set[str] = set()
        self._nodes = 0

    def analysis(self, written: experiment.Experiment, conditions: Iterable[str]) -> Analysis:
        """`conditions` are the `abort_if` of each target."""
        self._defined_later = {*written.derive, *written.compute}
        derived = {str(name): self.derived(name, text, written.where(name)) for name, text in written.derive.items()}
        known = self._axes | self._data
        abort_if = tuple(self._formula(text, written.location, known) for text in conditions)
        fits, computed = self._fits_and_computed(written)
        known |= self._computed | self._fitted
        phases = {f"{name}.{parameter}" for name, fit in fits.items() for parameter in fit.cyclic}
        for name, spec in computed.items():
            phases |= {name} if _is_cyclic(spec.formula.node, phases) else set()
        expectations = tuple(self._expectation(text, bounds, known, phases) for text, bounds in written.expect.items())
        calibrate = {str(entry): self._update(entry, text, known) for entry, text in written.calibrate.items()}
        return Analysis(derived, fits, expectations, abort_if, calibrate, computed=computed)

    def _fits_and_computed(self, written: experiment.Experiment) -> tuple[dict[str, FitSpec], dict[str, ComputedSpec]]:
        """A fit is made just before the first computed value that uses it, and so may use those before that one.

        It may also use the fits above it.
        """
        fits: dict[str, FitSpec] = {}
        computed = {}

        def resolve_fits(names: Iterable[str]) -> None:
            wanted, order = {*names}, list(written.fit)
            for name in reversed(order):
                if name in wanted and name not in fits:
                    wanted |= _fits_used(name, written.fit[name], order)
            for name in order:
                if name in wanted and name not in fits:
                    fits[name] = self._fit(name, written.fit[name], written.keep == "shots")

        for name, text in written.compute.items():
            with located(written.where(text)):
                resolve_fits([used.rpartition(".")[0] for used in names_in(parse(text))])
            computed[str(name)] = self._compute(name, text, written.where(name))
        resolve_fits(written.fit)
        return {str(name): fits[name] for name in written.fit}, computed

    def _compute(self, name: str, text: str, location: Location) -> ComputedSpec:
        check_name(name, "a computed value", location, dotted=True)
        formula = self._formula(text, location, self._axes | self._data | self._computed | self._fitted)
        if not formula.names - self._axes.keys():
            raise InputError(f"'{name}' uses no result and no fit", "Put it under `params`.", formula.location)
        _claim_variable(name, "a computed value", location, self._scope)
        self._computed[str(name)], self._slots[str(name)] = formula.dimension, self._slots_of(formula)
        return ComputedSpec(formula, self._slots[name])

    def _slots_of(self, formula: Formula) -> Slots:
        slots: Slots = ()
        for name in _unreduced(formula.node):
            pairs = list(zip_longest(slots, self._slots[name]))
            for one, other in pairs:
                if one and other and one != other:
                    cause = f"'{name}' follows '{other[0]}', and the rest of `{formula.text}` follows '{one[0]}'"
                    raise InputError(cause, "Combine results of the same `repeat`.", formula.location)
            slots = tuple(one or other for one, other in pairs)
        return slots

    def _update(self, entry: str, text: str, known: Mapping[str, Dimension]) -> Formula:
        formula = self._formula(text, Location("<python>"), known)
        with located(formula.location):
            wanted = self._scope.lookup(entry).dimension
        if formula.dimension != wanted:
            cause = (
                f"`{text}` is {describe_dimension(formula.dimension)}, and '{entry}' is {describe_dimension(wanted)}"
            )
            raise InputError(cause, "Make them agree.", formula.location)
        if many := [name for name in _unreduced(formula.node) if any(self._slots[name])]:
            cause = f"'{many[0]}' has many values, and '{entry}' takes one"
            raise InputError(cause, f"Use a fit's parameter, or mean({many[0]}).", formula.location)
        return formula

    def derived(self, name: str, text: str, location: Location) -> DerivedSpec:
        check_name(name, "a result", location, dotted=True)
        formula = self._formula(text, location, self._axes | self._data)
        used = formula.names & self._data.keys()
        if not used:
            raise InputError(f"'{name}' uses no result", "Put it under `params`.", formula.location)
        if _reduces(formula.node):
            raise InputError("`derive` sees one shot at a time", "Take means under `compute`.", formula.location)
        if any(self._results[each].kind.startswith("trace") for each in used & self._results.keys()):
            raise InputError("a trace comes back averaged over its shots", "Use it under `compute`.", location)
        _claim_variable(name, "a derived result", location, self._scope)
        self._data[str(name)], self._dims[str(name)] = formula.dimension, self._common_dims(formula)
        self._slots[str(name)] = (*self._swept, *self._dims[name])
        return DerivedSpec(formula, self._dims[name])

    def _common_dims(self, formula: Formula) -> Dims:
        used = sorted((name for name in formula.names if name in self._dims), key=lambda name: len(self._dims[name]))
        for name in used:
            if self._dims[used[-1]][: len(self._dims[name])] != self._dims[name]:
                cause = f"'{name}' and '{used[-1]}' have different dimensions"
                raise InputError(cause, "Combine results of the same `repeat`.", formula.location)
        return self._dims[used[-1]] if used else ()

    def _fit(self, name: str, fit: experiment.Fit, keeps_shots: bool) -> FitSpec:
        check_name(name, "a fit", fit.location, dotted=True)
        model, lines = declared_model(fit, self._scope)
        known = self._axes | self._data | self._computed | self._fitted
        y, y2 = self._formula(fit.y, fit.location, known), None
        if not y.names - self._axes.keys():
            raise InputError(f"`y: {fit.y}` uses no result", suggest(fit.y, self._data), y.location)
        slots = self._fitted_slots(y)
        if fit.y2 is not None:
            y2 = self._formula(fit.y2, fit.location, known)
            if (
                y2.dimension != y.dimension
                or self._fitted_slots(y2) != slots
                or not y2.names - self._axes.keys()
                or y2.node == y.node
            ):
                remedy = "Give two different results of one unit, which follow the same axes."
                raise InputError(f"`y2: {fit.y2}` is no partner of `y: {fit.y}`", remedy, y2.location)
        x, along = self._along("x", fit.x, fit, slots)
        x2, across = None, None
        if (second := fit.x2 or fit.pool) is not None:
            formula, across = self._along("x2" if fit.x2 else "pool", second, fit, slots)
            if across == along:
                raise InputError(f"`{second}` follows the same axis as `x`", "Name another axis.", formula.location)
            if fit.x2 and (x2 := formula).dimension != TIME:
                raise InputError(f"`{fit.model}` needs `x2` to be a time", "Change `x2`.", formula.location)
        if model.reads_shots:
            self._check_shots(fit, (y, y2 or y), keeps_shots)
        if model.compares_two and (slots[along] or ("", 0))[1] != 2:
            remedy = "Sweep an axis of two values, of which the lower prepares the state 0."
            raise InputError(f"`{fit.model}` needs `x` to have two points, one for each state", remedy, x.location)
        parameters, given, guess, cyclic, plugin = resolve_model(fit, model, x, y, self._scope, self._find_plugin)
        spec = FitSpec(
            fit.model, x, y, parameters, fit.location, slots, along, fit.required, given, guess, plugin, cyclic
        )
        spec = replace(spec, lines=lines, y2=y2, x2=x2, across=across)
        for parameter, dimension in parameters.items():
            self._scope.claim(f"{name}.{parameter}", "a fit's parameter", fit.where(name))
            self._fitted[f"{name}.{parameter}"], self._slots[f"{name}.{parameter}"] = dimension, spec.family_slots
        return spec

    def _fitted_slots(self, y: Formula) -> Slots:
        slots = self._slots_of(y)
        return slots if y.names & {*self._computed, *self._fitted} else (*self._swept, *self._common_dims(y))

    def _along(self, key: str, text: str, fit: experiment.Fit, slots: Slots) -> tuple[Formula, int]:
        """Give a formula over one axis, and the place of that axis among the slots."""
        places = {slot[0]: place for place, slot in enumerate(slots) if slot}
        along = self._axes | {dim: NUMBER for dim in places if dim not in self._axes}
        x = self._formula(text, fit.location, along)
        if len(x.names) != 1 or not any(_unreduced(x.node)):
            raise InputError(f"`{key}: {text}` must follow exactly one axis", suggest(text, along), x.location)
        (follows,) = (self._numbered_by.get(each, each) for each in x.names)
        if follows not in places:
            remedy = "Fit it along an axis that it has."
            raise InputError(f"`y: {fit.y}` does not follow '{follows}'", remedy, fit.where(fit.y))
        return x, places[follows]

    def _check_shots(self, fit: experiment.Fit, data: Iterable[Formula], keeps_shots: bool) -> None:
        for each in data:
            name = each.node.name if isinstance(each.node, Name) else ""
            if name not in self._data or (name in self._results and self._results[name].kind.startswith("trace")):
                cause = f"`{fit.model}` reads single shots, and `{each.text}` has none"
                raise InputError(cause, "Name a result, or one under `derive`.", each.location)
        if not keeps_shots:
            raise InputError(f"`{fit.model}` reads single shots", "Add `keep: shots` to the experiment.", fit.location)

    def _expectation(
        self, text: str, bounds: experiment.Expectation, known: Mapping[str, Dimension], phases: Collection[str]
    ) -> ExpectationSpec:
        for key in ("min", "max") if bounds.near is None else ():
            bounds.refuse_empty(key, "set no limit")
        formula = self._formula(text, bounds.location, known)
        texts = {key: bound for key, bound in bounds.__dict__.items() if bound is not None}
        if set(texts) not in ({"min"}, {"max"}, {"min", "max"}, {"near", "within"}):
            raise InputError(
                "these keys do not make a bound", "Give `min`, `max`, or `near` with `within`.", bounds.location
            )
        if not formula.names - self._axes.keys():
            raise InputError(
                f"`{text}` uses no result and no fit", "Expect something that is measured.", formula.location
            )
        given = {
            key: self._scope.constant(key, bound, bounds.location, formula.dimension) for key, bound in texts.items()
        }
        if "near" in given:
            given = {"min": given["near"] - given["within"], "max": given["near"] + given["within"]}
        if len(given) == 2 and given["min"] > given["max"]:
            raise InputError("no value can lie within these bounds", "Correct them.", bounds.location)
        words = {"near": "{}", "within": "within {}", "min": "at least {}", "max": "at most {}"}
        wanted = (" " if "near" in texts else ", ").join(words[key].format(bound) for key, bound in texts.items())
        minimum, maximum = (float(given[key]) if key in given else None for key in ("min", "max"))
        return ExpectationSpec(formula, minimum, maximum, wanted, _is_cyclic(formula.node, phases))

    def _formula(self, text: str, location: Location, known: Mapping[str, Dimension]) -> Formula:
        location, self._nodes = location_of(text, location), 0
        with located(location):
            node, dimension = self._folded(parse(text), known)
        formula = Formula(str(text), node, frozenset(names_in(node)), dimension, location)
        self._common_dims(formula)
        return formula

    def _folded(self, node: Node, known: Mapping[str, Dimension]) -> tuple[Node, Dimension]:
        """Give the expression with its params written out and its constants worked out."""
        self._nodes += 1
        if self._nodes > MAX_EXPRESSION_CHARACTERS:
            raise InputError("with its params written out, this expression is too long", "Simplify it.")
        if isinstance(node, Literal):
            return node, node.dimension
        if isinstance(node, Name):
            return self._named(node, known)
        operands, dimensions = zip(*(self._folded(operand, known) for operand in node.operands), strict=True)
        constants = [operand.number if isinstance(operand, Literal) else None for operand in operands]
        if None not in constants:
            quantity = self._scope.evaluate(Apply(node.operator, operands))
            return Literal(Fraction(quantity.value.constant), quantity.dimension), quantity.dimension
        dimension = dimension_of(node.operator, dimensions, constants)
        if node.operator in ("sin", "cos") and dimensions[0] == NUMBER:
            operands = (Apply("/", (operands[0], Literal(2 * PI))),)
        return Apply(node.operator, operands), dimension

    def _named(self, node: Name, known: Mapping[str, Dimension]) -> tuple[Node, Dimension]:
        if node.name in known:
            return node, known[node.name]
        if node.name not in self._scope.names:
            if node.name in self._defined_later:
                remedy = (
                    "`derive` and `abort_if` cannot use `compute`. Otherwise define it above the first line that needs "
                    "it, itself or through a fit."
                )
                raise InputError(f"'{node.name}' is not known yet here", remedy)
            if unit := self._scope.unit_for(node):
                return unit, unit.dimension
            raise InputError(f"unknown name '{node.name}'", suggest(node.name, [*known, *self._scope.names]))
        quantity = self._scope.lookup(node.name)
        if quantity.axes:
            return self._folded(parse(self._scope.definitions[node.name]), known)
        return Literal(Fraction(quantity.value.constant), quantity.dimension), quantity.dimension


def _fits_used(name: str, fit: experiment.Fit, order: list[str]) -> set[str]:
    used = set()
    for text in filter(None, (fit.y, fit.y2)):
        with located(fit.where(text)):
            used |= {each.rpartition(".")[0] for each in names_in(parse(text))} & {*order}
            if later := sorted(used & {*order[order.index(name) :]}):
                raise InputError(f"the fit '{later[0]}' is not known yet here", "A fit can use only the fits above it.")
    return used


def _is_cyclic(node: Node, phases: Collection[str]) -> bool:
    """Tell whether it is a fit's phase, an `atan2`, or a sum with one of them in it."""
    if not isinstance(node, Apply):
        return isinstance(node, Name) and node.name in phases
    is_sum = node.operator in ("+", "-", "neg")
    return node.operator == "atan2" or (is_sum and any(_is_cyclic(each, phases) for each in node.operands))


def _reduces(node: Node) -> bool:
    return isinstance(node, Apply) and (is_reduction(node) or any(map(_reduces, node.operands)))


def _unreduced(node: Node) -> Iterator[str]:
    if isinstance(node, Name):
        yield node.name
    elif isinstance(node, Apply) and not is_reduction(node):
        for operand in node.operands:
            yield from _unreduced(operand)
