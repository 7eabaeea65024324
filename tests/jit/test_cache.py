"""Kept machine code is used only for the very code that it was made from."""

import pytest

from qhil.support.errors import InputError
from qhil.support.jit import machine_code

SOURCE = """
import enum, types

class Kind(enum.IntEnum):
    FIRST = 1

facts = types.ModuleType("facts")
facts.LIMIT = 20
TABLE, PAIR = np.array([0, 300]), (0, 4000)

def adding(amount):
    @jit_inner
    def add(n):
        return n + amount + 600000 + Kind.FIRST + facts.LIMIT + TABLE[1] + PAIR[1]
    return add

add = adding(50000)

@jit
def run(n):
    return add(n)
"""


@pytest.fixture
def compilations(monkeypatch):
    done, compile_ = [], machine_code._compile
    monkeypatch.setattr(machine_code, "_compile", lambda *given: done.append(given) or compile_(*given))
    return done


def test_the_same_code_is_compiled_once(module_of, compilations):
    assert [module_of(source).run(0) for source in (SOURCE, f"# moved\n{SOURCE}")] == [654321] * 2
    assert len(compilations) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [("= 1", "= 2"), ("20", "21"), ("300", "301"), ("4000", "4001"), ("50000", "50001"), ("600000", "600001")],
)
def test_an_edit_to_anything_that_a_callee_reads_is_compiled(module_of, old, new):
    assert [module_of(source).run(0) for source in (SOURCE, SOURCE.replace(old, new))] == [654321, 654322]


def test_a_damaged_file_is_made_again(module_of, tmp_path, compilations):
    module_of(SOURCE).run(0)
    [kept] = (tmp_path / "cache" / "machine-code").iterdir()
    kept.write_bytes(kept.read_bytes()[:-40])
    assert [module_of(SOURCE).run(0) for _ in range(2)] == [654321] * 2
    assert len(compilations) == 2


def test_a_cache_that_cannot_be_written_only_costs_time(module_of, tmp_path):
    (tmp_path / "cache").touch()
    assert module_of(SOURCE).run(0) == 654321


def test_a_file_that_changed_after_its_import_is_not_compiled(module_of):
    imported = module_of(SOURCE)
    module_of(SOURCE.replace("600000", "700000"))
    with pytest.raises(InputError, match="has changed since Python read it"):
        imported.run(0)


def test_bytecode_with_other_positions_is_no_change(module_of):
    imported = module_of(SOURCE)
    module_of(SOURCE.replace("return add(n)", "return  add( n )"))
    assert imported.run(0) == 654321


def test_a_function_may_stand_in_a_class_or_a_block(module_of):
    module = module_of("if True:\n class Model:\n  @staticmethod\n  @jit\n  def run(n): return n + 1")
    assert module.Model.run(1) == 2
