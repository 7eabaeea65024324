"""What `run` and `resume` print at the end."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from qhil.cli.console import table

if TYPE_CHECKING:
    from qhil.results.result import Result

_MOST_OUTCOMES, _MOST_RETURNED = 16, 40


def summary_lines(result: Result) -> Iterator[str]:
    from qhil.results.views.terminal_plot import terminal_plot

    if plot := terminal_plot(result):
        yield plot
    if result.counts:
        total = sum(result.counts.values())
        commonest = sorted(sorted(result.counts.items(), key=lambda pair: -pair[1])[:_MOST_OUTCOMES])
        yield (
            "counts:" if len(commonest) == len(result.counts) else f"the commonest of {len(result.counts):,} outcomes:"
        )
        yield table([(outcome, f"{shots:,}", f"{shots / total:.1%}") for outcome, shots in commonest])
    if values := result.values:
        yield "values:"
        yield table([(name, _distribution(shots)) for name, shots in values.items()])
    if result.returned:
        yield "returned:"
        yield table([(name, str(value)) for name, value in result.returned.items()][:_MOST_RETURNED])
    for name, fit in result.fits.items():
        yield f"fit {name} ({fit.model}): {fit.remark}".rstrip()
        yield table([(parameter, str(value)) for parameter, value in fit.items()])
    if result.computed:
        yield "compute:"
        yield table([(name, str(value)) for name, value in result.computed.items()])
    if result.verdicts:
        yield "expect:"
        yield table([(each.verdict, each.expression, each.found, f"wanted {each.wanted}") for each in result.verdicts])
    yield from (f"note: {note}" for note in result.notes)
    yield from result.failures
    if result.targets:
        yield f"targets: {', '.join(f'{name} {status}' for name, status in result.targets.items())}"
    backends = ", ".join(f"{instrument} on {backend}" for instrument, backend in result.backends.items())
    yield f"{result.status} ({'simulated: ' * result.simulated}{backends}): {result.path}"


def _distribution(shots: dict[bool | int | str, int]) -> str:
    commonest = sorted(shots.items(), key=lambda pair: -pair[1])[:_MOST_OUTCOMES]
    parts = [f"{str(value).lower() if isinstance(value, bool) else value}: {count:,}" for value, count in commonest]
    return ", ".join(parts + ["..."] * (len(shots) > len(parts)))
