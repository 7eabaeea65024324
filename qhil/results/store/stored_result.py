"""What a result file says of its run. The views draw from this, and `Result` adds them to it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from qhil.results.store.computed import computed_values, computed_variables
from qhil.results.store.counts import TypedValue, count_outcomes, count_values
from qhil.results.store.findings import Fit, Parameter, Verdict, run_status
from qhil.results.store.layout import RETRIES, STATES, Variable
from qhil.results.store.reader import ResultFile, reading
from qhil.results.store.upkeep import UpkeepRun, batch_values, upkeep_runs

if TYPE_CHECKING:
    import xarray

_RETURNED = re.compile(r"expval\.\d+|(probs|sample)\.\d+\.\d+")
_MOST_BYTES_READ = 1 << 27
"""Kept shots beyond this are mapped into memory, and read only where they are used."""


@dataclass(frozen=True, eq=False)
class StoredResult:
    """Its data stay in the file until they are asked for."""

    path: Path
    status: str
    """It is `passed` or `failed` for a complete run; otherwise `aborted`, `fault`, `interrupted` or `incomplete`."""
    runner: str
    backends: Mapping[str, str]
    """Each instrument's backend stands under its name."""
    seed: int
    notes: tuple[str, ...]
    fits: Mapping[str, Fit]
    verdicts: tuple[Verdict, ...]
    failures: tuple[str, ...]
    """These say what fails a complete run besides its `verdicts`: missing shots, fits and `calibrate` entries."""
    targets: Mapping[str, str]
    """Each target of a `for_each` has its own status here: `passed` or `failed`, or else that of the run."""
    _run: Mapping[str, Any] = field(repr=False)
    _real_path: Path = field(repr=False)
    """This path is still right after a change of folder."""

    @classmethod
    def _from_file(cls, path: Path) -> Self:
        with reading(path) as file:
            outcome, provenance = file.outcome, file.provenance
            verdicts = tuple(Verdict(**each) for each in outcome.get("verdicts", ()))
            fits = {name: Fit.from_document(each) for name, each in outcome.get("fits", {}).items()}
            failures = tuple(outcome.get("failures", ()))
            failed = outcome.get("failed_targets", ())
            targets = {
                name: run_status(outcome["status"], (), [name] if name in failed else ())
                for name in file.run.get("targets", ())
            }
            return cls(
                path,
                run_status(outcome["status"], verdicts, failures),
                provenance.runner,
                provenance.backends,
                provenance.seed,
                _notes(file),
                fits,
                verdicts,
                failures,
                targets,
                file.run,
                path.resolve(),
            )

    @property
    def simulated(self) -> bool:
        return any(backend != "hardware" for backend in self.backends.values())

    @cached_property
    def counts(self) -> dict[str, int] | None:
        """This says how many shots gave each outcome of a circuit, keyed as Qiskit does. It is None for a sequence."""
        if not self._run["registers"]:
            return None
        with self._reading() as file:
            return count_outcomes(file)

    @property
    def values(self) -> dict[str, dict[TypedValue, int]]:
        """For each value that a Heather program casts, this says how many shots gave each bool, integer or variant."""
        return count_values(self.counts or {}, self._run["casts"])

    @cached_property
    def returned(self) -> dict[str, Parameter]:
        """These are the averages of the `expval`, `probs` and `sample` that a Catalyst circuit returns."""
        with self._reading() as file:
            names = filter(_RETURNED.fullmatch, file.variables if self._run["registers"] else ())
            return {name: Parameter(file.array(name)[()], file.array(f"{name}_stderr")[()], "1") for name in names}

    @cached_property
    def computed(self) -> dict[str, Parameter]:
        """These are the values under `compute`, which a complete run has."""
        with self._reading() as file:
            return computed_values(file)

    @cached_property
    def between_batches(self) -> tuple[UpkeepRun, ...]:
        """These are the runs of the experiments under `between_batches`, in order."""
        with self._reading() as file:
            return upkeep_runs(file)

    @cached_property
    def batch_values(self) -> list[dict[str, str] | None]:
        """For each batch, this has the values that it was played with of the entries that those runs may change."""
        with self._reading() as file:
            return batch_values(file)

    @cached_property
    def dataset(self) -> xarray.Dataset:
        import xarray

        with self._reading() as file:
            variables = {
                name: ([dim for dim, _ in each.dims], self._array(file, each), dict(each.attributes))
                for name, each in (file.variables | computed_variables(file)).items()
                if "/" not in name
            }
        attributes = {"status": self.status, "runner": self.runner, "simulated": int(self.simulated)}
        return xarray.Dataset(variables, attrs=attributes)

    def _reading(self) -> AbstractContextManager[ResultFile]:
        return reading(self._real_path)

    def _array(self, file: ResultFile, variable: Variable) -> NDArray[Any]:
        is_large = "shot" in dict(variable.dims) and variable.nbytes > _MOST_BYTES_READ
        if is_large and (place := file.place(variable.path)) is not None:
            return np.memmap(self._real_path, place.dtype, "r", place.offset, place.shape)
        return file.array(variable.path)

    def to_json(self) -> dict[str, Any]:
        """Give what `qhil run --json` prints. A number that is not known is None."""
        summary = {
            "status": self.status,
            "runner": self.runner,
            "backends": dict(self.backends),
            "simulated": self.simulated,
            "seed": self.seed,
            "result": str(self.path),
            "fits": {name: fit.to_json() for name, fit in self.fits.items()},
            "compute": {name: each.to_json() for name, each in self.computed.items()},
            "failures": list(self.failures),
            "expect": [verdict.to_json() for verdict in self.verdicts],
            "notes": list(self.notes),
        }
        if self.between_batches:
            summary["between_batches"] = list(map(asdict, self.between_batches))
        if self.targets:
            summary["targets"] = dict(self.targets)
        if self.counts is not None:
            summary["counts"] = self.counts
        if self.returned:
            summary["returned"] = {name: each.to_json() for name, each in self.returned.items()}
        if values := self.values:
            summary["values"] = {
                cast["name"]: {
                    "type": cast["type"],
                    "counts": [{"value": value, "shots": shots} for value, shots in values[cast["name"]].items()],
                }
                for cast in self._run["casts"]
            }
        return summary


def _notes(file: ResultFile) -> tuple[str, ...]:
    notes = dict.fromkeys(file.outcome.get("notes", ()))
    earlier = [note for ending in file.endings[:-1] for note in ending["notes"] if note not in notes]
    notes |= dict.fromkeys(f"before it was resumed: {note}" for note in earlier)
    if retries := int(file.array(RETRIES).sum()):
        notes[f"batches were taken again after an underflow, {retries} in all"] = None
    if file.outcome["status"] != "complete":
        states = file.array(STATES)
        notes[f"the file holds {np.count_nonzero(states)} of the run's {len(states)} batches"] = None
    return tuple(notes)
