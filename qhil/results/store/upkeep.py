"""What a result file says of the experiments that ran between its batches, and of the values that they found."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, count, takewhile
from typing import Any

from qhil.results.store.layout import STATES, UPKEEP_BEFORE
from qhil.results.store.reader import ResultFile


@dataclass(frozen=True)
class UpkeepRun:
    """This is one run of an experiment under `between_batches`."""

    experiment: str
    why: str
    before_batch: int
    """Batches count from 0 here."""
    start_s: float
    end_s: float
    status: str
    problem: str
    """This is empty if it passed, and the run went on with its `values`."""
    values: Mapping[str, str]
    fits: Mapping[str, Any]
    expect: Sequence[Mapping[str, Any]]
    result: str
    """Its own result file is here, from the folder of this one."""


def document_name(number: int) -> str:
    return f"between_{number + 1}"


def upkeep_runs(file: ResultFile) -> tuple[UpkeepRun, ...]:
    return tuple(UpkeepRun(**file.document(name)) for name in takewhile(file.has_document, map(document_name, count())))


def batch_values(file: ResultFile) -> list[dict[str, str] | None]:
    """Give each batch the entries that `between_batches` may change, as it was played. One not yet taken has None."""
    first: dict[str, str] = file.run.get("followed", {})
    after = list(accumulate((dict(run.values) for run in upkeep_runs(file)), dict.__or__, initial=first))
    states = file.array(STATES)
    before = file.array(UPKEEP_BEFORE) if UPKEEP_BEFORE in file.variables else 0 * states
    return [dict(after[runs]) if state else None for state, runs in zip(states, before, strict=True)]
