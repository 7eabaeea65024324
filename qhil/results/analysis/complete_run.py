"""Works out all that an experiment asks of a complete run's averages, and what could not be worked out."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from qhil.model.analysis import Formula
from qhil.model.scan import Scan
from qhil.results.analysis.averages import known_averages, missing_shots
from qhil.results.analysis.estimates import Estimate
from qhil.results.analysis.fits.families import Family, fit_family
from qhil.results.analysis.verdicts import Namespace, judge, unjudged
from qhil.results.store.findings import Verdict
from qhil.results.store.reader import ResultFile


@dataclass
class Findings:
    verdicts: list[Verdict] = field(default_factory=list)
    families: dict[str, Family] = field(default_factory=dict)
    computed: dict[str, Estimate] = field(default_factory=dict)
    calibrate: dict[str, float] = field(default_factory=dict)
    """These are the new values that could be worked out, in base units."""
    failures: list[str] = field(default_factory=list)
    """Each of these fails the run, as a failed verdict does."""
    notes: list[str] = field(default_factory=list)
    failed_targets: set[str] = field(default_factory=set)


def unanalysed(scan: Scan) -> Findings:
    return Findings([unjudged(spec) for spec in scan.analysis.expectations])


def analyse(scan: Scan, file: ResultFile) -> Findings:
    analysis, namespace = scan.analysis, known_averages(scan, file)
    found, families = Findings(notes=list(namespace.causes.values())), dict[str, Family]()

    def make_fits(names: Iterable[str]) -> None:
        for name in (analysis.fits.keys() & names) - families.keys():
            make_fits(used.rpartition(".")[0] for used in analysis.fits[name].names - namespace.values.keys())
            families[name] = families.get(name) or fit_family(name, analysis.fits[name], namespace, file)

    def blame(targets: Iterable[str]) -> None:
        """What is no target's own fails them all."""
        found.failed_targets |= set(targets) or set(analysis.targets.names)

    if shortfall := missing_shots(namespace, file):
        found.failures.append(f"{scan.location}: {shortfall}")
        blame(())
    for name, spec in analysis.computed.items():
        make_fits(used.rpartition(".")[0] for used in spec.formula.names - namespace.values.keys())
        found.computed[name] = _compute(name, spec.formula, namespace)
        found.notes += [namespace.causes[name]] if name in namespace.causes and name not in namespace.failed else []
    make_fits(analysis.fits)
    for name, fit_spec in analysis.fits.items():
        found.families[name] = family = families[name]
        found.notes += family.notes
        if family.fit.failure and fit_spec.required:
            found.failures.append(f"{fit_spec.location}: the fit '{name}' failed: {family.fit.failure}")
            blame(target for each in fit_spec.data for target in analysis.targets_of(each))
    found.verdicts = [judge(each, namespace) for each in analysis.expectations]
    for expected, verdict in zip(analysis.expectations, found.verdicts, strict=True):
        if not verdict.passed:
            blame(analysis.targets_of(expected.formula))
    for entry, formula in analysis.calibrate.items():
        if math.isfinite(number := namespace.evaluate(formula).value.item()):
            found.calibrate[entry] = number
        else:
            cause = namespace.cause(formula) or f"`{formula.text}` has no finite value"
            found.failures.append(f"{formula.location}: '{entry}' cannot be worked out: {cause}")
            blame(analysis.targets_of_entry(entry))
    found.notes = list(dict.fromkeys(found.notes))
    return found


def _compute(name: str, formula: Formula, namespace: Namespace) -> Estimate:
    found = namespace.evaluate(formula)
    if found.undetermined.any():
        own = f"'{name}' is undetermined{namespace.where(found.undetermined)}, as `{formula.text}` has no finite value"
        namespace.causes[name] = namespace.cause(formula) or own
    if formula.names & namespace.failed:
        namespace.failed.add(name)
    namespace.gaps[name] = namespace.gaps_of(formula, found)
    namespace.values[name] = replace(found, value=np.where(np.isfinite(found.value), found.value, np.nan))
    return namespace.values[name]
