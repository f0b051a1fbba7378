"""Measures a decode step and a turn after a long context on the CPU, by cria and by llama.cpp with
flash attention. They take turns, and each ratio is taken within a round.
"""

import argparse
import os
from pathlib import Path

from compare_cpu import HERE, Pair, print_pairs, report_of
from llama_cpp_peer import Session


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", type=Path)
    parser.add_argument("--bin", type=Path, default=HERE.parents[2] / "build" / "bin")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cached", type=int, default=4096)
    parser.add_argument("--turn", type=int, default=64)
    arguments = parser.parse_args()
    gguf, cached, threads = arguments.gguf, arguments.cached, arguments.threads

    peer = Session(str(gguf), 1, cached + arguments.turn, threads, flash=True)
    peer.step([[100 + 7 * i for i in range(cached)]], 0)
    bench = [arguments.bin / "cria-bench", "-m", gguf, "--device=cpu", f"--threads={threads}"]
    bench += ["--operation=step", "--batch=1", "--json"]

    def speeds(tokens: int, *flags: str) -> Pair:
        sizes = [f"--prompt-tokens={cached + tokens}", f"--new-tokens={tokens}"]
        ours = report_of([*bench, *sizes, *flags])["results"][0]["microseconds"] / 1e6
        return Pair(tokens / ours, tokens / peer.step_seconds(cached, tokens))

    rounds = [
        {
            "decode, tokens/s": speeds(1),
            "the same with cria's int8": speeds(1, "--kv-dtype=int8"),
            f"a turn of {arguments.turn}, tokens/s": speeds(arguments.turn),
            "the turn with cria's int8": speeds(arguments.turn, "--kv-dtype=int8"),
        }
        for _ in range(arguments.rounds)
    ]
    print_pairs(gguf.name, rounds)


if __name__ == "__main__":
    main()
