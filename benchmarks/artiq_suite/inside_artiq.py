"""Runs ARTIQ's hardware tests as `artiq_run` imports it, which is the one way into ARTIQ's own Python."""

import json
import os
import unittest
from pathlib import Path

import artiq.test.coredevice

PACKAGE = artiq.test.coredevice.__name__


def name_of(test):
    return getattr(test, "test_case", test).id().removeprefix(f"{PACKAGE}.")


class Outcomes(unittest.TextTestResult):
    """A test that skips one of its variants and passes another has passed."""

    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.started, self.passed = set(), set()

    def startTest(self, test):
        super().startTest(test)
        self.started.add(name_of(test))

    def addSuccess(self, test):
        super().addSuccess(test)
        self.passed.add(name_of(test))

    def addSubTest(self, test, subtest, error):
        super().addSubTest(test, subtest, error)
        if error is None:
            self.passed.add(name_of(test))


modules = [path.stem for path in sorted(Path(artiq.test.coredevice.__file__).parent.glob("test_*.py"))]
names = [f"{PACKAGE}.{name}" for name in os.environ["QHIL_SUITE_TESTS"].split() or modules]
result = unittest.TextTestRunner(verbosity=2, buffer=True, resultclass=Outcomes).run(
    unittest.defaultTestLoader.loadTestsFromNames(names)
)
failed = {name_of(test) for test, _ in result.failures + result.errors}
outcomes = {"passed": result.passed - failed, "failed": failed, "skipped": result.started - result.passed - failed}
Path("outcomes.json").write_text(json.dumps({kind: sorted(tests) for kind, tests in outcomes.items()}))
raise SystemExit
