"""wheel.py PREFIX FOLDER ARCH VERSION REPOSITORY LICENCE: packs an unpacked archive as a wheel in FOLDER.

The binaries are the wheel's scripts, which installers copy as they are. So no Python starts with a guard.
"""

from __future__ import annotations

import base64
import hashlib
import stat
import sys
import zipfile
from pathlib import Path

FIXED_TIME = (2000, 1, 1, 0, 0, 0)
# A static binary needs no C library, so one wheel serves both kinds of Linux.
PLATFORMS = ("manylinux2014", "manylinux_2_17", "musllinux_1_1")


def metadata(version: str, repository: str, licence: str, licence_files: list[str], guards: list[str]) -> str:
    lines = [
        "Metadata-Version: 2.4",
        "Name: ci-guards",
        f"Version: {version}",
        "Summary: Small static programs that replace inline shell in GPU and HPC CI",
        f"Project-URL: Repository, {repository}",
        f"License-Expression: {licence}",
        *(f"License-File: {name}" for name in licence_files),
        "Description-Content-Type: text/markdown",
        "",
        "This package installs these programs. They are static binaries, and need no Python to run.",
        "",
        *(f"- [{guard}]({repository}/blob/v{version}/docs/{guard}.md)" for guard in guards),
    ]
    return "\n".join(lines) + "\n"


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def pack(prefix: Path, folder: Path, architecture: str, version: str, repository: str, licence: str) -> None:
    name = f"ci_guards-{version}"
    scripts, info = f"{name}.data/scripts", f"{name}.dist-info"
    platforms = [f"{platform}_{architecture}" for platform in PLATFORMS]
    guards = sorted(path.name for path in (prefix / "bin").iterdir())
    documents = prefix / "share/doc/ci-guards"
    licence_files = sorted(path.name for path in documents.iterdir() if path.name != "README.md")
    launcher = Path(__file__).with_name("launcher.sh").read_text()

    files = {f"{scripts}/{guard}": (prefix / "bin" / guard).read_bytes() for guard in guards}
    files[f"{scripts}/ci-guards"] = (
        launcher.replace("@GUARDS@", " ".join(guards)).replace("@VERSION@", version).encode()
    )
    for path in sorted((prefix / "share").rglob("*")):
        if path.is_file() and path.parent != documents:
            files[f"{name}.data/data/{path.relative_to(prefix)}"] = path.read_bytes()
    files.update({f"{info}/licenses/{file}": (documents / file).read_bytes() for file in licence_files})
    files[f"{info}/METADATA"] = metadata(version, repository, licence, licence_files, guards).encode()
    tags = "".join(f"Tag: py3-none-{platform}\n" for platform in platforms)
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: ci-guards\nRoot-Is-Purelib: false\n{tags}".encode()
    record = "".join(record_line(*file) for file in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    with zipfile.ZipFile(folder / f"{name}-py3-none-{'.'.join(platforms)}.whl", "w") as wheel:
        for member, content in files.items():
            entry = zipfile.ZipInfo(member, FIXED_TIME)
            entry.external_attr = (stat.S_IFREG | (0o755 if member.startswith(scripts) else 0o644)) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    pack(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
