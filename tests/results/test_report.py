import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from qhil.cli.commands import app
from qhil.results.result import open_result
from qhil.results.views.plots import Plot, plots_of, png
from qhil.results.views.report import write_report
from qhil.results.views.terminal_plot import terminal_plot
from qhil.support.errors import InputError
from tests.results.made_up import GRID, create, grid_plan, run_giving
from tests.support import EXPERIMENTS, scan_of

VERSION_1 = Path(__file__).with_name("version_1")
RAMP = """
sweep: {t: {from: 0 us, to: 4 us, points: 5}}
sequence: [wait: t, measure: {use: q0.measurement, as: m}]
"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.images, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.images += [dict(attrs)] if tag == "img" else []

    def handle_data(self, data):
        self.text += data


def page_of(result, folder):
    write_report(result, folder / "report.html", "no reason")
    return Page((folder / "report.html").read_text(encoding="utf-8"))


def test_run_and_report_write_one_offline_page(tmp_path):
    ran = CliRunner().invoke(app, ["run", str(EXPERIMENTS / "rabi.yaml"), "--report", "-o", str(tmp_path / "r.nc")])
    assert ran.exit_code == 0
    assert "simulated: rabi: cosine; o p1  . fit" in ran.stdout
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert [page.images[place]["alt"] for place in (0, -1)] == ["simulated: rabi: cosine", "pulse sheet"]
    assert all(image["src"].startswith("data:") for image in page.images)
    assert not page.tags & {"script", "link", "a", "iframe"}
    order = ["Simulated data", "0.5225 within 0.01", "Pulse sheet", "instructions", "model: cosine", "wait_sync"]
    assert sorted(order, key=page.text.index) == order
    refused = CliRunner().invoke(app, ["report", str(tmp_path / "r.nc"), "-o", str(tmp_path / "r.nc")])
    assert "is not a qhil report" in refused.exception.cause
    assert open_result(tmp_path / "r.nc").status == "passed"


def test_users_text_stays_text(tmp_path):
    text = "</pre><script>alert(1)</script> & <b x='"
    folder = tmp_path / "<i>$_^$"
    folder.mkdir()
    scan = scan_of(
        folder, f"# {text}\nsequence: [measure: {{use: q0.measurement, as: m}}]\nexpect: {{m<m_i: {{max: 1}}}}"
    )
    result = run_giving(folder, scan)
    page = page_of(result, tmp_path)
    assert text in page.text
    assert "m<m_i" in page.text
    assert not (page.tags | Page(result._repr_html_()).tags) & {"script", "i", "m_i"}
    # As mathtext this would not parse.
    assert png(Plot(r"$\nonsense_^$", lambda axes: None).figure, simulated=False).startswith(b"\x89PNG")


@pytest.mark.parametrize("backend", ["sim", "dummy", "hardware"])
def test_simulated_data_is_labelled_everywhere(tmp_path, backend):
    result, is_simulated = run_giving(tmp_path, scan_of(tmp_path, RAMP), backend, m=1), backend != "hardware"
    page, figures = Page(result._repr_html_()), []
    png(lambda: figures.append(plots_of(result)[0][0].figure()) or figures[0], result.simulated)
    assert len(page.images) == 1
    assert ("Simulated data" in page.text) == terminal_plot(result).startswith("simulated") == is_simulated
    assert [text.get_text() for text in figures[0].texts] == ["SIMULATED"] * is_simulated


def test_a_notebook_draws_each_fit_though_one_is_of_many_curves(tmp_path):
    text = """
        sweep: {a: {from: 0, to: 0.2, points: 6}, t: {from: 0 us, to: 5 us, points: 6}}
        sequence: [pulse: {use: q0.x90, amplitude: a}, wait: t, measure: {use: q0.measurement, as: m}]
        fit: {t1: {model: exponential, x: t, y: m}, trend: {model: linear, x: a, y: t1.decay}}
    """
    images = Page(run_giving(tmp_path, scan_of(tmp_path, text), "hardware", m=1)._repr_html_()).images
    assert [each["alt"].partition(":")[0] for each in images] == ["t1", "trend"]


def test_a_run_with_no_data_has_a_report(tmp_path):
    scan = scan_of(tmp_path, GRID.replace("times: 2", "times: 1").replace("points: 4", "points: 6"))
    with create(tmp_path / "r.nc", scan, grid_plan(scan)):
        result = open_result(tmp_path / "r.nc")
    for plot in plots_of(result)[0][:2]:
        assert png(plot.figure, True).startswith(b"\x89PNG")
    assert terminal_plot(result) == ""
    assert "holds 0 of the run's 6 batches" in Page(result._repr_html_()).text
    with pytest.raises(InputError, match="cannot write"):
        write_report(result, tmp_path, "")


def test_the_threshold_parts_the_shots_as_the_instrument_does(tmp_path):
    text = "shots: 3\nkeep: shots\nsequence: [measure: {use: q0.measurement, rotation: 90 deg, threshold: 0.2, as: m}]"
    result = run_giving(tmp_path, scan_of(tmp_path, text), m_i=[0.5, 0, 0], m_q=[0, 0.3, -0.3])
    zeros, ones, threshold = plots_of(result)[0][0].figure().axes[0].lines
    assert (list(zeros.get_ydata()), list(ones.get_ydata())) == ([0, 0.3], [-0.3])
    assert (threshold.get_xy1()[1], threshold.get_xy2()[1]) == pytest.approx((-0.2, -0.2))


def test_histograms_count_every_shot(tmp_path):
    scan = scan_of(tmp_path, "shots: 4\nkeep: shots\nsequence: [count: {channel: pmt, duration: 1 us, as: n}]", "ion")
    for result, heights in (
        (run_giving(tmp_path, scan, n=[0, 2, 2, 2]), [1, 0, 3]),
        (open_result(VERSION_1 / "bell.nc"), [998, 1, 1, 1000]),
    ):
        assert [bar.get_height() for bar in plots_of(result)[0][0].figure().axes[0].patches] == heights


def test_a_map_puts_each_value_at_its_point(tmp_path):
    text = "sweep: {a: {from: 0.5, to: 0, points: 6}, t: {values: [2 us, 0 us, 1 us]}}\nsequence:\n- wait: t\n"
    scan = scan_of(tmp_path, text + "- measure: {use: q0.measurement, amplitude: a, as: m}")
    result = run_giving(tmp_path, scan, m=np.add.outer([50, 40, 30, 20, 10, 0], [2, 0, 1]))
    mesh = plots_of(result)[0][0].figure().axes[0].collections[0]
    np.testing.assert_array_equal(mesh.get_array(), np.add.outer(np.arange(0, 60, 10), [0, 1, 2]))
    assert [row[12] for row in terminal_plot(result).splitlines()[1:7]] == list("@#*=-.")


def test_the_terminal_plot(tmp_path):
    result = run_giving(tmp_path, scan_of(tmp_path, RAMP), m=[0, 0.5, 1, np.nan, 0])
    assert terminal_plot(result, width=33, height=3).splitlines() == [
        "simulated: m; o m",
        "         1 |          o",
        "           |     o",
        "         0 |o                   o",
        "           +---------------------",
        "            0      t (us)       4",
    ]


def test_the_terminal_plot_needs_no_slow_import():
    script = (
        "import sys, qhil; from qhil.results.views.terminal_plot import terminal_plot;"
        "assert terminal_plot(qhil.open_result(sys.argv[1]));"
        "assert not {'scipy', 'xarray', 'matplotlib', 'llvmlite'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, VERSION_1 / "rabi.nc"]).returncode == 0
