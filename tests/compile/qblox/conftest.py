import pytest

from tests.compile.qblox.playing import bench
from tests.support import checked


@pytest.fixture(params=[1, 2], ids=["isa1", "isa2"])
def check(request, tmp_path):
    """Compiles, executes and compares an experiment, once for each ISA."""
    return lambda experiment: checked(tmp_path, experiment, bench(request.param))


@pytest.fixture
def check_once(tmp_path):
    return lambda experiment: checked(tmp_path, experiment, bench())
