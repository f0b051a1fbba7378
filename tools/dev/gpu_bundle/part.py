"""What the parts of the GPU bundle share: running commands in time, and saving what they report."""

import json
import math
import os
import re
import signal
import subprocess
import sys
import sysconfig
import time
from dataclasses import asdict, dataclass
from enum import Enum
from pathlib import Path
from typing import Any

BUNDLE = Path(__file__).resolve().parent
SUITE_SECONDS = 90
# For starting CUDA and loading a model, which cria-bench's --seconds does not count.
START_SECONDS = 20
UNCHAINED = {"CRIA_CUDA_PDL": "0"}
OUT_OF_TIME = "out of time"

Report = dict[str, Any]


class Size(Enum):
    QUICK = "tiny, to try the scripts"
    BRIEF = "as one of the parts of the default run"
    FULL = "named on the command line"


@dataclass
class Row:
    name: str
    passed: bool
    detail: str


class Part:
    """Runs one part's commands against its deadline. Its log and its entry in results.json are
    written as it goes, so a run that is killed loses only the command in hand."""

    def __init__(self, name: str, out: Path, size: Size, deadline: float) -> None:
        self.name = name
        self.size = size
        self.deadline = deadline  # by time.monotonic
        self.rows: list[Row] = []
        self.figures: list[Report] = []
        self.results = out / "results.json"
        self.log = out / f"{name}.log"
        self.log.write_text("")

    @property
    def quick(self) -> bool:
        return self.size is Size.QUICK

    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    def add(self, name: str, passed: bool, detail: str) -> None:
        self.rows.append(Row(name, passed, detail))
        self.save()

    def save(self) -> None:
        """Replaces this part's entry, and keeps the others."""
        parts = json.loads(self.results.read_text()) if self.results.exists() else {}
        parts[self.name] = {"rows": [asdict(row) for row in self.rows], "figures": self.figures}
        partial = self.results.with_suffix(".partial")
        partial.write_text(json.dumps(parts, indent=1) + "\n")
        partial.replace(self.results)

    def run(
        self, command: list[str], settings: dict[str, str], seconds: float = math.inf
    ) -> tuple[bool, str]:
        """Whether it succeeded in time, and all that it printed."""
        if self.seconds_left() == 0:
            return False, OUT_OF_TIME
        print("+", shown(command), flush=True)
        with self.log.open("a+", errors="replace") as log:
            print("+", shown(command), file=log, flush=True)
            start = log.tell()
            with subprocess.Popen(
                command,
                env={**os.environ, **settings},
                stdout=log,
                stderr=log,
                start_new_session=True,
            ) as process:
                try:
                    process.wait(min(self.seconds_left(), seconds))
                except subprocess.TimeoutExpired:
                    print(f"\n{OUT_OF_TIME}", file=log, flush=True)
                finally:
                    if process.returncode is None:
                        os.killpg(process.pid, signal.SIGKILL)
            log.seek(start)
            output = log.read()
        if process.returncode != 0:
            print(output[-3000:], flush=True)
        return process.returncode == 0, output

    def run_tests(self, name: str, command: list[str], settings: dict[str, str]) -> bool:
        required = {
            "CRIA_REQUIRE_CUDA": "1",
            "CRIA_TEST_DATA": str(BUNDLE / "data"),
            "HF_HUB_OFFLINE": "1",
        }
        passed, output = self.run(command, libraries() | required | settings, SUITE_SECONDS)
        totals = re.findall(r"^\[ +(PASSED|FAILED|SKIPPED) +\] (\d+) test", output, re.MULTILINE)
        summary = [f"{count} {outcome.lower()}" for outcome, count in totals]
        self.add(name, passed, ", ".join(summary if passed else [*summary, last_line(output)]))
        return passed

    def measure(self, command: list[str], settings: dict[str, str]) -> list[Report]:
        """The JSON objects that the command prints, one a line. A failure gets a row."""
        passed, output = self.run(command, settings)
        reports = [json.loads(line) for line in re.findall(r'^\{".*\}$', output, re.MULTILINE)]
        self.figures += [{"command": shown(command), **report} for report in reports]
        self.save()
        if not passed or not reports:
            self.add(shown(command), False, last_line(output))
        return reports

    def bench(self, flags: str, settings: dict[str, str] | None = None) -> list[Report]:
        command = [program("cria-bench"), "--device=cuda", "--json", *flags.split()]
        return self.measure(command, libraries() | (settings or {}))

    def peer(self, name: str, flags: str) -> list[Report]:
        return self.measure([*script(name), *flags.split()], {})


def results_of(reports: list[Report]) -> list[Report]:
    return [result for report in reports for result in report["results"]]


def shown(command: list[str]) -> str:
    return " ".join(word.removeprefix(f"{BUNDLE}/") for word in command if word != sys.executable)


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
