"""The commands of the command line. They import what they need when they run, so that `--help` is quick."""

import errno
import sys
from typing import Annotated

import typer

from qhil.cli.analyse import analyse
from qhil.cli.calibrate import calibrate
from qhil.cli.check import check
from qhil.cli.cluster import cluster
from qhil.cli.compile import compile_experiment
from qhil.cli.console import messages, tell
from qhil.cli.core import core
from qhil.cli.idle import idle
from qhil.cli.init import init
from qhil.cli.layout import layout
from qhil.cli.opt import opt
from qhil.cli.report import report
from qhil.cli.run import resume, run
from qhil.cli.schema import schema
from qhil.cli.show import show
from qhil.cli.tune import routines, tune, undo
from qhil.cli.watch import watch
from qhil.model.spec.files import current_folder
from qhil.support.errors import InputError, QhilError

app = typer.Typer(
    help="Compile, check and run quantum control experiments on ARTIQ and Qblox.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib import metadata

        typer.echo(f"qhil {metadata.version('qhil')}")
        raise typer.Exit


@app.callback()
def _commands(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print qhil's version.")
    ] = False,
) -> None:
    current_folder()  # Relative paths, and some libraries as they load, fail without one.


app.command()(run)
app.command()(check)
app.command()(show)
app.command()(watch)
app.command()(resume)
app.command()(analyse)
app.command()(report)
app.command()(calibrate)
app.command()(tune)
app.command()(undo)
app.command()(routines)
app.command("compile")(compile_experiment)
app.command()(idle)
app.command()(core)
app.command()(cluster)
app.command()(init)
app.command()(schema)
app.command()(layout)
app.command()(opt)


def dispatch(arguments: list[str] | None) -> None:
    try:
        with messages():
            app(arguments, prog_name="qhil")
    except QhilError as error:
        tell(f"error: {error}")
        sys.exit(error.exit_code)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        tell(f"error: cannot write {error.filename or 'the output'}: {error.strerror}\n  Free some space.")
        sys.stdout = None  # Python would try to flush it again, and exit with another code.
        sys.exit(InputError.exit_code)
