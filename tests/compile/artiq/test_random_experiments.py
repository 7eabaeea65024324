"""A random experiment is played exactly, with no RTIO error, or refused for a true reason.

`checked` executes the kernel and compares it with what was asked. A reason is taken to be true if doing just what its
remedy says, at the line that it names, gets the experiment accepted in the end; and experiments with room to spare must
never be refused.
"""

import re

import pytest

from qhil.checker.errors import MismatchError
from qhil.compile.artiq.printer import kernel
from qhil.support.errors import InputError
from tests.compile.artiq.crate import checked
from tests.compile.artiq.random_experiments import SETTINGS, Experiment, Step

MOST_REMEDIES = 40


@pytest.fixture(autouse=True)
def half_as_tables(seed, monkeypatch):
    monkeypatch.setattr(kernel, "MOST_WRITTEN_OUT", kernel.MOST_WRITTEN_OUT if seed % 2 else 0)


def follow_remedies(folder, experiment):
    """Returns the accepted experiment, prepared. No remedy may be followed by the same one again."""
    followed = None
    for _ in range(MOST_REMEDIES):
        try:
            return checked(folder, experiment.text(), **SETTINGS)
        except MismatchError:
            raise
        except InputError as error:
            if "space the events before it more widely" in error.remedy:
                assert experiment.slow_the_trains(), error
                continue
            remedy = re.match(r"(Add `wait:|Make this pulse last|Make it last at least) (\d+) ns", error.remedy)
            assert remedy, error
            place = error.location.line, remedy[1]
            assert place != followed or "at least" in error.remedy, f"{error}\n{experiment.text()}"
            if "end of the sequence" in error.remedy:
                experiment.steps.append(Step(f"wait: {remedy[2]} ns"))
            else:
                (experiment.add_wait if remedy[1].startswith("Add") else experiment.lengthen)(place[0], int(remedy[2]))
            followed = place[0] + ("before this" in error.remedy or "this one" in error.remedy), remedy[1]
    pytest.fail(f"still refused:\n{experiment.text()}")


@pytest.mark.parametrize("seed", range(40))
def test_an_experiment_with_room_is_played_exactly(tmp_path, seed):
    assert checked(tmp_path, Experiment(seed, roomy=True).text(), **SETTINGS).report.least_slack.slack_ns >= 0


@pytest.mark.parametrize("seed", range(1000, 1050))
def test_a_tight_experiment_is_played_exactly_once_its_remedies_are_followed(tmp_path, seed):
    assert follow_remedies(tmp_path, Experiment(seed)).report.least_slack.slack_ns >= 0
