"""What holds of every card, and of a card that lacks what the built-in ones have."""

import ast
import re
from pathlib import Path

import pytest

from qhil.compile.artiq.cards.zotino import ZotinoChannel
from qhil.compile.artiq.catalogue import Kernel
from qhil.targets.artiq.cards import card_modules
from tests.compile.artiq.crate import checked, pulse, refused, steps
from tests.support import ROOT

FACTS = card_modules()
SIMULATED = card_modules("qhil.devices.artiq.simulator.cards")


@pytest.mark.parametrize("name", FACTS)
def test_the_simulator_models_every_class_that_a_card_declares(name):
    assert set(SIMULATED[name].CARD.classes) == set(FACTS[name].CARD.drivers)


def test_no_two_cards_declare_one_class_or_one_op():
    for names in ([kind for each in FACTS.values() for kind in each.CARD.drivers], [o.name for o in Kernel.operations]):
        assert len(names) == len(set(names))


def test_a_simulated_card_takes_no_encoding_from_the_compiler_or_the_facts():
    for path in Path(SIMULATED["ttl"].__file__).parent.glob("*.py"):
        imports = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        barred = ("qhil.compile", "qhil.targets.artiq.card", "qhil.targets.artiq.rules")
        assert [node.module for node in imports if node.module.startswith(barred)] == [], path


@pytest.mark.parametrize(("setting", "key"), [("idle: keep", "`idle: keep`"), ("offset: 0.1, slew: 10 /ms", "`slew`")])
def test_a_dac_that_cannot_be_read_back_refuses_what_needs_its_level(tmp_path, monkeypatch, setting, key):
    experiment = steps(pulse("dac0", "10 us", "amplitude: 0.1" if "keep" in setting else "amplitude: 0"))
    checked(tmp_path, experiment, dac0=setting)
    monkeypatch.setattr(ZotinoChannel, "read_back", lambda channel: None)
    assert key in refused(tmp_path, experiment, dac0=setting).cause
    checked(tmp_path, experiment, dac0="offset: 0.1")


def test_the_guides_own_tests_pass(tmp_path):
    guide, names = (ROOT / "docs" / "contributing" / "adding-a-card.md").read_text(), {}
    for block in re.findall(r"^```python\n(from tests.*?)^```", guide, re.MULTILINE | re.DOTALL):
        exec(block, names)
    names["test_a_code_appears_on_load"]()
    names["test_a_pulse_on_a_dac"](tmp_path)
