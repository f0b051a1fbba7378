"""Measures what streaming through the installed package adds to a token's time.

One engine streams one request in turn to a C callback, to `for` and to `async for`. A busy
machine's clock varies by more than the cost, so the figure is the reading thread's CPU time
beyond C's, as a share of C's time a token: what Python would add if none of it overlapped a step.
"""

import argparse
import asyncio
import ctypes
import json
import time
from collections.abc import Callable
from statistics import median, quantiles

import cria
from cria import _native


def readers(engine: cria.Engine, request: cria.Request) -> dict[str, Callable[[], object]]:
    generate = ctypes.CDLL(str(_native.FOLDER / "libcria.so.0")).cria_generate
    generate.restype = ctypes.c_void_p
    go_on = ctypes.CDLL(None).atoi  # a C function that gives 0 for any JSON object
    loop = asyncio.Runner()

    def in_c() -> bytes:
        result = generate(engine._handle, json.dumps(request).encode(), go_on, None, None)
        return _native.take_bytes(result)

    async def in_a_task() -> list[str]:
        return [delta.text async for delta in engine.submit(**request)]

    return {
        "C": in_c,
        "for": lambda: [delta.text for delta in engine.submit(**request)],
        "async for": lambda: loop.run(in_a_task()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=48)
    parser.add_argument("--rounds", type=int, default=12)
    arguments = parser.parse_args()
    engine = cria.Engine(arguments.model)
    request = cria.Request(
        prompt="Once", max_tokens=arguments.tokens, temperature=0, ignore_eos=True
    )
    ways = list(readers(engine, request).items())
    wall: dict[str, list[float]] = {name: [] for name, _ in ways}
    cpu: dict[str, list[float]] = {name: [] for name, _ in ways}
    for _, read in ways:
        read()
    for turn in range(arguments.rounds):
        first = turn % len(ways)
        for name, read in ways[first:] + ways[:first]:
            start, cpu_start = time.perf_counter(), time.thread_time()
            read()
            cpu[name].append((time.thread_time() - cpu_start) / arguments.tokens)
            wall[name].append((time.perf_counter() - start) / arguments.tokens)

    print(f"{engine.info().device_name}; a token's medians, and the clock's quartiles")
    for name, _ in ways:
        low, middle, high = (1e3 * seconds for seconds in quantiles(wall[name]))
        added = (median(cpu[name]) - median(cpu["C"])) / median(wall["C"])
        print(
            f"{name:9}  clock {middle:.2f} ms ({low:.2f} to {high:.2f})"
            f"  reader's CPU {1e6 * median(cpu[name]):3.0f} us  adds {added:.2%}"
        )


if __name__ == "__main__":
    main()
