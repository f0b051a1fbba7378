#!/usr/bin/env python3
"""Prints what can be known without a GPU about decoding one layer of the 8B shape on sm_90.

It does so in bf16 and at Q4_K_M, and for attention over long contexts on sm_89 too, and then for a
routed shape and a Gemma shape. The counts are the PTX simulator's, and the disassembly is
cuobjdump's. Exits with status 1 if a count is outside its limit.
"""

import argparse
import math
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attention_counts import check_attention
from family_counts import check_families
from simulated import H100, KIB, Command, Limits, attention_spread, cells, faults, simulate

MULTIPROCESSORS = H100.multiprocessors
# Each operation of a layer, with the rows of its matrix.
OPERATIONS = {"qkv": 6144, "attention": 0, "output": 4096, "mlp_in": 28672, "mlp_out": 4096}
# Batch sizes, one for each way through the matmuls, with the tokens that each sequence has cached.
LOADS = {1: 2048, 8: 1024, 64: 1024}
# The least and the most of each count. Beside the weights or the cache, threads load activations
# from the L2 cache, but a second pass over either would bring "loads" to 2.
LIMITS: Limits = {
    "loads": (1, 1.99),
    "sectors used %": (95, 100),
    "KiB in flight": (48, math.inf),
    "SMs filled %": (90, 100),
    "conflicts %": (0, 5),
    "spills": (0, 0),
}
# Quantised weights are so few bytes that a large batch's activations outweigh them, so "loads" has
# a limit only at batch 1.
QUANTISED = "Q4_K_M"
QUANTISED_BATCH_LIMITS = {**LIMITS, "loads": (1, math.inf)}
# A thread's PTX instructions for each weight, at batch 1.
MOST_INSTRUCTIONS = 3.5
# A type's most k-tiles in a stage, and the bytes of a k-tile's record, without and with its scales.
Q4_K = (4, 576, 592)
Q6_K = (3, 832, 840)
# In a layer that has Q6_K. The widest type is last.
TYPES = {"qkv": [Q4_K, Q6_K], "output": [Q4_K], "mlp_in": [Q4_K], "mlp_out": [Q6_K]}
MOST_LAUNCHES = 7
STREAMING_KERNELS = "multiply_(packed_)?(narrow|wide)|attend"


def flags_for(batch: int) -> str:
    return f"--batch={batch} --prompt-tokens={LOADS[batch]}"


def quantised_in_flight(name: str, kernel: Any, batch: int, operation: str, cost: Any) -> float:
    """Bytes of weights on a multiprocessor, in all stages but the one that is being decoded."""
    tiles = OPERATIONS[operation] // 16
    k_tiles = cost["flops"] / (2 * batch * tiles * 16 * 64)
    most, widest_record, _ = TYPES[operation][-1]

    def stages_in_part(stage_k_tiles: int) -> int:
        """No stage spans two parts, which are eighths of a row."""
        return math.ceil(float(k_tiles) / 8 / stage_k_tiles)

    if "narrow" in name:
        # Beside 4 KiB of sums and the whole tokens, a stage has 2,560 bytes for each of 8 warps.
        warps = 8.0
        stages = (kernel["shared_bytes"] - 4 * KIB - batch * k_tiles * 128) // (8 * 2560)
        # Each type has stages of its own, and the least counts.
        stage_bytes = min(size * k_tiles / 8 / stages_in_part(n) for n, _, size in TYPES[operation])
    else:
        # A stage has a few k-tiles of each token and of each of the block's tiles.
        tokens, most = (16, most) if batch <= 16 else (batch, 2)
        warps = tiles / kernel["grid"][1]
        stages = kernel["shared_bytes"] // (most * (128 * tokens + warps * widest_record))
        room = min(227 * KIB // kernel["shared_bytes"], 256 // kernel["registers"])
        warps *= min(room, math.ceil(math.prod(kernel["grid"]) / MULTIPROCESSORS))
        stage_bytes = cost["bytes"] / (tiles * 8 * stages_in_part(most))
    return float((stages - 1) * warps * stage_bytes)


def counts_of(name: str, kernel: Any, batch: int, operation: str, cost: Any) -> dict[str, float]:
    rows, needed = OPERATIONS[operation], cost["bytes"]
    blocks = math.prod(kernel["grid"])
    per_multiprocessor = math.ceil(blocks / MULTIPROCESSORS)
    pieces_of_work: float = blocks
    if "packed" in name:
        in_flight = quantised_in_flight(name, kernel, batch, operation, cost)
        if "narrow" in name:
            pieces_of_work = rows / 16
    elif "narrow" in name:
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
    filled = 100 * pieces_of_work / (math.ceil(pieces_of_work / MULTIPROCESSORS) * MULTIPROCESSORS)
    if operation == "attention":
        filled, kib_in_flight = attention_spread(cost, H100)
        in_flight = kib_in_flight * KIB
    loaded = kernel["global_load_bytes"]
    return {
        "loads": loaded / needed,
        # Lanes that load the same bytes can take the ratio over 1.
        "sectors used %": 100 * min(loaded / (32 * kernel["global_load_sectors"]), 1),
        "KiB in flight": in_flight / KIB,
        "SMs filled %": filled,
        "conflicts %": 100 * kernel["shared_bank_conflicts"] / kernel["shared_requests"],
        "spills": kernel["stack_bytes"] + kernel["local_accesses"],
    }


def check_counts(command: Command, quantised: bool) -> Iterator[str]:
    """Prints a table, and gives its faults."""
    label = QUANTISED if quantised else "bf16"
    headings = (f"{name:>8}" for name in LIMITS)
    print(f"{label}\nbatch operation launches", *headings, sep="  ")
    operations = dict(OPERATIONS)
    if quantised:
        command = [*command, f"--format={QUANTISED}"]
        del operations["attention"]  # it is the same, and one launch
    for batch in LOADS:
        limits = QUANTISED_BATCH_LIMITS if quantised and batch > 1 else LIMITS
        layer_launches = len(OPERATIONS) - len(operations)
        for operation in operations:
            cost, kernels, _ = simulate(command, operation, flags_for(batch))
            launches = sum(kernel["launches"] for kernel in kernels.values())
            layer_launches += launches
            (name,) = (name for name in kernels if re.search(STREAMING_KERNELS, name))
            counts = counts_of(name, kernels[name], batch, operation, cost)
            print(f"{batch:5} {operation:9} {launches:8}", *cells(counts), sep="  ", flush=True)
            yield from faults(f"{label} {operation} at batch {batch}", counts, limits)
        if layer_launches > MOST_LAUNCHES:
            yield f"a {label} layer at batch {batch} takes {layer_launches} launches"


def check_instructions(command: Command) -> Iterator[str]:
    """Over two layers, one with Q6_K and one without, as the whole model has them."""
    instructions, weights = {}, {}
    for operation in TYPES:
        cost, kernels, _ = simulate(
            command, operation, f"{flags_for(1)} --format={QUANTISED}", layers=2
        )
        instructions[operation] = 32 * sum(one["warp_instructions"] for one in kernels.values())
        weights[operation] = cost["flops"] / 2
    mean = sum(instructions.values()) / sum(weights.values())
    each = ", ".join(f"{name} {instructions[name] / weights[name]:.2f}" for name in TYPES)
    print(f"Instructions a weight at batch 1: {mean:.2f} ({each})")
    if mean > MOST_INSTRUCTIONS:
        yield f"{QUANTISED} takes {mean:.2f} instructions a weight"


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
            re.search("rms_norm_row|multiply_narrow.*Li[14]E|multiply_packed_narrow", name)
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
    command = [arguments.simulator, arguments.bin / "cria-bench"]
    found = [
        *check_disassembly(arguments.bin / "libcria_cuda.so"),
        *check_counts(command, quantised=False),
        *check_counts(command, quantised=True),
        *check_instructions(command),
        *check_attention(command),
        *check_families(command),
    ]
    print("\n".join(found) or "All are within their limits.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
