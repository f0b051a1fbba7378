"""The parts of the GPU bundle that check results."""

import re
import shutil

from part import START_SECONDS, UNCHAINED, Part, Size, last_line, libraries, program, script

TESTS = ["cria-kernel-tests", "cria-engine-tests", "cria-fault-tests"]
CHECK = [program("cria"), "check", "--device=cuda"]
MATMULS = "Matmul.*Edge/cuda:CudaQuantised.*Edge*/cuda"
# Under the sanitizer a kernel runs up to a hundred times slower, so it gets fewer tests.
SANITIZED = {
    "memcheck": "*/cuda-Slow*:*ChiSquare*:*DefaultModel*:Running.Sixteen*:Loading.*",
    "racecheck": f"{MATMULS}:Attention.*/cuda:SamplerCut.*Equal*/cuda:SamplerAdjust.*/cuda",
    "synccheck": f"{MATMULS}:Attention.*/cuda:SamplerCut.*/cuda:Backends.Logits*/cuda",
}


def check(part: Part) -> None:
    """As text, whose lines come as each check ends, so that a hang loses none before it."""
    passed, output = part.run([*CHECK, *["--only=sampler"] * part.quick], libraries())
    part.figures.append({"command": "cria check", "output": output.splitlines()})
    for verdict, name, detail in re.findall(r"^(ok|FAIL) +(\S+) +(.*(?:\n {26}.*)*)", output, re.M):
        part.add(f"check, {name}", verdict == "ok", re.sub(r"\n +", "; ", detail))
    part.add("check", passed, last_line(output))


def parity(part: Part) -> None:
    """With what transformers recorded for the tiny models, then with transformers on this card."""
    chosen = "TinyLlamaMatches" if part.quick else "Tiny"
    recorded = [program("cria-engine-tests"), f"--gtest_filter=Parity.{chosen}*/cuda"]
    part.run_tests("parity, tiny models", recorded, {})

    command = [*script("compare_logits.py"), program("cria"), *["--small"] * part.quick]
    for result in part.measure(command, {"CRIA_LIBRARIES": libraries()["LD_LIBRARY_PATH"]}):
        detail = "mean logprob error {error:.4f}; transformers in bf16 has {peer_error:.4f}"
        part.add(f"parity, {result['path']}", result["passed"], detail.format(**result))


def hashes(part: Part) -> None:
    """A race between kernels shows as a bit that depends on how they are launched."""
    flags = "--shape=llama-3.1-8b --batch=1,4,8,16,64 --tokens=500"
    if part.size is Size.BRIEF:
        flags += " --layers=8"  # the same kernels, in a quarter of the time
    elif part.quick:
        flags = "--shape=llama-3.2-1b --layers=1 --vocab-size=256 --batch=1 --prompt-tokens=1"
        flags += " --tokens=2"
    seconds = max(part.seconds_left() / 2 - START_SECONDS, 1)
    for name, weights in [("bf16", ""), ("Q4_K_M", " --format=Q4_K_M")]:
        for report in part.bench(f"--hash {flags}{weights} --seconds={seconds:.0f}"):
            differing = [run["tuning"] or "a repeat" for run in report["runs"] if not run["ok"]]
            detail = f"{len(report['runs']) + 1} runs of {report['steps']} steps"
            detail += f" differ with {'; '.join(differing)}" if differing else " agree"
            part.add(f"hash, {name}, batch {report['batch']}", report["ok"], detail)


def sanitizer(part: Part) -> None:
    """`cria check` reaches every kernel. In full, the tests follow it."""
    tool = shutil.which("compute-sanitizer") or shutil.which(
        "/usr/local/cuda/bin/compute-sanitizer"
    )
    if tool is None:
        part.add("compute-sanitizer", False, "not installed")
        return
    wrappers = {name: [tool, "--tool", name, "--error-exitcode", "1"] for name in SANITIZED}
    # cuBLAS's kernels are not ours to judge.
    only_ours = ["--kernel-name", "kns=cria"]
    for name in ["memcheck", "racecheck", "synccheck"]:
        # The short form looks for races in the matmuls and attention of three models.
        whole = name == "memcheck" or part.size is Size.FULL
        chosen = (
            "--only=logits,attention,sampler"
            if whole
            else "--only=logits/mistral/bf16,logits/groups,attention/heads/int8/f16"
        )
        command = [*wrappers[name], *only_ours, *CHECK, chosen]
        passed, output = part.run(command, libraries())
        part.add(f"{name}, cria check", passed, last_line(output))
    if part.size is not Size.FULL:
        return
    for name, chosen in SANITIZED.items():
        for tests in TESTS[:1] if name == "racecheck" else TESTS[:2]:
            command = [*wrappers[name], program(tests), f"--gtest_filter={chosen}"]
            part.run_tests(f"{name}, {tests}", command, {})


def tests(part: Part) -> None:
    """A process for each suite, so that a fault or a hang costs only that one."""
    slow = {} if part.quick else {"CRIA_SLOW_TESTS": "1"}
    for name in TESTS:
        listing = [program(name), "--gtest_list_tests", "--gtest_filter=*/cuda"]
        listed, output = part.run(listing, libraries())
        if not listed:
            part.add(name, False, last_line(output))
        suites = re.findall(r"^(\w+)\.$", output, re.MULTILINE)
        for suite in suites[:1] if part.quick else suites:
            command = [program(name), f"--gtest_filter={suite}.*/cuda"]
            if not part.run_tests(suite, command, slow):
                part.run_tests(f"{suite}, unchained", command, slow | UNCHAINED)
