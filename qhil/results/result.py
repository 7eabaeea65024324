"""A run's result, as Python and a notebook see it."""

from pathlib import Path

from qhil.results.store.stored_result import StoredResult


class Result(StoredResult):
    """It has a run's status, fits and verdicts. Its data stay in the file until they are asked for."""

    def _repr_html_(self) -> str:
        from qhil.results.views.report import notebook_view

        return notebook_view(self)


def open_result(path: str | Path) -> Result:
    """Open a result file, whether its run ended, was killed or is still going."""
    return Result._from_file(Path(path))
