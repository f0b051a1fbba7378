#!/usr/bin/env python3
"""Starts `cria serve` on a free loopback port and puts it under load.

throughput: concurrent streams against `cria batch` on the same requests, in turns.
soak: a mix of requests, a third of them dropped or malformed; fails if anything is left behind.
"""

import argparse
import contextlib
import http.client
import json
import os
import random
import selectors
import socket
import statistics
import struct
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

Body = dict[str, Any]
PATIENCE = 300  # seconds, after which a wait is a hang
WORDS = ("the", "keeper", "climbed", "steps", "at", "dusk", "and", "wrote", "down", "weather")


def encode(path: str, body: Body | bytes, headers: str = "") -> bytes:
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return f"POST {path} HTTP/1.1\r\nContent-Length: {len(data)}\r\n{headers}\r\n".encode() + data


def receive(connection: socket.socket) -> http.client.HTTPResponse:
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


class Server:
    """A `cria serve` of our own."""

    def __init__(self, command: Sequence[object], env: dict[str, str] | None = None) -> None:
        inherited = {name: value for name, value in os.environ.items() if name != "CRIA_API_KEY"}
        self.process = subprocess.Popen(
            [*map(str, command), "--port", "0"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=inherited | (env or {}),
        )
        self.url = self.await_line("listening on").split()[-1]
        self.port = int(self.url.rsplit(":", 1)[1])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.process:
            self.process.kill()

    def await_line(self, text: str) -> str:
        line = ""
        for line in self.process.stdout or ():
            if text in line:
                return line
        self.process.communicate()
        raise RuntimeError(f"the server ended: {line}")

    def send(self, data: bytes) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)
        connection.sendall(data)
        return connection

    def ask(self, data: bytes) -> tuple[int, bytes]:
        with self.send(data) as connection, receive(connection) as response:
            return response.status, response.read()

    def get(self, path: str, headers: str = "") -> tuple[int, bytes]:
        return self.ask(f"GET {path} HTTP/1.1\r\n{headers}\r\n".encode())

    def metrics(self, headers: str = "") -> dict[str, float]:
        lines = self.get("/metrics", headers)[1].decode().splitlines()
        pairs = (line.removeprefix("cria_").split() for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in pairs}

    def await_metrics(self, **expected: int) -> dict[str, float]:
        deadline = time.monotonic() + PATIENCE
        while True:
            metrics = self.metrics()
            found = {name: metrics[name] for name in expected}
            if found == expected:
                return metrics
            if time.monotonic() > deadline:
                raise TimeoutError(f"expected {expected}, but found {found}")
            time.sleep(0.005)

    def await_idle(self) -> dict[str, float]:
        return self.await_metrics(
            active_requests=0, running_sequences=0, waiting_sequences=0, kv_tokens_in_use=0
        )

    def status(self, name: str) -> int:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))

    def sockets(self) -> int:
        count = 0
        for descriptor in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                count += os.readlink(descriptor).startswith("socket:")
        return count


def make_prompt(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(WORDS, k=words))


def make_request(rng: random.Random, tokens: int, stream: bool) -> bytes:
    prompt = make_prompt(rng, rng.randint(1, 20))
    messages = [{"role": "user", "content": prompt}]
    ending = {"max_tokens": tokens, "ignore_eos": True, "stream": stream}
    choices: list[tuple[str, Body]] = [
        ("/v1/completions", {"prompt": prompt, "n": rng.randint(1, 3), "logprobs": 2}),
        ("/v1/completions", {"prompt": [prompt, "and"], "echo": True}),
        ("/v1/chat/completions", {"messages": messages, "logprobs": True}),
        ("/api/generate", {"prompt": prompt, "options": {"top_k": 10}}),
        ("/api/chat", {"messages": messages}),
        ("/v1/completions", {"prompt": prompt, "num_beams": 3}),
        ("/api/chat", {"messages": messages, "format": "json", "ignore_eos": False}),
    ]
    path, body = rng.choice(choices)
    return encode(path, ending | body)


def soak_once(server: Server, seed: int) -> str:
    """Sends one request, and returns its kind. Throws if the answer is wrong."""
    rng = random.Random(seed)
    stream = rng.random() < 0.5
    if seed % 6 == 0:
        data = make_request(rng, 200, stream)
        cut_short = rng.random() < 0.25
        with server.send(data[: rng.randrange(len(data))] if cut_short else data) as connection:
            if stream and not cut_short:
                with receive(connection) as response:
                    response.read(1)
            time.sleep(rng.random() * 0.005)
            if rng.random() < 0.5:  # a reset, as from a client that crashed
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        return "dropped"
    if seed % 6 == 3:
        bodies = [b'{"prompt": "cut', b"\xff\xfe", b"[" * 999, b'{"prompt": "a", "top_p": 7}']
        bodies += [b'{"prompt": ["a", ""]}', b'{"prompt": [-1]}', b'{"prompt": "a", "tools": [1]}']
        mistakes = [encode("/v1/completions", body) for body in bodies]
        mistakes += [b"NONSENSE\r\n\r\n", b"POST /api/chat HTTP/1.1\r\nContent-Length: x\r\n\r\n"]
        kind, expected, data = "malformed", 400, rng.choice(mistakes)
    else:
        kind, expected, data = "whole", 200, make_request(rng, rng.randint(1, 12), stream)
    status, answer = server.ask(data)
    if status != expected or (b'{"error":' in answer) != (kind == "malformed"):
        raise RuntimeError(f"{data!r} got {status}: {answer!r}")
    return kind


def soak(server: Server, requests: int) -> Body:
    """Memory is measured from the end of the first half, by when every pool has been used."""
    sockets = server.sockets()
    kinds: Counter[str] = Counter()
    memory = []
    with ThreadPoolExecutor(16) as pool:
        for seeds in (range(requests // 2), range(requests // 2, requests)):
            kinds.update(pool.map(lambda seed: soak_once(server, seed), seeds))
            metrics = server.await_idle()
            memory.append(server.status("RssAnon"))
    deadline = time.monotonic() + 10
    while server.sockets() > sockets and time.monotonic() < deadline:
        time.sleep(0.01)
    return {
        **kinds,
        "cancelled": int(metrics['requests_total{outcome="cancelled"}']),
        "kv_tokens_in_use": int(metrics["kv_tokens_in_use"]),
        "sockets_left": server.sockets() - sockets,
        "memory_kib": memory[1],
        "growth_kib": memory[1] - memory[0],
    }


def is_clean(report: Body) -> bool:
    return bool(report["sockets_left"] == 0 and report["growth_kib"] < 2048)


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


def throughput(cria: str, flags: list[str], streams: int, tokens: int, rounds: int) -> Body:
    rng = random.Random(0)
    ending = {"max_tokens": tokens, "ignore_eos": True}
    # The server's defaults are not those of `cria batch`.
    sampling = {"temperature": 0.6, "top_p": 0.9}
    bodies = [
        {"prompt": make_prompt(rng, 16), "seed": i, **sampling, **ending} for i in range(streams)
    ]
    # Both are loaded at once, so each gets only the cache that it needs.
    cache = ["--no-prefix-cache", "--kv-tokens", str(streams * (tokens + 128))]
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
    given, flags = parser.parse_known_args()
    if given.mode == "throughput":
        print(json.dumps(throughput(given.cria, flags, given.streams, given.tokens, given.rounds)))
        return 0
    # The CPU's cache takes memory as it is first used, so it has to be small enough to fill.
    with Server([given.cria, "serve", "--kv-tokens", 2048, *flags]) as server:
        report = soak(server, given.requests)
    print(json.dumps(report))
    return 0 if is_clean(report) else 1


if __name__ == "__main__":
    sys.exit(main())
