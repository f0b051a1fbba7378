"""Measures cria on the CPU beside llama.cpp and transformers, taking turns, and prints a table.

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
from typing import Any

HERE = Path(__file__).resolve().parent
# Batch, prompt tokens and new tokens.
LOADS = {"decode, batch 1": (1, 32, 128), "decode, batch 16": (16, 32, 64), "prefill": (1, 512, 2)}
START_PROMPT = "The ferry left the harbour an hour before"


def report_of(command: list[Any]) -> Any:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{command[0]} {command[1]} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


class Engines:
    def __init__(self, arguments: argparse.Namespace) -> None:
        threads = f"--threads={arguments.threads}"
        ours = ["-m", arguments.model, "--device=cpu", threads]
        self.bench = [arguments.bin / "cria-bench", *ours, "--json", "--repeats=1"]
        self.generate = [arguments.bin / "cria", "generate", *ours, "--ignore-eos"]
        self.peers = {
            f"llama.cpp {gguf.name}": [sys.executable, HERE / "llama_cpp_peer.py", gguf, threads]
            for gguf in arguments.gguf
        }
        self.llama_cpp = list(self.peers)
        if not arguments.no_transformers:
            script = HERE / "transformers_peer.py"
            command = [sys.executable, script, arguments.model, "--device=cpu", threads]
            self.peers["transformers"] = command

    def rates(self, batch: int, prompt: int, tokens: int) -> dict[str, float]:
        """Tokens a second: of the prompt if it is the longer part, and else of decoding."""
        flags = [f"--batch={batch}", f"--prompt-tokens={prompt}", f"--tokens={tokens}"]
        results = {"cria": report_of(self.bench + flags)["results"][0]["greedy"]}
        for name, command in self.peers.items():
            results[name] = report_of(command + flags)["results"][0]
        return {
            name: 1e3 * prompt / one["first_token_ms"]
            if prompt > tokens
            else one["tokens_per_second"]
            for name, one in results.items()
        }

    def start_ms(self) -> dict[str, float]:
        """cria's runs from the start of the process to the first byte of its output."""
        prompt = report_of([*self.generate, "--json", "--max-tokens=1", START_PROMPT])[
            "prompt_tokens"
        ]
        command = [*self.generate, "--max-tokens=1", "--temperature=0", START_PROMPT]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            if process.stdout is None or not process.stdout.read(1):
                raise SystemExit("cria generate printed nothing")
            times = {"cria": 1e3 * (time.perf_counter() - start)}
            process.communicate()
        for name in self.llama_cpp:
            command = [*self.peers[name], f"--prompt-tokens={prompt}", "--tokens=2"]
            times[name] = report_of(command)["results"][0]["start_ms"]
        return times

    def bandwidth_share(self) -> dict[str, float]:
        report = report_of([*self.bench, "--kernels", "--batch=1", "--prompt-tokens=96"])
        step = next(row for row in report["results"] if row["operation"] == "step")
        return {"cria": 100 * step["bandwidth_share"]}

    def peak_megabytes(self) -> dict[str, float]:
        command = [*self.generate, "--max-tokens=128", " ".join([START_PROMPT] * 64)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            raise SystemExit("cria generate failed")
        return {"cria": usage.ru_maxrss * 1024 / 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a checkpoint folder")
    parser.add_argument("gguf", type=Path, nargs="+", help="the same model, for llama.cpp")
    parser.add_argument("--bin", type=Path, default=HERE.parents[2] / "build" / "bin")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-transformers", action="store_true")
    arguments = parser.parse_args()

    engines = Engines(arguments)
    rounds: dict[str, list[dict[str, float]]] = {}
    for _ in range(arguments.rounds):
        figures = {f"{name}, tokens/s": engines.rates(*load) for name, load in LOADS.items()}
        figures["start to first token, ms"] = engines.start_ms()
        figures["decode, % of the memory bandwidth"] = engines.bandwidth_share()
        figures["peak memory, MB"] = engines.peak_megabytes()
        for name, figure in figures.items():
            rounds.setdefault(name, []).append(figure)

    for name, seen in rounds.items():
        print(name)
        for engine in seen[0]:
            line = f"  {engine:32} {median(one[engine] for one in seen):8.1f}"
            if engine != "cria":
                ratios = [one["cria"] / one[engine] for one in seen]
                line += (
                    f"   cria / it {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
                )
            print(line)


if __name__ == "__main__":
    main()
