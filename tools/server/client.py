"""Starts `cria serve` on a free loopback port, and speaks HTTP to it with bare sockets."""

import contextlib
import http.client
import json
import os
import random
import socket
import subprocess
import time
from collections.abc import Sequence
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
