import pytest


@pytest.fixture
def run_pytest(pytester, monkeypatch):
    """In this process, where imports cannot be undone: NumPy cannot be imported twice, and others add finders."""
    for snapshot in ("SysModulesSnapshot", "SysPathsSnapshot"):
        monkeypatch.setattr(f"_pytest.pytester.{snapshot}.restore", lambda self: None)
    return lambda *arguments: pytester.runpytest_inprocess("--import-mode=importlib", *map(str, arguments))
