#!/usr/bin/env python3
"""Checks and times cria on this machine's GPU, and prints a table last.

Each part stops within 8 minutes. Where a command may run for only 10, give one part at a time.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUNDLE = Path(__file__).resolve().parent
PART_SECONDS = 460
SUITE_SECONDS = 90
UNCHAINED = {"CRIA_CUDA_PDL": "0"}
TESTS = ["cria-kernel-tests", "cria-engine-tests", "cria-fault-tests"]
# Under the sanitizer a kernel runs up to a hundred times slower, so it gets fewer tests.
SANITIZED = {
    "memcheck": "*/cuda-Slow*:*ChiSquare*:*DefaultModel*:Running.Sixteen*:Loading.*",
    "racecheck": "Matmul.*Edge/cuda:Attention.*/cuda:SamplerCut.*Equal*/cuda:SamplerAdjust.*/cuda",
    "synccheck": "Matmul.*Edge/cuda:Attention.*/cuda:SamplerCut.*/cuda:Backends.Logits*/cuda",
}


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

    def read_figures(self, output: str) -> dict[str, Any]:
        self.figures.append(json.loads(last_line(output)))
        return self.figures[-1]


def last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2]


def program(name: str) -> str:
    return str(BUNDLE / "bin" / name)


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


def tests(part: Part) -> Iterator[Row]:
    """A process for each suite, so that a fault or a hang costs only that one."""
    slow = {} if part.quick else {"CRIA_SLOW_TESTS": "1"}
    for name in TESTS:
        listing = [program(name), "--gtest_list_tests", "--gtest_filter=*/cuda"]
        listed, output = part.run(listing, libraries())
        if not listed:
            yield Row(name, False, last_line(output))
        suites = re.findall(r"^(\w+)\.$", output, re.MULTILINE)
        for suite in suites[:1] if part.quick else suites:
            command = [program(name), f"--gtest_filter={suite}.*/cuda"]
            row = part.run_tests(suite, command, slow)
            yield row
            if not row.passed:
                yield part.run_tests(f"{suite}, unchained", command, slow | UNCHAINED)


def sanitizer(part: Part) -> Iterator[Row]:
    tool = shutil.which("compute-sanitizer") or shutil.which(
        "/usr/local/cuda/bin/compute-sanitizer"
    )
    if tool is None:
        yield Row("compute-sanitizer", False, "not installed")
        return
    for check, chosen in SANITIZED.items():
        for name in TESTS[:1] if check == "racecheck" else TESTS[:2]:
            wrapper = [tool, "--tool", check, "--error-exitcode", "1"]
            command = [*wrapper, program(name), f"--gtest_filter={chosen}"]
            yield part.run_tests(f"{check} {name}", command, {})


def logits(part: Part) -> Iterator[Row]:
    script = [sys.executable, str(BUNDLE / "compare_logits.py"), program("cria")]
    script += ["--libraries", libraries()["LD_LIBRARY_PATH"], *["--small"] * part.quick]
    passed, output = part.run(script, {})
    if not passed:
        yield Row("logits", False, last_line(output))
        return
    for result in part.read_figures(output)["results"]:
        detail = "mean logprob error {error:.4f}; transformers in bf16 has {peer_error:.4f}"
        yield Row(f"logits, {result['path']}", result["passed"], detail.format(**result))


def bench(part: Part) -> Iterator[Row]:
    command = [program("cria-bench"), "--device=cuda", "--json"]
    runs = [
        ("", "--sampler --batch=1,64", {}),
        ("", "--shape=llama-3.2-1b", {}),
        (", unchained", "--shape=llama-3.2-1b --batch=1", UNCHAINED),
        ("", "--shape=llama-3.1-8b", {}),
        (
            ", 1k cached",
            "--shape=llama-3.1-8b --batch=64 --prompt-tokens=768 --tokens=512 --repeats=1",
            {},
        ),
        (", 2k prompt", "--shape=llama-3.1-8b --batch=1 --prompt-tokens=2048 --repeats=1", {}),
        (", 8k prompt", "--shape=llama-3.1-8b --batch=1 --prompt-tokens=8192 --repeats=1", {}),
    ]
    if part.quick:
        command += ["--repeats=1", "--batch=1"]
        runs = [
            ("", "--sampler --vocab-size=5000 --iterations=1", {}),
            ("", "--shape=llama-3.2-1b --layers=1 --tokens=3 --prompt-tokens=1", {}),
        ]
    for label, flags, settings in runs:
        passed, output = part.run(command + flags.split(), libraries() | settings)
        if not passed:
            yield Row(flags, False, last_line(output))
            continue
        report = part.read_figures(output)
        for result in report["results"]:
            if "microseconds" in result:
                name = f"sampler, {result['logits']}"
                detail = ", ".join(f"{k} {v:.1f} us" for k, v in result["microseconds"].items())
            else:
                name = report["model"] + label
                speeds = (result[way]["tokens_per_second"] for way in ["greedy", "nucleus"])
                detail = "greedy {:.1f} tok/s, nucleus {:.1f}".format(*speeds)
                detail += f", ratio {result['ratio']:.3f}"
                detail += f", first token {result['greedy']['first_token_ms']:.1f} ms"
            yield Row(
                f"{name}, batch {result['batch']}", True, f"{detail} ({report['device_name']})"
            )


PARTS: dict[str, Callable[[Part], Iterator[Row]]] = {
    "tests": tests,
    "logits": logits,
    "bench": bench,
    "sanitizer": sanitizer,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default all")
    parser.add_argument("--out", type=Path, default=BUNDLE / "results", help="for logs and figures")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to try the script itself")
    arguments = parser.parse_args()
    for name in set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {name}; choose from {', '.join(PARTS)}")
    arguments.out.mkdir(parents=True, exist_ok=True)

    rows: list[Row] = []
    for name in arguments.parts or PARTS:
        part = Part(name, arguments.out, arguments.quick)
        rows += PARTS[name](part)
        if part.figures:
            (arguments.out / f"{name}.json").write_text(json.dumps(part.figures, indent=1) + "\n")

    width = max(len(row.name) for row in rows)
    print()
    for row in rows:
        print(f"{row.name:{width}}  {'ok  ' if row.passed else 'FAIL'}  {row.detail}")
    return 0 if all(row.passed for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
