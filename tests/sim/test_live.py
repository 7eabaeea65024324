"""Live views beside whole runs: on a page, in a browser and in a notebook."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
import xarray

import qhil as api
from qhil.results.views.live import follower
from qhil.results.views.live.page import Page
from tests.sim.stand_ins import loopback_bench
from tests.support import ROOT, write

SCAN = """
    sweep: {a: {from: 0, to: 0.5, points: 11}}
    shots: 32
    sequence: [wait: 17 ms, pulse: {use: q0.x180, amplitude: a}, measure: {use: q0.measurement, as: p1}]
    fit: {rabi: {model: cosine, x: a, y: p1}}
"""
LOOP = """
import signal
from qhil.results.views.live import follower
(painter,) = follower._resting
painter.send_signal(signal.SIGSTOP)  # A run that waited for a picture would give up and end this process.
for n in range(4):
    qhil.run('experiment.yaml', output=f'r{n}.nc', **brief)
assert painter.poll() is None
painter.send_signal(signal.SIGCONT)
"""


def wait_for(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def viewer(monkeypatch):
    """It stands in for the browser, and lists the frames that it is sent until `closes` is set."""

    class Viewer(list):
        closes = False

        def read(self, url):
            with build_opener(ProxyHandler({})).open(f"{url}events") as events:
                for line in events:
                    self.extend([json.loads(line[6:])[0]] if line.startswith(b"data: ") else [])
                    if self.closes:
                        return

    viewer = Viewer()
    monkeypatch.setattr(Page, "_open_browser", lambda page: viewer.read(page.url))
    monkeypatch.setattr(follower, "LAST_FRAME_S", 100)  # The computer may be busy.
    return viewer


def test_live_ends_with_the_fit_and_leaves_the_json_and_the_data_alone(qhil, tmp_path, viewer):
    finished = qhil("run", write(tmp_path, SCAN), "-o", "a.nc", "--live", "--json")
    assert (finished.code, json.loads(finished.out)["status"]) == (0, "passed")
    assert re.search(r"live view: http://127\.0\.0\.1:\d+/", finished.err)
    wait_for(lambda: viewer and "rabi: cosine" in viewer[-1])
    xarray.testing.assert_equal(api.open_result("a.nc").dataset, api.run("experiment.yaml").dataset)
    viewer.clear()
    assert qhil("watch", "a.nc").code == 0
    wait_for(lambda: viewer and "rabi: cosine" in viewer[-1])


@pytest.mark.parametrize("mishap", ["closed", "crashed", "stalled"])
def test_a_view_that_ends_does_not_disturb_the_run(tmp_path, monkeypatch, caplog, viewer, mishap):
    painters, start = [], follower._painter
    monkeypatch.setattr(follower, "_painter", lambda: painters.append(start()) or painters[0])
    monkeypatch.setattr(follower, "LAST_FRAME_S", 0.2)

    def after_first_points(result):
        if result.dataset["shots_done"].max() == 8:
            wait_for(lambda: viewer and "1 of 4 batches" in viewer[-1])
            assert "<img" in viewer[-1]
            viewer.closes = mishap == "closed"
            if mishap == "crashed":
                painters[0].kill()
                wait_for(lambda: "This view has stopped" in viewer[-1])
            elif mishap == "stalled":
                painters[0].send_signal(signal.SIGSTOP)

    result = api.run(write(tmp_path, SCAN), output=tmp_path / "a.nc", live=True, on_batch=after_first_points)
    assert (result.status, result.dataset["shots_done"].min()) == ("passed", 32)
    assert ("the live view has stopped" in caplog.text) == (mishap == "crashed")
    wait_for(lambda: not [each for each in threading.enumerate() if each.name.startswith("qhil live")])


def test_watch_refuses_what_it_cannot_follow(qhil):
    Path("notes.txt").write_text("text")
    refused = qhil("watch", "notes.txt", "--no-browser")
    assert (refused.code, "not a qhil result file" in refused.err) == (2, True)
    page = Page()
    refused = qhil("watch", "r.nc", "--no-browser", "--port", page._server.server_address[1])
    page.close(0)
    assert (refused.code, "cannot be used" in refused.err) == (2, True)


@pytest.mark.slow
def test_a_browser_follows_a_run_that_is_killed_and_resumed(tmp_path, page):
    name = "<img src=x onerror=alert(1)>"
    experiment = write(tmp_path, SCAN, loopback_bench(tmp_path, "transmon")).rename(tmp_path / f"{name}.yaml")
    children = []

    def start(module, *arguments, **variables):
        environment = os.environ | {"PYTHONPATH": str(ROOT)} | variables
        command = [sys.executable, "-m", module, *map(str, arguments)]
        children.append(subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True))
        return children[-1]

    def shows(words):
        page.get_by_role("status").filter(has_text=re.compile(words)).wait_for(timeout=100_000)

    try:
        watch = start("qhil", "watch", "r.nc", "--no-browser")
        page.goto(next(line for line in watch.stderr if "live view" in line).split()[-1])
        shows("Waiting for a run")
        run = start("tests.sim.stand_ins", "run", experiment, "--runner", "hardware", "-o", "r.nc", DAWDLE_WAIT_S="3")
        shows("[123] of 4 batches")
        run.kill()
        run.wait()
        assert f"{name}.yaml" in page.inner_text("main")
        assert page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth > 300)") == [True]
        assert start("tests.sim.stand_ins", "resume", "r.nc").wait(100) == 0
        shows("passed")
        assert watch.wait(100) == 0
        assert "period" in page.inner_text("main") and page.is_hidden("#lost")
    finally:
        for child in children:
            child.kill()
            child.communicate()


@pytest.mark.slow
def test_a_notebook_shows_a_run_in_one_output(tmp_path, monkeypatch):
    from jupyter_client.manager import start_new_kernel

    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    write(tmp_path, SCAN)
    shown = []

    def keep(message):
        if message["msg_type"].endswith("display_data"):
            content = message["content"]
            shown.append((message["msg_type"], content["transient"]["display_id"], content["data"]["text/html"]))
            if "1 of 4 batches" in shown[-1][2]:
                (tmp_path / "seen").touch()

    def cell(code):
        shown.clear()
        assert client.execute_interactive(code, output_hook=keep, timeout=200)["content"]["status"] == "ok"

    manager, client = start_new_kernel(cwd=str(tmp_path), startup_timeout=200)
    try:
        cell("import os, time, qhil\ndef hold(result):\n    while not os.path.exists('seen'): time.sleep(0.02)")
        cell("result = qhil.run('experiment.yaml', on_batch=hold)")
        kinds, outputs, texts = zip(*shown, strict=True)
        assert (kinds.count("display_data"), len(set(outputs))) == (1, 1)
        assert "<img" in next(text for text in texts if "1 of 4 batches" in text)
        assert "rabi: cosine" in texts[-1]
        cell("result = qhil.run('experiment.yaml', live=False)")
        assert shown == []
        cell("from concurrent.futures import ThreadPoolExecutor\nbrief = {'overrides': {'shots': 4}}")
        cell("result = ThreadPoolExecutor().submit(qhil.run, 'experiment.yaml', **brief).result()")
        assert shown == []
        cell(LOOP)
        assert (len({output for _, output, _ in shown}), "complete, in" in shown[-1][2]) == (1, True)
        assert "r3.nc" in shown[-1][2]
        cell("for _ in range(2): qhil.run('experiment.yaml', live=True, **brief)")
        assert ["rabi: cosine" in text for text in {output: text for _, output, text in shown}.values()] == [True] * 2
        cell("qhil.run('experiment.yaml', **brief)")  # The notebook shows this result itself.
        assert shown[-1][2] == ""
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
