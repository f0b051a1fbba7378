"""Puts the libraries, the command and their licences into a wheel.

It builds them, unless CRIA_PREFIX names a folder in which they are installed. CMAKE_ARGS adds to
CMake's arguments.
"""

import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Under the names by which they are loaded, since a wheel holds no links.
FILES = [
    "bin/cria",
    "lib*/libcria.so.0",
    "lib*/libcria_hub.so.0",
    "lib*/libcria_check.so.*",
    "lib*/libcria_cuda.so",
    "lib*/libcria_cuda_probe.so",
    "lib*/libcria_cuda_ceilings.so",
]
# Where NVIDIA's own packages put the libraries of CUDA 13, and of CUDA 12.
NVIDIA_FOLDERS = ["cu13", "cuda_runtime", "cublas", "nccl"]


def build_and_install(source: Path, scratch: Path) -> Path:
    if not shutil.which("cmake"):
        raise SystemExit(
            "cria-llm is built from source: install the packages in tools/dev/packages.txt"
        )
    build, prefix = scratch / "build", scratch / "installed"
    settings = ["-GNinja", "-DCRIA_BUILD_TESTS=OFF", *shlex.split(os.environ.get("CMAKE_ARGS", ""))]
    subprocess.run(["cmake", "-S", source, "-B", build, *settings], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    subprocess.run(["cmake", "--install", build, "--strip", "--prefix", prefix], check=True)
    return prefix


def look_in_nvidia_packages(module: Path) -> None:
    """Before the toolkit that built it, which stays unless auditwheel drops it."""
    old = subprocess.check_output(["patchelf", "--print-rpath", module], text=True).strip()
    folders = [f"$ORIGIN/../../nvidia/{name}/lib" for name in NVIDIA_FOLDERS]
    subprocess.run(["patchelf", "--set-rpath", ":".join([*folders, old]), module], check=True)


class NativeFiles(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise SystemExit("cria-llm cannot be installed as editable; leave out -e")
        self.scratch = tempfile.TemporaryDirectory()
        scratch = Path(self.scratch.name)
        prefix = Path(os.environ.get("CRIA_PREFIX") or build_and_install(Path(self.root), scratch))
        if not (prefix / FILES[0]).exists():
            raise SystemExit(f"cria is not installed in {prefix}")
        for file in (file for pattern in FILES for file in prefix.glob(pattern)):
            copy = Path(shutil.copy(file, scratch))
            if "cuda" in copy.name:
                look_in_nvidia_packages(copy)
            build_data["force_include"][str(copy)] = f"cria/lib/{copy.name}"
        for name, place in [("licences", "licences"), ("xgrammar", "licences/xgrammar")]:
            if (folder := prefix / "share/doc/cria" / name).exists():
                build_data["force_include"][str(folder.resolve())] = f"cria/{place}"
        # The C API is called through ctypes, so one wheel serves every version of Python.
        build_data.update(pure_python=False, tag=f"py3-none-linux_{platform.machine()}")
