"""A pytest plugin for `run-phase --each-test`. It writes the collected tests to a file."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING

import ci_guards_mark as mark

if TYPE_CHECKING:
    import pytest

# A conftest may change the folder, and a test that starts pytest must not overwrite the file.
START = os.getcwd()
TARGET = os.environ.pop("CI_GUARDS_TEST_LIST", os.devnull)
skipped_files: dict[str, str] = {}


def pytest_configure(config: pytest.Config) -> None:
    mark.register(config)


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.skipped:
        reason = str(report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr)
        skipped_files[report.nodeid] = reason[len("Skipped: ") :] if reason.startswith("Skipped: ") else reason


def argument_for(item: pytest.Item) -> str:
    # A node id starts at pytest's rootdir, and an argument at the working folder.
    path = os.path.relpath(getattr(item, "path", None) or item.fspath, START)
    _, separator, name = item.nodeid.partition("::")
    return ("./" if path.startswith(("-", "@")) else "") + path + separator + name


def pytest_collection_finish(session: pytest.Session) -> None:
    tests = list(dict.fromkeys(map(argument_for, session.items)))
    root = getattr(session.config, "rootpath", START)
    skipped = [(os.path.relpath(os.path.join(root, file), START), why) for file, why in skipped_files.items()]
    gpus = mark.needs((argument_for(item), item) for item in session.items)
    with open(TARGET, "w", encoding="utf-8") as target:
        json.dump({"tests": tests, "skipped_files": skipped, "gpus": gpus}, target)
