"""Runs one suite, and writes a line of JSON as each test ends, so a crash loses none.

recorder.py OUTPUT pytest ARGUMENTS...
recorder.py OUTPUT unittest MODULE.FUNCTION
"""

import json
import sys
import unittest
from collections import Counter

import pytest


class Recorder:
    def __init__(self, output):
        self.output, self.seen = output, Counter()

    def record(self, test, outcome):
        """A suite may hold a test twice; the later ones get a number."""
        self.seen[test] += 1
        test += f" #{self.seen[test]}" if self.seen[test] > 1 else ""
        print(json.dumps({"test": test, "outcome": outcome}), file=self.output, flush=True)


class PytestRecorder(Recorder):
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call):
        report = yield
        if call.when == "call" or not report.passed:
            cause = f" with {call.excinfo.typename}" if call.excinfo and not report.skipped else ""
            expected = "x" if hasattr(report, "wasxfail") else ""
            outcome = "xfailed" if expected and report.skipped else expected + report.outcome
            self.record(report.nodeid, outcome + cause)
        return report

    def pytest_collectreport(self, report):
        if report.failed:
            self.record(report.nodeid, "not collected")


def unittest_result(recorder):
    class Result(unittest.TextTestResult):
        def startTest(self, test):
            self.outcome = "passed"
            super().startTest(test)

        def addError(self, test, error):
            self.outcome = f"failed with {error[0].__name__}"
            super().addError(test, error)

        addFailure = addError

        def addSubTest(self, test, subtest, error):
            if error:
                self.addError(subtest, error)

        def addSkip(self, test, reason):
            self.outcome = "skipped"

        def addExpectedFailure(self, test, error):
            self.outcome = "xfailed"

        def stopTest(self, test):
            super().stopTest(test)
            recorder.record(test.id(), self.outcome)

    return Result


def main(path, framework, *arguments):
    with open(path, "w") as output:
        if framework == "pytest":
            return pytest.main(list(arguments), [PytestRecorder(output)])
        runner = unittest.TextTestRunner(resultclass=unittest_result(Recorder(output)))
        return not runner.run(unittest.defaultTestLoader.loadTestsFromNames(arguments)).wasSuccessful()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
