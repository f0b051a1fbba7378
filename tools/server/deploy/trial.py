#!/usr/bin/env python3
"""Holds the same conversations with two CPU replicas, through haproxy.cfg and by round robin.

Prints the share of prompt tokens that were cached. Everything listens on loopback addresses, and a
small name server stands in for the headless service.
"""

import argparse
import contextlib
import http.client
import json
import os
import random
import socket
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REPLICAS = ["127.0.0.2", "127.0.0.3"]
CONVERSATIONS, TURNS = 16, 4
WORDS = ("the", "keeper", "climbed", "steps", "at", "dusk", "and", "wrote", "down", "weather")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def serve_names(addresses: list[str]) -> int:
    """Answers every query for IPv4 with what the list then holds. Returns the port."""
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind(("127.0.0.1", 0))

    def answer() -> None:
        while True:
            query, client = server.recvfrom(512)
            question = query[12 : query.index(0, 12) + 5]
            found = list(addresses) if question.endswith(b"\0\1\0\1") else []
            head = query[:2] + struct.pack("!5H", 0x8180, 1, len(found), 0, 0)
            record = struct.pack("!3HIH", 0xC00C, 1, 1, 5, 4)
            records = b"".join(record + socket.inet_aton(address) for address in found)
            server.sendto(head + question + records, client)

    threading.Thread(target=answer, daemon=True).start()
    return int(server.getsockname()[1])


def ask(host: str, port: int, path: str, body: object = None) -> bytes:
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=300)) as connection:
        connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
        response = connection.getresponse()
        if response.status != 200:
            raise ConnectionError(f"{path} gave {response.status}: {response.read()!r}")
        return response.read()


@contextlib.contextmanager
def running(command: list[str], host: str, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a replica or a router, and waits for its /health."""
    env = {name: value for name, value in os.environ.items() if name != "CRIA_API_KEY"}
    with subprocess.Popen(command, env=env | {"NAMESPACE": "trial"}) as process:
        try:
            deadline = time.monotonic() + 300
            while True:
                with contextlib.suppress(ConnectionError):
                    ask(host, port, "/health")
                    break
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start")
                time.sleep(0.2)
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def router(haproxy: str, names: int, replicas: int, hashed: bool = True) -> Iterator[int]:
    """Runs haproxy.cfg with the given ports of the name server and replicas. Yields its own."""
    port = free_port()
    edits = {
        "parse-resolv-conf": f"nameserver trial 127.0.0.1:{names}",
        "bind :8000": f"bind 127.0.0.1:{port}",
        "local:8000": f"local:{replicas}",
        "log stdout format raw daemon notice": "quiet",
    }
    if not hashed:
        edits["balance hash var(txn.key)"] = "balance roundrobin"
    text = Path(__file__).with_name("haproxy.cfg").read_text()
    for old, new in edits.items():
        if text.count(old) != 1:
            raise RuntimeError(f"haproxy.cfg should have '{old}' once")
        text = text.replace(old, new)
    with tempfile.NamedTemporaryFile("w") as config:
        print(text, file=config, flush=True)
        with running([haproxy, "-db", "-f", config.name], "127.0.0.1", port):
            time.sleep(3)  # until it has checked both replicas
            yield port


def converse(port: int, at_once: int) -> tuple[int, int]:
    """Returns the tokens that were cached, and those of all prompts."""
    rng = random.Random(0)
    salt = os.urandom(8).hex()  # keeps one run's prefixes from the next; the router ignores it

    def message(role: str) -> dict[str, str]:
        return {"role": role, "content": " ".join(rng.choices(WORDS, k=40))}

    def take_turn(messages: list[dict[str, str]]) -> tuple[int, int]:
        body = {"messages": messages, "max_tokens": 4, "temperature": 0, "cache_salt": salt}
        reply = json.loads(ask("127.0.0.1", port, "/v1/chat/completions", body))
        messages.append({"role": "assistant", "content": reply["choices"][0]["message"]["content"]})
        usage = reply["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"], usage["prompt_tokens"]

    system = message("system")
    conversations = [[system] for _ in range(CONVERSATIONS)]
    counts: list[tuple[int, int]] = []
    with ThreadPoolExecutor(at_once) as pool:
        for _ in range(TURNS):
            # In a fixed order, round robin would keep each conversation in place by accident.
            rng.shuffle(conversations)
            for messages in conversations:
                messages.append(message("user"))
            counts += pool.map(take_turn, conversations)
    return sum(cached for cached, _ in counts), sum(prompt for _, prompt in counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cria", default="build/bin/cria")
    parser.add_argument("--haproxy", default="haproxy")
    parser.add_argument("--at-once", type=int, default=1, help="requests in flight")
    args = parser.parse_args()

    port, names = free_port(), serve_names(REPLICAS)
    serve = [args.cria, "serve", "--device", "cpu", "--threads", "1", "--kv-tokens", "16384"]
    with contextlib.ExitStack() as stack:
        for host in REPLICAS:
            command = [*serve, "--no-request-log", "--host", host, "--port", str(port)]
            stack.enter_context(running(command, host, port))
        for name, hashed in (("haproxy.cfg", True), ("round robin", False)):
            with router(args.haproxy, names, port, hashed) as front:
                cached, prompt = converse(front, args.at_once)
            print(f"{name}: {cached} of {prompt} prompt tokens cached, {cached / prompt:.0%}")


if __name__ == "__main__":
    main()
