"""Times greedy decoding by transformers' generate. Prints one JSON object."""

import argparse
import json
import time
from typing import Any

import torch
import transformers
from shapes import SHAPES, llama_config


def time_generate(model: Any, prompts: Any, tokens: int, compiled: bool) -> dict[str, float]:
    times: list[float] = []

    def note_time(ids: Any, scores: Any, **_: Any) -> Any:
        # Only once, since generate may otherwise run ahead of the device.
        if not times:
            ids[0, -1].item()
            times.append(time.perf_counter())
        return torch.zeros(len(ids), dtype=torch.bool, device=ids.device)

    start = time.perf_counter()
    output = model.generate(
        prompts,
        attention_mask=torch.ones_like(prompts),
        max_new_tokens=tokens,
        do_sample=False,
        stopping_criteria=transformers.StoppingCriteriaList([note_time]),
        # On a GPU, generate compiles the decode step whenever the cache is static.
        cache_implementation="static" if compiled else "dynamic",
    )
    output[0, -1].item()
    decoded = output.numel() - prompts.numel() - len(prompts)
    return {
        "first_token_ms": 1e3 * (times[0] - start),
        "tokens_per_second": decoded / (time.perf_counter() - times[0]),
    }


def load(model: str, dtype: Any) -> Any:
    if model in SHAPES:
        return transformers.AutoModelForCausalLM.from_config(llama_config(model), dtype=dtype)
    return transformers.AutoModelForCausalLM.from_pretrained(model, dtype=dtype)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help=f"a folder, or random weights of {', '.join(SHAPES)}")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--batch", type=int, nargs="+", default=[1])
    parser.add_argument("--prompt-tokens", type=int, default=32)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--compiled", action="store_true", help="a static cache, and torch.compile")
    arguments = parser.parse_args()

    torch.set_num_threads(arguments.threads)
    device = arguments.device
    # Most CPUs lack bf16 arithmetic, and are several times faster in float32.
    with torch.device(device):
        model = load(arguments.model, torch.float32 if device == "cpu" else torch.bfloat16).eval()
    config = model.config
    model.generation_config.eos_token_id = None
    results = []
    for batch in arguments.batch:
        prompts = torch.randint(config.vocab_size, (batch, arguments.prompt_tokens), device=device)
        # The first run warms up, and compiles.
        runs = 3 if arguments.compiled else 2
        rates = [
            time_generate(model, prompts, arguments.tokens, arguments.compiled) for _ in range(runs)
        ]
        results.append({"batch": batch, **rates[-1]})
    versions = {"torch": torch.__version__, "transformers": transformers.__version__}
    print(json.dumps({**versions, "results": results}))


if __name__ == "__main__":
    main()
