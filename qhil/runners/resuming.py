"""The plan that a result file's run was played with. Nothing else may go on with that run, or stand for it."""

from __future__ import annotations

from pathlib import Path

from pydantic import ValidationError

from qhil.artefacts.plan import Plan
from qhil.model.scan import Scan
from qhil.results.store.reader import Provenance, reading
from qhil.results.store.stored_plan import read_plan
from qhil.runners.preparing import Prepared, backends_of, prepare_upkeep
from qhil.runners.progress import Progress
from qhil.support.errors import InputError
from qhil.targets.outputs import outputs_of


def stored_plan(path: Path, scan: Scan) -> Plan:
    """`scan` is the one that the file's inputs give. A file that does not tell its whole plan raises `InputError`."""
    with reading(path) as file:
        if not file.has_document("plan"):
            from qhil.runners.first_release import first_release_plan

            return first_release_plan(file, scan)
        try:
            return read_plan(file)
        except ValidationError:
            raise InputError("its programs have parts that this qhil does not know", "Upgrade qhil.") from None


def is_of_first_release(path: Path) -> bool:
    with reading(path) as file:
        return not file.has_document("plan")


def prepare_stored(path: Path, scan: Scan, provenance: Provenance, progress: Progress) -> Prepared:
    """The stored plan has to pass today's check."""
    from qhil.runners.checking import check_plan

    try:
        _check_bench_state_is_known(path, scan)
        plan = stored_plan(path, scan)
        report = check_plan(scan, plan, progress)
    except InputError as error:
        version = provenance.versions.get("qhil")
        cause = error.cause.replace("the compiled program is wrong", "its stored programs fail today's check")
        raise InputError(
            f"{path} cannot be resumed: {cause}",
            f"Its data is as it was. Resume it with the qhil that began it (version {version}), or begin a new run.",
        ) from None
    runner, seed = provenance.runner, provenance.seed
    return Prepared(scan, plan, report, runner, backends_of(scan, runner), seed, prepare_upkeep(scan, runner, seed))


def _check_bench_state_is_known(path: Path, scan: Scan) -> None:
    """The first release's host held neither biases nor idle tones as it does now. A kernel holds its own."""
    if not is_of_first_release(path):
        return
    for output in outputs_of(scan):
        if output.connector.host_holds and any(held.level or held.tones for held in (output.idle, output.standing)):
            name = output.channels[0].name
            raise InputError(f"an earlier qhil began it, and may not have held '{name}' as this one would")
