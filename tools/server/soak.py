"""Sends a server ordinary, dropped, malformed and costly requests, and looks for what is left."""

import contextlib
import random
import socket
import struct
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from client import Body, Server, encode, make_prompt, receive

COMPLETIONS = "/v1/completions"


def make_request(rng: random.Random, tokens: int, stream: bool) -> bytes:
    prompt = make_prompt(rng, rng.randint(1, 20))
    messages = [{"role": "user", "content": prompt}]
    ending = {"max_tokens": tokens, "ignore_eos": True, "stream": stream}
    choices: list[tuple[str, Body]] = [
        (COMPLETIONS, {"prompt": prompt, "n": rng.randint(1, 3), "logprobs": 2}),
        (COMPLETIONS, {"prompt": [prompt, "and"], "echo": True}),
        ("/v1/chat/completions", {"messages": messages, "logprobs": True}),
        ("/api/generate", {"prompt": prompt, "options": {"top_k": 10}}),
        ("/api/chat", {"messages": messages}),
        (COMPLETIONS, {"prompt": prompt, "num_beams": 3}),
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
        mistakes = [encode(COMPLETIONS, body) for body in bodies]
        mistakes += [b"NONSENSE\r\n\r\n", b"POST /api/chat HTTP/1.1\r\nContent-Length: x\r\n\r\n"]
        kind, expected, data = "malformed", 400, rng.choice(mistakes)
    else:
        kind, expected, data = "whole", 200, make_request(rng, rng.randint(1, 12), stream)
    status, answer = server.ask(data)
    if status != expected or (b'{"error":' in answer) != (kind == "malformed"):
        raise RuntimeError(f"{data!r} got {status}: {answer!r}")
    return kind


def expect(server: Server, body: Body, status: int) -> None:
    found, answer = server.ask(encode(COMPLETIONS, {"prompt": "Hi", "max_tokens": 2} | body))
    if found != status:
        raise RuntimeError(f"{str(body)[:200]} got {found}: {answer!r}")


def strain(server: Server, pool: ThreadPoolExecutor) -> None:
    """Sends small requests that ask for much memory or time, and ordinary ones beside them."""
    words = [f"{number * 2654435761 % 2**32:08x}" for number in range(1000)]
    list(pool.map(lambda _: expect(server, {"json_schema": {"enum": words}}, 200), range(100)))
    # Half are the same, and half have to be refused one by one.
    too_complex = [
        {"regex": f"((a{{1000}}){{1000}}){{{max(count, 1000)}}}"} for count in range(980, 1020)
    ]
    list(pool.map(lambda body: expect(server, body, 400), too_complex))
    expect(server, {"prompt": [70] * 1500, "no_repeat_ngram_size": 1024}, 200)

    endless: Body = {"prompt": "Hi", "max_tokens": 400, "ignore_eos": True}
    costly: list[tuple[int, Body]] = [
        (1, {"grammar": "root ::= s\ns ::= [a-z ] s? s?", "n": 32}),
        (2, {"regex": "[aeinorstl ]{0,40000}[ae]"}),
        (30, {"json_schema": {"type": "object"}, "n": 1024}),
    ]
    for count, body in costly:
        server.await_idle()
        with contextlib.ExitStack() as hang_up:
            for _ in range(count):
                hang_up.enter_context(server.send(encode(COMPLETIONS, endless | body)))
            server.await_metrics(active_requests=count)
            if count < 30:  # more than a batch of them keeps it waiting, in order
                expect(server, {"regex": "[ab]+"}, 200)


def soak(server: Server, requests: int, strains: bool = True) -> Body:
    """Memory is measured from the end of the first half, by when every pool has been used."""
    sockets = server.sockets()
    kinds: Counter[str] = Counter()
    memory = []
    with ThreadPoolExecutor(40) as pool:
        for seeds in (range(requests // 2), range(requests // 2, requests)):
            if strains:
                strain(server, pool)
            kinds.update(pool.map(lambda seed: soak_once(server, seed), seeds))
            metrics = server.await_idle()
            memory.append(server.status("RssAnon"))
    deadline = time.monotonic() + 60
    while server.sockets() > sockets and time.monotonic() < deadline:
        time.sleep(0.01)
    return {
        **kinds,
        "cancelled": int(metrics['requests_total{outcome="cancelled"}']),
        "kv_tokens_in_use": int(metrics["kv_tokens_in_use"]),
        "sockets_left": server.sockets() - sockets,
        "memory_kib": memory[1],
        "peak_kib": server.status("VmHWM"),
        "growth_kib": memory[1] - memory[0],
    }


def is_clean(report: Body) -> bool:
    return bool(report["sockets_left"] == 0 and report["growth_kib"] < 2048)
