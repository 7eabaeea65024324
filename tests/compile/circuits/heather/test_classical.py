"""The forms that H-hat's documentation uses, in programs of our own."""

import pytest

from qhil.heather import read_heather
from qhil.runners import preparing
from tests import support
from tests.compile.circuits.benches import transmon_bench

TYPES = "type spot { x:i32 y:f32 } type line { end:spot } type lamp { LIT DARK } type hit { at{ x:u8 } MISS }"


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ('fn main() { print("a // b") }', ["a // b"]),
        ("main { n:u8 = 200 print(n * u64, cast(n f32), -2.9 * i8, 3 * bool) }", ["200 200.0 -2 true"]),
        ("main { print(add(1 2) sub(1 2) mul(1.5 2.0) div(-7 2) ge(1 2)) }", ["3 -1 3.0 -3 false"]),
        ("main { s:spot =.{x=3 y=0.1} print(s.y) print(s) }", ["0.1", "spot.{x=3 y=0.1}"]),
        ("main { s<mut>:spot s.{x=1 y=2.0} t:spot = s s.x=5 print(s.x t.x) }", ["5 1"]),
        ("main { l:line l.end.x = 4 print(l.end.x) }", ["4"]),
        ("fn most(a:u8 b:u8) u8 { ::if(gt(a b):a true:b) } main { print(most(3 9) most(7 2)) }", ["9 7"]),
        ('main { l:lamp l = lamp.DARK match(l) { lamp.LIT:print("lit") lamp.DARK:print(l) } }', ["lamp.DARK"]),
        ("main { n<mut>:u8 = 1 if(false: print(0) true: { m:u8 = 2 n = m }) m:u8 = 3 print(n m) }", ["2 3"]),
        ("fn twice(n:i64) i64 { ::mul(n 2) } main { v:i64 = 4 pipe(v) { twice twice print } }", ["16"]),
        ("main { h:hit = hit.at.x=4 g:hit = hit.MISS print(h.at.x h g) }", ["4 hit.at.{x=4} hit.MISS"]),
        ("main { h:hit = hit.at.{x=4} print(match(h) { hit.MISS:0 hit.at.{x=3}:1 hit.at:h.at.x }) }", ["4"]),
        (
            "main { h<mut>:hit = hit.MISS print(match(h) { hit.at:1 hit.MISS:0 }) h.at.x = 2 print(h) }",
            ["0", "hit.at.{x=2}"],
        ),
        ("type found { seen{ counts:sample_t } NOT } main { print(found.NOT) }", ["found.NOT"]),
        ("type sample_t { n:u8 } main { s:sample_t =.{n=1} print(s.n) }", ["1"]),
        ("fn show(l:lamp<&>) { print(l) } main { l:lamp = lamp.LIT r:lamp<&> r = l show(r) }", ["lamp.LIT"]),
        ("fn less(a:u8 b:u8) u8 { ::sub(a b) } main { n:u8 = 7 print(less(b:2 a:9) f32*3 f64*n) }", ["7 3.0 7.0"]),
        (r'main { n:u8 = 7 print("{n} \"a\" \{n\}") }', ['7 "a" {n}']),
        ("fn add(a:u8 b:u8) u8 { ::a } main { print(add(1 2)) }", ["1"]),
        ("type @probe { @q:@bool at:spot } main { @p:@probe =.{ @q=@true at=.{x=1 y=2.5} } print(@p.at.y) }", ["2.5"]),
    ],
)
def test_what_a_program_prints(tmp_path, text, lines):
    (tmp_path / "main.hat").write_text(f"{TYPES} {text}", encoding="utf-8")
    assert list(read_heather(tmp_path / "main.hat").printed) == lines


def test_a_project_with_constants_types_and_a_hashmap(tmp_path):
    files = {
        "lab/consts.hat": 'const title:str = "twins"  const excited:bool = true',
        "hat_types/twins.hat": "type @twins { @first:@bool @second:@bool weight:f64 }",
        "hat_types/plane/shapes.hat": "type dot { x:u8 } type ring { r:u8 }",
        "hat_types/coin.hat": "type coin { HEADS TAILS }",
        "main.hat": """
            use(const:[lab.{title excited}] type:[plane.{shapes.{dot ring}}])
            fn main() {
              print(title coin.TAILS)
              @t:@twins =.{ @first=@false @second=@false weight=0.5 }
              if(excited: @not(@t.@first))
              @sync(@t)
              seen:hashmap<%u64 %bool> = @t * hashmap<%u64 %bool>
              second:bool = cast(@t.@second, bool)
              first:u8 = u8 * @t.@first
              print(seen)
            }
        """,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    result = support.run(tmp_path, "circuit: main.hat\nshots: 10", transmon_bench(tmp_path).read_text(encoding="utf-8"))
    assert result.values == {"seen": {3: 10}, "second": {True: 10}, "first": {1: 10}}
    assert "the program prints: twins coin.TAILS" in result.notes
    for name in files:
        (tmp_path / name).unlink()
    assert len(preparing.load_stored(result.path)[0].analysis.casts) == 3
