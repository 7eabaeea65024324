"""A lab's own code is found beside its file or installed, and is blamed for its own errors."""

import pytest

from qhil import InputError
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
