"""Counts for decoding one layer of a routed shape and of a Gemma shape, as sm_90."""

import math
import re
from collections.abc import Iterator

from simulated import H100, Command, Limits, cells, faults, simulate

ROUTED, GEMMA = "qwen3-30b-a3b", "gemma-3-12b"
# A shape, its format, the operations of its layer, and the most launches that they may take.
LAYERS = [
    (ROUTED, "", ["qkv", "attention", "output", "experts"], 9),
    (ROUTED, "Q4_K_M", ["experts"], 5),
    (GEMMA, "", ["qkv", "attention", "output", "mlp_in", "mlp_out"], 8),
]
# As for the 8B shape. For experts, the bytes are those of the chosen ones: one more would add 0.12.
LIMITS: Limits = {"loads": (1, 1.99), "sectors used %": (95, 100), "conflicts %": (0, 5)}
EXPERT_LIMITS: Limits = {**LIMITS, "loads": (1, 1.2), "SMs filled %": (90, 100)}


def check_families(command: Command) -> Iterator[str]:
    """Prints a table, and gives its faults."""
    print(f"{'batch 1':21} operation launches", *EXPERT_LIMITS, sep="  ")
    for shape, form, operations, most_launches in LAYERS:
        label, all_launches = f"{shape} {form or 'bf16'}", 0
        flags = "--batch=1 --prompt-tokens=2048" + (f" --format={form}" if form else "")
        for operation in operations:
            cost, kernels, _ = simulate(command, operation, flags, shape=shape)
            launches = sum(one["launches"] for one in kernels.values())
            all_launches += launches
            streaming = [one for name, one in kernels.items() if re.search("multiply|attend", name)]
            main = max(streaming, key=lambda one: one["global_load_bytes"])
            loaded = sum(one["global_load_bytes"] for one in kernels.values())
            sectors = sum(one["global_load_sectors"] for one in kernels.values())
            counts = {
                "loads": loaded / cost["bytes"],
                "sectors used %": 100 * min(loaded / (32 * sectors), 1),
                "conflicts %": 100 * main["shared_bank_conflicts"] / main["shared_requests"],
            }
            if operation == "experts":
                blocks = math.prod(main["grid"])
                waves = math.ceil(blocks / H100.multiprocessors)
                counts["SMs filled %"] = 100 * blocks / (waves * H100.multiprocessors)
            print(f"{label:21} {operation:9} {launches:8}", *cells(counts), sep="  ", flush=True)
            limits = EXPERT_LIMITS if operation == "experts" else LIMITS
            yield from faults(f"{label} {operation}", counts, limits)
        if all_launches > most_launches:
            yield f"a layer of {label} takes {all_launches} launches"
