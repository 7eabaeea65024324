import json
from functools import cache

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from tests.support import ROOT


@pytest.fixture
def problems(qhil):
    @cache
    def validator(kind):
        schema = json.loads(qhil("schema", kind).out)
        Draft202012Validator.check_schema(schema)
        return Draft202012Validator(schema)

    def find(data):
        kind = "bench" if "instruments" in data else "blocks" if set(data) == {"blocks"} else "experiment"
        return list(validator("plan" if "steps" in data else kind).iter_errors(json.loads(json.dumps(data))))

    return find


def test_every_example_fits_its_schema(problems):
    files = {path: YAML(typ="safe").load(path) for path in (ROOT / "configs").rglob("*.yaml")}
    checked = {name: problems(data) for name, data in files.items() if {"bench", "instruments", "blocks"} & set(data)}
    assert len(checked) > 10
    assert {name: found for name, found in checked.items() if found} == {}


def test_so_do_the_keys_of_shapes_and_windows(problems):
    pulse = {"shape": "flat_top", "rise": "8 ns", "sigma": "2 ns", "lifted": True}
    assert not problems({"sequence": [{"measure": pulse | {"window": {"delay": "4 ns"}, "weights_q": [1, 0.5]}}]})


@pytest.mark.parametrize(
    "text",
    [
        "sequnce: []",
        "sequence: [call: {with: {t: 1}}]",
        "blocks: {cool: {params: [t]}}",
        "sequence: [pulse: {shape: round}]",
        "sequence: [measure: {window: {start: 1 us}}]",
        "sequence: [{wait: 1 us, pulse: x}]",
        "sequence: [count: {channel: pmt}]",
        "{instruments: {c: {type: qblox, modules: {2: QXM}}}, channels: {}}",
    ],
)
def test_mistakes_do_not(problems, text):
    assert problems(YAML(typ="safe").load(text))
