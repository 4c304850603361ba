"""What `uoplift status` has another process run, followed by a call of `answer`.

It runs in the middle of the program, which may be halfway through an import and may not have uoplift at all. So it uses
only modules that are built in.
"""

import posix
import sys


def answer(folder: str) -> None:
    native = sys.modules.get("uoplift._native")
    was_enabled = bool(native and native.is_enabled())
    stats = native.stats_json() if native else "null"
    try:
        if "off" in posix.listdir(folder) and "uoplift" in sys.modules:
            sys.modules["uoplift"].disable()
        fields = {
            "enabled": str(bool(native and native.is_enabled())).lower(),
            "was_enabled": str(was_enabled).lower(),
            "cpu_seconds": sum(posix.times()[:2]),
            "stats": stats,
        }
        reply = ("{" + ", ".join(f'"{name}": {value}' for name, value in fields.items()) + "}").encode()
        descriptor = posix.open(f"{folder}/draft", posix.O_WRONLY | posix.O_CREAT | posix.O_EXCL, 0o600)
        try:
            while reply:
                reply = reply[posix.write(descriptor, reply) :]
        finally:
            posix.close(descriptor)
        posix.rename(f"{folder}/draft", f"{folder}/reply.json")
        # Nobody is waiting any more, so the folder is ours to remove.
        if "unattended" in (names := posix.listdir(folder)):
            for name in names:
                posix.unlink(f"{folder}/{name}")
            posix.rmdir(folder)
    except OSError:
        pass  # The command says that there was no answer. The program is not to be troubled with it.
