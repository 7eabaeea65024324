"""Fits and judges a stored run again, finished or not, into a new file."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from qhil.model.resolve.loading import ScanRequest, reload_scan
from qhil.model.resolve.reanalysis import stored_name
from qhil.model.scan import Scan
from qhil.model.spec.files import Files, display_name
from qhil.results.analysed import write_analysed
from qhil.results.analysis.fits.trial import try_plugin_models
from qhil.results.result import Result, open_result
from qhil.results.store.layout import STATES, BatchState, check_names
from qhil.results.store.reader import PluginSource, read_stored, reading
from qhil.results.store.stored_plan import read_outline
from qhil.runners.calibration.staleness import difference
from qhil.runners.preparing import load_stored, read_circuit, result_path
from qhil.support.errors import InputError, Location


def analyse_again(source: Path, output: Path, experiment: Path | None = None) -> Result:
    """Nothing is imported but the fit models that `experiment` names."""
    with reading(source) as file:
        states, notes, variables = file.array(STATES), file.outcome.get("notes", ()), set(file.variables)
    stored, (played, provenance) = read_stored(source), load_stored(source)
    result_path(played, output)
    if not states.any():
        raise InputError(f"{source} holds no data", "Its run ended before the first batch. Resume it.")
    request, inputs = ScanRequest(**json.loads(provenance.request)), dict(stored.inputs)
    if experiment is not None:
        request = replace(request, analyses=[*request.analyses, display_name(experiment)])
        inputs[stored_name(request.analyses)] = Files().read(experiment)

    def load(request: ScanRequest) -> Scan:
        return reload_scan(request.to_json(), inputs, read_circuit, stored.device_dbs, imports_fits=bool(experiment))

    scan, batches = load(request), len(states)
    _check_same_data(played, scan, Location(display_name(experiment or source)))
    # What the earlier analysis said of its own fits and values does not hold for this one.
    notes = [f"in the run: {note}" for note in notes if not (note.startswith("the fit '") or "undetermined" in note)]
    notes.insert(0, f"this is a new analysis of {source}")
    if played.rounds_axis is not None and (states != BatchState.DONE).any():
        rounds = played.axes[played.rounds_axis].size
        with reading(source) as file:
            round_of = [batch.box[played.rounds_axis].start for batch in read_outline(file).batches]
        if finished := round_of[np.argmax(states != BatchState.DONE)]:
            scan, batches = load(replace(request, rounds=finished)), round_of.index(finished)
            notes.insert(1, f"it has the {finished:,} rounds that were finished, of {rounds:,}")
    check_names(scan)
    for name in scan.analysis.computed.keys() & variables:
        cause = f"'{name}' names a variable of the result file"
        raise InputError(cause, "Rename it.", scan.analysis.computed[name].formula.location)
    plugins = [*provenance.plugins, *_fit_plugins(scan)]
    provenance = replace(provenance, request=scan.request, plugins=list(dict.fromkeys(plugins)))
    write_analysed(source, output, scan, provenance, batches, notes)
    return open_result(output)


def _fit_plugins(scan: Scan) -> list[PluginSource]:
    own = {fit.model for fit in scan.analysis.fits.values() if fit.plugin}
    plugins = [each for each in scan.plugins if each.name in own and each.may_import]
    if missing := sorted(own - {each.name for each in plugins}):
        cause = f"the fit model '{missing[0]}' is a plugin, and what only a result file names is never imported"
        raise InputError(cause, "Name the experiment's file with --with.")
    try_plugin_models(scan)
    return [PluginSource(each.name, each.source_hash) for each in plugins]


def _check_same_data(played: Scan, scan: Scan, location: Location) -> None:
    def derived(each: Scan) -> object:
        return {name: spec.formula.node for name, spec in each.analysis.derived.items()}

    def asked(each: Scan) -> object:
        return each.axes, each.shots, each.period_ns, each.channels, each.host_values, each.steps

    if derived(played) != derived(scan):
        remedy = "Leave it as it was, and put what is new under `compute`."
        raise InputError("`derive` was worked out shot by shot during the run, and cannot change", remedy, location)
    if difference(asked(played), asked(scan)) is not None:
        remedy = "Give those the values that they had. The report lists the inputs."
        raise InputError("these `params` would have played something else than the run did", remedy, location)
