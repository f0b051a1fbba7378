"""Times greedy decoding by transformers' generate on random bf16 weights. Prints one JSON object."""

import argparse
import json
import time
from typing import Any

import torch
import transformers
from shapes import SHAPES, llama_config


def decode_rate(model: Any, prompts: Any, tokens: int, compiled: bool) -> float:
    """Tokens a second from the first new token to the last."""
    times = []

    def note_time(ids: Any, scores: Any, **_: Any) -> Any:
        ids[0, -1].item()  # waits for the device, as generate itself does at every step
        times.append(time.perf_counter())
        return torch.zeros(len(ids), dtype=torch.bool, device=ids.device)

    model.generate(
        prompts,
        attention_mask=torch.ones_like(prompts),
        max_new_tokens=tokens,
        do_sample=False,
        stopping_criteria=transformers.StoppingCriteriaList([note_time]),
        # On a GPU, generate compiles the decode step whenever the cache is static.
        cache_implementation="static" if compiled else "dynamic",
    )
    return len(prompts) * (len(times) - 1) / (times[-1] - times[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--batch", type=int, nargs="+", default=[1])
    parser.add_argument("--prompt-tokens", type=int, default=32)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--compiled", action="store_true", help="a static cache, and torch.compile")
    arguments = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    config = llama_config(arguments.shape)
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    model.generation_config.eos_token_id = None
    results = []
    for batch in arguments.batch:
        prompts = torch.randint(config.vocab_size, (batch, arguments.prompt_tokens), device=device)
        # The first run warms up, and compiles.
        runs = 3 if arguments.compiled else 2
        rates = [
            decode_rate(model, prompts, arguments.tokens, arguments.compiled) for _ in range(runs)
        ]
        results.append({"batch": batch, "tokens_per_second": max(rates)})
    versions = {"torch": torch.__version__, "transformers": transformers.__version__}
    print(json.dumps({**versions, "results": results}))


if __name__ == "__main__":
    main()
