"""Writes a plan's programs as the files that the vendors' tools take, and the IR that led to them."""

from __future__ import annotations

import json
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qhil.artefacts.plan import Plan
from qhil.support.errors import InputError
from qhil.support.writing import write_whole, writing_to

if TYPE_CHECKING:
    from qhil.compile.stages import Recording

_IR = "ir/"
_REMEDY = "Name another folder with -o."


def export(
    plan: Plan, folder: Path, recorded: Recording | None = None, orders: Mapping[str, Sequence[int]] | None = None
) -> list[Path]:
    """`batches.json` says which files play which points and shots. Only files of an earlier export are replaced.

    `orders` has, for each shuffled axis, the point that is played at each place.
    """
    files = _files(plan, {} if recorded is None else _ir_files(plan, recorded), orders)
    with writing_to(folder, _REMEDY):
        folder.mkdir(parents=True, exist_ok=True)
        ours = _earlier_files(folder / "batches.json")
        for name in files:
            if (folder / name).exists() and name not in ours:
                raise InputError(f"{folder / name} exists, and qhil did not write it", _REMEDY)
        if recorded is not None:
            (folder / _IR).mkdir(exist_ok=True)
        write_whole({folder / name: text.encode() for name, text in files.items()})
        for name in ours - set(files):
            (folder / name).unlink(missing_ok=True)
        if any(name.startswith(_IR) for name in ours):
            with suppress(OSError):  # It still holds files.
                (folder / _IR).rmdir()
    return [folder / name for name in files]


def _earlier_files(index: Path) -> set[str]:
    """Whatever the index says, the names stay inside the folder."""
    try:
        names = json.loads(index.read_bytes())["files"] if index.exists() else ()
        return {_IR * str(name).startswith(_IR) + Path(name).name for name in names}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{index} exists, and qhil did not write it", _REMEDY) from None


def _ir_files(plan: Plan, recorded: Recording) -> dict[str, str]:
    """Name the stages that led to the plan's programs, and number them in the order in which they ran."""
    whole = tuple(
        range(max(part.stop for part in parts)) for parts in zip(*(batch.box for batch in plan.batches), strict=True)
    )
    boxes: dict[Hashable, str] = {}
    sequences: dict[Hashable, str] = {}
    for batch in plan.batches:
        for program in batch.programs.values():
            box = whole if program.plays_every_batch else batch.box
            boxes.setdefault(box, "" if box == whole else f".batch{batch.index}")
            for stem, text in program.sequences(batch).items():
                sequences.setdefault(text, f".{stem}")
    kernel: dict[str, str] = {}
    for stage in chain(*recorded["kernel"].values()):
        kernel[stage.name] = kernel.get(stage.name, "") + stage.text
    pipelines: dict[str, Mapping[str, Sequence[tuple[str, str]]]] = {
        "circuit": {"": recorded["circuit"].get((), [])},
        "pulse": {suffix: recorded["pulse"][box] for box, suffix in boxes.items()},
        "q1": {suffix: recorded["q1"][text] for text, suffix in sequences.items()},
        "kernel": {"": list(kernel.items())},
    }
    files, first = {}, 1
    for pipeline, by_suffix in pipelines.items():
        for suffix, stages in by_suffix.items():
            for number, (name, text) in enumerate(stages, first):
                files[f"{_IR}{number:02}-{pipeline}-{name}{suffix}.mlir"] = text
        first += max(map(len, by_suffix.values()), default=0)
    return dict(sorted(files.items()))


def _files(plan: Plan, ir: dict[str, str], orders: Mapping[str, Sequence[int]] | None) -> dict[str, str]:
    files: dict[str, str] = {}
    names: dict[int, str] = {}
    for batch in plan.batches:
        for program in batch.programs.values():
            if id(program) not in names:
                own = program.files(batch)
                files |= {name: each if isinstance(each, str) else _json(each) for name, each in own.items()}
                names[id(program)] = list(own)[-1]
    batches = [
        {
            "points": [[part.start, part.stop] for part in batch.box],
            "shots": [batch.shots.start, batch.shots.stop],
            "programs": {instrument: names[id(program)] for instrument, program in batch.programs.items()},
        }
        for batch in plan.batches
    ]
    files |= ir
    index = {"files": [*files, "batches.json"], "batches": batches} | ({"order": orders} if orders else {})
    return files | {"batches.json": _json(index)}


def _json(data: Any) -> str:
    return json.dumps(data, indent=1) + "\n"
