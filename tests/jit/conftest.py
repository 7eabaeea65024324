import importlib.util

import pytest

HEADER = """\
import cmath
import math

import numpy as np

from qhil.support.jit import jit, jit_inner
"""


@pytest.fixture
def module_of(tmp_path, monkeypatch):
    """Import source from a file, with a cache of its own. Its text starts at line 7."""
    monkeypatch.setenv("QHIL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("sys.dont_write_bytecode", True)

    def module_of(source, name="loops"):
        (path := tmp_path / f"{name}.py").write_text(HEADER + source)
        spec = importlib.util.spec_from_file_location(name, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module

    return module_of
