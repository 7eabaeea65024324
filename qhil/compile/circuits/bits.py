"""Logic over bits that measurements decide. It keeps a bit that is measured again and again linear in size."""

from __future__ import annotations

from qhil.model.steps import AllOf, AnyOf, AtLeast, Condition, Not

Bit = bool | Condition
CONDITIONS = (AtLeast, Not, AllOf, AnyOf)

_Joint = type[AllOf] | type[AnyOf]


def negated(bit: Bit) -> Bit:
    return not bit if isinstance(bit, bool) else _opposite(bit)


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
    opposite = _opposite(condition)
    then, otherwise = _given(condition, then), _given(opposite, otherwise)
    if then is True or otherwise is True:
        return either(condition, otherwise) if then is True else either(opposite, then)
    return either(both(condition, then), both(opposite, otherwise))


def _opposite(condition: Condition) -> Condition:
    """Negate a condition, with `Not` only on single results, so that equal parts look alike."""
    if isinstance(condition, AtLeast | Not):
        return condition.term if isinstance(condition, Not) else Not(condition)
    return (AnyOf if isinstance(condition, AllOf) else AllOf)(tuple(map(_opposite, condition.terms)))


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
    return True if _implies(fact, bit, {}) else False if _implies(fact, _opposite(bit), {}) else bit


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
