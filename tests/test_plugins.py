"""A lab's own code is found beside its file or installed, and is blamed for its own errors."""

import json
import subprocess
import sys

import pytest

from qhil import InputError, run
from qhil.support.errors import Location
from qhil.support.plugins import Plugin

HERE = Location("experiment.yaml", 7)


def plugin(folder, source, name="mine:f"):
    folder.mkdir(exist_ok=True)
    (folder / "mine.py").write_bytes(source.encode())
    return Plugin(name, folder, HERE)


def test_modules_of_one_name_in_two_folders_stay_apart(tmp_path):
    first, second = plugin(tmp_path / "a", "f = 1"), plugin(tmp_path / "b", "f = 2")
    assert (first.target, second.target) == (1, 2)


def test_an_edit_is_seen_by_the_same_process_and_changes_the_hash(tmp_path):
    before = plugin(tmp_path, "f = 1\n")
    hashed = before.source_hash
    after = plugin(tmp_path, "f = 2\n")
    assert (before.target, after.target, after.source_hash != hashed) == (1, 2, True)
    assert plugin(tmp_path, "f = 1\r\n").source_hash == hashed


def test_an_installed_module_is_found(tmp_path):
    assert Plugin("os.path:basename", tmp_path, HERE).target("a/b") == "b"


@pytest.mark.parametrize(
    ("source", "name", "words"),
    [
        ("f = 1", "other:f", r"'other:f' has no module\n  Put other\.py in"),
        ("bump = 1", "mine:bmup", "is not in its module\n  Did you mean 'bump'"),
        ("\nimport absent_package", "mine:f", r"cannot be imported at .*mine\.py:2: ModuleNotFoundError"),
        ("def f(:", "mine:f", r"cannot be imported.*SyntaxError.*mine\.py, line 1"),
        ("raise SystemExit(0)", "mine:f", "cannot be imported.*SystemExit"),
    ],
)
def test_a_plugin_that_cannot_be_loaded_is_named_with_the_line_that_names_it(tmp_path, source, name, words):
    with pytest.raises(InputError, match=rf"experiment\.yaml:7: the plugin .*{words}"):
        _ = plugin(tmp_path, source, name).target


def test_an_error_inside_a_plugin_gives_its_line(tmp_path):
    broken = plugin(tmp_path, "def f():\n    return 1 / 0")
    with pytest.raises(InputError, match=r"'mine:f' failed at .*mine\.py:2: ZeroDivisionError"), broken.blamed():
        broken.target()


LAYOUTS = {
    "a package": ("ours:f", {"ours/__init__.py": "f = {}"}),
    "a package that passes it on": ("ours:f", {"ours/__init__.py": "from .inner import *", "ours/inner.py": "f = {}"}),
    "a helper beside it": ("ours:f", {"ours.py": "from our_values import f", "our_values.py": "f = {}"}),
    "a helper in its package": (
        "ours.shapes:f",
        {"ours/__init__.py": "", "ours/shapes.py": "from . import values\nf = values.f", "ours/values.py": "f = {}"},
    ),
    "a package with no __init__": (
        "ours.shapes:f",
        {"ours/shapes.py": "from ours.values import f", "ours/values.py": "f = {}"},
    ),
}


@pytest.fixture
def laid_out():
    def write(folder, layout, value):
        name, files = LAYOUTS[layout]
        for file, source in files.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(source.format(value))
        return Plugin(name, folder, HERE)

    yield write
    for name in [name for name in sys.modules if name.startswith(("ours", "our_"))]:
        del sys.modules[name]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_folder_gets_its_own_code(tmp_path, laid_out, layout):
    assert [laid_out(tmp_path / str(value), layout, value).target for value in (1, 2, 1)] == [1, 2, 1]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_edit_to_any_file_that_it_uses_is_seen_and_changes_the_hash(tmp_path, laid_out, layout):
    seen = [(each.target, each.source_hash) for each in (laid_out(tmp_path, layout, value) for value in (1, 2, 1))]
    assert [value for value, _ in seen] == [1, 2, 1]
    assert seen[0][1] == seen[2][1] != seen[1][1]
    (tmp_path / "unrelated.py").write_text("f = 3")
    assert laid_out(tmp_path, layout, 1).source_hash == seen[0][1]


def test_the_hash_covers_the_rest_of_an_installed_package(tmp_path, laid_out, monkeypatch):
    hashes = set()
    for value in (1, 2):
        laid_out(site := tmp_path / str(value), "a package that passes it on", value)
        monkeypatch.syspath_prepend(site)
        hashes.add(Plugin("ours:f", tmp_path, HERE).source_hash)
        del sys.modules["ours"], sys.modules["ours.inner"]
    assert len(hashes) == 2


def test_a_package_that_the_caller_imported_does_not_stand_in_for_the_one_beside(tmp_path, laid_out, monkeypatch):
    laid_out(tmp_path / "a", "a package", 1)
    monkeypatch.syspath_prepend(tmp_path / "a")
    __import__("ours")
    with pytest.raises(InputError, match="already imported another 'ours'"):
        _ = laid_out(tmp_path / "b", "a package", 2).target


SCRIPT = """
from pathlib import Path
from qhil.support.plugins import Plugin
GAIN, UNUSED = 1, 1
def helper(x):
    return [GAIN * each for each in x]
class Base:
    def read(self):
        return helper([1])
class Model(Base):
    pass
def show():
    print(Plugin("__main__:Model", Path(), None).source_hash)
show()
UNUSED = 2
show()
GAIN = 2
show()
"""


def test_the_hash_covers_what_a_plugin_uses_of_its_script(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    printed = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, check=True)
    first, same, other = printed.stdout.split()
    assert first == same != other


def with_device(folder, body):
    (folder / "mine.py").write_text(
        f"from qhil.extend import *\nclass Line(DeviceModel):\n line: OutputAndInput\n{body}"
    )
    (folder / "bench.yaml").write_text(
        "instruments: {cluster: {type: qblox, modules: {6: QRM}}}\n"
        "channels: {line: {output: cluster.6.out0, input: cluster.6.in0}}\n"
        "simulate: {d: {model: 'mine:Line', line: line}}"
    )
    measure = "{channel: line, frequency: 50 MHz, amplitude: 0.1, duration: 1 us, as: m}"
    (folder / "e.yaml").write_text(f"bench: bench.yaml\nshots: 3\nsequence: [measure: {measure}]")
    return folder / "e.yaml"


def test_a_list_in_a_device_models_body_starts_afresh(tmp_path):
    body = " seen = []\n def read_iq(self, window):\n  self.seen.append(window)\n  return len(self.seen) / 10"
    experiment = with_device(tmp_path, body)
    means = [run(experiment, output=tmp_path / name).dataset["m_i"].mean().item() for name in ("a.nc", "b.nc")]
    assert means == pytest.approx([0.2, 0.2], abs=0.001)


def test_what_a_plugin_prints_leaves_the_json_whole(qhil, tmp_path):
    ran = qhil("run", with_device(tmp_path, " def read_iq(self, window):\n  print('heard')\n  return 0"), "--json")
    assert (json.loads(ran.out)["status"], ran.err.count("heard")) == ("passed", 3)


@pytest.mark.parametrize("reading", ["1 / 0", "None"])
def test_no_resume_is_offered_for_a_plugin_that_must_be_corrected(qhil, tmp_path, reading):
    ran = qhil("run", with_device(tmp_path, f" def read_iq(self, window):\n  return {reading}"))
    assert (ran.code, "begin a new one" in ran.err, "qhil resume" in ran.err) == (2, True, False)


def test_what_a_shape_prints_leaves_a_sheets_json_whole(qhil, tmp_path):
    experiment = with_device(tmp_path, "def ramp(x):\n print('asked')\n return x")
    pulse = "{channel: line, amplitude: 0.1, duration: 40 ns, shape: 'mine:ramp'}"
    experiment.write_text(f"bench: bench.yaml\nsequence: [pulse: {pulse}]")
    shown = qhil("show", experiment, "--json")
    assert (len(json.loads(shown.out)["pulses"]), "asked" in shown.err) == (1, True)
