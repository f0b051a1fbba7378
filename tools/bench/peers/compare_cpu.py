"""Measures cria and llama.cpp on the CPU, taking turns on the same GGUF files, and prints a table.

A figure is the median over the rounds, and so is each ratio, which is taken within a round.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from subprocess import DEVNULL, PIPE
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
START_PROMPT = "The ferry left the harbour an hour before"


class Pair(NamedTuple):
    ours: float
    theirs: float


def report_of(command: list[Any]) -> Any:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{command[0]} {command[1]} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


class Engines:
    def __init__(self, gguf: Path, programs: Path, threads: int) -> None:
        ours = ["-m", gguf, "--device=cpu", f"--threads={threads}"]
        self.bench = [programs / "cria-bench", *ours, "--json", "--repeats=1"]
        self.generate: list[Any] = [
            programs / "cria",
            "generate",
            *ours,
            "--ignore-eos",
            "--temperature=0",
        ]
        self.peer = [sys.executable, HERE / "llama_cpp_peer.py", gguf, f"--threads={threads}"]

    def results(self, batch: int, prompt: int, tokens: int) -> tuple[Any, Any]:
        flags = [f"--batch={batch}", f"--prompt-tokens={prompt}", f"--tokens={tokens}"]
        return (
            report_of(self.bench + flags)["results"][0]["greedy"],
            report_of(self.peer + flags)["results"][0],
        )

    def decode(self, batch: int, tokens: int) -> Pair:
        return Pair(*(one["tokens_per_second"] for one in self.results(batch, 32, tokens)))

    def prefill(self, tokens: int) -> Pair:
        return Pair(*(1e3 * tokens / one["first_token_ms"] for one in self.results(1, tokens, 2)))

    def peer_on(self, prompt: str) -> list[Any]:
        """llama.cpp's command for a prompt of as many tokens."""
        length = report_of([*self.generate, "--json", "--max-tokens=1", prompt])["prompt_tokens"]
        return [*self.peer, f"--prompt-tokens={length}", "--tokens=2"]

    def our_start_ms(self) -> float:
        """From the start of the process to the first byte of its output."""
        start = time.perf_counter()
        command = [*self.generate, "--max-tokens=1", START_PROMPT]
        with subprocess.Popen(command, stdout=PIPE, stderr=DEVNULL) as process:
            if process.stdout is None or not process.stdout.read(1):
                raise SystemExit("cria generate printed nothing")
            elapsed = time.perf_counter() - start
            process.communicate()
        return 1e3 * elapsed

    def start_ms(self) -> Pair:
        """The best of three, since a virtual machine may first have to get memory from its host."""
        peer = self.peer_on(START_PROMPT)
        return Pair(
            min(self.our_start_ms() for _ in range(3)),
            min(report_of(peer)["results"][0]["start_ms"] for _ in range(3)),
        )

    def peak_megabytes(self) -> Pair:
        prompt = " ".join([START_PROMPT] * 32)
        command = [*self.generate, "--max-tokens=2", prompt]
        with subprocess.Popen(command, stdout=DEVNULL, stderr=DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            raise SystemExit("cria generate failed")
        theirs = report_of(self.peer_on(prompt))["results"][0]["peak_bytes"]
        return Pair(usage.ru_maxrss * 1024 / 1e6, theirs / 1e6)

    def bandwidth_share(self) -> float:
        report = report_of([*self.bench, "--kernels", "--batch=1", "--prompt-tokens=96"])
        step = next(row for row in report["results"] if row["operation"] == "step")
        return float(step["bandwidth_share"])

    def round(self) -> dict[str, Pair]:
        return {
            "decode at batch 1, tokens/s": self.decode(1, 64),
            "decode at batch 16, tokens/s": self.decode(16, 16),
            "prefill of 512, tokens/s": self.prefill(512),
            "start to first token, ms": self.start_ms(),
            "peak memory, MB": self.peak_megabytes(),
        }


def print_pairs(title: str, rounds: list[dict[str, Pair]]) -> None:
    print(f"{title:30} {'cria':>8} {'llama.cpp':>10}   ratio")
    for name in rounds[0]:
        pairs = [one[name] for one in rounds]
        ours, theirs = (median(figures) for figures in zip(*pairs, strict=True))
        ratios = [pair.ours / pair.theirs for pair in pairs]
        spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{name:30} {ours:8.1f} {theirs:10.1f}   {spread}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", type=Path, nargs="+")
    parser.add_argument("--bin", type=Path, default=HERE.parents[2] / "build" / "bin")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    for gguf in arguments.gguf:
        engines = Engines(gguf, arguments.bin, arguments.threads)
        print_pairs(gguf.name, [engines.round() for _ in range(arguments.rounds)])
        share = median(engines.bandwidth_share() for _ in range(arguments.rounds))
        print(f"cria's decoding reads at {share:.0%} of the memory's bandwidth\n", flush=True)


if __name__ == "__main__":
    main()
