"""Lays the analysis of another file over a stored experiment, as `qhil analyse` does."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from qhil.model.resolve.expand.substitution import changed
from qhil.model.resolve.fit_models import FindPlugin
from qhil.model.spec.experiment import Experiment
from qhil.model.spec.files import Files
from qhil.model.yaml_text import parse_yaml
from qhil.support.errors import InputError, Location
from qhil.support.plugins import Plugin

_SECTIONS = {"derive", "fit", "compute", "expect", "calibrate"}


def stored_name(analyses: Sequence[str]) -> str:
    """The last of these files is among a result's inputs under this name. It is often the experiment, edited."""
    return f"{analyses[-1]} (analysis {len(analyses)})"


def with_analyses(
    experiment: Experiment, analyses: Sequence[str], settings: dict[str, str], files: Files, imports_last: bool
) -> tuple[Experiment, FindPlugin | None]:
    """A whole experiment replaces every section of the analysis, and any other file those that it has.

    The params of such another file are taken out of `settings`, so that they replace the run's `--set` too.

    With `imports_last`, this also returns what finds the fit models that the last file names, if it has the fits.
    """
    find_fit = None
    for number, name in enumerate(analyses, 1):
        data = parse_yaml(files.texts[stored_name(analyses[:number])], name)
        if not isinstance(data, dict) or not data.keys() & {*_SECTIONS, "params"}:
            remedy = "Name an experiment, or a file with its `fit`, `compute` or `expect`."
            raise InputError("this file has no analysis", remedy, Location(name, 1))
        other = Experiment.model_validate(data)
        is_whole = bool(other.sequence or other.circuit)
        keys = _SECTIONS if is_whole else _SECTIONS & other.model_fields_set
        for param in () if is_whole else other.params.keys() & experiment.params.keys():
            settings.pop(param, None)
        sections = {key: getattr(other, key) for key in keys}
        experiment = changed(experiment, params=experiment.params | other.params, **sections)
        if imports_last and number == len(analyses) and "fit" in keys:
            find_fit = partial(_importable, files, Path(name).parent)
    return experiment, find_fit


def _importable(files: Files, folder: Path, name: str, named_at: Location) -> Plugin:
    plugin = Plugin(str(name), folder, named_at)
    files.plugins.pop(plugin, None)
    return files.plugins.setdefault(plugin, plugin)


def with_rounds(experiment: Experiment, rounds: int | None) -> Experiment:
    if rounds is None:
        return experiment
    sweep = {
        name: axis if axis.repeats is None else changed(axis, repeats=str(rounds))
        for name, axis in experiment.sweep.items()
    }
    return changed(experiment, sweep=sweep)
