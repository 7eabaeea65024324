"""Writes a plan's programs as the files that the vendors' tools take."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from qhil.artefacts.plan import Plan
from qhil.artefacts.qblox import ClusterProgram
from qhil.support.errors import InputError
from qhil.support.writing import write_whole, writing_to

_REMEDY = "Name another folder with -o."


def export(plan: Plan, folder: Path) -> list[Path]:
    """`batches.json` says which files play which points and shots. Only files of an earlier export are replaced."""
    files = _files(plan)
    with writing_to(folder, _REMEDY):
        folder.mkdir(parents=True, exist_ok=True)
        ours = _earlier_files(folder / "batches.json")
        for name in files:
            if (folder / name).exists() and name not in ours:
                raise InputError(f"{folder / name} exists, and qhil did not write it", _REMEDY)
        write_whole({folder / name: text.encode() for name, text in files.items()})
        for name in ours - set(files):
            (folder / name).unlink(missing_ok=True)
    return [folder / name for name in files]


def _earlier_files(index: Path) -> set[str]:
    try:
        return {Path(name).name for name in json.loads(index.read_bytes())["files"]} if index.exists() else set()
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{index} exists, and qhil did not write it", _REMEDY) from None


def _files(plan: Plan) -> dict[str, str]:
    files: dict[str, str] = {}
    names: dict[int, str] = {}
    for batch in plan.batches:
        for instrument, program in batch.programs.items():
            if id(program) in names:
                continue
            if isinstance(program, ClusterProgram):
                stem = f"{instrument}-batch{batch.index}"
                names[id(program)] = f"{stem}-settings.json"
                files |= _cluster_files(program, stem)
            else:
                names[id(program)] = f"{instrument}-kernel.py"
                files[names[id(program)]] = program.source
    batches = [
        {
            "points": [[part.start, part.stop] for part in batch.box],
            "shots": [batch.shots.start, batch.shots.stop],
            "programs": {instrument: names[id(program)] for instrument, program in batch.programs.items()},
        }
        for batch in plan.batches
    ]
    return files | {"batches.json": _json({"files": [*files, "batches.json"], "batches": batches})}


def _cluster_files(program: ClusterProgram, stem: str) -> dict[str, str]:
    files, sequencers = {}, []
    for sequencer in program.sequencers:
        name = f"{stem}-module{sequencer.slot}-sequencer{sequencer.index}.json"
        files[name] = _json(sequencer.sequence)
        place = {"channel": sequencer.channel, "slot": sequencer.slot, "sequencer": sequencer.index}
        sequencers.append({**place, "sequence": name, "settings": dict(sequencer.settings)})
    modules = {slot: dict(settings) for slot, settings in program.module_settings.items()}
    settings = {
        "isa": program.isa,
        "cluster": dict(program.cluster_settings),
        "modules": modules,
        "sequencers": sequencers,
        "given": [{"slot": p.slot, "sequencer": p.index, "name": p.name, "value": p.value} for p in program.given],
        "ports": [asdict(port) for port in program.ports],
    }
    return files | {f"{stem}-settings.json": _json(settings)}


def _json(data: Any) -> str:
    return json.dumps(data, indent=1) + "\n"
