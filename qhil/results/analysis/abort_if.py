"""Applies an experiment's `abort_if`, or a `when` of its `between_batches`, to the data of one batch."""

from collections.abc import Mapping, Sequence

import numpy as np

from qhil.artefacts.data import BatchData
from qhil.artefacts.plan import Batch
from qhil.model.analysis import Formula
from qhil.model.scan import Scan
from qhil.results.analysis.averages import undefined_in_a_shot
from qhil.results.analysis.tally import Tally, aligned, axis_arrays, tally_batch
from qhil.results.analysis.verdicts import describe_place
from qhil.results.store.layout import measured_of


def abort_reason(scan: Scan, batch: Batch, data: BatchData) -> str | None:
    return why_it_holds("abort_if", scan.analysis.abort_if, scan, batch, data)


def why_it_holds(key: str, formulas: Sequence[Formula], scan: Scan, batch: Batch, data: BatchData) -> str | None:
    if not formulas:
        return None
    tallies, _ = tally_batch(scan, measured_of(scan), batch, data)
    return "; ".join(filter(None, (_reason(key, each, scan, batch, tallies) for each in formulas))) or None


def _reason(key: str, formula: Formula, scan: Scan, batch: Batch, tallies: Mapping[str, Tally]) -> str | None:
    def where(holds: np.ndarray) -> str:
        return f" in batch {batch.index + 1}{describe_place(scan, batch.box, holds.shape, int(np.argmax(holds)))}"

    condition = f"{formula.location}: `{key}: {formula.text}`"
    for name in sorted(formula.names & scan.analysis.derived.keys()):
        if tallies[name].undetermined.any():
            return f"{condition} cannot be judged: {undefined_in_a_shot(scan, name, where(tallies[name].undetermined))}"
    arrays = {name: tally.mean for name, tally in tallies.items()} | axis_arrays(scan, batch.box, formula.names)
    holds = np.asarray(np.abs(formula.evaluate(aligned(arrays, formula.names))) > 0)
    return f"{condition} held{where(holds)}" if holds.any() else None
