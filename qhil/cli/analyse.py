"""`qhil analyse`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from qhil.cli.options import AsJson, ResultFile
from qhil.cli.run import reported


def analyse(
    file: ResultFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The new result file.")],
    experiment: Annotated[
        Path | None, typer.Option("--with", help="An experiment whose fits and bounds replace the stored ones.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fit and judge stored data again, finished or not, into a new file."""
    from qhil.runners.analysing import analyse_again

    result = reported(lambda progress: analyse_again(file, output, experiment), as_json)
    raise typer.Exit(result.status != "passed")
