"""What a result file says of how it was made, as JSON documents under its group `qhil`."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qhil.artefacts.plan import Plan
from qhil.model.quantities.units import ANGLE
from qhil.model.scan import Scan
from qhil.model.steps import Measure, walk
from qhil.results.store.layout import FORMAT_VERSION, Variable
from qhil.results.store.reader import Provenance
from qhil.results.store.stored_plan import to_json


def as_variable(name: str, document: Any) -> tuple[Variable, NDArray[Any]]:
    text = to_json(document).encode()
    variable = Variable(f"qhil/{name}", ((f"_{name}", len(text)),), "S1", {"crc32": str(zlib.crc32(text))})
    return variable, np.frombuffer(text, "S1")


def first_attributes(provenance: Provenance, started: str) -> dict[str, str | int]:
    return {
        "qhil_format": FORMAT_VERSION,
        "status": "incomplete",
        "started": started,
        "runner": provenance.runner,
        "backends": ", ".join(f"{name}: {backend}" for name, backend in provenance.backends.items()),
        "simulated": int(any(backend != "hardware" for backend in provenance.backends.values())),
        "seed": str(provenance.seed),
        "versions": ", ".join(f"{name} {version}" for name, version in provenance.versions.items()),
    }


def describe_scan(scan: Scan, plan: Plan) -> dict[str, Any]:
    return {
        "experiment": scan.location.file,
        "bench": scan.wiring.name,
        "axes": [axis.name for axis in scan.axes],
        "rounds": None if scan.rounds_axis is None else scan.axes[scan.rounds_axis].name,
        "followed": {entry: str(scan.bench_names.entries[entry]) for entry in scan.followed_entries},
        "shots": scan.shots,
        "targets": list(scan.analysis.targets.names),
        "turns": [list(turn) for turn in scan.analysis.targets.turns],
        "duration_ns": plan.duration_ns,
        "sweeps": dict(plan.axes),
        "usage": [asdict(usage) for usage in plan.usage],
        "thresholds": dict(_thresholds(scan)),
        "fitted": sorted({name for fit in scan.analysis.fits.values() for name in fit.names}),
        "registers": [{"name": register.name, "size": len(register.bits)} for register in scan.analysis.registers],
        "casts": [asdict(cast) for cast in scan.analysis.casts],
    }


def device_dbs(plan: Plan) -> dict[str, Mapping[str, Any]]:
    programs = plan.batches[0].programs.items()
    return {name: dict(program.device_db) for name, program in programs if program.device_db is not None}


def _thresholds(scan: Scan) -> Iterator[tuple[str, dict[str, float]]]:
    """Give the thresholds that stay the same over the sweep."""
    for step in walk(scan.steps):
        if isinstance(step, Measure) and step.threshold is not None:
            threshold, rotation = step.threshold, step.rotation_turns
            if threshold.is_constant and rotation.is_constant:
                rotation_rad = float(rotation.constant) * ANGLE.si_scale
                yield step.name, {"threshold": float(threshold.constant), "rotation": rotation_rad}
