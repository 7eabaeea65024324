"""The plan that a result file's run was played with. Nothing else may go on with that run, or stand for it."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from qhil.artefacts.plan import Plan
from qhil.model.diagnostics import InputError
from qhil.model.scan import Scan
from qhil.results.stored import Provenance, reading
from qhil.results.stored_plan import plan_documents, read_outline, read_plan, shown_programs, to_json
from qhil.runners.preparing import Prepared, Progress, backends_of, plan_for
from qhil.targets.outputs import outputs_of


def stored_plan(path: Path, scan: Scan) -> Plan:
    """`scan` is the one that the file's inputs give. Raises `InputError` if the file does not tell its whole plan.

    A file of the first release has its programs without their timing and their maps. Those are taken from a new
    compilation, but only if that gives the very same programs.
    """
    with reading(path) as file:
        if file.has_document("plan"):
            try:
                return read_plan(file)
            except ValidationError:
                raise InputError("its programs have parts that this qhil does not know", "Upgrade qhil.") from None
        outline, programs, runner = read_outline(file), file.document("programs"), file.provenance.runner
    plan = plan_for(scan, runner)
    compiled = shown_programs(json.loads(to_json(plan_documents(plan)["programs"])), len(plan.batches))
    alike = {(batch.box, len(batch.shots)): batch for batch in plan.batches}
    batches = []
    for batch, stored in zip(outline.batches, shown_programs(programs, len(outline.batches)), strict=True):
        twin = alike.get((batch.box, len(batch.shots)))
        if twin is None or compiled[twin.index] != stored:
            raise InputError(
                "an earlier qhil stored its programs without their timing, and this one compiles other programs"
            )
        batches.append(replace(twin, index=batch.index, shots=batch.shots))
    return replace(plan, batches=tuple(batches))


def prepare_stored(path: Path, scan: Scan, provenance: Provenance, progress: Progress) -> Prepared:
    """The stored plan has to pass today's check."""
    from qhil.runners.proving import prove

    try:
        _check_bench_state_is_known(path, scan)
        plan = stored_plan(path, scan)
        proof = prove(scan, plan, progress)
    except InputError as error:
        version = provenance.versions.get("qhil")
        raise InputError(
            f"{path} cannot be resumed: {error.cause}",
            f"Its data is as it was. Resume it with the qhil that began it (version {version}), or begin a new run.",
        ) from None
    return Prepared(scan, plan, proof, provenance.runner, backends_of(scan, provenance.runner))


def _check_bench_state_is_known(path: Path, scan: Scan) -> None:
    """The first release held neither biases nor idle tones as they are held now."""
    with reading(path) as file:
        if file.has_document("plan"):
            return
    for output in outputs_of(scan):
        if any(held.level or held.tones for held in (output.idle, output.standing)):
            name = output.channels[0].name
            raise InputError(f"an earlier qhil began it, and may not have held '{name}' as this one would")
