"""Keeps the processes of a run from overwriting each other's report files, which other plugins write."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import json
import os
import zlib
from pathlib import Path
from typing import Any, Generator

import pytest

# Of pytest itself, pytest-html, pytest-json-report, pytest-reportlog, pytest-csv and pytest-json-ctrf.
NUMBERED = ("log_file", "htmlpath", "json_report_file", "report_log", "csv_path", "ctrf")


def keep_apart(config: pytest.Config, folder: str, only_lists: bool) -> None:
    """`folder` is the same for all processes of the run. One that only lists leaves the last run's reports alone."""
    option = config.option
    if hasattr(option, "log_file"):
        option.log_file = option.log_file or config.getini("log_file") or None
    for name in NUMBERED:
        given = getattr(option, name, None)
        if given and only_lists:
            setattr(option, name, os.devnull if name == "log_file" else None)
        elif given and not str(given).startswith("/dev/"):
            number = next_number(folder, str(given))
            stem, extension = os.path.splitext(given)
            setattr(option, name, given if number == 1 else type(given)(f"{stem}-{number}{extension}"))
    given = getattr(option, "benchmark_json", None)
    # Before pytest-benchmark 5.2, this is an open file.
    is_open = hasattr(given, "fileno")
    path = given and os.path.abspath(given.name if is_open else given)
    if path and not path.startswith("/dev/") and (not is_open or os.path.isfile(path)):
        config.pluginmanager.register(Benchmarks(config, claim(folder, path)[1], path, is_open))


def next_number(folder: str, path: str) -> int:
    """A hidden file lists the numbers, so that the next run removes these reports and no file of the user's."""
    stem, extension = os.path.splitext(os.path.expanduser(os.path.expandvars(path)))
    listed = Path(os.path.dirname(stem), f".{os.path.basename(stem)}{extension}.ci-guards")
    os.makedirs(folder, exist_ok=True)
    with open(os.path.join(folder, "lock"), "w") as lock:
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        number, _ = claim(folder, path)
        # The first process has removed what the last run left, so such a file is the user's.
        while number > 1 and os.path.lexists(f"{stem}-{number}{extension}"):
            number, _ = claim(folder, path)
        with contextlib.suppress(OSError, ValueError):
            if number > 1:
                listed.parent.mkdir(parents=True, exist_ok=True)
                with listed.open("a") as numbers:
                    numbers.write(f"{number}\n")
            else:
                for old in listed.read_text().split():
                    Path(f"{stem}-{int(old)}{extension}").unlink(missing_ok=True)
                listed.unlink()
    return number


def claim(folder: str, path: str) -> tuple[int, Path]:
    """Which of the processes that write to `path` this one is, from 1, and an empty file of its own."""
    os.makedirs(folder, exist_ok=True)
    key = f"{zlib.crc32(os.fsencode(os.path.abspath(path))):08x}"
    numbers = itertools.count(1)
    while True:
        number = next(numbers)
        own = Path(folder, f"{key}.{number:06}")
        try:
            own.touch(exist_ok=False)
        except FileExistsError:
            continue
        return number, own


class Benchmarks:
    """Each process that ends writes the results of all so far, so the last one writes them all."""

    def __init__(self, config: pytest.Config, share: Path, path: str, is_open: bool) -> None:
        self.config: Any = config
        self.share, self.path, self.saved = share, path, 0
        self.own = config.option.benchmark_json = share.open("wb") if is_open else share
        config.add_cleanup(self.join)

    def pytest_runtest_logfinish(self) -> None:
        """Saves what a crash would lose."""
        every = self.config._benchmarksession.benchmarks
        for result in every[self.saved :]:
            if result and not result.has_error:
                with open(f"{self.share}.lines", "a") as lines:
                    lines.write(json.dumps(result.as_dict(include_data=True), default=repr) + "\n")
        self.saved = len(every)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self) -> Generator[None, None, None]:
        yield
        # A process without benchmarks would warn, which a project may have made an error.
        if not self.saved:
            self.config._benchmarksession.json = None

    def join(self) -> None:
        if not isinstance(self.own, Path):
            self.own.close()
        with open(self.share.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.share.stat().st_size:
                self.share.rename(f"{self.share}.whole")
            report: dict[str, Any] = {}
            results = []
            for part in sorted(self.share.parent.glob(f"{self.share.stem}.*.*")):
                if part.suffix == ".whole":
                    report = json.loads(part.read_bytes())
                    results += report["benchmarks"]
                else:
                    results += map(json.loads, part.read_bytes().split(b"\n")[:-1])
            # Of a test that ran twice, the later try counts.
            report["benchmarks"] = list({result["fullname"]: result for result in results}.values())
            if results:
                Path(self.path).write_text(json.dumps(report, indent=4))
