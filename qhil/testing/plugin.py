"""The pytest plugin. Every pytest run loads it, so it imports the rest of qhil only when that is used."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from qhil.testing.cluster import Clusters
    from qhil.testing.lab import Lab

_CLUSTERS = pytest.StashKey["Clusters"]()
_TIMEOUT = pytest.StashKey[Any]()
"""A test's stash keeps pytest-timeout's settings under this key."""

_BLOCK_KEY = re.compile(rb"""^( *)["']?(\w+)["']?[ \t]*:""", re.MULTILINE)
_FLOW_KEY = re.compile(rb"""[{,]\s*["']?(\w+)["']?\s*:""")
_EXPERIMENT_KEYS = {b"sequence", b"circuit", b"sweep", b"shots", b"expect"}
_MOST_BYTES = 4_000_000


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("qhil")
    group.addoption("--qhil-runner", default="sim", metavar="NAME", help="Where experiments run. Default: sim.")
    group.addoption("--qhil-bench", metavar="FILE", help="A bench, in place of each experiment's own.")
    group.addoption("--qhil-results", default="results", metavar="DIR", help="Where result files go. Default: results.")
    group.addoption("--qhil-seed", default=0, type=int, metavar="N", help="Seeds the simulated devices.")
    group.addoption("--qhil-wait", action="store_true", help="Wait for a busy bench, as xdist's workers always do.")
    parser.addini("qhil_files", "Which files may be experiments.", type="args", default=["*.yaml", "*.yml"])


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "qhil_hardware: skip unless --qhil-runner chooses real instruments.")
    config.addinivalue_line("markers", "qhil_experiment: an experiment file; qhil adds this mark.")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.File | None:
    name, patterns = file_path.name.lower(), parent.config.getini("qhil_files")
    if any(fnmatch(name, each.lower()) for each in patterns) and _is_experiment(file_path):
        return ExperimentFile.from_parent(parent, path=file_path)
    return None


def _is_experiment(path: Path) -> bool:
    """The top keys alone tell, so that a broken experiment fails and is not passed over."""
    try:
        with path.open("rb") as file:
            keys = _top_keys(file.read(_MOST_BYTES))
    except OSError:
        return False
    marks = keys & {b"qhil", b"bench"}
    is_other = b"instruments" in keys or keys >= {b"targets", b"steps"}  # It is a bench, or the plan of a tune-up.
    return not is_other and (len(marks) == 2 or bool(marks and keys & _EXPERIMENT_KEYS))


def _top_keys(content: bytes) -> set[bytes]:
    """The file may be in any encoding, have any line ends, be indented, or be JSON."""
    lines = content.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff").splitlines()
    text = b"\n".join(line for line in lines if not line.lstrip().startswith((b"#", b"---")))
    if text.lstrip().startswith(b"{"):
        parts, depth = [], 0
        for part in re.split(rb"(?=[][{}])", text):
            depth += part.startswith((b"{", b"[")) - part.startswith((b"}", b"]"))
            parts += [part] * (depth == 1)
        return set(_FLOW_KEY.findall(b"".join(parts)))
    found, margin = _BLOCK_KEY.findall(text), len(text.lstrip(b"\n")) - len(text.lstrip(b"\n").lstrip(b" "))
    return {key for indent, key in found if len(indent) <= margin}


class ExperimentFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        item = ExperimentItem.from_parent(self, name=self.path.stem)
        item.add_marker("qhil_experiment")
        yield item


class ExperimentItem(pytest.Item):
    def runtest(self) -> None:
        _lab_of(self).run(self.path)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        is_explained = isinstance(excinfo.value, pytest.fail.Exception)
        return str(excinfo.value) if is_explained else super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("qhil_hardware") and not _lab_of(item).is_hardware:
        pytest.skip("needs real instruments: give --qhil-runner hardware")


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_timeout_set_timer(item: pytest.Item, settings: Any) -> None:
    item.stash.setdefault(_TIMEOUT, settings)


@pytest.fixture
def qhil_lab(request: pytest.FixtureRequest) -> Lab:
    """Runs experiments where --qhil-runner and --qhil-bench say, and shows the pulses that they play."""
    return _lab_of(request.node)


@pytest.fixture
def qhil_cluster(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator[Clusters]:
    """Starts virtual Qblox Clusters: `qhil_cluster(bench)` gives one, with its `address` and its `trace`."""
    from qhil.testing.cluster import Clusters

    clusters = request.node.stash[_CLUSTERS] = Clusters(request.node, monkeypatch)
    yield clusters
    del request.node.stash[_CLUSTERS]
    if faults := clusters.faults_in_words(closing=True):
        pytest.fail(faults, pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """A Cluster's fault fails the test itself. Where the test has failed already, the fault is often why."""
    clusters = item.stash.get(_CLUSTERS, None)
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        if clusters is not None and (faults := clusters.faults_in_words()):
            error.add_note(faults)
        raise
    if clusters is not None and (faults := clusters.faults_in_words()):
        pytest.fail(faults, pytrace=False)


def _lab_of(item: pytest.Item) -> Lab:
    from qhil.testing.lab import Lab

    return Lab(item, item.stash.get(_TIMEOUT, None))
