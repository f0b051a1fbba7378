#!/usr/bin/env python3
"""Times encoding by cria and by Hugging Face tokenizers, on one thread, in CPU seconds.

Each round starts from a freshly loaded tokenizer, and the best round counts. The peer is called
through encode_batch_fast, which computes no offsets and enters Python once.
"""

import os
import random
import string
import time
from pathlib import Path

import corpus
import driver

MEGABYTE = 1 << 20


def workloads() -> dict[str, list[str]]:
    def repeated(text: str) -> str:
        return (text * (MEGABYTE // len(text) + 1))[:MEGABYTE]

    letters = "".join(random.Random(0).choices(string.ascii_lowercase, k=MEGABYTE))
    return {
        "prose": [repeated(corpus.prose())],
        "code": [repeated(corpus.code())],
        "10,000 short texts": corpus.varied(10_000, []),
        "random letters, 1/4": [letters[: MEGABYTE // 4]],
        "random letters": [letters],
        "one letter, 1/4": ["a" * (MEGABYTE // 4)],
        "one letter": ["a" * MEGABYTE],
    }


def peer_file(folder: Path) -> str:
    if (folder / "tokenizer.json").exists():
        return (folder / "tokenizer.json").read_text(encoding="utf-8")
    from transformers import AutoTokenizer

    return str(AutoTokenizer.from_pretrained(folder).backend_tokenizer.to_str())


def peer_seconds(file: str, texts: list[str]) -> float:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(file)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    start = time.process_time()
    encodings = tokenizer.encode_batch_fast(texts)
    seconds = time.process_time() - start
    del encodings  # only now, so that freeing them is not timed
    return seconds


def main() -> None:
    parser = driver.make_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"

    inputs = workloads()
    for folder in arguments.folders:
        file = peer_file(folder)
        print(f"{folder}\n  {'':22}{'MiB':>6}{'cria MiB/s':>12}{'peer MiB/s':>12}{'ratio':>8}")
        for name, texts in inputs.items():
            rounds = [
                (driver.cpu_seconds(arguments.driver, folder, texts), peer_seconds(file, texts))
                for _ in range(arguments.rounds)
            ]
            ours, theirs = map(min, zip(*rounds, strict=True))
            size = sum(len(text.encode()) for text in texts) / MEGABYTE
            speeds = f"{size / ours:12.1f}{size / theirs:12.1f}{theirs / ours:8.1f}"
            print(f"  {name:22}{size:6.2f}{speeds}", flush=True)


if __name__ == "__main__":
    main()
