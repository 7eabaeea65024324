"""What a live view reads and draws. `tests/sim/test_live.py` has it beside whole runs."""

import http.client
import json
import os
import socket
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import numpy as np
import pytest

from qhil.results.store import journal, netcdf, snapshot
from qhil.results.store.layout import SHOTS_DONE, STATES
from qhil.results.views.live import painter, pictures
from qhil.results.views.live.frame import Frame
from qhil.results.views.live.page import Page
from qhil.results.views.live.painter import Painter
from qhil.results.writer import ResultWriter
from tests.results.made_up import GRID, complete, create, grid_plan, plan_for, random_data
from tests.support import scan_of

MEASURE = "sequence: [pulse: {use: q0.x180, amplitude: AMPLITUDE}, measure: {use: q0.measurement, as: p1}]"


def swept(tmp_path, *sizes):
    names = "abc"[: len(sizes)]
    axes = ", ".join(f"{name}: {{from: 0, to: 0.2, points: {size}}}" for name, size in zip(names, sizes, strict=True))
    return scan_of(tmp_path, f"sweep: {{{axes}}}\nshots: 8\n" + MEASURE.replace("AMPLITUDE", " + ".join(["0", *names])))


def add(writer, scan, plan, *indexes):
    for index in indexes:
        writer.add(plan.batches[index], random_data(scan, plan.batches[index]), {})


def moment(file):
    return [file.array(name) for name in (STATES, SHOTS_DONE, "first", "first_stderr", "same")]


@pytest.mark.parametrize("reads", [1, 6, 14])
def test_batches_that_are_stored_during_a_read_do_not_tear_it(tmp_path, monkeypatch, reads):
    scan, path, read = scan_of(tmp_path, GRID), tmp_path / "r.nc", snapshot._read
    plan, turns = grid_plan(scan), iter(range(1000))
    with create(path, scan, plan) as writer:
        add(writer, scan, plan, 0)

        def overtaken(raw, place):
            if next(turns) == reads:
                add(writer, scan, plan, 1, 3)
            return read(raw, place)

        with monkeypatch.context() as patch:
            patch.setattr(snapshot, "_read", overtaken)
            with snapshot.reading_snapshot(path) as file:
                seen = moment(file)
        with snapshot.reading_snapshot(path) as file:
            np.testing.assert_equal(seen, moment(file))
        assert seen[0].tolist() == [2, 2, 0, 2, 0, 0]


def test_a_read_between_any_two_writes_gives_a_whole_batch(tmp_path, monkeypatch):
    scan, path, write, seen = scan_of(tmp_path, GRID), tmp_path / "r.nc", journal.JournalledFile._write_at, []
    plan = grid_plan(scan)

    def look():
        with snapshot.reading_snapshot(path) as file:
            return repr(moment(file))

    def in_halves(self, offset, data):
        write(self, offset, data[: len(data) // 2])
        if len(data) > 100 or offset % 5 == 0:
            seen.append(look())
        write(self, offset, data)

    with create(path, scan, plan) as writer:
        add(writer, scan, plan, 0)
        before = look()
        monkeypatch.setattr(journal.JournalledFile, "_write_at", in_halves)
        add(writer, scan, plan, 1)
        assert set(seen) == {before, look()}


@pytest.fixture
def drawn(monkeypatch):
    """The axes of the latest frame's plots, which is not rendered."""
    axes = []

    def keep(plots, simulated):
        axes[:] = [plot.figure().axes[0] for plot in plots]
        for plot, each in zip(plots, axes, strict=True):
            each.set_label(plot.title)
        return ""

    monkeypatch.setattr(pictures, "_pictures", keep)
    return axes


def bars(axes):
    (curve,) = axes.containers
    return np.array([each[:, 1] for each in curve.lines[2][0].get_segments() if len(each)])


def test_a_curve_has_the_files_means_and_errors_on_the_whole_axis(tmp_path, drawn):
    scan, path = swept(tmp_path, 9), tmp_path / "r.nc"
    plan = plan_for(scan, 4, [(range(3),), (range(3, 9),)])
    with create(path, scan, plan) as writer:
        add(writer, scan, plan, 0)
        assert "1 of 4 batches, 16% of the shots. Running." in Painter(path).news().html
        data = writer.finish("interrupted").dataset
    (axes,) = drawn
    mean, error = data["p1"].values[:3], data["p1_stderr"].values[:3]
    assert error.any()
    np.testing.assert_allclose(bars(axes), np.transpose([mean - error, mean + error]))
    assert axes.get_xlim()[1] >= 0.2


def test_a_map_is_of_the_slice_under_way_with_a_row_beside_it(tmp_path, drawn):
    scan, path = swept(tmp_path, 3, 6, 4), tmp_path / "r.nc"
    plan = plan_for(scan, 8, [(range(a, a + 1), range(b, b + 2), range(4)) for a in range(3) for b in (0, 2, 4)])
    with create(path, scan, plan) as writer:
        add(writer, scan, plan, *range(5))
        Painter(path).news()
        means = writer.finish("interrupted").dataset["p1"].values
    image, row = drawn
    np.testing.assert_equal(image.collections[0].get_array().filled(np.nan), means[1])
    assert row.get_label() == "p1, a = 0.1, b = 0.12"
    np.testing.assert_allclose(bars(row).mean(axis=1), means[1, 3])


def test_a_run_is_followed_from_before_it_begins_through_a_kill_to_its_end(tmp_path, monkeypatch):
    scan, path = swept(tmp_path), tmp_path / "<i>&.nc"
    plan, view = plan_for(scan, 2), Painter(path)

    def news():
        frame = view.news(at_once=True)
        assert "<i>" not in frame.html and view.news(at_once=True) is None
        return frame

    assert "Waiting for a run" in news().html
    with create(path, scan, plan) as writer:
        assert "0 of 4 batches" in news().html
        add(writer, scan, plan, 0)
        assert "<td>p1</td>" in news().html
        writer.finish("interrupted")
    assert "stopped (interrupted)" in news().html
    with ResultWriter.reopen(path, scan, plan) as writer:
        add(writer, scan, plan, 1)
        assert "2 of 4 batches, 50% of the shots. Running." in news().html
        later = time.time() + 150
        monkeypatch.setattr(painter.time, "time", lambda: later)
        assert "killed or is suspended" in (quiet := news()).html and not quiet.is_last
        assert "the file holds" not in quiet.html
        complete(writer, scan, plan)
    assert "passed" in (last := news()).html and last.is_last


def test_a_run_that_waits_is_not_taken_for_dead_whatever_its_computers_clock(tmp_path, monkeypatch):
    scan, path = swept(tmp_path), tmp_path / "r.nc"
    view, lock, later = Painter(path), netcdf.writer_lock_of(path), time.time() + 150
    monkeypatch.setattr(netcdf, "_TOUCH_EVERY_S", 0.01)
    with create(path, scan, plan_for(scan, 2)):
        view.news()
        monkeypatch.setattr(painter.time, "time", lambda: later)
        before, deadline = lock.stat().st_mtime_ns, time.monotonic() + 20
        while lock.stat().st_mtime_ns == before:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert "Running. No batch has come for 2 min." in view.news().html
    assert not lock.exists()


def test_a_run_that_ends_while_it_is_drawn_is_not_said_to_have_stopped(tmp_path, monkeypatch):
    scan, path = swept(tmp_path), tmp_path / "r.nc"
    plan, view = plan_for(scan, 2), Painter(path)
    with ExitStack() as running, monkeypatch.context() as patch:
        add(writer := running.enter_context(create(path, scan, plan)), scan, plan, 0)

        def end_the_run(file, simulated):
            complete(writer, scan, plan)
            running.close()
            return ""

        patch.setattr(painter, "data_so_far", end_the_run)
        assert "Running." in view.news().html
    assert view.news(at_once=True).is_last


def test_the_page_says_why_a_run_stopped_or_failed(tmp_path):
    scan, path = (
        scan_of(tmp_path, "shots: 8\nexpect: {p1: {min: 2}}\n" + MEASURE.replace("AMPLITUDE", "0")),
        tmp_path / "r.nc",
    )
    plan, view = plan_for(scan, 2), Painter(path)
    with create(path, scan, plan) as writer:
        writer.finish("fault", ["the <cable> fell out"])
    assert "the &lt;cable&gt; fell out" in view.news(at_once=True).html
    with ResultWriter.reopen(path, scan, plan) as writer:
        complete(writer, scan, plan)
    assert "failed</span></td><td>p1</td>" in view.news(at_once=True).html


@pytest.mark.parametrize(("y", "shown"), [("p1", ["p1"]), ("p1_i**2 + p1_q**2", ["p1_i", "p1_q", "p1"])])
def test_quadratures_are_shown_if_they_will_be_fitted(tmp_path, drawn, y, shown):
    head = f"sweep: {{a: {{from: 0, to: 0.2, points: 9}}}}\nfit: {{f: {{model: lorentzian, x: a, y: {y}}}}}\nshots: 8\n"
    scan, path = scan_of(tmp_path, head + MEASURE.replace("AMPLITUDE", "a")), tmp_path / "r.nc"
    with create(path, scan, plan := plan_for(scan, 4)) as writer:
        add(writer, scan, plan, 0)
        Painter(path).news()
    assert [each.get_label() for each in drawn] == shown


def test_a_folders_newest_result_is_followed_and_other_files_are_named(tmp_path):
    scan, view = swept(tmp_path), Painter(tmp_path)
    plan = plan_for(scan, 2)
    assert "Waiting" in view.news().html
    with create(tmp_path / "first.nc", scan, plan) as writer:
        complete(writer, scan, plan)
    assert "passed" in (frame := view.news(at_once=True)).html and not frame.is_last
    os.utime(tmp_path / "first.nc", (1, 1))
    (tmp_path / "other.nc").write_text("text")
    assert "other.nc is not a qhil result file" in view.news(at_once=True).html


@pytest.fixture
def served():
    page = Page()
    yield page
    page.close(0)


def get(page, path, host=None, method="GET"):
    connection = http.client.HTTPConnection(urlsplit(page.url).netloc, timeout=20)
    connection.request(method, path, headers={"Host": host} if host is not None else {})
    return connection.getresponse()


def test_the_page_is_served_on_loopback_at_its_own_address_alone(served):
    assert served._server.socket.getsockname()[0] == "127.0.0.1"
    assert [get(served, served.folder, host).status for host in (None, "localhost:8050")] == [200, 200]
    for host in ("other.invalid", "127.0.0.1.other.invalid", "localhost:1@other.invalid", ""):
        assert [get(served, served.folder + name, host).status for name in ("", "events")] == [403, 403]
    for path in ("/", "/events", "/pyproject.toml", f"{served.folder}pyproject.toml", f"{served.folder}../"):
        assert get(served, path).status == 404
    assert get(served, served.folder, method="POST").status == 501


def test_a_viewer_that_reads_nothing_holds_up_no_other(served):
    address = urlsplit(served.url)
    with socket.create_connection((address.hostname, address.port)) as stalled:
        stalled.sendall(f"GET {served.folder}events HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        stalled.recv(1)
        served.show(Frame("x" * 20_000_000))
        served.show(Frame("<p>a\nb</p>", is_last=True))
        lines = [line for line in get(served, f"{served.folder}events") if line.startswith(b"data: ")]
        assert [json.loads(line[6:]) for line in lines] == [["<p>a\nb</p>", True]]
