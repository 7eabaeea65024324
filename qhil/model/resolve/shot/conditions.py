"""From an `if`'s expression to comparisons that an instrument can make."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Literal

from qhil.model.quantities.expressions import COMPARISONS, Apply, Name, Node, mentions_in, names_in, parse
from qhil.model.quantities.scope import Scope, followed_by
from qhil.model.quantities.units import NUMBER
from qhil.model.quantities.values import Value, pointwise
from qhil.model.steps import AllOf, AnyOf, AtLeast, Condition, Not
from qhil.support.errors import InputError, suggest

Decidable = Mapping[str, Literal["state", "count"]]

_TRUE, _FALSE = AllOf(()), AnyOf(())
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_FORM = "Compare a state or a count with a number, and join comparisons with `and`, `or` and `not`."


def resolve_condition(text: str, ready: Decidable, measured: Collection[str], scope: Scope) -> Condition:
    """`ready` are the results known on every path to here; `measured` are all the `as:` names so far."""
    node = parse(text)
    for mention in mentions_in(node):
        name = mention.name
        if name not in ready and (name in measured or name.rpartition("_")[0] in measured):
            raise InputError(
                f"'{name}' is not a state or a count that is known here",
                "Use a `count`, a `read`, or a `measure` with a `threshold`, that comes earlier and is not inside "
                "another `if`, parallel branch, or `repeat` without `until`.",
            )
        if name not in ready and name not in scope.names and not mention.unit:
            raise InputError(f"'{name}' is no earlier result of this shot", suggest(name, [*ready, *scope.names]))
    condition = _Reader(ready, scope).condition(node)
    if condition in (_TRUE, _FALSE):
        raise InputError(f"`{text}` is {'always' if condition == _TRUE else 'never'} true", "A state is 0 or 1.")
    return condition


class _Reader:
    def __init__(self, ready: Decidable, scope: Scope) -> None:
        self._ready = ready
        self._scope = scope

    def condition(self, node: Node) -> Condition:
        if not self._mentions_result(node):
            raise InputError(
                "a condition must depend on a result of this shot", "To follow an axis or an index, use `choose`."
            )
        match node:
            case Name():
                return self._at_least(node.name, Value(1))
            case Apply("not", (term,)):
                return _negated(self.condition(term))
            case Apply("and" | "or", terms):
                return _joined(AllOf if node.operator == "and" else AnyOf, *map(self.condition, terms))
            case Apply(operator, (left, right)) if operator in COMPARISONS:
                if not self._mentions_result(left):
                    operator, left, right = _MIRRORED[operator], right, left
                return self._comparison(operator, left, right)
        raise InputError("the instrument cannot do arithmetic on results", _FORM)

    def _comparison(self, operator: str, left: Node, right: Node) -> Condition:
        if operator == "!=":
            return _negated(self._comparison("==", left, right))
        if operator == "==" and self._is_state(left) and self._is_state(right):
            both = self.condition(left), self.condition(right)
            return _joined(AnyOf, _joined(AllOf, *both), _joined(AllOf, *map(_negated, both)))
        if not isinstance(left, Name) or self._mentions_result(right):
            raise InputError("the instrument cannot do arithmetic on results", _FORM)
        bound = self._scope.evaluate(right)
        if bound.dimension != NUMBER:
            raise InputError(f"'{left.name}' is a bare number, and is compared with one that has a unit", _FORM)
        self._scope.used_axes |= bound.axes
        value, whole = bound.value, bound.value.is_whole
        reaches = self._at_least(left.name, value.rounded() if whole else pointwise(math.ceil, value))
        exceeds = self._at_least(left.name, (value.rounded() if whole else pointwise(math.floor, value)) + 1)
        if operator == "==":
            return _FALSE if reaches == exceeds else _joined(AllOf, reaches, _negated(exceeds))
        return {">=": reaches, ">": exceeds, "<": _negated(reaches), "<=": _negated(exceeds)}[operator]

    def _at_least(self, result: str, threshold: Value) -> Condition:
        is_state = self._ready[result] == "state"
        if is_state and not threshold.is_constant:
            raise InputError(
                f"what the state '{result}' is compared with cannot follow {followed_by(threshold)}",
                "Compare with 0 or 1.",
            )
        if threshold.maximum <= 0:
            return _TRUE
        return _FALSE if threshold.minimum > (1 if is_state else 2**31 - 1) else AtLeast(result, threshold)

    def _is_state(self, node: Node) -> bool:
        return isinstance(node, Name) and self._ready.get(node.name) == "state"

    def _mentions_result(self, node: Node) -> bool:
        return any(name in self._ready for name in names_in(node))


def _negated(condition: Condition) -> Condition:
    if condition in (_TRUE, _FALSE):
        return _FALSE if condition == _TRUE else _TRUE
    return condition.term if isinstance(condition, Not) else Not(condition)


def _joined(kind: type[AllOf] | type[AnyOf], *terms: Condition) -> Condition:
    deciding = _FALSE if kind is AllOf else _TRUE
    if deciding in terms:
        return deciding
    flat = [inner for term in terms for inner in (term.terms if isinstance(term, kind) else (term,))]
    return flat[0] if len(flat) == 1 else kind(tuple(flat))
