"""From an experiment to programs that have been checked: everything short of running."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from qhil.devices.physics.building import check_devices
from qhil.model.circuit import written_out_note
from qhil.model.resolve.circuit import CircuitRequest, CircuitShot
from qhil.model.resolve.loading import load_scan, reload_scan
from qhil.model.scan import Scan
from qhil.model.spec.bench import Bench
from qhil.model.spec.experiment import Experiment
from qhil.model.spec.files import current_folder
from qhil.model.wiring import BackendName, Runner, Wiring
from qhil.runners.progress import Progress, quietly
from qhil.support.errors import InputError, suggest
from qhil.targets.benches import fresh_files

if TYPE_CHECKING:
    from qhil.artefacts.plan import Plan
    from qhil.results.store.reader import Provenance
    from qhil.runners.checking import CheckReport


@dataclass(frozen=True)
class Prepared:
    scan: Scan
    plan: Plan
    report: CheckReport
    runner: str
    backends: Mapping[str, BackendName]
    seed: int = 0
    """The scan's shuffled axes are in this seed's order."""
    upkeep: tuple[Prepared, ...] = ()
    """These are the experiments under `between_batches`."""


def read_circuit(request: CircuitRequest) -> CircuitShot:
    # Imported here so that an experiment with no circuit does not wait for xDSL.
    from qhil.compile.circuits import pipeline

    return pipeline.read_circuit(request)


def load(
    experiment: Experiment | str | Path,
    bench: Bench | str | Path | None = None,
    overrides: Mapping[str, object] | None = None,
    targets: Iterable[str] | None = None,
) -> Scan:
    """`targets` may also be one text with commas in it."""
    current_folder()
    if targets is not None:
        targets = [name.strip() for name in (targets.split(",") if isinstance(targets, str) else map(str, targets))]
    settings = {name: str(value) for name, value in (overrides or {}).items()}
    scan = load_scan(experiment, bench, settings, read_circuit, fresh_files(), targets)
    if refusal := _refusal_of_loops(scan):
        files = fresh_files()
        files.no_loops_because = f"as a `repeat` it would be refused: {refusal.cause}"
        with suppress(InputError):  # If neither form fits, the loop's refusal is raised when it is planned.
            written_out = load_scan(experiment, bench, settings, read_circuit, files, targets)
            scan = scan if _refusal_of(written_out) else written_out
    check_devices(scan.simulated, imports_plugins=False)
    return scan


def _refusal_of_loops(scan: Scan) -> InputError | None:
    """Only a back end can tell whether its instrument can play a circuit's `while` as a loop."""
    return _refusal_of(scan) if any(each.circuit and each.circuit.has_loop for each in scan.with_its_upkeep) else None


def _refusal_of(scan: Scan) -> InputError | None:
    from qhil.compile.planner import compile_scan

    try:
        for each in scan.with_its_upkeep:
            if each.circuit:
                compile_scan(each)
    except InputError as error:
        return error
    return None


def load_stored(path: Path, plugins_from: Path | None = None) -> tuple[Scan, Provenance]:
    """Load the scan of a result file's run from the inputs stored in it alone."""
    from qhil.results.store.reader import read_stored

    stored = read_stored(path)
    scan = reload_scan(stored.provenance.request, stored.inputs, read_circuit, stored.device_dbs, plugins_from)
    return scan, stored.provenance


def result_path(scan: Scan, named: str | Path | None = None, folder: Path = Path("results")) -> Path:
    """Return the name of a file that does not exist yet, for a run's result."""
    if named is None:
        name = Path(scan.location.file).stem.strip("<>")
        return folder / f"{name}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}.nc"
    if Path(named).exists():
        raise InputError(f"{named} exists already, and a result never replaces a file", "Name a new one.")
    return Path(named)


def plan_for(scan: Scan, runner: str = "sim") -> Plan:
    backends_of(scan, runner)
    # Imported late, here and below, so that a mistake in a file is reported before xDSL and LLVM have loaded.
    from qhil.checker.port_limits import check_limits
    from qhil.compile.planner import compile_scan
    from qhil.results.store.layout import check_names

    check_names(scan)
    loops = scan.circuit.bounded_loops if scan.circuit else ()
    notes = [written_out_note(loop.location, loop.written_out) for loop in loops if loop.written_out]
    with _offering_turns(scan):
        check_limits(scan)
        try:
            plan = compile_scan(scan, scan.wiring.runners[runner].passes)
        except InputError as error:
            error.remedy += "".join(f" {note}." for note in notes[:1])
            raise
    return replace(plan, notes=(*plan.notes, *notes))


@contextmanager
def _offering_turns(scan: Scan) -> Iterator[None]:
    """A wait moves all targets alike, so the usual remedy is none where they are in one another's way."""
    try:
        yield
    except InputError as error:
        if any(len(turn) > 1 for turn in scan.analysis.targets.turns):
            error.remedy += " If the targets are in one another's way, `take_turns: all` plays one at a time."
        raise


def as_played(scan: Scan, seed: int) -> Scan:
    """Return the scan with the points of its shuffled axes in this seed's order."""
    scan = scan.unshuffled or scan
    return scan if scan.shuffle is None else replace(scan.shuffle(seed), wiring=scan.wiring, unshuffled=scan)


def prepare(scan: Scan, runner: str = "sim", progress: Progress = quietly, seed: int = 0) -> Prepared:
    if any(fit.plugin for fit in scan.analysis.fits.values()):
        from qhil.results.analysis.fits.trial import try_plugin_models

        try_plugin_models(scan)
    backends = backends_of(scan, runner)
    check_devices(scan.simulated, imports_plugins=not plays_on_hardware(scan, backends))
    scan = as_played(scan, seed)
    plan = plan_for(scan, runner)
    from qhil.runners.checking import check_plan

    with _offering_turns(scan):
        report = check_plan(scan, plan, progress)
    return Prepared(scan, plan, report, runner, backends, seed, prepare_upkeep(scan, runner, seed))


def prepare_upkeep(scan: Scan, runner: str, seed: int) -> tuple[Prepared, ...]:
    return tuple(prepare(each.scan, runner, seed=seed) for each in (scan.unshuffled or scan).upkeep)


def runner_named(wiring: Wiring, name: str) -> Runner:
    if name not in wiring.runners:
        raise InputError(f"the bench has no runner '{name}'", suggest(name, wiring.runners), wiring.location)
    return wiring.runners[name]


def backends_of(scan: Scan, runner: str) -> dict[str, BackendName]:
    """Return the backend of each instrument that the scan uses, or that runs between its batches."""
    given = runner_named(scan.wiring, runner).backends
    backends = {
        instrument.name: given[instrument.name] for each in scan.with_its_upkeep for instrument in each.instruments
    }
    if len({backend == "hardware" for backend in backends.values()}) > 1:
        raise InputError(
            f"the runner '{runner}' mixes real and simulated instruments, and no trigger can pass between those",
            "Give `hardware` to all of this experiment's instruments, or to none.",
            scan.wiring.location,
        )
    return backends | {each.name: given[each.name] for one in scan.with_its_upkeep for each in one.host_instruments}


def plays_on_hardware(scan: Scan, backends: Mapping[str, BackendName]) -> bool:
    """If so, no device model is used. A host instrument may be real or simulated either way."""
    return any(backends[each.name] == "hardware" for each in scan.instruments)
