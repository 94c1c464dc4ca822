"""Hides from the tests how the plugin was loaded, and hands it on to a pytest that they start."""

from __future__ import annotations

import functools
import json
import os
import re
import shlex
import subprocess
import sys
from typing import Any, Callable, Mapping

from _pytest.config.findpaths import load_config_dict_from_file

FOLDER = os.path.dirname(os.path.abspath(__file__))
VARIABLE = "CI_GUARDS_PYTEST"
ENTRY = "pydoc_data"
PLUGIN = "ci_guards_plugin"
STARTS_PYTEST = re.compile(r"(^|[\s/;&|('\"]|-m)(pytest(-3|/__main__\.py)?|py\.test)($|[\s;&|)'\"])")


def _without(name: str, separator: str, own: tuple[str, ...]) -> list[str]:
    rest = [entry for entry in os.environ.pop(name, "").split(separator) if entry not in own]
    if rest:
        os.environ[name] = separator.join(rest)
    return rest


def erase() -> dict[str, Any] | None:
    """Returns the guard's orders. There are none where a guard inside the command has turned the plugin off."""
    text = os.environ.pop(VARIABLE, None)
    orders: dict[str, Any] | None = json.loads(text) if text else None
    path_was = orders["path_was"] if orders else "set"
    _without("PYTEST_PLUGINS", ",", (ENTRY, PLUGIN))
    is_kept = FOLDER in os.environ.get("PYTHONPATH", "")
    has_grown = is_kept and bool(_without("PYTHONPATH", os.pathsep, (FOLDER,))) and path_was != "set"
    if orders and orders.get("option"):
        rest = os.environ.pop("PYTEST_ADDOPTS", "").replace(orders["option"], "")
        os.environ.update({"PYTEST_ADDOPTS": rest} if rest else {})
    if is_kept and path_was == "empty":
        os.environ.setdefault("PYTHONPATH", "")
    # xdist gives its workers the path that it saw when it was imported.
    for path in (sys.path, getattr(sys.modules.get("xdist.plugin"), "_sys_path", [])):
        path[:] = [entry for entry in path if entry != FOLDER]
        # `PYTHONPATH=src:$PYTHONPATH` would have left an empty entry, which is the working folder.
        if has_grown and os.getcwd() not in path:
            path.append(os.getcwd())
    sys.path_importer_cache.pop(FOLDER, None)
    sys.modules.pop(ENTRY, None)
    return orders


def stay_out_of_coverage() -> None:
    """These files would change the total, and are gone when the report is made."""
    coverage = getattr(sys.modules.get("coverage"), "Coverage", None)
    collector = getattr(coverage and coverage.current(), "_collector", None)
    if collector is None:
        return
    flush, folder = collector.flush_data, os.path.realpath(FOLDER)

    def flush_the_rest() -> object:
        for name in list(collector.data):
            if name.startswith(folder):
                del collector.data[name]
        return flush()

    collector.flush_data = flush_the_rest


def restore_python_path(config: Any) -> None:
    """Where the command replaces PYTHONPATH, the guard has taken the place of pytest's setting `pythonpath`."""
    settings = config.inipath and load_config_dict_from_file(config.inipath) or {}
    value: Any = getattr(settings.get("pythonpath"), "value", settings.get("pythonpath")) or []
    paths = [config.inipath.parent / entry for entry in (shlex.split(value) if isinstance(value, str) else value)]
    sys.path[:0] = map(str, paths)
    config._inicache["pythonpath"] = paths


def _variables(environment: Mapping[Any, Any], parent: str | None) -> dict[str, str]:
    path, plugins = (os.fsdecode(environment.get(name, "")) for name in ("PYTHONPATH", "PYTEST_PLUGINS"))
    path_was = "set" if path else "empty" if "PYTHONPATH" in environment else "unset"
    return {
        VARIABLE: json.dumps({"path_was": path_was, "parent": parent}),
        "PYTHONPATH": os.pathsep.join(filter(None, [FOLDER, path])),
        "PYTEST_PLUGINS": ",".join(filter(None, [ENTRY, plugins])),
    }


def _starts_pytest(command: Any) -> bool:
    words = command if isinstance(command, (list, tuple)) else [command]
    return any(
        isinstance(word, (str, bytes, os.PathLike)) and STARTS_PYTEST.search(os.fsdecode(word)) for word in words
    )


def hand_on(parent: Callable[[], str | None]) -> None:
    """Only a command that names pytest gets the variables. `parent` is the rank of the running test, if one runs."""
    execute, system = subprocess.Popen._execute_child, os.system  # type: ignore[attr-defined]
    if "env" not in execute.__code__.co_varnames[: execute.__code__.co_argcount]:
        return  # Another library has wrapped it.
    at = execute.__code__.co_varnames.index("env")

    @functools.wraps(execute)
    def execute_child(*arguments: Any, **named: Any) -> Any:
        __tracebackhide__ = True
        if len(arguments) > at and _starts_pytest(arguments[1]):
            own = os.environ if arguments[at] is None else arguments[at]
            arguments = (*arguments[:at], {**own, **_variables(own, parent())}, *arguments[at + 1 :])
        return execute(*arguments, **named)

    @functools.wraps(system)
    def run_in_shell(command: Any) -> int:
        variables = _variables(os.environ, parent()) if _starts_pytest(command) else {}
        try:
            for name, value in variables.items():
                os.putenv(name, value)
            return system(command)
        finally:
            for name in variables:
                os.putenv(name, os.environ[name]) if name in os.environ else os.unsetenv(name)

    subprocess.Popen._execute_child = execute_child  # type: ignore[attr-defined]
    os.system = run_in_shell
