"""A result as one HTML page that needs no network and runs no script."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qhil.model.quantities.units import format_ns
from qhil.results.store.findings import format_value
from qhil.results.store.layout import SHOTS_DONE
from qhil.results.store.reader import ResultFile
from qhil.results.store.stored_result import StoredResult
from qhil.results.views.plots import Plot, plots_of, png
from qhil.results.views.series import Series
from qhil.support.errors import InputError
from qhil.support.writing import write_whole, writing_to

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="qhil report">
"""
_STYLE = """
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2328; background: #fff; max-width: 72rem; margin: auto; padding: 1rem 1.5rem }
h1 { font-size: 1.6rem } h2 { font-size: 1.2rem; margin-top: 2rem; border-bottom: 1px solid #d0d7de }
h1, p, li, td, summary { overflow-wrap: break-word }
table { border-collapse: collapse; margin: .6rem 0; display: block; overflow-x: auto }
th, td { text-align: left; vertical-align: top; padding: .2rem 1.4rem .2rem 0; border-bottom: 1px solid #eaeef2 }
pre { background: #f6f8fa; padding: .8rem; overflow: auto; max-height: 36rem; font-size: 13px }
summary { cursor: pointer; padding: .15rem 0 } img { max-width: 100% }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(28rem, 100%), 1fr)); gap: 1.2rem; align-items: start }
.simulated { background: #fef3c7; border: 1px solid #b45309; padding: .6rem 1rem }
.passed { color: #1a7f37; font-weight: 600 } .failed { color: #cf222e; font-weight: 600 }
</style>
"""  # noqa: E501
_SIMULATED = '<p class="simulated"><b>Simulated data.</b> No instrument measured it.</p>'
_MOST_PLOTS = 24
_MOST_PROGRAMS = 8
_MOST_ROWS = 256
_PNG_WIDTH = slice(16, 20)
_LEAST_SHEET_SCALE = 0.65
"""The labels of a smaller pulse sheet could not be read, so a wide one scrolls."""


def check_report_path(path: Path) -> None:
    """A report replaces nothing but an earlier report."""
    with writing_to(path, "Name another file."), suppress(FileNotFoundError), path.open("rb") as file:
        if file.read(len(_HEAD)) not in (_HEAD.encode(), b""):
            raise InputError(f"{path} exists, and is not a qhil report", "Name another file.")


def write_report(result: StoredResult, path: Path, sheet: Callable[[], Figure] | str) -> None:
    """`sheet` draws the pulse sheet, or says why there is none."""
    check_report_path(path)
    page = "\n".join(_page(result, sheet)).encode(errors="backslashreplace")
    with writing_to(path, "Name another file."):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole({path: page})


def notebook_view(result: StoredResult) -> str:
    plots, numbers = plots_of(result)
    parts = [
        f"<p><b>{escape(result.status)}</b>: {escape(str(result.path))}</p>",
        _SIMULATED * result.simulated,
        *_verdicts(result),
        *(_picture(plot, result, ' width="560"') for plot in plots[: max(len(result.fits), 1)]),
        *_fits(result),
        _numbers(numbers) if not plots else "",
    ]
    return "\n".join(parts)


def _page(result: StoredResult, sheet: Callable[[], Figure] | str) -> Iterator[str]:
    with result._reading() as file:
        name = escape(Path(file.run["experiment"]).name)
        facts, resources, sources = _facts(result, file), list(_resources(file)), list(_sources(file))
    plots, numbers = plots_of(result)
    yield f"{_HEAD}<title>{name}: {escape(result.status)}</title>{_STYLE}</head><body>"
    yield _SIMULATED * result.simulated
    yield f"<h1>{name}: {_marked(result.status)}</h1>"
    yield from _verdicts(result)
    yield '<h2>Data</h2><div class="plots">'
    most = max(_MOST_PLOTS, len(result.fits), len(result.targets))
    yield from (_picture(plot, result) for plot in plots[:most])
    yield "</div>"
    if len(plots) > most:
        yield f"<p>{len(plots) - most} more plots are left out. The result file has their data.</p>"
    yield from _fits(result)
    yield _table(("value", "was", "shots"), ((name, *each) for name, n in result.values.items() for each in n.items()))
    yield _numbers(numbers)
    yield "<h2>Pulse sheet</h2>"
    if isinstance(sheet, str):
        yield f"<p>There is none: {escape(sheet)}</p>"
    else:
        yield "<p>One shot of the stored programs, executed on the simulators.</p>"
        picture = png(sheet, simulated=True)
        least_px = round(int.from_bytes(picture[_PNG_WIDTH]) * _LEAST_SHEET_SCALE)
        image = _image(picture, "pulse sheet", f' style="min-width: {least_px}px"')
        yield f'<div style="overflow: auto; max-height: 95vh">{image}</div>'
    yield from ("<h2>Resources</h2>", *resources, "<h2>Run</h2>", facts, *sources, "</body></html>\n")


def _verdicts(result: StoredResult) -> Iterator[str]:
    if result.targets:
        yield f"<p>{', '.join(f'{escape(name)}: {_marked(status)}' for name, status in result.targets.items())}</p>"
    if result.verdicts:
        yield "<table><tr><th>verdict</th><th>expectation</th><th>found</th><th>wanted</th><th>from</th></tr>"
        for each in result.verdicts:
            cells = _cells((each.expression, each.found, each.wanted, each.location))
            yield f"<tr><td>{_marked(each.verdict)}</td>{cells}</tr>"
        yield "</table>"
    yield from (f"<p>{_marked('failed')}: {escape(failure)}</p>" for failure in result.failures)
    if result.notes:
        yield f"<ul>{''.join(f'<li>{escape(note)}</li>' for note in result.notes)}</ul>"


def _fits(result: StoredResult) -> Iterator[str]:
    for name, fit in result.fits.items():
        each = f", for each {' and '.join(fit.dims)}" if fit.dims else ""
        failure = f' <span class="failed">{escape(fit.remark)}</span>' if fit.failure else ""
        yield f"<p><b>{escape(name)}</b>: {escape(f'{fit.model} of {fit.y} against {fit.x}{each}')}{failure}</p>"
        yield _table(list(fit), [list(fit.values())])


def _numbers(numbers: Sequence[Series]) -> str:
    rows = ((each.title, f"{format_value(each.y.values, '1', each.stderr)} {each.y.unit}") for each in numbers)
    return _table(("result", "value"), rows)


def _resources(file: ResultFile) -> Iterator[str]:
    run = file.run
    yield f"<p>{format_ns(run['duration_ns'], 4)} of instrument time. Batches: {len(file.document('batches')):,}.</p>"
    yield _table(("axis", "how it is swept"), run["sweeps"].items())
    rows = (
        (each["what"], f"{each['used']:,}", f"{each['limit']:,}", f"{each['used'] / max(each['limit'], 1):.1%}")
        for each in run["usage"]
    )
    yield _table(("resource", "most used", "limit", "share"), rows)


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
    return _table((), facts.items()) + _table(("plugin", "SHA-256 of its source"), plugins)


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


def _marked(status: str) -> str:
    return f'<span class="{"passed" if status == "passed" else "failed"}">{escape(status)}</span>'


def _cells(values: Iterable[object], tag: str = "td") -> str:
    texts = (str(value).lower() if isinstance(value, bool) else str(value) for value in values)
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _table(heads: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [f"<tr>{_cells(row)}</tr>" for row in rows]
    more = f"<p>{len(lines) - _MOST_ROWS:,} more rows are left out.</p>" if len(lines) > _MOST_ROWS else ""
    return f"<table><tr>{_cells(heads, 'th')}</tr>{''.join(lines[:_MOST_ROWS])}</table>{more}" if lines else ""


def _folded(title: str, text: str) -> str:
    return f"<details><summary>{escape(title)}</summary><pre>\n{escape(text)}</pre></details>"


def _picture(plot: Plot, result: StoredResult, attributes: str = "") -> str:
    return _image(png(plot.figure, result.simulated), "simulated: " * result.simulated + plot.title, attributes)


def _image(picture: bytes, description: str, attributes: str = "") -> str:
    source = f"data:image/png;base64,{base64.b64encode(picture).decode()}"
    return f'<img alt="{escape(description)}"{attributes} src="{source}">'
