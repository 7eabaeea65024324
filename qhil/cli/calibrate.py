"""`qhil calibrate`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from qhil.cli.console import table
from qhil.cli.options import ResultFile
from qhil.support.commands import command_line

if TYPE_CHECKING:
    from qhil.model.scan import Scan
    from qhil.results.result import Result
    from qhil.runners.calibration.changes import CalibrationChange

AllowSimulated = Annotated[bool, typer.Option("--allow-simulated", help="Let simulated data change the calibration.")]


def calibrate(file: ResultFile, allow_simulated: AllowSimulated = False) -> None:
    """Write a passed run's `calibrate` entries to the calibration file, or those of the targets that passed."""
    from qhil.results.result import open_result
    from qhil.runners.calibration.writing import calibration_of, write_calibration
    from qhil.runners.preparing import load_stored

    result, (scan, _) = open_result(file), load_stored(file)
    changes = write_calibration(scan, result, allow_simulated)
    typer.echo(f"written to {calibration_of(scan, result)}:", err=True)
    typer.echo(_table(changes))
    raise typer.Exit(_leaves_out(scan, changes))


def print_changes(scan: Scan, result: Result, write: bool, allow_simulated: bool) -> None:
    """A run prints these to stderr as it ends, since stdout may hold JSON."""
    from qhil.runners.calibration.changes import UnfitError
    from qhil.runners.calibration.writing import proposed_changes, write_calibration

    try:
        changes = write_calibration(scan, result, allow_simulated) if write else proposed_changes(scan, result)
    except UnfitError as error:
        typer.echo(error.cause, err=True)
        if write:
            raise typer.Exit(1) from None
        return
    command = command_line("qhil", "calibrate", result.path, *["--allow-simulated"] * result.simulated)
    heading = f"written to {scan.calibration_file}" if write else f"not written; `{command}` would"
    typer.echo(f"{heading}:\n{_table(changes)}", err=True)
    if write and _leaves_out(scan, changes):
        raise typer.Exit(1)


def _leaves_out(scan: Scan, changes: Sequence[CalibrationChange]) -> bool:
    return bool(scan.analysis.calibrate.keys() - {change.entry for change in changes})


def _table(changes: Sequence[CalibrationChange]) -> str:
    return table([(change.entry, change.old, "->", change.new) for change in changes])
