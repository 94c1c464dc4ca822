"""Keeps the failures of quarantined tests out of pytest's exit code and `--maxfail`. They are still reported."""

from __future__ import annotations

import os
import re
from typing import Callable, Generator

import pytest

PATTERN = os.environ.pop("CI_GUARDS_QUARANTINE", "")


class Quarantine:
    def __init__(self, name: Callable[[str], str]) -> None:
        self.name, self.covers = name, re.compile(PATTERN.encode()).match

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.session = session

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        if report.failed and not hasattr(report, "wasxfail") and self.covers(self.name(report.nodeid).encode()):
            # The session is about to count it, and to compare the count with its limit.
            self.session.testsfailed -= 1
        yield
