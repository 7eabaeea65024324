"""`qhil report`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qhil.cli.options import ResultFile
from qhil.cli.tune import is_tune_up, report_on_tune_up
from qhil.support.errors import InputError

if TYPE_CHECKING:
    from qhil.results.result import Result


def report(
    file: ResultFile,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The HTML file. Default: beside the result file.")
    ] = None,
) -> None:
    """Write the report of a result, or of a tune-up's folder: one HTML file that works offline."""
    if output is not None and output.suffix.lower() in (".pdf", ".png", ".svg"):
        raise InputError(
            f"a report is HTML, so it cannot be {output}", "End its name in .html. A browser can print it."
        )
    from qhil.results.result import open_result

    typer.echo(report_on_tune_up(file, output) if is_tune_up(file) else report_on(open_result(file), output))


def check_report_beside(result_path: Path) -> None:
    """Call this before the run, so that a name that is taken is not found out after it."""
    from qhil.results.views.html import check_page_path

    if result_path.suffix.lower() == ".html":
        raise InputError(f"-o names the result file, and {result_path} would be its report", "End its name in .nc.")
    check_page_path(result_path.with_suffix(".html"))


def report_on(result: Result, output: Path | None = None) -> Path:
    from qhil.results.views.report import write_report
    from qhil.results.views.sheet.picture import sheet_figure
    from qhil.runners.sheets import stored_sheet

    path = output or result.path.with_suffix(".html")
    try:
        sheet = stored_sheet(result.path)
    except InputError as error:
        write_report(result, path, f"what this run played cannot be drawn from its file ({error.cause}).")
    else:
        write_report(result, path, partial(sheet_figure, sheet))
    return path
