"""`qhil watch`."""

from pathlib import Path
from typing import Annotated

import typer

from qhil.cli.console import tell
from qhil.results.views.live import showing


def watch(
    file: Annotated[
        Path, typer.Argument(metavar="RESULT", help="A result file, or a folder whose newest result is followed.")
    ],
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1. Default: a free one.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")] = False,
) -> None:
    """Plot the data of a run in another process, as they arrive."""
    showing.watch(file, port, not no_browser, tell)
