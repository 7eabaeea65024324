"""The page that zooms, in a real browser."""

import io

import numpy as np
import pytest
from PIL import Image

import qhil as api
from tests.results.labels import HOSTILE, RECORD_CANVAS_TEXT, page_labels
from tests.results.sheets import NAMES, with_hard_names, with_many_edges
from tests.support import EXPERIMENTS

pytestmark = pytest.mark.slow
PLOT = "Bokeh.documents[0].get_model_by_name('sheet')"


class Viewer:
    def __init__(self, page, sheet, folder):
        self.page, self.url = page, (folder / "sheet.html").as_uri()
        sheet.save(folder / "sheet.html")
        page.add_init_script(RECORD_CANVAS_TEXT)
        page.goto(self.url)
        page.wait_for_selector("body[data-drawn]")
        self.settle()

    def settle(self):
        self.page.evaluate("async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame) }")

    @property
    def view_ns(self):
        return self.page.evaluate(f"[{PLOT}.x_range.start, {PLOT}.x_range.end]")

    def place(self, time_ns, lane, down=0.5):
        left, width = self.page.evaluate(f"[{PLOT}.min_border_left, {PLOT}.inner_width]")
        (start, end), row = self.view_ns, self.page.locator("#names > div").nth(lane).bounding_box()
        x = self.page.locator("#plot").bounding_box()["x"] + left + (time_ns - start) / (end - start) * width
        return x, row["y"] + down * row["height"]

    def tip(self, *where):
        self.page.mouse.move(*self.place(*where))
        return " ".join(self.page.inner_text("#tip").split()) if self.page.is_visible("#tip") else None

    def wheel(self, time_ns, lane, turns):
        for _ in range(abs(turns)):
            self.page.mouse.move(*self.place(time_ns, lane))
            self.page.mouse.wheel(0, -240 * np.sign(turns).item())
            self.settle()

    def blue_columns(self, lane):
        """Give the pixels along a lane's middle in which a pulse is drawn."""
        y = round(self.place(0, lane, 0.6)[1])
        strip = self.page.screenshot(clip={"x": 0, "y": y, "width": self.page.viewport_size["width"], "height": 1})
        red, _, blue = np.array(Image.open(io.BytesIO(strip)).convert("RGB"), int)[0].T
        columns = np.flatnonzero(blue - red > 25)
        return columns[columns > self.place(self.view_ns[0], lane)[0] - 2]

    def labels(self):
        self.page.mouse.move(0, 0)
        self.settle()
        return page_labels(self.page)


def test_a_shot_of_seconds_with_100_000_edges_zooms_to_a_nanosecond(page, tmp_path):
    sheet = api.show(with_many_edges(tmp_path))
    assert (len(sheet.lanes), len(sheet.pulses)) == (40, 50_001)
    viewer, end_ns = Viewer(page, sheet, tmp_path), 3_000_515_021
    assert viewer.view_ns[0] < 0 < 4e9 < viewer.view_ns[1]
    assert viewer.blue_columns(0).max() == pytest.approx(viewer.place(end_ns, 0)[0], abs=2)
    page.mouse.click(*viewer.place(end_ns, 0))
    viewer.settle()
    tip = viewer.tip(end_ns - 10, 0)
    assert tip.startswith("c0: square start 3.000515 s duration 21 ns end 3.000515021 s amplitude 0.5 ")
    assert tip.endswith("experiment.yaml:44 - pulse: {channel: c0, duration: 21 ns, amplitude: 0.5}")
    viewer.wheel(end_ns, 0, 4)
    assert np.ptp(viewer.view_ns) == pytest.approx(1, abs=1e-3)
    assert viewer.blue_columns(0).max() == pytest.approx(viewer.place(end_ns, 0)[0], abs=2)
    assert viewer.tip(end_ns + 0.1, 0) is None
    labels = viewer.labels()
    assert (labels.faults, labels.has("3.000515021 s"), labels.has("Lanes 1 to")) == ([], True, True)

    page.keyboard.press("Escape")
    page.keyboard.press("ArrowRight")
    viewer.wheel(220, 0, -4)
    page.mouse.move(20, 400)
    page.mouse.wheel(0, 5000)
    page.wait_for_function("document.getElementById('lanes').textContent.includes('to 40 of 40')")
    assert viewer.tip(356 + 26.5, 39).startswith("c39: gaussian start 356 ns duration 52 ns end 408 ns amplitude 0.49")
    assert viewer.labels().faults == []
    assert page.requested == [viewer.url]


def test_a_pulse_of_seconds_ends_at_its_nanosecond(page, tmp_path):
    steps = [{"pulse": {"channel": "pump", "duration": "3.000000007 s"}}, {"wait": "1 ms"}]
    sheet = api.show(api.Experiment(bench=str(EXPERIMENTS.parent / "benches/ion.yaml"), sequence=steps, shots=1))
    viewer = Viewer(page, sheet.between("3.000000005 s", "3.000000008 s"), tmp_path)
    assert viewer.view_ns == [3_000_000_005, 3_000_000_008]
    columns = viewer.blue_columns(0)
    assert [columns.min(), columns.max()] == pytest.approx([viewer.place(3e9 + t, 0)[0] for t in (5, 7)], abs=2)
    assert "test_sheet_page.py:" in viewer.tip(3e9 + 6, 0)
    page.click("#whole")
    assert viewer.view_ns[0] < 0


def test_names_stay_text_and_whole(page, tmp_path):
    path = with_hard_names(tmp_path)
    viewer = Viewer(page, api.show(path), tmp_path)
    assert page.title() == page.inner_text("h1") == path.name
    assert page.locator("#names b").all_inner_texts() == NAMES
    for lane, name in enumerate(NAMES):
        tip = viewer.tip(200 * lane + 50, lane)
        assert tip.startswith(f"{name}: square")
        assert f"{path}:{lane + 2} {path.read_text().splitlines()[lane + 1]}" in tip
        assert page_labels(page, "#tip").faults == []
    assert page.locator("#tip b b, #names b b, h1 i").count() == 0
    for width, height in ((1280, 800), (700, 500)):
        page.set_viewport_size({"width": width, "height": height})
        viewer.settle()
        labels = viewer.labels()
        assert (labels.faults, labels.has(HOSTILE[0]), labels.has("-0.1")) == ([], True, True)


def test_a_window_and_a_target_say_where_they_come_from(page, tmp_path):
    viewer = Viewer(page, api.show(EXPERIMENTS / "rabi_all.yaml", {"scale": 1}).between("599.9 us"), tmp_path)
    assert "frequency 5.98 GHz phase 0 deg at 600.02 us 0.298" in viewer.tip(600_020.9, 1)
    window = viewer.tip(600_700, 3, 0.9)
    assert window.startswith("q1.readout: acquisition window start 600.188 us")
    assert window.endswith("rabi_all.yaml:11 - measure: {use: q.measurement, as: p1} for the target q1")
    assert viewer.labels().faults == []


def test_a_notebook_shows_the_page_in_a_frame(page):
    page.set_content(api.show(EXPERIMENTS / "t1.yaml")._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("body[data-drawn]").wait_for()
    frame.locator("#next").click()
    assert frame.locator("#view").inner_text() == "80 ns in view, from 199.98 us to 200.06 us"
