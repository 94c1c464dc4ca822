"""PYTEST_DONT_REWRITE: run-phase's plugin for pytest. It tells the guard what each session and test did."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import signal
import sys
import tempfile
from typing import Any

import _pytest.config
import ci_guards_mark as mark
import ci_guards_quarantine as quarantine
import ci_guards_traces as traces
import pytest
from ci_guards_record import Captures, Channel, Recorder, rank, refusal

if '"socket"' in os.environ.get(traces.VARIABLE, ""):
    # Its folder is about to leave the path.
    from ci_guards_slot import Slot

ORDERS = traces.erase()
traces.stay_out_of_coverage()
STACKS = "ci-guards-stacks"
sessions: list[pytest.Config] = []


def offer_stacks() -> None:
    """Before a time-out, the guard finds this file by its name, and asks for the stacks with a harmless signal."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create(STACKS)
    else:
        descriptor, path = tempfile.mkstemp(prefix=STACKS)
        os.unlink(path)
    faulthandler.register(signal.SIGURG, file=descriptor, all_threads=True)


def running_rank() -> str | None:
    return rank() if sessions and "PYTEST_CURRENT_TEST" in os.environ else None


def new_record() -> Channel:
    descriptor, path = tempfile.mkstemp(dir=os.path.join(traces.FOLDER, "sessions"))

    def discard(unlink: Any = os.unlink) -> None:
        """On a full disk the log decides, and not half a record."""
        with contextlib.suppress(OSError):
            unlink(path)

    return Channel(descriptor, discard)


def pytest_configure(config: pytest.Config) -> None:
    mark.register(config)
    # pytest-cov has started by now.
    traces.stay_out_of_coverage()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if ORDERS is None:
        return
    if "socket" not in ORDERS:
        try:
            recorder = Recorder(early_config, new_record(), running_rank() if sessions else ORDERS.get("parent"))
        except OSError:
            return
        if not sessions and ORDERS.get("parent") is None:
            gpus, sign = ORDERS.get("gpus"), os.path.join(traces.FOLDER, "marked")
            early_config.pluginmanager.register(mark.Unheeded(gpus is not None, sign), "ci-guards-mark")
            if gpus is not None:
                early_config.pluginmanager.register(mark.Check(gpus, ORDERS.get("may_skip", False)), "ci-guards-gpus")
    elif sessions:
        return
    else:
        recorder = Slot(early_config, ORDERS)
        if ORDERS.get("option"):
            traces.restore_python_path(early_config)
    early_config.pluginmanager.register(recorder, "ci-guards")
    if ORDERS.get("tells_output"):
        early_config.pluginmanager.register(Captures(recorder.channel), "ci-guards-captures")
    if quarantine.PATTERN and not sessions:
        early_config.pluginmanager.register(quarantine.Quarantine(recorder.name), "ci-guards-quarantine")
    sessions.append(early_config)

    def close() -> None:
        error = sys.exc_info()[1]
        if isinstance(error, (pytest.UsageError, _pytest.config.ConftestImportFailure)):
            recorder.send({"session": recorder.opening()})
            recorder.end(refusal(error))
        sessions.remove(early_config)
        recorder.channel.close()

    early_config.add_cleanup(close)


if ORDERS is not None:
    with contextlib.suppress(OSError):
        offer_stacks()
    if "socket" not in ORDERS:
        traces.hand_on(running_rank)
    # For a further session in this process, now that the variables are gone.
    _pytest.config.default_plugins += (__name__,)  # type: ignore[assignment]
