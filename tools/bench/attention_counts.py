"""The counts of gpu_counts.py for attention over long and shared contexts, on two cards."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from simulated import (
    H100,
    RTX_4090,
    Card,
    Command,
    Limits,
    Run,
    attention_spread,
    cells,
    faults,
    simulate,
)

LAYER_WEIGHT_BYTES = 15.0e9 / 32
TOKEN_BYTES = 2 * 8 * 128 * 2  # in one layer, in 16 bits
# Estimates. Blocks meet through a fence and two trips to the L2 cache, and a warp then waits once
# for each 32 partial results.
MEETING_SECONDS = 1.5e-6
ROUND_SECONDS = 0.6e-6


class Load(NamedTuple):
    name: str
    limits: Limits
    cached: int = 32768
    batch: int = 1
    flags: str = ""


# "cache reads" is all that the kernel loads, in whole sectors, over each sequence's cache in 16
# bits. It includes queries, plans and partial results. A turn is bound by arithmetic, and its tiles
# of 16 tokens find each other's keys in the L2 cache.
DECODING: Limits = {"cache reads": (1, 1.25), "graphs": (1, 1), "merge %": (0, 2)}
LOADS = [
    Load("turn of 17", {}, flags="--new-tokens=17"),
    Load("turn of 64", {}, flags="--new-tokens=64"),
    Load("turn of 300, 4k", {}, 4096, flags="--new-tokens=300"),
    Load("draft of 16", DECODING, flags="--new-tokens=16"),
    Load(
        "64 share 8k",
        {"cache reads": (0, 0.2), "graphs": (1, 1)},
        8192 + 64,
        64,
        "--shared-tokens=8192",
    ),
    Load("decode", DECODING),
    Load("decode, 128k", DECODING, 131072),
    Load("decode, int8", DECODING | {"cache reads": (0, 0.54 * 1.25)}, flags="--kv-dtype=int8"),
]


def limits_on(card: Card) -> Limits:
    return {
        "SMs filled %": (90, 100),
        "KiB in flight": (48 if card == H100 else 32, math.inf),
        "conflicts %": (0, 5),
        "spills": (0, 0),
    }


def merge_percent(run: Run, card: Card) -> float:
    """Of the time to read a layer's weights and cache."""
    cost = run.cost
    warps = 8 * len(cost["team_chunks"]) * cost["team_blocks"]
    jobs = cost["merges"] * 32 * 128 // 32  # a warp takes 32 dimensions of one head
    rounds = math.ceil(jobs / warps) * math.ceil(cost["longest_merge"] / 32)
    layer_seconds = (LAYER_WEIGHT_BYTES + cost["bytes"]) / card.bytes_per_second
    return float(100 * (MEETING_SECONDS + rounds * ROUND_SECONDS) / layer_seconds)


def counts_of(command: Command, load: Load, card: Card) -> dict[str, float]:
    flags = f"--batch={load.batch} --prompt-tokens={load.cached} {load.flags}"
    run = simulate(command, "attention", flags, card)
    (kernel,) = run.kernels.values()
    filled, in_flight = attention_spread(run.cost, card)
    return {
        "SMs filled %": filled,
        "cache reads": 32
        * kernel["global_load_sectors"]
        / (load.batch * load.cached * TOKEN_BYTES),
        "KiB in flight": in_flight,
        "graphs": run.graph_launches,
        "merge %": merge_percent(run, card),
        "conflicts %": 100 * kernel["shared_bank_conflicts"] / kernel["shared_requests"],
        "spills": kernel["stack_bytes"] + kernel["local_accesses"],
    }


def check_attention(command: Command) -> Iterator[str]:
    """Prints a table, and gives its faults."""
    rows = [(load, card) for load in LOADS for card in [H100, RTX_4090]]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda row: counts_of(command, *row), rows))
    print("Attention, at 32k tokens unless stated")
    print(f"{'load':16} card ", *(f"{name:>8}" for name in results[0]), sep="  ")
    for (load, card), counts in zip(rows, results, strict=True):
        print(f"{load.name:16} {card.name}", *cells(counts), sep="  ")
        yield from faults(f"{load.name} on {card.name}", counts, limits_on(card) | load.limits)
