"""Hatchling's build hook, which puts the extension module and the `uoplift` executable into a wheel.

Both come from one run of Cargo. The backends that are made for Rust run it once for each, with different flags, and so
would compile the crate twice.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

MODULE, EXECUTABLE = "uoplift/_native.abi3.so", "uoplift/bin/uoplift"


def can_run_jit() -> bool:
    """Anywhere else the package is built without its native parts, which needs no Rust."""
    is_cpython = sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
    is_known = sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64")
    return is_cpython and is_known and (3, 13) <= sys.version_info[:2] <= (3, 15)


def compile_crate(root: str) -> dict[str, str]:
    """Build the crate, and map each place in the package to the product that goes there."""
    if not shutil.which("cargo"):
        sys.exit("Building uoplift needs Rust's `cargo` on PATH: see https://rustup.rs")
    command = ["cargo", "build", "--release", "--features=python", "--message-format=json-render-diagnostics"]
    environment = {"PYO3_PYTHON": sys.executable, **os.environ, "PYO3_BUILD_EXTENSION_MODULE": "1"}
    cargo = subprocess.run(command, cwd=root, env=environment, stdout=subprocess.PIPE, text=True)
    if cargo.returncode:
        sys.exit("Cargo could not build uoplift.")
    messages = [json.loads(line) for line in cargo.stdout.splitlines() if line.startswith("{")]
    built = {Path(path).name: path for message in messages for path in message.get("filenames", ())}
    return {MODULE: built["libuoplift.so"], EXECUTABLE: built["uoplift"]}


class WheelHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # `scripts/dist` asks for a wheel for another architecture, or for `any`.
        architecture = os.environ.get("WHEEL_ARCHITECTURE", platform.machine())
        if architecture == "any":
            return
        if not can_run_jit():
            # An installer must not take this wheel from its cache for another Python.
            build_data["infer_tag"] = True
            return
        products = compile_crate(self.root)
        # Only on request, since this runs test programs and needs a Python that the JIT attaches to.
        if os.environ.get("ORDER_FUNCTIONS") == "1":
            ordered = str(Path(products[MODULE]).with_name("libuoplift-ordered.so"))
            command = [sys.executable, "-m", "tools.link_order", products[MODULE], ordered]
            subprocess.run(command, cwd=self.root, check=True)
            products[MODULE] = ordered
        if version == "editable":
            for destination, path in products.items():
                copy = Path(self.root, "python", destination)
                copy.parent.mkdir(exist_ok=True)
                copy.unlink(missing_ok=True)  # A running process may have it mapped.
                shutil.copy(path, copy)
        else:
            build_data["force_include"].update({path: destination for destination, path in products.items()})
        build_data["pure_python"] = False
        # The oldest release is that of pyo3's `abi3-py310` feature in Cargo.toml.
        build_data["tag"] = f"cp310-abi3-linux_{architecture}"
