"""Keeps the processes of a run from overwriting each other's report files, which other plugins write."""

from __future__ import annotations

import fcntl
import functools
import itertools
import json
import os
import zlib
from pathlib import Path
from typing import Any

import pytest

# Of pytest itself, pytest-html, pytest-json-report, pytest-reportlog, pytest-csv and pytest-json-ctrf.
NUMBERED = ("log_file", "htmlpath", "json_report_file", "report_log", "csv_path", "ctrf")


def keep_apart(config: pytest.Config, folder: str) -> None:
    """`folder` is the same for all processes of the run."""
    option = config.option
    if hasattr(option, "log_file"):
        option.log_file = option.log_file or config.getini("log_file") or None
    for name in NUMBERED:
        given = getattr(option, name, None)
        if given and not str(given).startswith("/dev/"):
            number, _ = claim(folder, str(given))
            stem, extension = os.path.splitext(given)
            setattr(option, name, given if number == 1 else type(given)(f"{stem}-{number}{extension}"))
    given = getattr(option, "benchmark_json", None)
    # Before pytest-benchmark 5.2, this is an open file.
    is_open = hasattr(given, "fileno")
    path = given and os.path.abspath(given.name if is_open else given)
    if path and not path.startswith("/dev/") and (not is_open or os.path.isfile(path)):
        _, share = claim(folder, path)
        option.benchmark_json = share.open("wb") if is_open else share
        config.add_cleanup(functools.partial(join_benchmarks, share, path))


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


def join_benchmarks(share: Path, path: str) -> None:
    """Each process that ends writes the results of all that have ended, so the last one writes them all."""
    with open(share.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if share.stat().st_size:
            share.with_name(f"{share.name}.json").write_bytes(share.read_bytes())
        reports: list[Any] = [json.loads(it.read_bytes()) for it in sorted(share.parent.glob(f"{share.stem}.*.json"))]
        if reports:
            # Of a test that ran twice, the later try counts.
            by_name = {result["fullname"]: result for report in reports for result in report["benchmarks"]}
            Path(path).write_text(json.dumps({**reports[0], "benchmarks": list(by_name.values())}, indent=4))
