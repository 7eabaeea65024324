"""Logic over bits that measurements decide. It keeps a bit that is measured again and again linear in size."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product

from qhil.model.steps import AllOf, AnyOf, AtLeast, Condition, Not, comparisons

Bit = bool | Condition
CONDITIONS = (AtLeast, Not, AllOf, AnyOf)

_Joint = type[AllOf] | type[AnyOf]
_MOST_COMPARED = 14


def negated(bit: Bit) -> Bit:
    return not bit if isinstance(bit, bool) else opposite(bit)


def both(first: Bit, second: Bit) -> Bit:
    return _joined(AllOf, first, second)


def either(first: Bit, second: Bit) -> Bit:
    return _joined(AnyOf, first, second)


def differ(first: Bit, second: Bit) -> Bit:
    if isinstance(first, bool):
        return negated(second) if first else second
    return selected(second, negated(first), first)


def selected(condition: Bit, then: Bit, otherwise: Bit) -> Bit:
    if isinstance(condition, bool) or then is otherwise:
        return then if condition else otherwise
    contrary = opposite(condition)
    then, otherwise = _given(condition, then), _given(contrary, otherwise)
    if then is True or otherwise is True:
        return either(condition, otherwise) if then is True else either(contrary, then)
    return either(both(condition, then), both(contrary, otherwise))


def renamed(condition: Condition, names: Mapping[str, str]) -> Condition:
    if isinstance(condition, AtLeast):
        return AtLeast(names.get(condition.result, condition.result), condition.threshold)
    if isinstance(condition, Not):
        return Not(renamed(condition.term, names))
    return type(condition)(tuple(renamed(term, names) for term in condition.terms))


def agree(first: Bit, second: Bit, given: Bit = True) -> bool:
    """Say whether two bits are sure to be equal wherever `given` holds."""
    if first == second:
        return True
    bits = first, second, given
    read = list({each.result for bit in bits if not isinstance(bit, bool) for each in comparisons(bit)})
    cases = (dict(zip(read, row, strict=True)) for row in product((False, True), repeat=len(read)))
    return len(read) <= _MOST_COMPARED and all(
        _holds(first, case) == _holds(second, case) for case in cases if _holds(given, case)
    )


def _holds(bit: Bit, high: Mapping[str, bool]) -> bool:
    """A circuit compares each result with one threshold."""
    if isinstance(bit, bool | AtLeast):
        return bit if isinstance(bit, bool) else high[bit.result]
    if isinstance(bit, Not):
        return not _holds(bit.term, high)
    return (all if isinstance(bit, AllOf) else any)(_holds(term, high) for term in bit.terms)


def opposite(condition: Condition) -> Condition:
    """Negate a condition, with `Not` only on single results, so that equal parts look alike."""
    if isinstance(condition, AtLeast | Not):
        return condition.term if isinstance(condition, Not) else Not(condition)
    return (AnyOf if isinstance(condition, AllOf) else AllOf)(tuple(map(opposite, condition.terms)))


def _joined(joint: _Joint, first: Bit, second: Bit) -> Bit:
    """What the two have in common is taken out: `(a and b) or (a and c)` is `a and (b or c)`."""
    if isinstance(first, bool) or isinstance(second, bool):
        known, other = (first, second) if isinstance(first, bool) else (second, first)
        return other if known == (joint is AllOf) else known
    inner: _Joint = AnyOf if joint is AllOf else AllOf
    parts = _terms(inner, first), _terms(inner, second)
    if common := [term for term in parts[0] if term in parts[1]]:
        one, other = (_of(inner, [term for term in terms if term not in common]) for terms in parts)
        return _joined(inner, _of(inner, common), _joined(joint, one, other))
    return joint((*_terms(joint, first), *_terms(joint, second)))


def _terms(joint: _Joint, condition: Condition) -> tuple[Condition, ...]:
    return condition.terms if isinstance(condition, joint) else (condition,)


def _of(joint: _Joint, terms: list[Condition]) -> Bit:
    return joint(tuple(terms)) if terms[1:] else terms[0] if terms else joint is AllOf


def _given(fact: Condition, bit: Bit) -> Bit:
    if isinstance(bit, bool):
        return bit
    return True if _implies(fact, bit, {}) else False if _implies(fact, opposite(bit), {}) else bit


def _implies(fact: Condition, claim: Condition, known: dict[tuple[int, int], bool]) -> bool:
    """Say whether the fact implies the claim, as far as their form shows it."""
    if (key := (id(fact), id(claim))) not in known:
        if isinstance(claim, AllOf):
            known[key] = all(_implies(fact, term, known) for term in claim.terms)
        elif isinstance(fact, AnyOf):
            known[key] = all(_implies(term, claim, known) for term in fact.terms)
        else:
            weaker: list[tuple[Condition, Condition]] = []
            weaker += [(term, claim) for term in fact.terms] if isinstance(fact, AllOf) else []
            weaker += [(fact, term) for term in claim.terms] if isinstance(claim, AnyOf) else []
            known[key] = any(_implies(*pair, known) for pair in weaker) if weaker else fact == claim
    return known[key]
