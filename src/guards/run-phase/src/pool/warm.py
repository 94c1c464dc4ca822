"""The warm interpreter of `run-phase --preload`: it imports modules once, and forks a pytest for each request.

Its arguments are the source of `preloaded.py`, the modules, pytest's script (empty for `-m pytest`), how many words
of a command start pytest, the file in which an item says why it must run cold, and the command.
"""

from __future__ import annotations

import atexit
import compileall
import gc
import importlib
import json
import os
import runpy
import sys
import types
from typing import IO, Any, NoReturn

SOURCE, MODULES, SCRIPT, LAUNCHER_LENGTH, OBJECTION, *COMMAND = sys.argv[1:]
RARELY = 1_000_003


def give_up(why: str, leave: Any = os._exit, opener: Any = os.open, write: Any = os.write) -> NoReturn:
    """A test may have replaced these functions."""
    try:
        write(opener(OBJECTION, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), why.encode(errors="replace"))
    finally:
        leave(70)
    raise AssertionError


def set_arguments(words: list[str]) -> None:
    sys.argv = [SCRIPT, *words[int(LAUNCHER_LENGTH) :]]
    if hasattr(sys, "orig_argv"):
        sys.orig_argv = [sys.executable, *sys.argv] if SCRIPT else words


def warm_up() -> Any:
    """As in a cold run, pytest comes first."""
    # Nearly all that an import makes stays, so collections only slow it down.
    usual = gc.get_threshold()
    gc.set_threshold(RARELY)
    preloaded: Any = types.ModuleType("preloaded")
    exec(compile(SOURCE, "ci_guards_preloaded", "exec"), vars(preloaded))
    pytest = importlib.import_module("pytest")
    for plugin in getattr(sys.modules.get("_pytest.config"), "default_plugins", ()):
        importlib.import_module(f"_pytest.{plugin}")
    set_arguments(COMMAND)
    is_told = "PYTEST_VERSION" not in os.environ and getattr(pytest, "version_tuple", (0,))[:2] >= (8, 2)
    os.environ.update({"PYTEST_VERSION": pytest.__version__} if is_told else {})
    imports = preloaded.Imports([name.strip() for name in MODULES.split(",")])
    if is_told:
        del os.environ["PYTEST_VERSION"]
    preloaded.Hidden(imports, give_up)
    # The collector then leaves these objects alone, which keeps their pages shared.
    gc.freeze()
    if gc.get_threshold()[0] == RARELY:
        gc.set_threshold(usual[0])
    return imports


def fork_orphan() -> int:
    """Returns 0 in the new process. The worker adopts it, and so can wait for it and end its children."""
    reader, writer = os.pipe()
    middle = os.fork()
    if middle == 0:
        pid = os.fork()
        if pid == 0:
            os.setpgid(0, 0)
            os.close(reader)
            os.close(writer)
            return 0
        os.setpgid(pid, pid)
        os.write(writer, b"%d" % pid)
        os._exit(0)
    os.close(writer)
    os.waitpid(middle, 0)
    with open(reader, "rb") as answer:
        return int(answer.read())


def serve(requests: IO[str], replies: IO[str], imports: Any) -> dict[str, Any]:
    """Returns only in a forked process, with its request."""
    for line in requests:
        request: dict[str, Any] = json.loads(line)
        output = os.open(request["output"], os.O_WRONLY)
        imports.reset()
        pid = fork_orphan()
        if pid == 0:
            os.dup2(output, 1)
            os.dup2(output, 2)
            os.close(output)
            return request
        os.close(output)
        print(pid, file=replies, flush=True)
    os._exit(0)


def run_pytest(request: dict[str, Any]) -> None:
    for name, value in request["env"]:
        if value is None:
            os.environb.pop(bytes(name), None)
        else:
            os.environb[bytes(name)] = bytes(value)
    set_arguments([os.fsdecode(bytes(word)) for word in request["words"]])
    if "CI_GUARDS_PYTEST" in os.environ:
        # The guard's plugin is there, and takes its folder off the path again.
        sys.path.insert(0, os.environ["PYTHONPATH"].split(os.pathsep)[0])
        if os.path.basename(sys.path[0]).startswith("ci-guards-pytest-"):
            # Once for all items, even under PYTHONDONTWRITEBYTECODE.
            compileall.compile_dir(sys.path[0], maxlevels=0, quiet=2)
    # An earlier item may have written a module.
    importlib.invalidate_caches()
    if SCRIPT:
        runpy.run_path(SCRIPT, run_name="__main__")
    else:
        runpy.run_module("pytest", run_name="__main__", alter_sys=True)


def main() -> None:
    with open(os.dup(0)) as requests, open(os.dup(1), "w") as replies:
        null = os.open(os.devnull, os.O_RDWR)
        for number in range(3):
            os.dup2(null, number)
        os.close(null)
        if sys.path[0] == "":
            sys.path[0] = os.path.dirname(os.path.realpath(SCRIPT)) if SCRIPT else os.getcwd()
        try:
            imports = warm_up()
        except Exception as error:
            # The guard kills this process as soon as it has the reply.
            atexit._run_exitfuncs()
            print(str(error).replace("\n", " "), file=replies, flush=True)
            os._exit(1)
        print("ready", file=replies, flush=True)
        request = serve(requests, replies, imports)
    run_pytest(request)


main()
