"""What the parts of the GPU bundle share: running commands, and keeping what they report."""

import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUNDLE = Path(__file__).resolve().parent
PART_SECONDS = 460
SUITE_SECONDS = 90
UNCHAINED = {"CRIA_CUDA_PDL": "0"}


@dataclass
class Row:
    name: str
    passed: bool
    detail: str


class Part:
    """Runs one part's commands against its deadline, keeping their output and their figures."""

    def __init__(self, name: str, out: Path, quick: bool) -> None:
        self.log = out / f"{name}.log"
        self.log.write_text("")
        self.quick = quick
        self.figures: list[dict[str, Any]] = []
        self.failures: list[Row] = []
        self.deadline = time.monotonic() + PART_SECONDS

    def run(
        self, command: list[str], settings: dict[str, str], seconds: float = PART_SECONDS
    ) -> tuple[bool, str]:
        print("+", " ".join(command), flush=True)
        with subprocess.Popen(
            command,
            env={**os.environ, **settings},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                output = process.communicate(
                    timeout=min(self.deadline - time.monotonic(), seconds)
                )[0]
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                output = process.communicate()[0] + "\nout of time"
        with self.log.open("a") as log:
            log.write(f"+ {' '.join(command)}\n{output}\n")
        if process.returncode != 0:
            print(output[-3000:], flush=True)
        return process.returncode == 0, output

    def run_tests(self, name: str, command: list[str], settings: dict[str, str]) -> Row:
        required = {
            "CRIA_REQUIRE_CUDA": "1",
            "CRIA_TEST_DATA": str(BUNDLE / "data"),
            "HF_HUB_OFFLINE": "1",
        }
        passed, output = self.run(command, libraries() | required | settings, SUITE_SECONDS)
        totals = re.findall(r"^\[ +(PASSED|FAILED|SKIPPED) +\] (\d+) test", output, re.MULTILINE)
        summary = ", ".join(f"{count} {outcome.lower()}" for outcome, count in totals)
        return Row(name, passed, summary if passed else f"{summary}; {last_line(output)}")

    def measure(self, command: list[str], settings: dict[str, str]) -> dict[str, Any]:
        """The JSON object that the command prints last. A failure is noted, and has no results."""
        passed, output = self.run(command, settings)
        reports = re.findall(r"^\{.*\}$", output, re.MULTILINE)

        shown = " ".join(
            word.removeprefix(f"{BUNDLE}/") for word in command if word != sys.executable
        )
        if not passed or not reports:
            self.failures.append(Row(shown, False, last_line(output)))
            return {"results": []}
        self.figures.append({"command": shown, **json.loads(reports[-1])})
        return self.figures[-1]


def last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2]


def program(name: str) -> str:
    return str(BUNDLE / "bin" / name)


def script(name: str) -> list[str]:
    return [sys.executable, str(BUNDLE / name)]


def libraries() -> dict[str, str]:
    """cuBLAS may be the toolkit's, or only the one that came with PyTorch."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    folders = [
        BUNDLE / "lib",
        os.environ.get("LD_LIBRARY_PATH"),
        toolkit / "lib64",
        toolkit / "lib",
    ]
    folders += sorted(Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib"))
    return {"LD_LIBRARY_PATH": ":".join(str(folder) for folder in folders if folder)}
