"""The parts of the GPU bundle that check results."""

import re
import shutil
from collections.abc import Iterator

from part import UNCHAINED, Part, Row, last_line, libraries, program, script

TESTS = ["cria-kernel-tests", "cria-engine-tests", "cria-fault-tests"]
# Under the sanitizer a kernel runs up to a hundred times slower, so it gets fewer tests.
SANITIZED = {
    "memcheck": "*/cuda-Slow*:*ChiSquare*:*DefaultModel*:Running.Sixteen*:Loading.*",
    "racecheck": "Matmul.*Edge/cuda:Attention.*/cuda:SamplerCut.*Equal*/cuda:SamplerAdjust.*/cuda",
    "synccheck": "Matmul.*Edge/cuda:Attention.*/cuda:SamplerCut.*/cuda:Backends.Logits*/cuda",
}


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
    command = [*script("compare_logits.py"), program("cria"), *["--small"] * part.quick]
    settings = {"CRIA_LIBRARIES": libraries()["LD_LIBRARY_PATH"]}
    for result in part.measure(command, settings)["results"]:
        detail = "mean logprob error {error:.4f}; transformers in bf16 has {peer_error:.4f}"
        yield Row(f"logits, {result['path']}", result["passed"], detail.format(**result))
