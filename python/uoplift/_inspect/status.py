"""`uoplift status`: has another process run `status_request.py`, and prints its reply as JSON. See `src/cli/status.rs`.

The request and the reply are files in a folder that only the other process's user can enter.
"""

from __future__ import annotations

import json
import os
import shutil
import stat
import sys
import tempfile
import time
from pathlib import Path

_REQUEST = Path(__file__).with_name("status_request.py")
_PATIENCE = 1.0


class Unreachable(Exception):
    """Its text says why."""


def _shared_folder(pid: int, owner: int) -> tuple[Path, Path]:
    """A folder for temporary files, as we reach it and as the process does. It may be in a container."""
    if owner == os.geteuid() and os.readlink(f"/proc/{pid}/ns/mnt") == os.readlink("/proc/self/ns/mnt"):
        return Path(tempfile.gettempdir()), Path(tempfile.gettempdir())
    return Path(f"/proc/{pid}/root/tmp"), Path("/tmp")


def _fields(pid: int) -> dict[str, list[str]]:
    rows = (line.partition(":") for line in Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines())
    return {name: value.split() for name, _, value in rows}


def _children(pid: int) -> list[int]:
    return sorted(
        int(child) for each in Path(f"/proc/{pid}/task").glob("*/children") for child in each.read_text().split()
    )


def _is_folder_of(path: Path, owner: int) -> bool:
    found = path.lstat()
    return stat.S_ISDIR(found.st_mode) and found.st_uid == owner


def ask(pid: int, switch_off: bool, timeout: float) -> dict[str, object]:
    fields = _fields(pid)
    owner, group = int(fields["Uid"][1]), int(fields["Gid"][1])
    ours, theirs = _shared_folder(pid, owner)
    prefix = f"uoplift-status-{pid}-{Path(f'/proc/{pid}/stat').read_bytes().rpartition(b')')[2].split()[19].decode()}-"
    # A process holds one request at a time. So this one takes over from any that it has not got round to.
    waiting = [it for it in ours.glob(prefix + "*") if _is_folder_of(it, owner) and (it / "unattended").exists()]
    switch_off = switch_off or any((it / "off").exists() for it in waiting)

    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=ours))
    # Once the folder is another user's, its name may come to lead elsewhere.
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        call = f"\nanswer({str(theirs / folder.name)!a})\n"
        for name, text in {"request.py": _REQUEST.read_text() + call, **({"off": ""} if switch_off else {})}.items():
            _create(handle, name, text, (owner, group))
        if owner != os.geteuid():
            os.chown(handle, owner, group)
        _send(pid, theirs / folder.name / "request.py")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    for each in waiting:
        shutil.rmtree(each, ignore_errors=True)

    reply = None
    try:
        reply = _wait(handle, pid, timeout)
    finally:
        # The request cannot be taken back, and the process would print an error if its file were gone.
        if reply is None and _is_running(pid):
            _create(handle, "unattended", "", (owner, group))
            reply = _read_reply(handle)
        if reply is not None or not _is_running(pid):
            shutil.rmtree(folder, ignore_errors=True)
    if reply is None:
        later = " The JIT will be switched off as soon as it does." if switch_off else ""
        raise Unreachable(f"its main thread has run no Python code for {timeout:g} s, so it cannot answer.{later}")
    resident = int(fields.get("VmRSS", ["0"])[0]) << 10
    return reply | {"pid": pid, "resident_bytes": resident, "children": _children(pid)}


def _create(folder: int, name: str, text: str, owner: tuple[int, int]) -> None:
    with open(name, "x", encoding="utf-8", opener=lambda it, how: os.open(it, how, 0o600, dir_fd=folder)) as file:
        file.write(text)
        if owner[0] != os.geteuid():
            os.chown(file.fileno(), *owner)


def _send(pid: int, script: Path) -> None:
    try:
        sys.remote_exec(pid, script)  # type: ignore[attr-defined,unused-ignore]
    except RuntimeError as error:
        version = ".".join(map(str, sys.version_info[:2]))
        raise Unreachable(f"{error}. It must be CPython {version}, with remote debugging left on") from None


def _is_running(pid: int) -> bool:
    try:
        return _fields(pid)["State"][0] not in "ZX"
    except OSError:
        return False


def _read_reply(folder: int) -> dict[str, object] | None:
    try:
        descriptor = os.open("reply.json", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except FileNotFoundError:
        return None
    with open(descriptor, encoding="utf-8") as file:
        return dict(json.load(file))


def _wait(folder: int, pid: int, timeout: float) -> dict[str, object] | None:
    start, has_said = time.monotonic(), False
    while (reply := _read_reply(folder)) is None and (waited := time.monotonic() - start) < timeout:
        if not _is_running(pid):
            raise Unreachable("it has ended")
        if waited > _PATIENCE and not has_said:
            print(f"uoplift: waiting for process {pid} to run some Python code", file=sys.stderr)
            has_said = True
        time.sleep(0.01)
    return reply


def main() -> None:
    pid, action, timeout = sys.argv[1:]
    try:
        if not hasattr(sys, "remote_exec"):
            raise Unreachable("that needs `sys.remote_exec`, which is new in Python 3.14. Try --stats-json instead")
        print(json.dumps({"Ok": ask(int(pid), action == "off", float(timeout))}))
    except KeyboardInterrupt:
        sys.exit(1)
    except (Unreachable, OSError, ValueError) as error:
        if isinstance(error, PermissionError):
            problem = "permission denied. It takes the right to trace the process, such as root's or CAP_SYS_PTRACE"
        else:
            problem = str(error) if os.path.exists(f"/proc/{pid}") else "there is no such process"
        print(json.dumps({"Err": problem}))


if __name__ == "__main__":
    main()
