#!/usr/bin/env python3
"""Starts `cria serve` on a free loopback port and puts it under load.

throughput: concurrent streams against `cria batch` on the same requests, in turns.
soak: a mix of requests, some dropped, malformed or costly; fails if anything is left behind.
"""

import argparse
import json
import random
import selectors
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

from client import Body, Server, encode, make_prompt
from soak import is_clean, soak


def run_streams(server: Server, bodies: list[Body], probes: list[float]) -> None:
    """Reads without parsing, to leave the cores to the server, and asks /health once a second."""
    with selectors.DefaultSelector() as selector:
        for body in bodies:
            data = encode("/v1/completions", body | {"stream": True}, "Connection: close\r\n")
            selector.register(server.send(data), selectors.EVENT_READ, bytearray())
        next_probe = time.monotonic()
        while selector.get_map():
            for key, _ in selector.select(timeout=1):
                assert isinstance(key.fileobj, socket.socket)
                if piece := key.fileobj.recv(65536):
                    key.data.extend(piece)
                    continue
                selector.unregister(key.fileobj)
                key.fileobj.close()
                if b"data: [DONE]" not in key.data:
                    raise RuntimeError(f"a stream failed: {key.data[-300:].decode()}")
            if (now := time.monotonic()) >= next_probe:
                if server.get("/health")[0] != 200:
                    raise RuntimeError("/health failed")
                probes.append(time.monotonic() - now)
                next_probe = now + 1


def run_batch(process: subprocess.Popen[str], bodies: list[Body]) -> None:
    assert process.stdin and process.stdout
    print(*map(json.dumps, bodies), sep="\n", file=process.stdin, flush=True)
    for _ in bodies:
        if '"choices"' not in (line := process.stdout.readline()):
            raise RuntimeError(f"cria batch failed: {line}")


def throughput(
    cria: str, flags: list[str], streams: int, tokens: int, rounds: int, kv_tokens: int | None
) -> Body:
    rng = random.Random(0)
    ending = {"max_tokens": tokens, "ignore_eos": True}
    # The server's defaults are not those of `cria batch`.
    sampling = {"temperature": 0.6, "top_p": 0.9}
    bodies = [
        {"prompt": make_prompt(rng, 16), "seed": i, **sampling, **ending} for i in range(streams)
    ]
    # Both are loaded at once, so each gets only the cache that it needs.
    if kv_tokens is None:
        kv_tokens = streams * (tokens + 128)
    cache = ["--no-prefix-cache", "--kv-tokens", str(kv_tokens)]
    flags = ["--max-batch", str(streams), *cache, *flags]
    probes: list[float] = []

    def rate(run: Callable[[list[Body]], None]) -> float:
        start = time.perf_counter()
        run(bodies)
        return streams * tokens / (time.perf_counter() - start)

    pipe = subprocess.PIPE
    with (
        Server([cria, "serve", "--max-queue", streams, *flags]) as server,
        subprocess.Popen([cria, "batch", *flags, "-"], stdin=pipe, stdout=pipe, text=True) as batch,
    ):
        runs: list[Callable[[list[Body]], None]] = [
            lambda these: run_batch(batch, these),
            lambda these: run_streams(server, these, probes),
        ]
        for run in runs:
            run([body | {"max_tokens": 2} for body in bodies])
        rates = [[rate(run) for run in runs] for _ in range(rounds)]
    return {
        "batch_tokens_per_second": [round(batched, 1) for batched, _ in rates],
        "server_tokens_per_second": [round(served, 1) for _, served in rates],
        "median_ratio": round(statistics.median(served / batched for batched, served in rates), 3),
        "slowest_health_ms": round(1000 * max(probes), 1),
    }


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Other flags, such as -m and --device, go to cria.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("mode", choices=["throughput", "soak"])
    parser.add_argument("--cria", default="build/bin/cria")
    parser.add_argument("--streams", type=int, default=64)
    parser.add_argument("--tokens", type=int, default=128, help="of each stream")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--requests", type=int, default=2000, help="of the soak")
    parser.add_argument("--kv-tokens", type=int, help="in place of the mode's own small cache")
    given, flags = parser.parse_known_args()
    if given.mode == "throughput":
        sizes = given.streams, given.tokens, given.rounds, given.kv_tokens
        print(json.dumps(throughput(given.cria, flags, *sizes)))
        return 0
    # The CPU's cache takes memory as it is first used, so it has to be small enough to fill.
    kv_tokens = 2048 if given.kv_tokens is None else given.kv_tokens
    # glibc's per-thread heaps would look like growth.
    one_heap = {"MALLOC_ARENA_MAX": "1"}
    with Server([given.cria, "serve", "--kv-tokens", kv_tokens, *flags], one_heap) as server:
        report = soak(server, given.requests)
    print(json.dumps(report))
    return 0 if is_clean(report) else 1


if __name__ == "__main__":
    sys.exit(main())
