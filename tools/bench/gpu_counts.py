#!/usr/bin/env python3
"""Prints what can be known without a GPU about decoding one layer of the 8B shape on sm_90.

The counts are the PTX simulator's, and the disassembly is cuobjdump's. Exits with status 1 if a
count is outside its limit.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MULTIPROCESSORS = 132
KIB = 1024
# Each operation of a layer, with the rows of its matrix.
OPERATIONS = {"qkv": 6144, "attention": 0, "output": 4096, "mlp_in": 28672, "mlp_out": 4096}
# Batch sizes, one for each way through the matmuls, with the tokens that each sequence has cached.
LOADS = {1: 2048, 8: 1024, 64: 1024}
# The least and the most of each count. Beside the weights or the cache, threads load activations
# from the L2 cache, but a second pass over either would bring "loads" to 2.
LIMITS = {
    "loads": (1, 1.99),
    "sectors used %": (95, 100),
    "KiB in flight": (48, math.inf),
    "SMs filled %": (90, 100),
    "conflicts %": (0, 5),
    "spills": (0, 0),
}
MOST_LAUNCHES = 7
STREAMING_KERNELS = "multiply_narrow|multiply_wide|attend_decode"


def simulate(command: list[Path], batch: int, operation: str) -> tuple[float, dict[str, Any]]:
    """The bytes of weights or cache that the operation needs, and the counts of its kernels."""
    flags = f"--shape=llama-3.1-8b --layers=1 --vocab-size=256 --device=cuda --once={operation}"
    flags += f" --batch={batch} --prompt-tokens={LOADS[batch]}"
    with tempfile.NamedTemporaryFile() as file:
        output = subprocess.check_output(
            [*command, *flags.split()],
            env={**os.environ, "PTXSIM_STATS": file.name, "PTXSIM_RACES": "0"},
        )
        kernels = json.loads(Path(file.name).read_text())["kernels"]
    return json.loads(output)["bytes"], {n: k for n, k in kernels.items() if "embed" not in n}


def counts_of(name: str, kernel: Any, batch: int, rows: int, needed: float) -> dict[str, float]:
    blocks = math.prod(kernel["grid"])
    per_multiprocessor = math.ceil(blocks / MULTIPROCESSORS)
    pieces_of_work: float = blocks
    if "narrow" in name:
        # Beside 8 KiB of sums, a stage has 16 KiB of weights and 1 KiB of each token. With a
        # built-in norm, the tokens are held whole instead.
        staged = kernel["shared_bytes"] - 8 * KIB
        stages = (
            staged // ((16 + batch) * KIB) if ", 0>" in name else (staged - 8 * KIB) // (16 * KIB)
        )
        pieces_of_work, in_flight = rows / 16, stages * 16 * KIB
    elif "wide" in name:
        # A stage has 128 bytes of each of up to 128 rows and of each token. One is being used.
        stages = kernel["shared_bytes"] // ((128 + batch) * 128)
        in_flight = (stages - 1) * 128 * rows / kernel["grid"][1] * per_multiprocessor
    else:
        staged = kernel["shared_bytes"] // (16 * KIB) * 16 * KIB
        pieces_of_work, in_flight = needed / staged, staged * max(per_multiprocessor - 1, 1)
    waves = math.ceil(pieces_of_work / MULTIPROCESSORS)
    loaded = kernel["global_load_bytes"]
    return {
        "loads": loaded / needed,
        # Lanes that load the same bytes can take the ratio over 1.
        "sectors used %": 100 * min(loaded / (32 * kernel["global_load_sectors"]), 1),
        "KiB in flight": in_flight / KIB,
        "SMs filled %": 100 * pieces_of_work / (waves * MULTIPROCESSORS),
        "conflicts %": 100 * kernel["shared_bank_conflicts"] / kernel["shared_requests"],
        "spills": kernel["stack_bytes"] + kernel["local_accesses"],
    }


def check_counts(command: list[Path]) -> Iterator[str]:
    """Prints the table, and gives its faults."""
    print("batch operation launches", *(f"{name:>8}" for name in LIMITS), sep="  ")
    for batch in LOADS:
        layer_launches = 0
        for operation, rows in OPERATIONS.items():
            needed, kernels = simulate(command, batch, operation)
            launches = sum(kernel["launches"] for kernel in kernels.values())
            layer_launches += launches
            (name,) = (name for name in kernels if re.search(STREAMING_KERNELS, name))
            counts = counts_of(name, kernels[name], batch, rows, needed)
            cells = (f"{counts[column]:{max(len(column), 8)}.2f}" for column in LIMITS)
            print(f"{batch:5} {operation:9} {launches:8}", *cells, sep="  ", flush=True)
            for column, (least, most) in LIMITS.items():
                if not least <= counts[column] <= most:
                    yield f"{operation} at batch {batch}: {column} is {counts[column]:.2f}"
        if layer_launches > MOST_LAUNCHES:
            yield f"a layer at batch {batch} takes {layer_launches} launches"


def check_disassembly(module: Path) -> Iterator[str]:
    listing = subprocess.check_output(["cuobjdump", "-sass", "-arch", "sm_90", module], text=True)
    functions = dict(re.findall(r"Function : (\S+)(.*?)(?=Function : |\Z)", listing, re.DOTALL))
    functions = {name: code for name, code in functions.items() if not re.search("probe|cub", name)}
    streaming = [name for name in functions if re.search(STREAMING_KERNELS, name)]
    print(f"Read the sm_90 code of {len(functions)} kernels, {len(streaming)} of which stream.")
    if not streaming:
        yield f"{module} has no sm_90 code"
    for name, code in functions.items():
        # griddepcontrol's wait and launch_dependents
        if "ACQBULK" not in code or "PREEXIT" not in code:
            yield f"{name} breaks the chain of dependent launches"
        before_wait, _, after_wait = code.partition("ACQBULK")
        if (
            re.search("rms_norm_row|multiply_narrow.*Li[14]E", name)
            and "LDG.E.128" not in before_wait
        ):
            yield f"{name} loads its gains only after the wait"
        if re.search("multiply_narrow.*Li0E", name) and "LDG.E.128" in after_wait:
            yield f"{name} loads its tokens into registers, and so waits for them"
    for name in streaming:
        copies = re.findall(r"LDGSTS\S*", functions[name])
        if not copies or not all(".128" in copy for copy in copies):
            yield f"{name} does not copy 16 bytes at a time"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("simulator", type=Path, help="the ptxsim command")
    parser.add_argument("--bin", type=Path, default=Path(__file__).parents[2] / "build" / "bin")
    arguments = parser.parse_args()
    faults = [
        *check_disassembly(arguments.bin / "libcria_cuda.so"),
        *check_counts([arguments.simulator, arguments.bin / "cria-bench"]),
    ]
    print("\n".join(faults) or "All are within their limits.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
