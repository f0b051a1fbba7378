"""Times PyTorch's counterparts of the operations of cria-bench --kernels. Prints one JSON object.

The matmuls are cuBLAS's alone, without the norm, RoPE, activation or residual that cria's include.
Attention reads a contiguous cache. Each runs in a CUDA graph, over inputs too large for the L2.
"""

import argparse
import json
import time
from collections.abc import Callable
from typing import Any

import torch
from shapes import SHAPES
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right

ON_GPU = torch.cuda.is_available()
ROTATED_BYTES = 256 << 20 if ON_GPU else 1


def random(*shape: int) -> Any:
    return torch.randn(shape, dtype=torch.bfloat16)


def rotated(*shape: int) -> Any:
    """Enough tensors of this shape that none is still cached when its turn comes again."""
    return random(max(2, ROTATED_BYTES // (2 * torch.Size(shape).numel())), *shape)


def microseconds(call: Callable[[Any], Any], inputs: Any) -> float:
    def run_all() -> None:
        for one in inputs:
            call(one)

    run: Callable[[], None] = run_all
    wait = torch.cuda.synchronize if ON_GPU else torch.cpu.synchronize
    run_all()
    if ON_GPU:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            run_all()
        run = graph.replay
    repeats = 20
    run()
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        run()
    wait()
    return 1e6 * (time.perf_counter() - start) / repeats / len(inputs)


def time_matmul(rows: int, columns: int, tokens: int) -> float:
    x = random(tokens, columns)
    return microseconds(lambda weights: functional.linear(x, weights), rotated(rows, columns))


def time_attention(shape: str, batch: int, queries: int, keys: int) -> float:
    """The queries are the last tokens of each sequence, which has a cache of its own."""
    heads, kv_heads, head_dim = SHAPES[shape][4:7]
    query = random(batch, heads, queries, head_dim)
    mask = causal_lower_right(queries, keys) if queries > 1 else None

    def attend(cache: Any) -> Any:
        return functional.scaled_dot_product_attention(
            query, cache[0], cache[1], mask, enable_gqa=True
        )

    return microseconds(attend, rotated(2, batch, kv_heads, keys, head_dim))


def time_step(shape: str, batch: int, queries: int, keys: int) -> dict[str, float]:
    vocabulary, hidden, intermediate, _, heads, kv_heads, head_dim, _ = SHAPES[shape]
    tokens = batch * queries
    return {
        "qkv": time_matmul((heads + 2 * kv_heads) * head_dim, hidden, tokens),
        "attention": time_attention(shape, batch, queries, keys),
        "output": time_matmul(hidden, heads * head_dim, tokens),
        "mlp_in": time_matmul(2 * intermediate, hidden, tokens),
        "mlp_out": time_matmul(hidden, intermediate, tokens),
        "logits": time_matmul(vocabulary, hidden, batch),
    }


def draw_top_p(logits: Any) -> Any:
    ranked, ids = torch.softmax(logits / 0.6, -1).sort(descending=True)
    kept = ranked * (ranked.cumsum(-1) - ranked <= 0.9)
    return ids.gather(-1, torch.multinomial(kept, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--batch", type=int, nargs="+", default=[1])
    parser.add_argument("--prompt-tokens", type=int, default=32)
    parser.add_argument("--prefill-tokens", type=int, default=32)
    parser.add_argument(
        "--attention",
        nargs="+",
        metavar="BATCH,QUERIES,KEYS",
        help="time only attention, at these sizes",
    )
    arguments = parser.parse_args()
    torch.set_default_device("cuda" if ON_GPU else "cpu")

    shape, prefill = arguments.shape, arguments.prefill_tokens
    if arguments.attention:
        times = {
            one: time_attention(shape, *map(int, one.split(","))) for one in arguments.attention
        }
        print(json.dumps({"torch": torch.__version__, "attention": times}))
        return
    report: dict[str, Any] = {"torch": torch.__version__, "decode": {}, "top_p": {}}
    for batch in arguments.batch:
        report["decode"][batch] = time_step(shape, batch, 1, arguments.prompt_tokens)
        report["top_p"][batch] = microseconds(draw_top_p, torch.randn(4, batch, SHAPES[shape][0]))
    report["prefill"] = {prefill: time_step(shape, 1, prefill, prefill)}
    print(json.dumps(report))


if __name__ == "__main__":
    main()
