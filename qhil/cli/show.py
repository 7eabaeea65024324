"""`qhil show`."""

from __future__ import annotations

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from qhil.cli.console import table
from qhil.cli.options import AsJson, BenchFile, Overrides, RunnerName, TargetNames, assignments, joined


def show(
    file: Annotated[Path, typer.Argument(metavar="EXPERIMENT", help="An experiment's YAML file, or a result file.")],
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="An axis's value, or that of a result which an `if` uses."),
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Show a window of the shot from here, in linear time.")
    ] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="The window's end.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="An .html page that zooms, or a .png, .svg, .pdf or .vcd file."),
    ] = None,
    as_json: AsJson = False,
    runner: RunnerName = "sim",
    bench: BenchFile = None,
    overrides: Overrides = None,
    targets: TargetNames = None,
) -> None:
    """Show one shot, recovered by executing the emitted programs."""
    from qhil import api
    from qhil.results.sheet import check_sheet_path, read_window
    from qhil.results.views.sheet.text import sheet_rows, time_words, window_words

    if output is not None:
        check_sheet_path(output)
    is_window = read_window(start, end) != (None, None)
    point, settings = assignments(at, "--at"), assignments(overrides)
    with redirect_stdout(sys.stderr):  # What a plugin prints must not spoil the JSON.
        sheet = api.show(file, point, runner=runner, bench=bench, overrides=settings, targets=joined(targets))
    if is_window:
        sheet = sheet.between(start, end)
    if output is not None:
        sheet.save(output)
    if as_json:
        typer.echo(json.dumps(sheet.to_json()))
    elif output is None:
        shown = f", shown {window_words(sheet.window_ns)}" if sheet.window_ns else ""
        typer.echo(f"{sheet.title}: {time_words(sheet.duration_ns)}{shown}\n{table(sheet_rows(sheet))}")
