"""The parts of the GPU bundle that measure speed."""

import re
from collections.abc import Iterator
from typing import Any

from part import UNCHAINED, Part, Row, last_line, libraries, program, script

SMALL, LARGE = "llama-3.2-1b", "llama-3.1-8b"
QUICK = f"--shape={SMALL} --layers=1 --batch=1 --tokens=3 --prompt-tokens=1 --repeats=1"


def bench_command(flags: str) -> list[str]:
    return [program("cria-bench"), "--device=cuda", *flags.split()]


def measure(part: Part, flags: str, settings: dict[str, str] | None = None) -> dict[str, Any]:
    return part.measure(bench_command(f"--json {flags}"), libraries() | (settings or {}))


def throughput(part: Part, label: str, flags: str, settings: dict[str, str]) -> Iterator[Row]:
    for result in measure(part, flags, settings)["results"]:
        speeds = (result[way]["tokens_per_second"] for way in ["greedy", "nucleus"])
        detail = "greedy {:.1f} tok/s, nucleus {:.1f}".format(*speeds)
        detail += f", first token {result['greedy']['first_token_ms']:.1f} ms"
        detail += f", mean batch {result['greedy']['mean_batch']:.1f}"
        yield Row(f"{label}, batch {result['batch']}", True, detail)


def bench(part: Part) -> Iterator[Row]:
    """Through the whole engine."""
    if part.quick:
        yield from throughput(part, SMALL, QUICK, {})
        return
    for shape in [SMALL, LARGE]:
        flags = f"--shape={shape} --repeats=1"
        yield from throughput(part, shape, f"{flags} --batch=1,4,16,64,256", {})
        yield from throughput(part, f"{shape}, unchained", f"{flags} --batch=1", UNCHAINED)
    for prompt in [2048, 8192]:
        flags = f"--shape={LARGE} --repeats=1 --batch=1 --tokens=64 --prompt-tokens={prompt}"
        yield from throughput(part, f"{LARGE}, prompt of {prompt}", flags, {})
    flags = f"--serving --shape={LARGE} --batch=64 --prompt-tokens=512 --repeats=1"
    for result in measure(part, flags)["results"]:
        detail = f"{result['output_tokens'] / result['seconds']:.0f} output tok/s"
        detail += f", {result['roofline_share']:.0%} of the roofline"
        yield Row(f"{LARGE}, serving", True, detail)


def kernel_rows(label: str, load: str, ours: dict[str, Any], peer: dict[str, Any]) -> Iterator[Row]:
    for result in ours["results"]:
        if result["load"] != load:
            continue
        share = max(result["bandwidth_share"], result["matmul_share"])
        detail = f"{result['microseconds']:.1f} us, {share:.0%} of the ceiling"
        if result["operation"] == "step":
            detail += f", {result['tokens_per_second']:.1f} tok/s"
        elif load in peer:
            detail += f"; PyTorch {peer[load][str(result['tokens'])][result['operation']]:.1f} us"
        yield Row(f"{label}, {load} {result['tokens']}, {result['operation']}", True, detail)


def kernels(part: Part) -> Iterator[Row]:
    """Each operation alone, beside PyTorch's."""
    peer_flags = "tiny" if part.quick else f"{LARGE} --batch 1 8 16 64 --prompt-tokens 1024"
    peer = part.measure(
        [*script("torch_peer.py"), *peer_flags.split(), "--prefill-tokens=2048"], {}
    )
    sizes = "--vocab-size=5000 --iterations=1 --batch=1" if part.quick else "--batch=1,64"
    for result in measure(part, f"--sampler --repeats=1 {sizes}")["results"]:
        times = dict(result["microseconds"])
        if "top_p" in peer:
            times["PyTorch"] = peer["top_p"][str(result["batch"])]
        detail = ", ".join(f"{method} {time:.1f} us" for method, time in times.items())
        yield Row(f"sampler, {result['logits']}, batch {result['batch']}", True, detail)
    if part.quick:
        return
    decode = "--kernels --repeats=3 --batch=1,8,16,64 --prompt-tokens=1024"
    prefill = "--kernels --repeats=3 --batch=1 --prompt-tokens=2048"
    for label, flags, beside in [
        (LARGE, f"--shape={LARGE}", peer),
        (f"{LARGE}, reproducible", f"--shape={LARGE} --reproducible", {}),
        (SMALL, f"--shape={SMALL}", {}),
    ]:
        yield from kernel_rows(label, "decode", measure(part, f"{decode} {flags}"), beside)
        yield from kernel_rows(label, "prefill", measure(part, f"{prefill} {flags}"), beside)


def peers(part: Part) -> Iterator[Row]:
    """transformers' generate, on the shapes and lengths of the first rows of `bench`."""
    for way, flags in [("eager", "--batch 1 64"), ("compiled", "--compiled")]:
        for shape in ["tiny"] if part.quick else [SMALL, LARGE]:
            command = [*script("transformers_peer.py"), shape, *flags.split()]
            for result in part.measure(command, {})["results"]:
                name = f"{shape}, transformers {way}, batch {result['batch']}"
                yield Row(name, True, f"greedy {result['tokens_per_second']:.1f} tok/s")


def sweep(part: Part) -> Iterator[Row]:
    for shape in [] if part.quick else [SMALL, LARGE]:
        flags = f"--sweep --shape={shape} --batch=1,8,64 --prompt-tokens=1024 --repeats=1"
        passed, output = part.run(bench_command(flags), libraries())
        if not passed:
            yield Row(f"sweep, {shape}", False, last_line(output))
        for batch, best in re.findall(r"^batch (\d+).*?^  (from [^\n]*)", output, re.M | re.S):
            yield Row(f"sweep, {shape}, batch {batch}", True, best)
