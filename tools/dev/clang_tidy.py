#!/usr/bin/env python3
"""Runs clang-tidy on C++ and CUDA sources in parallel: clang_tidy.py BUILD_FOLDER FILE...

Sources that the build joins into a unity unit are checked as that unit, since most of the time
goes to parsing the headers that they share.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
# The build's warning flags are GCC's, and clang lacks some.
CLANG_TIDY = ["clang-tidy-22", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]


class Unit(NamedTuple):
    file: Path
    command: str | None  # None if the build leaves the file out


def units_by_source(build: Path) -> dict[Path, Unit]:
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        joined = file.parent.name == "Unity"
        for source in re.findall(r'#include "(.*)"', file.read_text()) if joined else [file]:
            units[Path(source).resolve()] = Unit(file, entry["command"])
    return units


def toolkit_root(build: Path) -> str:
    """Asks CMake, because nvcc's own path may be that of a wrapper."""
    facts = max(build.glob("CMakeFiles/*/CMakeCUDACompiler.cmake"), key=os.path.getmtime)
    return str(re.findall(r'CMAKE_CUDA_COMPILER_TOOLKIT_ROOT "(.*)"', facts.read_text())[0])


def cuda_flags(nvcc_command: str, toolkit: str) -> list[str]:
    """Clang does not understand nvcc's command line, so only macros and folders are kept."""
    flags = ["-x", "cuda", "--cuda-host-only", "-std=c++20", f"--cuda-path={toolkit}"]
    flags += ["-Wno-unknown-cuda-version", f"-I{ROOT}", f"-I{ROOT}/engine/include"]
    flags += [f"-isystem{toolkit}/include", f"-isystem{toolkit}/include/cccl"]
    words = shlex.split(re.sub(r" -isystem[ =]", " -isystem", nvcc_command))
    return flags + [word for word in words if word.startswith(("-D", "-I", "-isystem"))]


def passes(build: Path, unit: Unit) -> bool:
    source, compile_command = unit
    if compile_command is None:
        standard = "-std=c99" if source.suffix == ".c" else "-std=c++20"
        how_to_parse = ["--", standard, f"-I{ROOT}", f"-I{ROOT}/engine/include"]
    elif source.suffix == ".cu":
        how_to_parse = ["--", *cuda_flags(compile_command, toolkit_root(build))]
    else:
        words = shlex.split(compile_command)
        how_to_parse = ["--", *words[1 : words.index("-o")]]
    command = [*CLANG_TIDY, str(source), *how_to_parse]
    if source.parent.name == "Unity":
        # The unit is in the build folder, which need not be below the settings.
        command.insert(1, f"--config-file={ROOT}/.clang-tidy")
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    build, *sources = map(Path, sys.argv[1:])
    built = units_by_source(build)
    # With CUDA, all that the build leaves out needs no flags of its own.
    has_cuda = any(path.suffix == ".cu" for path in built)
    units = set()
    for source in sources:
        if has_cuda or source.resolve() in built:
            units.add(built.get(source.resolve(), Unit(source, None)))
        else:
            print(f"SKIPPED {source}: not part of this build", flush=True)

    # Unity units take longest, so they start first.
    in_order = sorted(units, key=lambda unit: (unit.file.parent.name != "Unity", unit.file))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: passes(build, unit), in_order))
    print(f"clang-tidy checked {len(results)} units; {results.count(False)} had findings")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
