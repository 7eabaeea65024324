"""`qhil init`."""

import os
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from qhil.cli.schema import Kind, schema_text
from qhil.support.commands import command_line
from qhil.support.errors import InputError
from qhil.support.writing import write_whole, writing_to

_EXPERIMENT = "experiment.yaml"
_STARTER = """\
# One output, pulsed for longer and longer. As it stands it plays on a made-up crate, and cannot reach yours.
# To use your crate, change `bench` to bench.yaml, and replace the pulse with one on a channel that is safe to drive.
qhil: 1
bench: practice.yaml
sweep:
  t: {from: 10 us, to: 100 us, points: 10}
shots: 100
sequence:
  - pulse: {channel: practice, duration: t}
  # - pulse: {channel: YOUR_TTL, duration: t}
  # - pulse: {channel: YOUR_DDS, duration: t, frequency: 80 MHz, amplitude: 0.1}
  # - pulse: {channel: YOUR_DAC, duration: t, amplitude: 0.01}
  - wait: 100 us
"""
_PRACTICE_BENCH = """\
# A made-up crate with no address, for the first run. To use yours, follow the first lines of experiment.yaml.
qhil: 1
instruments:
  made_up: {type: artiq, device_db: practice.json}
channels:
  practice: {output: made_up.ttl0}
"""
_PRACTICE_DEVICES = """\
{
  "core": {"type": "local", "module": "artiq.coredevice.core", "class": "Core", "arguments": {"ref_period": 1e-9}},
  "ttl0": {"type": "local", "module": "artiq.coredevice.ttl", "class": "TTLOut", "arguments": {"channel": 0}}
}
"""


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write. It is made if need be.")] = Path(),
    device_db: Annotated[
        Path | None, typer.Option(help="Draft the bench from this ARTIQ device database, which is executed.")
    ] = None,
    scheduler_files: Annotated[
        list[Path] | None,
        typer.Option(
            "--from",
            help="Draft a bench and its calibration from this hardware or device JSON of a Qblox scheduler.",
        ),
    ] = None,
) -> None:
    """Write an experiment and its bench, to start from."""
    if device_db and scheduler_files:
        raise InputError("--device-db and --from each draft a whole bench", "Give one, or draft into two folders.")
    if scheduler_files:
        from qhil.targets.qblox.scheduler_files.draft import draft_lab

        draft = draft_lab(scheduler_files)
        files, left_out = draft.files, draft.left_out
    else:
        files, left_out = (_templates(), []) if device_db is None else _drafts(device_db, folder)
    for kind in (Kind.experiment, Kind.bench):
        files[f"{kind}.schema.json"] = schema_text(kind)
        files[f"{kind}.yaml"] = f"# yaml-language-server: $schema={kind}.schema.json\n{files[f'{kind}.yaml']}"
    _write_new(folder, files)
    typer.echo("\n".join(str(folder / name) for name in sorted(files)))
    if left_out:
        typer.echo("\n  ".join([f"Left out of {folder / 'bench.yaml'}:", *left_out]), err=True)
    typer.echo(f"Next: {command_line('qhil', 'run', folder / _EXPERIMENT)}", err=True)


def _templates() -> dict[str, str]:
    folder = resources.files("qhil.cli") / "templates"
    return {each.name: each.read_text(encoding="utf-8") for each in folder.iterdir()}


def _drafts(device_db: Path, folder: Path) -> tuple[dict[str, str], list[str]]:
    """Return the files, and what the bench leaves out. No output is picked: any might be an oven, or active low."""
    from qhil.targets.artiq.draft_bench import draft_bench

    named_as = device_db if device_db.is_absolute() else os.path.relpath(device_db.resolve(), folder.resolve())
    draft = draft_bench(device_db, str(named_as))
    practice = {"practice.yaml": _PRACTICE_BENCH, "practice.json": _PRACTICE_DEVICES}
    return {"bench.yaml": draft.text, _EXPERIMENT: _STARTER, **practice}, draft.left_out


def _write_new(folder: Path, files: dict[str, str]) -> None:
    for name in files:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists already, so nothing was written", "Name another folder.")
    with writing_to(folder, "Name another folder."):
        folder.mkdir(parents=True, exist_ok=True)
        write_whole({folder / name: text.encode() for name, text in files.items()})
