"""qhil as a user gets it: built, installed outside the checkout, and run from another folder."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What git would give a user, but as the files stand now."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "qhil", folder / "qhil", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def pip(*arguments):
    run(sys.executable, "-m", "pip", *arguments, "--no-deps", "--no-build-isolation", "--no-index", "--quiet")


def package_files(folder):
    return {path.relative_to(folder) for path in (folder / "qhil").rglob("*") if "__pycache__" not in path.parts}


@pytest.mark.slow
def test_from_a_wheel_in_a_folder_that_cannot_be_written(repository, tmp_path):
    pip("wheel", repository, "--wheel-dir", tmp_path)
    pip("install", *tmp_path.glob("*.whl"), "--target", tmp_path / "site", "--no-compile")
    assert package_files(tmp_path / "site") == package_files(repository)
    for package in (tmp_path / "site").rglob("__init__.py"):
        package.with_name("__pycache__").touch()  # A file in its place stops even root.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("QHIL")}
    environment |= {"PYTHONPATH": str(tmp_path / "site"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    qhil, options = tmp_path / "site" / "bin" / "qhil", {"cwd": tmp_path, "env": environment}
    run(qhil, "init", "demo", **options)
    first = run(qhil, "run", "demo/experiment.yaml", **options)
    second = run(qhil, "run", "demo/experiment.yaml", "--runner", "dummy", **options)
    assert ["compiling the simulators" in each.stderr for each in (first, second)] == [True, False]
    assert "assembler" in second.stderr


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_git_url_gives_the_same_files(repository, tmp_path):
    identity = ["-c", "user.name=qhil", "-c", "user.email=qhil@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Snapshot"]):
        run("git", *arguments, cwd=repository)
    pip("install", f"git+{repository.as_uri()}", "--target", tmp_path)
    assert package_files(tmp_path) == package_files(repository)
