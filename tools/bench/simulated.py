"""Runs one operation of one layer of a shape under the PTX simulator."""

import json
import math
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

KIB = 1024
Command = list[Path | str]
Limits = dict[str, tuple[float, float]]


class Card(NamedTuple):
    name: str
    architecture: int
    multiprocessors: int
    bytes_per_second: float


H100 = Card("sm_90", 90, 132, 3.0e12)
RTX_4090 = Card("sm_89", 89, 128, 0.93e12)


class Run(NamedTuple):
    cost: Any  # what cria-bench --once prints
    kernels: dict[str, Any]
    graph_launches: int


def simulate(
    command: Command,
    operation: str,
    flags: str,
    card: Card = H100,
    layers: int = 1,
    shape: str = "llama-3.1-8b",
) -> Run:
    flags += f" --shape={shape} --layers={layers} --vocab-size=256 --device=cuda"
    with tempfile.NamedTemporaryFile() as file:
        settings = {
            "PTXSIM_STATS": file.name,
            "PTXSIM_RACES": "0",
            "PTXSIM_ARCH": str(card.architecture),
            "PTXSIM_SMS": str(card.multiprocessors),
            "PTXSIM_MEMORY_MB": "4096",
        }
        output = subprocess.check_output(
            [*command, f"--once={operation}", *flags.split()], env=os.environ | settings
        )
        stats = json.loads(Path(file.name).read_text())
    kernels = {name: one for name, one in stats["kernels"].items() if "embed" not in name}
    return Run(json.loads(output), kernels, stats["graph_launches"])


def attention_spread(cost: Any, card: Card) -> tuple[float, float]:
    """The percentage of the multiprocessors' time that has work, and the KiB in flight on each.

    Blocks are dealt to them in turn. All of a block's stages but one are in flight.
    """
    blocks = [chunks for chunks in cost["team_chunks"] for _ in range(cost["team_blocks"])]
    count = card.multiprocessors
    busiest = max(sum(blocks[first::count]) for first in range(count))
    in_flight = (cost["stages"] - 1) * cost["stage_bytes"] * math.ceil(len(blocks) / count)
    return 100 * sum(blocks) / (count * busiest), in_flight / KIB


def cells(counts: dict[str, float]) -> Iterator[str]:
    return (f"{count:{max(len(column), 8)}.2f}" for column, count in counts.items())


def faults(what: str, counts: dict[str, float], limits: Limits) -> Iterator[str]:
    for column, (least, most) in limits.items():
        if not least <= counts[column] <= most:
            yield f"{what}: {column} is {counts[column]:.2f}"
