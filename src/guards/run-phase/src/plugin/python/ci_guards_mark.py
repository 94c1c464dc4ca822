"""PYTEST_DONT_REWRITE: the mark `gpus(N)`."""

from __future__ import annotations

import contextlib
import os
import re
from typing import Callable, Iterable

import pytest


def register(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpus(N): run-phase runs this test in a process with N GPUs of its own")


def need(item: pytest.Item) -> int | str | None:
    """The number in the closest mark, or what is wrong with that."""
    mark = item.get_closest_marker("gpus")
    if mark is None:
        return None
    if len(mark.args) == 1 and not mark.kwargs and type(mark.args[0]) is int and 0 <= mark.args[0] < 2**32:
        return mark.args[0]
    given = ", ".join([*map(ascii, mark.args), *(f"{name}={value!a}" for name, value in mark.kwargs.items())])
    return f"its mark is gpus({given[:200]}), and must have one whole number, as in gpus(2)"


def needs(items: Iterable[tuple[str, pytest.Item]]) -> dict[str, int | str]:
    return {name: own for name, item in items if (own := need(item)) is not None}


def marked(items: list[pytest.Item]) -> list[pytest.Item]:
    """Those that may have the mark. It searches each parent once, and not once for each test."""
    parents = {id(item.parent): item.parent for item in items}
    if any(parent and parent.get_closest_marker("gpus") for parent in parents.values()):
        return items
    return [item for item in items for mark in item.own_markers if mark.name == "gpus"]


def hidden_in(path: str, reason: str) -> int | None:
    """The largest size in a file that skipped itself on import, unless that was for a missing module."""
    if reason.startswith("could not import") or not os.path.isfile(path):
        return None
    with open(path, "rb") as source:
        return max(map(int, re.findall(rb"mark\.gpus\(\s*(\d{1,9})\s*\)", source.read())), default=None)


class Workers:
    """xdist's workers run without the plugin, and report only the names of a test's marks and folders."""

    def __init__(self, on_mark: Callable[[], None]) -> None:
        self.on_mark = on_mark

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if "gpus" in report.keywords and "gpus" not in re.split(r"/|::|\[|\]", report.nodeid):
            self.on_mark()


class Unheeded:
    """Tells the guard of marks that nothing heeds."""

    def __init__(self, is_checked: bool, sign: str) -> None:
        self.is_checked, self.sign = is_checked, sign

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not self.is_checked and any(isinstance(need(item), int) for item in marked(session.items)):
            self.leave_sign()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: pytest.Config) -> None:
        config.pluginmanager.register(Workers(self.leave_sign))

    def leave_sign(self) -> None:
        with contextlib.suppress(OSError):
            os.close(os.open(self.sign, os.O_WRONLY | os.O_CREAT))


class Check:
    """For a session whose tests the guard does not choose: none runs with fewer GPUs than its mark says."""

    def __init__(self, gpus: int, may_skip: bool) -> None:
        self.gpus, self.may_skip = gpus, may_skip

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        own = need(item)
        if isinstance(own, str):
            pytest.fail(own, pytrace=False)
        elif own is not None and own > self.gpus:
            problem = f"its mark is gpus({own}), and its process has {self.gpus}"
            if self.may_skip:
                pytest.skip(problem)
            pytest.fail(f"{problem}; give its item more with --gpus-for", pytrace=False)
