"""No label in a picture or a report overlaps another or is cut off, and users' names stay text."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import qhil as api
from qhil.results.views.figures import legible
from qhil.results.views.plots import Plot, _draw_outcomes, numbered_outcomes, plots_of, png, side_by_side
from qhil.results.views.report import write_report
from tests.results.labels import LONG, page_labels, pictures
from tests.results.made_up import run_giving
from tests.results.sheets import NAMES, with_hard_names, with_many_edges
from tests.support import EXPERIMENTS, scan_of


def picture_of(sheet, folder):
    with pictures() as saved:
        sheet.save(folder / "sheet.png")
    return saved[0]


def test_the_faults_are_found():
    def make():
        figure = Figure()
        for x, text in ((0.5, "one"), (0.51, "two"), (0.99, "three")):
            figure.text(x, 0.5, text)
        return figure

    with pictures() as saved:
        png(make, simulated=False)
    assert saved[0].faults == ["'three' is cut off", "'one' overlaps 'two'"]


@pytest.mark.slow
def test_a_sheet_of_40_channels_with_hard_names(tmp_path):
    path = with_hard_names(tmp_path, more=32)
    sheet = api.show(path)
    for each in (sheet, sheet.between("150 ns", "1.3 us")):
        picture = picture_of(each, tmp_path)
        assert picture.faults == []
        assert [name for name in (*NAMES, path.name) if not picture.has(legible(name, True))] == []


def test_what_no_font_has_is_spelt():
    assert legible("Ωж $x$ \U0010fffd\n") == r"Ωж $x$ \U0010fffd\n"


@pytest.mark.parametrize("name", ["mixed_rabi", "rabi_all", "ramps", "teleport"])
def test_an_examples_sheet(tmp_path, name):
    assert picture_of(api.show(EXPERIMENTS / f"{name}.yaml"), tmp_path).faults == []


@pytest.mark.slow
def test_a_sheet_of_100_000_edges(tmp_path):
    sheet = api.show(with_many_edges(tmp_path))
    whole, window = (picture_of(each, tmp_path) for each in (sheet, sheet.between("3.000515017 s", "3.000515023 s")))
    assert (whole.faults, whole.has("All 50,001 pulses are drawn")) == ([], True)
    assert (window.faults, window.has("3.000515021 s")) == ([], True)


def result_with_long_names(folder, points):
    """It has curves with a legend, or with more points a map. Its numbers are long, and its values tiny."""
    text = f"""
        sweep:
          a_{LONG}: {{from: 0.1, to: 0.2, points: {points}}}
          {LONG}_f: {{from: 5.1200001 GHz, to: 5.1200002 GHz, points: 6}}
        sequence:
          - pulse: {{use: q0.x90, amplitude: a_{LONG}, frequency: {LONG}_f}}
          - measure: {{use: q0.measurement, as: {LONG}}}
        compute: {{{LONG}_tiny: 1e-13 * {LONG}}}
        expect: {{mean({LONG}) + mean({LONG}_i): {{max: 2}}}}
    """
    return run_giving(folder, scan_of(folder, text), **{LONG: np.random.default_rng(0).random((points, 6))})


@pytest.mark.parametrize("points", [3, 6])
def test_plots_with_long_names(tmp_path, points):
    plots = plots_of(result_with_long_names(tmp_path, points))[0]
    with pictures() as saved:
        png(plots[0].figure, simulated=True)
        side_by_side(plots[:4], simulated=True)
    for picture in saved:
        assert picture.faults == []
        assert all(map(picture.has, (f"{LONG}_tiny", f"{LONG}_f (GHz)", f"a_{LONG}", "SIMULATED", "e-14")))


@pytest.mark.parametrize(("bits", "count"), [(2, 4), (4, 12), (40, 50), (300, 32)])
def test_the_bars_of_outcomes(bits, count):
    counts = {f"{number:0{bits}b}": 10**9 + number for number in range(count)}
    plot = Plot("counts", lambda axes: _draw_outcomes(counts, axes))
    with pictures() as saved:
        side_by_side([plot], simulated=True)
    assert saved[0].faults == []
    assert saved[0].has(max(counts)) or numbered_outcomes(counts)[-1] == (32, max(counts), 10**9 + 31)


@pytest.mark.slow
def test_reports_in_a_browser(qhil, page, tmp_path):
    with pictures() as saved:
        write_report(result_with_long_names(tmp_path, 3), Path("long.html"), "no reason")
        qhil("run", EXPERIMENTS / "rabi_all.yaml", "--report", "-o", "each.nc")
    assert [picture.faults for picture in saved if picture.faults] == []
    for name in ("long.html", "each.html"):
        page.goto((tmp_path / name).as_uri())
        assert page_labels(page).faults == []
        assert page.evaluate("[...document.images].every((i) => i.getBoundingClientRect().right <= innerWidth)")
        assert page.locator("script").count() == 0
    assert {url.partition(":")[0] for url in page.requested} == {"file"}
    assert len(page.requested) == 2
