import shutil
import textwrap
from pathlib import Path

import pytest

from qhil import Experiment
from qhil.model.resolve.loading import reload_scan
from qhil.runners import preparing
from qhil.runners.calibration.staleness import difference
from qhil.support.errors import InputError
from qhil.testing.plugin import _is_experiment
from tests.support import BENCHES, EXPERIMENTS, checked, scan_of


def refusal(folder, text, bench="ion", action=scan_of):
    with pytest.raises(InputError) as caught:
        action(folder, text, bench)
    return str(caught.value).replace(f"{folder}/", "")


@pytest.mark.parametrize(
    ("bench", "blocks", "calls", "written_out"),
    [
        pytest.param(
            "ion",
            "{b: {params: {t: 1 us}, do: [wait: 3 * t, wait: 12 us * 1 us / t]}}",
            "[call: {block: b, with: {t: 1 us + 1 us}}, call: b]",
            "[wait: 6 us, wait: 6 us, wait: 3 us, wait: 12 us]",
            id="an argument is one value",
        ),
        pytest.param(
            "ion",
            "{b: {params: {us: 2, max: 3, e3: 1}, do: [wait: 'max(us, max) * 1 us + 1e3 ns']}}",
            "[call: b]",
            "[wait: 4 us]",
            id="units and functions stay",
        ),
        pytest.param(
            "ion",
            "{b: {params: [x, y], do: [wait: x, wait: y]}, c: {params: [x, y], do: [call: {block: b, with: {x: y, y: x}}]}}",  # noqa: E501
            "[call: {block: c, with: {x: 1 us, y: 2 us}}]",
            "[wait: 2 us, wait: 1 us]",
            id="swapped",
        ),
        pytest.param(
            "ion",
            "{b: {do: [wait: gap]}, c: {params: {gap: 1 us, twice: 2 * gap}, do: [call: b, wait: twice]}}",
            "[call: {block: c, with: {gap: gap / 7 * 2}}]",
            "[wait: 7 us, wait: 4 us]",
            id="a block never sees its caller's params",
        ),
        pytest.param(
            "ion",
            "{b: {params: [on], do: [pulse: {channel: [on, pump], duration: 1 us}]},"
            " c: {params: [b], do: [call: {block: b, with: {on: b}}]}}",
            "[parallel: [call: {block: c, with: {b: [cool, repump]}}, wait: 2 us]]",
            "[parallel: [pulse: {channel: [cool, repump, pump], duration: 1 us}, wait: 2 us]]",
            id="a list of channels",
        ),
        pytest.param(
            "transmon",
            "{reset: {params: [q, m], do: [measure: {use: q.measurement, as: m},"
            " if: {condition: m == 1, then: [pulse: {use: q.x180, amplitude: q.x90.amplitude}]}]}}",
            "[repeat: {times: 2, do: [call: {block: reset, with: {q: q0, m: seen}}]}]",
            "[repeat: {times: 2, do: [measure: {use: q0.measurement, as: seen},"
            " if: {condition: seen == 1, then: [pulse: {use: q0.x180, amplitude: q0.x90.amplitude}]}]}]",
            id="entries and results",
        ),
        pytest.param(
            "ion",
            "{b: {params: [t], do: [repeat: {times: 2, index: n, do: [wait: t + n * 1 us]}]}}",
            "[repeat: {times: 3, index: n, do: [call: {block: b, with: {t: n * gap}}]}]",
            "[repeat: {times: 3, index: n, do: [repeat: {times: 2, index: n_2, do: [wait: n * gap + n_2 * 1 us]}]}]",
            id="a block's index is its own",
        ),
        pytest.param(
            "ion",
            "{b: {do: [repeat: {times: 2, index: gap, do: [wait: gap * 1 us]}]}}",
            "[call: b, wait: gap]",
            "[repeat: {times: 2, index: gap_2, do: [wait: gap_2 * 1 us]}, wait: 7 us]",
            id="even where the experiment has that name",
        ),
        pytest.param(
            "ion",
            "{b: {params: [on, a], do: [ramp: {channel: on, duration: gap, steps: 7, amplitude: {from: 0, to: a}}]}}",
            "[call: {block: b, with: {on: cool, a: 0.5}}]",
            "[ramp: {channel: cool, duration: 7 us, steps: 7, amplitude: {from: 0, to: 0.5}}]",
            id="a ramp",
        ),
    ],
)
def test_a_call_plays_what_is_written_out(tmp_path, bench, blocks, calls, written_out):
    head = f"params: {{gap: 7 us}}\nchannels: {{{'cool' if bench == 'ion' else 'q0.drive'}: {{}}}}\n"
    called = scan_of(tmp_path, f"{head}blocks: {blocks}\nsequence: {calls}", bench)
    assert difference(called.steps, scan_of(tmp_path, f"{head}sequence: {written_out}", bench).steps) is None


NESTED = """
    blocks:
      inner:
        params: [t]
        do:
          - pulse: {channel: cool, duration: t}
          - pulse: {channel: cool, duration: 10 us, frequency: 100 MHz}
      outer:
        do:
          - call: {block: inner, with: {t: TIME}}
    sequence:
      - call: outer
"""


@pytest.mark.parametrize(("time", "action", "line"), [("1 MHz", scan_of, 5), ("8 ns", checked, 6)])
def test_an_error_gives_its_line_and_the_calls(tmp_path, time, action, line):
    lines = refusal(tmp_path, NESTED.replace("TIME", time), action=action).splitlines()
    assert lines[0].startswith(f"experiment.yaml:{line}: ")
    assert lines[1:3] == [
        "  in the block 'inner', called at experiment.yaml:9",
        "  in the block 'outer', called at experiment.yaml:11",
    ]


def chain(count, body):
    blocks = "".join(
        f"  b{n}: {{params: {{t: 1 us}}, do: {body.replace('NEXT', f'b{n + 1}')}}}\n" for n in range(count)
    )
    return f"blocks:\n{blocks}  b{count}: {{params: {{t: 1 us}}, do: [wait: t]}}\nsequence: [call: b0]"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sequence: [call: cool]", "unknown block 'cool'"),
        ("blocks: {cool: {do: []}}\nsequence: [call: col]", "Did you mean 'cool'?"),
        ("blocks: {a: {do: [call: b]}, b: {do: [call: a]}}\nsequence: []", "calls itself: a -> b -> a"),
        ("blocks: {a: {params: [t], do: []}}\nsequence: [call: a]", "needs a value for 't'"),
        ("blocks: {a: {params: [time], do: []}}\nsequence: [call: {block: a, with: {tim: 1}}]", "mean 'time'"),
        ("blocks: {a: {params: [t], do: []}}\nsequence: [call: {block: a, with: {t: }}]", "'t' has no value"),
        ("blocks: {a: {params: {t: [1, 2]}, do: [wait: t]}}\nsequence: [call: a]", "'t' is a list"),
        ("blocks: {a: {params: {t: 1 us}, do: [wait: t.x]}}\nsequence: [call: a]", "which is no name"),
        ("blocks: {a: {do: []}}\nsequence: [{call: a, wait: 1 us}]", "this step has wait and call"),
        (f"include: {EXPERIMENTS}/ion_blocks.yaml\nsequence: [call: detect, call: detect]", "'counts' names a result"),
        (f"include: {EXPERIMENTS}/ion_blocks.yaml\nblocks: {{detect: {{do: []}}}}", "already defined at"),
        (f"include: {EXPERIMENTS}/rabi.yaml", "is not a file of blocks"),
        ("include: experiment.yaml", "includes itself"),
        ("include: none.yaml", "experiment.yaml:1: there is no file"),
        (chain(50, "[call: NEXT, call: NEXT]"), "limit of 100,000 steps"),
        (chain(50, "[call: {block: NEXT, with: {t: t + t}}]"), "limit of 1,000 characters"),
        (chain(2000, "[call: NEXT]"), "nested deeper than the limit"),
    ],
    ids=lambda each: each[:40],
)
def test_mistakes_are_refused(tmp_path, text, message):
    assert message in refusal(tmp_path, text)


def test_included_files_include_others_and_are_stored(tmp_path):
    files = {
        "lib/a.yaml": "include: [deep/c.yaml]\nblocks: {a: {do: [call: c]}}",
        "lib/b.yaml": f"include: [{tmp_path}/lib/../lib/deep/c.yaml]\nblocks: {{b: {{do: [call: c]}}}}",
        "lib/deep/c.yaml": "qhil: 1\nblocks: {c: {do: [pulse: {channel: pump, duration: 1 us}]}}",
    }
    (tmp_path / "lib" / "deep").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / name).write_text(textwrap.dedent(text))
    experiment = "include: [lib/a.yaml, lib/b.yaml]\nsequence: [call: a, call: b]"
    scan = scan_of(tmp_path, experiment, "ion")
    assert not any(_is_experiment(tmp_path / name) for name in files)
    (tmp_path / "lib/deep/c.yaml").write_text("include: ../a.yaml")
    assert "lib/a.yaml -> lib/deep/c.yaml -> lib/a.yaml" in refusal(tmp_path, experiment)
    shutil.rmtree(tmp_path / "lib")
    assert len(scan.steps) == 2
    assert reload_scan(scan.request, scan.inputs).steps == scan.steps


def test_blocks_from_python_are_stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXPERIMENTS / "ion_blocks.yaml", "lab.yaml")
    experiment = Experiment(
        bench=BENCHES / "ion.yaml",
        include=["lab.yaml"],
        blocks={"on": {"params": ["beams"], "do": [{"pulse": {"channel": "beams", "duration": "1 us"}}]}},
        sequence=[{"call": {"block": "on", "with": {"beams": ["cool", "pump"]}}}, {"call": "detect"}],
    )
    scan = preparing.load(experiment)
    Path("lab.yaml").unlink()
    assert difference(reload_scan(scan.request, scan.inputs).steps, scan.steps) is None


def test_a_file_of_blocks_is_no_experiment(qhil):
    finished = qhil("run", EXPERIMENTS / "ion_blocks.yaml")
    assert (finished.code, "this is a file of blocks" in finished.err) == (2, True)
