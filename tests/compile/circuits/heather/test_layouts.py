import pytest

from qhil import InputError
from qhil.heather import LayoutCache, QuantumInstruction, QuantumProgram, Region, TypeLayout


@pytest.fixture
def cache():
    cache = LayoutCache()
    cache.declare_struct("@outer", {"@n": "@u3", "@pair": "@bell_t", "tag": "u32", "@side": "@side"})
    cache.declare_struct("@bell_t", {"@s": "@bool", "@t": "@bool"})
    cache.declare_enum("@side", ["@L", "@R"])
    return cache


def offsets(layout):
    return [(member.name, member.offset, member.layout.qubits) for member in layout.members]


@pytest.mark.parametrize(("name", "qubits"), [("@bool", 1), ("@u2", 2), ("@u3", 3), ("@u4", 4), ("@u8", 8)])
def test_layout_for_all_the_primitive_quantum_types(name, qubits):
    assert LayoutCache().quantum_layout(name).qubits == qubits


def test_layout_for_a_simple_quantum_struct_type(cache):
    layout = cache.quantum_layout("@bell_t")
    assert (layout.qubits, offsets(layout)) == (2, [("@s", 0, 1), ("@t", 1, 1)])


def test_layout_for_a_simple_quantum_enum_type(cache):
    layout = cache.quantum_layout("@side")
    assert (layout.qubits, layout.variants) == (1, ("@L", "@R"))


def test_layout_for_nested_quantum_struct_types(cache):
    layout = cache.quantum_layout("@outer")
    assert layout.qubits == 6
    assert offsets(layout) == [("@n", 0, 3), ("@pair", 3, 2), ("tag", 5, 0), ("@side", 5, 1)]
    leaves = [(leaf.name, leaf.offset) for leaf in layout.leaves("@v")]
    assert leaves == [("@v.@n", 0), ("@v.@pair.@s", 3), ("@v.@pair.@t", 4), ("@v.@side", 5)]


def test_a_type_layout_converts_into_the_quantum_layout(cache):
    layout = cache.type_layout("@bell_t")
    assert isinstance(layout, TypeLayout)
    assert [cache.arena[type_id].name for _, type_id in layout.members] == ["@bool", "@bool"]
    assert cache.quantum_layout(layout) is cache.quantum_layout("@bell_t")
    made_by_hand = TypeLayout("@two", "struct", members=(("@a", cache.arena.add(layout)),) * 2)
    assert cache.quantum_layout(made_by_hand).qubits == 4


@pytest.mark.parametrize("ancillas", range(4))
@pytest.mark.parametrize(("type_name", "qubits"), [("@u3", 3), ("@bell_t", 2)])
def test_type_layout_and_dummy_instruction_to_a_quantum_program(cache, type_name, qubits, ancillas):
    instructions = [QuantumInstruction("@dummy", ancillas), QuantumInstruction("@other", 2)]
    program = QuantumProgram("@v", cache.quantum_layout(cache.type_layout(type_name)), instructions, ["@v"])
    assert (program.data_qubits, program.ancillas, program.classical_bits) == (qubits, ancillas + 2, qubits)
    assert program.total_qubits == qubits + ancillas + 2
    mapped = [qubit for region in program.memory for qubit in range(region.offset, region.offset + region.qubits)]
    assert mapped == list(range(program.total_qubits))
    assert program.memory[-1] == Region("@other", qubits + ancillas, 2, is_ancilla=True)


def test_classical_size_is_just_what_was_cast(cache):
    layout = cache.quantum_layout("@outer")
    sizes = {(): 0, ("@v.@n",): 3, ("@v.@pair.@t", "@v.@pair"): 2, ("@v.@side", "@v"): 6}
    assert {cast: QuantumProgram("@v", layout, cast=cast).classical_bits for cast in sizes} == sizes


def test_each_type_is_worked_out_once():
    cache = LayoutCache()
    primitives = len(cache.arena)
    for level in range(50):
        inner = f"@t{level - 1}" if level else "@bool"
        cache.declare_struct(f"@t{level}", {"@a": inner, "@b": inner})
    assert cache.quantum_layout("@t49").qubits == 2**50
    assert len(cache.arena) == primitives + 50


@pytest.mark.parametrize("ancillas", [-1, 2**32, 1.5])
def test_an_ancilla_count_is_a_u32(ancillas):
    with pytest.raises(InputError, match="cannot have"):
        QuantumInstruction("@dummy", ancillas)
