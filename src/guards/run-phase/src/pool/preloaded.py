"""Imports modules ahead of time, and keeps them from a forked item until it imports them itself.

At that moment they must be what a cold import would give. If the item has changed something that the imports
depend on, it is stopped, and the guard runs it cold.
"""

from __future__ import annotations

import copy
import fcntl
import importlib
import os
import shutil
import stat
import sys
import sysconfig
import tempfile
import threading
import warnings
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any, Callable, Iterator, NoReturn

GPU_DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/dxg")
# The guard, pytest and coverage set these for each item, and no library reads them when it is loaded.
HARMLESS = ("CI_GUARDS_", "PYTEST_", "PYTHONPATH", "COV_CORE_", "COVERAGE_", "MASTER_ADDR", "MASTER_PORT")
STANDARD = sysconfig.get_path("stdlib")
MOST_SCRATCH_BYTES = 16 << 20


class Unfit(Exception):
    """Says why a forked process would not be like a new one."""


def top(name: str) -> str:
    return name.partition(".")[0]


def file_of(module: object) -> str:
    # Lazy modules import on any attribute that they lack.
    return (
        str(object.__getattribute__(module, "__dict__").get("__file__") or "") if isinstance(module, ModuleType) else ""
    )


def is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


def is_standard(name: str) -> bool:
    file = file_of(sys.modules.get(name))
    return name in sys.builtin_module_names or (file.startswith(STANDARD) and not is_installed(file))


def stamp(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return (found.st_size, found.st_mtime_ns)


def descriptors() -> dict[int, str]:
    links = {int(name): f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")}
    return {number: os.readlink(link) for number, link in links.items() if os.path.islink(link)}


def callers() -> Iterator[str]:
    """The packages whose import is under way."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_name == "<module>":
            yield top(frame.f_globals.get("__name__", ""))
        frame = frame.f_back


class Imports:
    """Does the imports, and notes all that they read and do."""

    def __init__(self, names: list[str]) -> None:
        self.named = {top(name) for name in names}
        self.folder, self.variables = os.getcwd(), dict(os.environ)
        self.variables_read: set[str] = set()
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.temporary: list[str] = []
        self.brought: dict[str, set[str]] = {}
        self.is_watching = False
        before, was_open = set(sys.modules), descriptors()
        self.output = {number: tempfile.TemporaryFile() for number in (1, 2)}
        own = {file.fileno() for file in self.output.values()}
        self.watch(names)
        self.check_process({number: path for number, path in descriptors().items() if number not in {*was_open, *own}})

        new = [name for name in sys.modules if name not in before and top(name) not in before]
        self.modules = {name: sys.modules[name] for name in new if not is_standard(top(name))}
        self.has_native_code = any(file_of(module).endswith(".so") for module in self.modules.values())
        self.read.update(filter(None, map(file_of, self.modules.values())))
        self.stamps = {path: stamp(path) for path in self.read - self.written}
        self.written = {path for path in self.written if os.path.lexists(path)}
        self.scratch = self.copy_scratch()
        self.changed = {name: os.environ.get(name) for name in self.differing(dict(os.environ))}
        set_variables({name: self.variables.get(name) for name in self.changed})

    def watch(self, names: list[str]) -> None:
        environ: Any = type(os.environ)
        get, filters = environ.__getitem__, list(warnings.filters)

        def get_and_note(own: object, name: str | bytes) -> Any:
            self.variables_read.add(os.fsdecode(name))
            return get(own, name)

        for number, file in self.output.items():
            os.dup2(file.fileno(), number)
        sys.addaudithook(self.audit)
        sys.meta_path.insert(0, self)
        environ.__getitem__, self.is_watching = get_and_note, True
        with warnings.catch_warnings(record=True) as self.warnings:
            warnings.simplefilter("always", append=False)
            filters.append(warnings.filters[0])
            try:
                for name in names:
                    importlib.import_module(name)
            except BaseException as error:
                raise Unfit(f"`import {name}` failed with {error!r}") from None
            self.filters = [entry for entry in warnings.filters if entry not in filters]
        environ.__getitem__, self.is_watching = get, False
        sys.meta_path.remove(self)
        sys.stdout.flush()
        sys.stderr.flush()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if "." not in name:
            for package in callers():
                self.brought.setdefault(package, set()).add(name)

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self.is_watching and event in ("open", "os.mkdir", "tempfile.mkdtemp", "tempfile.mkstemp"):
            path = "/proc/" if isinstance(arguments[0], int) else os.path.abspath(os.fsdecode(arguments[0]))
            if path.startswith(("/proc/", "/sys/", "/dev/")) or "__pycache__" in path:
                pass
            elif event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
                self.read.add(path)
            else:
                self.written.add(path)
                self.temporary += [path] * event.startswith("tempfile")

    def check_process(self, opened: dict[int, str]) -> None:
        self.offsets = {}
        for number, path in opened.items():
            mode, flags = os.fstat(number).st_mode, fcntl.fcntl(number, fcntl.F_GETFL)
            if path.startswith(GPU_DEVICES):
                raise Unfit(f"the imports opened {path}, and a forked process cannot use its parent's GPU")
            if stat.S_ISREG(mode) and flags & os.O_ACCMODE == os.O_RDONLY:
                self.offsets[number] = os.lseek(number, 0, os.SEEK_CUR)
            elif not (stat.S_ISCHR(mode) or flags & os.O_APPEND or self.is_own_output(number)):
                raise Unfit(f"the imports left {path} open, which all items would share")
        if len(sys._current_frames()) > 1:
            raise Unfit(f"the imports started the thread {threading.enumerate()[-1].name}, which a fork does not have")
        if os.getcwd() != self.folder:
            raise Unfit("the imports changed the working folder")
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return
        raise Unfit("the imports started a process, which all items would share")

    def is_own_output(self, number: int) -> bool:
        return any(os.path.sameopenfile(number, file.fileno()) for file in self.output.values())

    def copy_scratch(self) -> dict[str, tuple[int, bytes | None]]:
        """The mode of each temporary file and folder, and the content of each file."""
        paths = [path for path in self.temporary if path in self.written]
        for folder, inner, names in [found for path in paths for found in os.walk(path)]:
            paths += [os.path.join(folder, name) for name in inner + names]
        found = {path: os.lstat(path) for path in paths}
        is_plain = all(stat.S_ISDIR(each.st_mode) or stat.S_ISREG(each.st_mode) for each in found.values())
        if not is_plain or sum(each.st_size for each in found.values()) > MOST_SCRATCH_BYTES:
            raise Unfit(f"the imports made temporary files, such as {paths[0]}, which all items would share")
        return {path: (stat.S_IMODE(each.st_mode), content(path)) for path, each in found.items()}

    def reset(self) -> None:
        """Undoes what the last item did to the temporary and the open files of the imports."""
        for path, (mode, data) in self.scratch.items():
            if data is None:
                shutil.rmtree(path, ignore_errors=True)
                os.makedirs(path, mode, exist_ok=True)
            else:
                with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
                    file.write(data)
        for number, offset in self.offsets.items():
            os.lseek(number, offset, os.SEEK_SET)

    def differing(self, now: dict[str, str]) -> list[str]:
        return sorted({name for name, _ in now.items() ^ self.variables.items()})


def content(path: str) -> bytes | None:
    if os.path.isdir(path):
        return None
    with open(path, "rb") as file:
        return file.read()


def set_variables(values: dict[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


class KeepsItsFirst(list):  # type: ignore[type-arg]
    """For `sys.meta_path`, so that no later finder imports a hidden module a second time."""

    def insert(self, index: Any, finder: object) -> None:
        super().insert(index or 1, finder)


class Hidden:
    """The finder and the loader of the preloaded packages."""

    def __init__(self, imports: Imports, give_up: Callable[[str], NoReturn]) -> None:
        self.imports, self.give_up = imports, give_up
        self.packages: dict[str, dict[str, ModuleType]] = {}
        for name, module in imports.modules.items():
            self.packages.setdefault(top(name), {})[name] = module
            del sys.modules[name]
        self.sources = {name: source(self.find_cold(name)) for name in self.packages}
        self.is_replayed = False
        sys.meta_path = KeepsItsFirst([self, *sys.meta_path])

    def find_cold(self, name: str) -> ModuleSpec | None:
        finders = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        return next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec = self.find_cold(name) if name in self.packages else None
        if spec is None:
            return None
        spec = copy.copy(spec)
        spec.loader = Revealer(spec.loader, self.reveal)  # type: ignore[assignment]
        return spec

    def reveal(self, name: str) -> None:
        imports = self.imports
        # The import system has put an empty module there.
        del sys.modules[name]
        difference = next(self.differences(), None)
        if difference:
            self.give_up(f"{difference} before it imports {name}")
        # What a named module needs may have been imported for an earlier one.
        for package in [*self.packages] if name in imports.named else [name, *imports.brought.get(name, ())]:
            sys.modules.update(self.packages.pop(package, {}))
        if not self.is_replayed:
            self.is_replayed = True
            self.replay()

    def differences(self) -> Iterator[str]:
        imports = self.imports
        now = dict(os.environ)
        for name in imports.differing(now):
            if self.is_replayed and name in imports.changed and now.get(name) == imports.changed[name]:
                continue
            if name in imports.variables_read or name in imports.changed:
                yield f"an item has its own {name}, which the imports use,"
            elif imports.has_native_code and not name.startswith(HARMLESS):
                yield f"an item has its own {name}, which compiled code may read when it is loaded,"
        for name, modules in self.packages.items():
            if any(module in sys.modules for module in modules):
                yield f"an item has its own module {name}"
            if source(self.find_cold(name)) != self.sources[name]:
                yield f"an item finds {name} in another place, or through an import hook,"
        yield from (f"{path} changes" for path, old in imports.stamps.items() if stamp(path) != old)
        yield from (f"{path} is removed" for path in imports.written if not os.path.lexists(path))
        if os.getcwd() != imports.folder:
            yield "an item changes its folder"
        coverage = getattr(sys.modules.get("coverage"), "Coverage", None)
        if coverage and coverage.current():
            files = filter(None, map(file_of, imports.modules.values()))
            yield from (f"coverage, which would miss {file}, starts" for file in files if not is_installed(file))

    def replay(self) -> None:
        imports = self.imports
        set_variables(imports.changed)
        for number, file in imports.output.items():
            os.write(number, os.pread(file.fileno(), 1 << 16, 0))
        modules = {file_of(module): name for name, module in imports.modules.items()}
        for seen in imports.warnings or []:
            try:
                named: Any = {"module": modules[seen.filename]} if seen.filename in modules else {}
                warnings.warn_explicit(seen.message, seen.category, seen.filename, seen.lineno, **named)
            except Warning as error:
                self.give_up(f"the imports warn with {error!r}, which is an error here")
        for action, message, category, module, line in reversed(imports.filters):
            patterns = [getattr(part, "pattern", part) or "" for part in (message, module)]
            warnings.filterwarnings(action, patterns[0], category, patterns[1], line)  # type: ignore[arg-type]


def source(spec: ModuleSpec | None) -> tuple[object, ...] | None:
    """Where a package comes from, and who loads it. pytest's rewriting of asserts changes no result."""
    if spec is None:
        return None
    places = [os.path.realpath(path) for path in filter(None, [spec.origin, *(spec.submodule_search_locations or [])])]
    loader = type(spec.loader).__name__.replace("AssertionRewritingHook", "SourceFileLoader")
    return (*dict.fromkeys(places), loader)


class Revealer:
    """Stands in for a loader, and puts the preloaded module in the place of a new one."""

    def __init__(self, loader: object, reveal: Callable[[str], None]) -> None:
        self.loader, self.reveal = loader, reveal

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if sys.modules.get(module.__name__) is module:
            self.reveal(module.__name__)
        else:
            # The item wants a copy of its own.
            self.loader.exec_module(module)  # type: ignore[attr-defined]
