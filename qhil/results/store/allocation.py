"""Lays out a new result file, with room for all that its run will write."""

from __future__ import annotations

import errno
import json
import math
import os
import secrets
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.plan import Plan
from qhil.model.quantities.values import box_points
from qhil.model.scan import Scan
from qhil.model.spec.files import current_folder
from qhil.results.store import documents, journal, layout, netcdf
from qhil.results.store.layout import (
    DETAILS,
    DEVICE_HISTORY,
    JOURNAL,
    RETRIES,
    STATES,
    Variable,
)
from qhil.results.store.reader import Provenance
from qhil.results.store.shuffled_file import spread
from qhil.results.store.stored_plan import plan_documents

_LATE_DETAILS_BYTES = 2048
"""This is room for what one instrument tells only once it has played, such as ARTIQ's version."""

_HISTORY_BYTES = 576
"""This is room for what one simulated device keeps from batch to batch, such as the fates of 16 ions."""

_SMALL_JOURNAL_BYTES = 1 << 20
_LEAST_FILE_PER_JOURNAL = 4
"""Where the journal would be a larger share, to write the whole file anew costs little more."""


def allocate(
    path: Path, scan: Scan, plan: Plan, provenance: Provenance, played: Mapping[str, Mapping[str, str]]
) -> None:
    coordinates = list(layout.coordinates(scan))
    changing = list(layout.data_variables(scan, played, len(plan.batches)))
    room = 2 * len(json.dumps(dict(provenance.details))) + _LATE_DETAILS_BYTES * len(scan.instruments)
    changing.append(Variable(DETAILS, (("_details", room),), "S1"))
    if scan.simulated and set(provenance.backends.values()) != {"hardware"}:
        size = sum(_HISTORY_BYTES + len(json.dumps(name)) for name in scan.simulated)
        changing.append(Variable(DEVICE_HISTORY, (("_history", size),), "<u1"))
    blank = [*changing, _journal_for(changing, scan, plan)]
    # Beside the file there is the run's private copy and, for a moment, the finished file.
    needed, free = 3 * sum(variable.nbytes for variable in blank), shutil.disk_usage(path.parent).free
    if needed > free:
        raise OSError(errno.ENOSPC, f"it needs {needed / 1e6:,.1f} MB, and the disk has {free / 1e6:,.1f} MB free")
    started = datetime.now().astimezone().isoformat(timespec="seconds")
    run = {
        **vars(provenance),
        "details": {},
        "id": secrets.token_hex(16),
        **documents.describe_scan(scan, plan),
        "started": started,
        "folder": way_to(current_folder(), path.parent),
        "variables": [asdict(variable) for variable in (*(each for each, _ in coordinates), *changing)],
    }
    texts = {
        "run": run,
        "inputs": dict(scan.inputs),
        "device_dbs": documents.device_dbs(plan),
        **plan_documents(plan),
    }
    with netcdf.new_file(path) as draft:
        draft.set(documents.first_attributes(provenance, started))
        for variable, values in coordinates:
            draft.add(variable, values)
        for variable in blank:
            draft.add(variable, padded_details(dict(provenance.details), room) if variable.path == DETAILS else None)
        for name, document in texts.items():
            draft.add(*documents.as_variable(name, document))


def padded_details(details: dict[str, str], room: int) -> NDArray[Any]:
    return np.frombuffer(json.dumps(details).ljust(room).encode(), "S1")


def way_to(folder: Path, start: Path) -> str:
    """The path is relative, so that it is still right in a project that was moved or copied with its results."""
    try:
        return Path(os.path.relpath(folder, start)).as_posix()
    except ValueError:  # another drive
        return folder.as_posix()


def _journal_for(variables: Sequence[Variable], scan: Scan, plan: Plan) -> Variable:
    """It has room for a change to the largest batch's block of everything but single shots, if that is worth it."""

    def size_for(points: int) -> int:
        whole = (STATES, RETRIES, DETAILS, DEVICE_HISTORY)
        return journal.capacity(
            (
                each,
                each.shape[0]
                if each.path in whole
                else 1
                if "_batch" in dict(each.dims)
                else points * math.prod(each.shape[len(scan.axes) :]),
            )
            for each in variables
            if "shot" not in dict(each.dims)
        )

    boxes = {batch.box for batch in plan.batches}
    size = size_for(max(box_points(spread(scan, box)[0] if scan.unshuffled else box) for box in boxes))
    if size > max(_SMALL_JOURNAL_BYTES, sum(each.nbytes for each in variables) // _LEAST_FILE_PER_JOURNAL):
        size = size_for(0)
    return Variable(JOURNAL, (("_journal", size),), "<u1")
