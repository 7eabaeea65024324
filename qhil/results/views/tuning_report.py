"""A whole tune-up as one HTML page: who is tuned, what changed, and the data of every try."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

from qhil.results.store.stored_result import StoredResult
from qhil.results.store.tuning_record import Attempt, StepRecord, TuningRecord
from qhil.results.views import html
from qhil.results.views.plots import Plot, plots_of, side_by_side
from qhil.support.errors import InputError

_MOST_PLOTS = 24
_MOST_COLUMNS = 6
"""More targets than this go on in another table, so that each fits the page whatever their names."""


def write_tuning_report(record: TuningRecord, folder: Path, path: Path) -> None:
    html.write_page(path, _page(record, folder, links=path.parent.resolve() == folder.resolve()))


def _page(record: TuningRecord, folder: Path, links: bool) -> Iterator[str]:
    statuses, aside = record.statuses(), record.set_aside()
    title = f"{Path(record.plan).name}: {list(statuses.values()).count('tuned')} of {len(statuses)} tuned"
    yield html.opening(title)
    yield html.SIMULATED * record.simulated
    yield f"<h1>{escape(title)}</h1>"
    yield f"<p>It began at {escape(record.started)}, on the runner {escape(record.runner)}.</p>"
    yield from (
        f"<p><b>{escape(name)}</b> is {html.marked('set aside')}: {escape(why)}</p>" for name, why in aside.items()
    )
    yield from _overview(record)
    yield "<h2>Calibration</h2>"
    values: dict[str, tuple[str, str, str]] = {}
    for attempt, change in record.standing_changes():
        values[change.entry] = values.get(change.entry, (change.old,))[0], change.new, str(attempt.result)
    rows = ((entry, *each) for entry, each in sorted(values.items()))
    yield html.table(("entry", "was", "is", "found in"), rows, most=len(values)) or "<p>Nothing is changed.</p>"
    for number, step in enumerate(record.steps):
        if attempts := [each for each in record.attempts if each.step == step.name]:
            yield f'<h2 id="step{number}">{escape(step.name)}</h2><p>The routine is {escape(step.routine)}.</p>'
            yield from (part for attempt in attempts for part in _attempt(attempt, folder, links))
    yield "</body></html>\n"


def _overview(record: TuningRecord) -> Iterator[str]:
    statuses = record.statuses()
    for first in range(0, len(record.targets), _MOST_COLUMNS):
        targets = list(record.targets)[first : first + _MOST_COLUMNS]
        yield f"<table><tr>{html.cells(('step', *targets), 'th')}</tr>"
        for number, step in enumerate(record.steps):
            outcomes = "".join(f"<td>{_outcome(record, step, name)}</td>" for name in targets)
            link = f'<a href="#step{number}">{escape(step.name)}</a>'
            yield f"<tr><td{html.breakable(step.name)}>{link}</td>{outcomes}</tr>"
        endings = (html.marked(statuses[name], statuses[name] == "tuned") for name in targets)
        yield f"<tr><td></td>{''.join(f'<td>{each}</td>' for each in endings)}</tr></table>"


def _outcome(record: TuningRecord, step: StepRecord, target: str) -> str:
    if not (attempts := record.attempts_at(step, target)):
        return ""
    outcome = html.marked("failed" if target in attempts[-1].failures else "passed")
    return outcome + (f" on try {len(attempts)}" if len(attempts) > 1 else "")


def _attempt(attempt: Attempt, folder: Path, links: bool) -> Iterator[str]:
    settings = "".join(f", {name} = {text}" for name, text in attempt.settings.items())
    yield f"<h3>Try {attempt.retry + 1}, for {escape(', '.join(attempt.targets) + settings)}</h3>"
    if attempt.withdrawn:
        yield f"<p>It was undone or given up for {escape(', '.join(attempt.withdrawn))}.</p>"
    yield from (
        f"<p>{escape(name)} {html.marked('failed')}: {escape(why)}</p>" for name, why in attempt.failures.items()
    )
    if attempt.result is None:
        return
    try:
        result = StoredResult._from_file(folder / attempt.result)
    except InputError as error:
        yield f"<p>Its data cannot be shown: {escape(error.cause)}</p>"
        return
    name = escape(attempt.result)
    name = f'<a href="{quote(attempt.result)}">{name}</a>' if links else name
    yield f"<p>{name}: {html.marked(result.status)}</p>"
    if plots := _telling(plots_of(result)[0], list(result.targets)):
        yield html.image(side_by_side(plots, result.simulated), "simulated: " * result.simulated + attempt.step)
    changes = ((each.entry, each.old, each.new, "undone" * each.undone) for each in attempt.changes)
    yield html.table(("entry", "was", "became", ""), changes)
    verdicts = ((each.verdict, each.expression, each.found, each.wanted) for each in result.verdicts)
    fitted = [(f"{fit}.{name}", value) for fit, each in result.fits.items() for name, value in each.items()]
    yield "<details><summary>verdicts and values</summary>"
    yield html.table(("verdict", "expectation", "found", "wanted"), verdicts)
    yield f"{html.table(('value', 'found'), [*result.computed.items(), *fitted])}</details>"


def _telling(plots: Sequence[Plot], targets: Sequence[str]) -> list[Plot]:
    """Give each target's first plot, of a whole sweep if it has one. `qhil report` draws the rest from its file."""
    plots = sorted(plots, key=lambda plot: (not plot.is_swept, not plot.is_whole))
    own = (next((plot for plot in plots if plot.title.startswith(f"{name}.")), None) for name in targets)
    return (list(filter(None, own)) or list(plots[:2]))[:_MOST_PLOTS]
