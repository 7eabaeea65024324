"""Holds the data of one batch to an experiment's `max_turns`."""

from qhil.artefacts.data import BatchData
from qhil.artefacts.plan import Batch
from qhil.model.scan import Scan
from qhil.results.analysis.tally import tally_batch
from qhil.results.store.layout import measured_of
from qhil.support.errors import InstrumentError


def unfinished_loop(scan: Scan, batch: Batch, data: BatchData) -> InstrumentError | None:
    """Return the fault of a batch in which a circuit's `while` needed more turns than it may take."""
    loops = scan.circuit.bounded_loops if scan.circuit else ()
    tallies = tally_batch(scan, measured_of(scan), batch, data)[0] if loops else {}
    for name, max_turns, location, _ in loops:
        if shots := int(tallies[name].total.sum()):
            where = f"{shots:,} of the {int(tallies[name].shots.sum()):,} shots of batch {batch.index + 1}"
            cause = f"this `while` had not ended after `max_turns`, {max_turns}, in {where}"
            remedy = "Raise `max_turns`. To accept such shots, write a `for` with a `break`."
            return InstrumentError(cause, remedy, location)
    return None
