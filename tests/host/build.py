"""Builds the test host for the running interpreter: `build.py DIRECTORY [--static]`, after scripts/build-capi."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

HOST = Path(__file__).resolve().parent
PREFIX = HOST.parents[1] / "target" / "capi"

directory, *static = sys.argv[1:]
if not (PREFIX / "lib" / "libuoplift.so").exists():
    sys.exit("run scripts/build-capi first")
include = sysconfig.get_path("include")
flags = ["-O1", "-Wall", "-Werror", "-DNDEBUG", "-fPIC", "-shared", "-Wl,-Bsymbolic", f"-I{PREFIX}/include"]
flags += [f"-isystem{include}{part}" for part in ("", "/internal", "/internal/mimalloc")]
if static:
    libraries = [f"{PREFIX}/lib/libuoplift.a", "-lgcc_s", "-lpthread", "-lm", "-ldl"]
else:
    libraries = [f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib", "-luoplift"]
command = [os.environ.get("CC", "cc"), *flags, HOST / "host.c", HOST / "fork.c", *libraries]
sys.exit(subprocess.run([*command, "-o", Path(directory, "host.so")]).returncode)
