"""A result as one HTML page that needs no network and runs no script."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qhil.model.quantities.units import format_ns
from qhil.results.store.findings import format_value
from qhil.results.store.layout import SHOTS_DONE
from qhil.results.store.reader import ResultFile
from qhil.results.store.stored_result import StoredResult
from qhil.results.views import html
from qhil.results.views.plots import Plot, numbered_outcomes, plots_of, png
from qhil.results.views.series import Series

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_MOST_PLOTS = 24
_MOST_PROGRAMS = 8
_PNG_WIDTH = slice(16, 20)
_LEAST_SHEET_SCALE = 0.5
"""The labels of a smaller pulse sheet could not be read, so on a narrow screen it scrolls."""


def write_report(result: StoredResult, path: Path, sheet: Callable[[], Figure] | str) -> None:
    """`sheet` draws the pulse sheet, or says why there is none."""
    html.write_page(path, _page(result, sheet))


def notebook_view(result: StoredResult, with_status: bool = True) -> str:
    plots, numbers = plots_of(result)
    of_fits = [plot for plot in plots if plot.title.partition(":")[0] in result.fits]
    parts = [
        f"<p><b>{escape(result.status)}</b>: {escape(str(result.path))}</p>" * with_status,
        html.SIMULATED * result.simulated,
        *verdicts_and_notes(result),
        *(_picture(plot, result, ' width="560"') for plot in of_fits or plots[:1]),
        *_fits(result),
        _numbers(numbers) if not plots else "",
    ]
    return "\n".join(parts)


def _page(result: StoredResult, sheet: Callable[[], Figure] | str) -> Iterator[str]:
    with result._reading() as file:
        name = Path(file.run["experiment"]).name
        facts, resources, sources = _facts(result, file), list(_resources(file)), list(_sources(file))
    plots, numbers = plots_of(result)
    yield html.opening(f"{name}: {result.status}")
    yield html.SIMULATED * result.simulated
    yield f"<h1>{escape(name)}: {html.marked(result.status)}</h1>"
    yield from verdicts_and_notes(result)
    yield '<h2>Data</h2><div class="plots">'
    most = max(_MOST_PLOTS, len(result.fits), len(result.targets))
    yield from (_picture(plot, result) for plot in plots[:most])
    yield "</div>"
    if len(plots) > most:
        yield f"<p>{len(plots) - most} more plots are left out. The result file has their data.</p>"
    yield html.table(("bar", "outcome", "shots"), numbered_outcomes(result.counts or {}))
    yield from _fits(result)
    yield html.table(
        ("value", "was", "shots"), ((name, *each) for name, n in result.values.items() for each in n.items())
    )
    yield _numbers(numbers)
    yield from _between_batches(result)
    yield "<h2>Pulse sheet</h2>"
    if isinstance(sheet, str):
        yield f"<p>There is none: {escape(sheet)}</p>"
    else:
        yield "<p>One shot of the stored programs, executed on the simulators.</p>"
        picture = png(sheet, simulated=True)
        least_px = round(int.from_bytes(picture[_PNG_WIDTH]) * _LEAST_SHEET_SCALE)
        image = html.image(picture, "pulse sheet", f' style="min-width: {least_px}px"')
        yield f'<div style="overflow-x: auto">{image}</div>'
    yield from ("<h2>Resources</h2>", *resources, "<h2>Run</h2>", facts, *sources, "</body></html>\n")


def verdicts_and_notes(result: StoredResult) -> Iterator[str]:
    if result.targets:
        yield f"<p>{', '.join(f'{escape(name)}: {html.marked(status)}' for name, status in result.targets.items())}</p>"
    if result.verdicts:
        yield "<table><tr><th>verdict</th><th>expectation</th><th>found</th><th>wanted</th><th>from</th></tr>"
        for each in result.verdicts:
            cells = html.cells((each.expression, each.found, each.wanted, each.location))
            yield f"<tr><td>{html.marked(each.verdict)}</td>{cells}</tr>"
        yield "</table>"
    yield from (f"<p>{html.marked('failed')}: {escape(failure)}</p>" for failure in result.failures)
    if result.notes:
        yield f"<ul>{''.join(f'<li>{escape(note)}</li>' for note in result.notes)}</ul>"


def _fits(result: StoredResult) -> Iterator[str]:
    for name, fit in result.fits.items():
        failure = f' <span class="failed">{escape(fit.remark)}</span>' if fit.failure else ""
        yield f"<p><b>{escape(name)}</b>: {escape(fit.description)}{failure}</p>"
        yield html.table(list(fit), [list(fit.values())])


def _between_batches(result: StoredResult) -> Iterator[str]:
    rows = [
        (
            f"{run.start_s:,.1f}",
            run.before_batch + 1,
            run.experiment,
            run.why,
            run.problem or run.status,
            found,
            run.result,
        )
        for run in result.between_batches
        for found in [", ".join(f"{entry} = {text}" for entry, text in run.values.items())]
    ]
    if rows:
        yield "<h2>Between batches</h2>"
        yield html.table(("time (s)", "before batch", "experiment", "why", "ending", "found", "result file"), rows)


def _numbers(numbers: Sequence[Series]) -> str:
    rows = ((each.title, f"{format_value(each.y.values, '1', each.stderr)} {each.y.unit}") for each in numbers)
    return html.table(("result", "value"), rows)


def _resources(file: ResultFile) -> Iterator[str]:
    run = file.run
    yield f"<p>{format_ns(run['duration_ns'], 4)} of instrument time. Batches: {len(file.document('batches')):,}.</p>"
    yield html.table(("axis", "how it is swept"), run["sweeps"].items())
    rows = (
        (each["what"], f"{each['used']:,}", f"{each['limit']:,}", f"{each['used'] / max(each['limit'], 1):.1%}")
        for each in run["usage"]
    )
    yield html.table(("resource", "most used", "limit", "share"), rows)


def _facts(result: StoredResult, file: ResultFile) -> str:
    done, run, provenance = file.array(SHOTS_DONE), file.run, file.provenance
    facts = {
        "result file": result.path,
        "bench": run["bench"],
        "runner": f"{result.runner} ({', '.join(f'{name} on {each}' for name, each in result.backends.items())})",
        "started": run["started"],
        "ended": file.outcome.get("ended", "not recorded"),
        "shots": f"{done.sum():,} of {done.size:,} \N{MULTIPLICATION SIGN} {run['shots']:,}",
        "seed": result.seed,
        **({"turns": "; then ".join(map(", ".join, turns))} if len(turns := run.get("turns", ())) > 1 else {}),
        **{f"--set {name}": text for name, text in json.loads(provenance.request or "{}").get("settings", {}).items()},
        "versions": ", ".join(f"{name} {version}" for name, version in provenance.versions.items()),
        **provenance.details,
    }
    plugins = ((each.name, each.source_hash) for each in provenance.plugins)
    return html.table((), facts.items()) + html.table(("plugin", "SHA-256 of its source"), plugins)


def _sources(file: ResultFile) -> Iterator[str]:
    yield "<h2>Inputs</h2>"
    yield from (_folded(name, text) for name, text in file.document("inputs").items())
    for name, devices in file.document("device_dbs").items():
        yield _folded(f"{name}: the device database, as resolved", json.dumps(devices, indent=1))
    yield "<h2>Programs</h2>"
    programs = file.document("programs")
    for program in programs[:_MOST_PROGRAMS]:
        yield from _program(program, f", from batch {program['batches'][0] + 1}" if len(programs) > 1 else "")
    if len(programs) > _MOST_PROGRAMS:
        yield f"<p>The result file has {len(programs) - _MOST_PROGRAMS:,} more.</p>"


def _program(program: Mapping[str, Any], batches: str) -> Iterator[str]:
    instrument = program["instrument"]
    if "kernel" in program:
        yield _folded(f"{instrument}: kernel{batches}", program["kernel"])
        return
    settings = {"cluster": program["settings"], "modules": program["modules"]}
    for each in program["sequencers"]:
        name = f"{instrument}.{each['slot']} sequencer {each['sequencer']}"
        yield _folded(f"{name}: {each['channel']}{batches}", each["sequence"]["program"])
        settings[name] = each["settings"]
    yield _folded(f"{instrument}: settings{batches}", json.dumps(settings, indent=1))


def _folded(title: str, text: str) -> str:
    return f"<details><summary>{escape(title)}</summary><pre>\n{escape(text)}</pre></details>"


def _picture(plot: Plot, result: StoredResult, attributes: str = "") -> str:
    return html.image(png(plot.figure, result.simulated), "simulated: " * result.simulated + plot.title, attributes)
