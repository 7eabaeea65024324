"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from qhil.support.errors import InputError

ExperimentFile = Annotated[Path, typer.Argument(metavar="EXPERIMENT", help="An experiment's YAML file.")]
ResultFile = Annotated[Path, typer.Argument(metavar="RESULT", help="A result file.")]
BenchFile = Annotated[Path | None, typer.Option("--bench", help="A bench file, in place of the experiment's own.")]
RunnerName = Annotated[str, typer.Option("--runner", help="sim, dummy, hardware, or one of the bench's runners.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help='Replace a param, shots or a calibration entry: --set "tau=5 us". May be repeated.',
    ),
]
TargetNames = Annotated[
    list[str] | None, typer.Option("--for", metavar="q0,q3", help="Other targets for the experiment's `for_each`.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
RunSeed = Annotated[int, typer.Option(min=0, help="Seeds the simulated devices and the order of shuffled axes.")]
Jobs = Annotated[int, typer.Option(min=1, metavar="N", help="Simulate batches in this many processes at once.")]
Wait = Annotated[bool, typer.Option("--wait", help="Wait for a busy bench.")]


def assignments(texts: list[str] | None, flag: str = "--set") -> dict[str, str]:
    values: dict[str, str] = {}
    for text in texts or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise InputError(f"{flag} '{text}' is not NAME=VALUE", f'Write it like {flag} "tau=5 us".')
        if name in values:
            raise InputError(f"{flag} gives '{name}' twice", "Keep one.")
        values[name] = value
    return values


def joined(targets: list[str] | None) -> str | None:
    """Each `--for` adds to those before it."""
    return ",".join(targets) if targets else None
