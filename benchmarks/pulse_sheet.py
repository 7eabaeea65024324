"""Times `qhil show -o sheet.html` on 40 channels with 100,000 edges, and then that page in Chromium.

    PYTHONPATH=. python benchmarks/pulse_sheet.py

It needs the `test` extra, and `chromium` on PATH. The page's times are the CPU time of its own thread, which other work
on the computer disturbs less than it does the clock.
"""

import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from tests.browser import ARGUMENTS
from tests.results.sheets import with_many_edges

_PAINTED = "async () => { for (const _ of [1, 2]) await new Promise(requestAnimationFrame) }"


def time_command(experiment: Path, output: Path) -> None:
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    subprocess.run([sys.executable, "-m", "qhil", "show", experiment, "-o", output], check=True)
    cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
    size_mb = output.stat().st_size / 1e6
    print(f"{output.name}: {cpu_s:.1f} s of CPU, {time.monotonic() - started:.1f} s in all, {size_mb:.1f} MB")


def time_page(page: Page, path: Path) -> None:
    tools = page.context.new_cdp_session(page)

    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy_ms() -> float:
        page.evaluate(_PAINTED)
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return next(1000 * each["value"] for each in metrics if each["name"] == "TaskDuration")

    def measure(what: str, act: Callable[[int], object], times: int) -> None:
        totals_ms = [busy_ms()]
        for number in range(times):
            act(number)
            totals_ms.append(busy_ms())
        taken_ms = [after - before for before, after in pairwise(totals_ms)]
        print(f"{what}: median {statistics.median(taken_ms):.0f} ms, most {max(taken_ms):.0f} ms")

    started = time.monotonic()
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-drawn]")
    print(f"load: {busy_ms():.0f} ms, and {time.monotonic() - started:.1f} s in all")
    page.click("#next")
    page.mouse.move(600, 300)
    measure("zoom out from one pulse to the whole shot", lambda _: page.mouse.wheel(0, 180), 42)
    measure("hover over 1,250 pulses in a pixel", lambda number: page.mouse.move(146, 140 + 12 * number), 40)
    assert page.is_visible("#tip")


def main() -> None:
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        experiment = with_many_edges(folder := Path(name))
        for output in ("sheet.html", "sheet.png"):
            time_command(experiment, folder / output)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=ARGUMENTS)
        time_page(browser.new_page(viewport={"width": 1280, "height": 800}), folder / "sheet.html")


if __name__ == "__main__":
    main()
