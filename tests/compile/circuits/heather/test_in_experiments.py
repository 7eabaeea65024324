"""Heather programs on the simulated benches."""

import pytest

from qhil import InputError
from tests import support
from tests.compile.circuits.benches import ion_bench

PAIR = "type @pair { @low-bit:@bool @high:@u2 } main { @v:@pair =.{ @low-bit=@true @high=@2 }\n"


def run(folder, text):
    (folder / "program.hat").write_text(text, encoding="utf-8")
    return support.run(folder, "circuit: program.hat\nshots: 5", ion_bench(folder).read_text())


@pytest.mark.parametrize(
    ("casts", "numbers"),
    [
        ("low:bool = @v.@low-bit * bool all-bits:u8 = @v * u8", {"low": 1, "all_bits": 5}),
        ("first:u8 = @v * u8 once-more:u8 = @v * u8", {"first": 5, "once_more": 5}),
        ("my-pair:pair = @v * pair", {"my_pair.low_bit": 1, "my_pair.high": 2}),
        ("a-b:u8 = @v * u8 a_b:u8 = @v.@high * u8", {"a_b": 2}),
    ],
)
def test_a_dash_in_a_results_name_is_an_underscore(tmp_path, casts, numbers):
    dataset = run(tmp_path, f"{PAIR}{casts} }}").dataset
    assert {name: float(dataset[name]) for name in numbers} == numbers


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@w:@u3 r:u8 = @v * u8 s:u8 = @w * u8", "hat:2:30: '@w' lies beyond the bench's 4 qubits here; .* needs 6"),
        ("@f:@bool = @nez(@v) r:bool = @f * bool", "hat:2:12: an ancilla lies beyond the bench's 4 qubits"),
    ],
)
def test_a_program_that_is_wider_than_the_bench(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        run(tmp_path, f"{PAIR}{text} }}")
