"""Prints how far cria's and llama.cpp's logprobs on a GGUF file are from those of transformers,
which runs the same weights, dequantised, in float32.
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

import llama_cpp
import torch
from transformers import AutoModelForCausalLM

HERE = Path(__file__).resolve().parent
WINDOW = 512


def logprobs_of(logits: torch.Tensor, ids: list[int]) -> torch.Tensor:
    """Of each id but the first."""
    return logits[:-1].double().log_softmax(-1)[range(len(ids) - 1), ids[1:]]


def by_transformers(gguf: Path, windows: list[list[int]]) -> torch.Tensor:
    model = AutoModelForCausalLM.from_pretrained(
        gguf.parent, gguf_file=gguf.name, dtype=torch.float32
    )
    with torch.no_grad():
        return torch.cat([logprobs_of(model(torch.tensor([w])).logits[0], w) for w in windows])


def by_llama_cpp(gguf: Path, windows: list[list[int]], **settings: Any) -> torch.Tensor:
    length = len(windows[0])
    model = llama_cpp.Llama(str(gguf), n_ctx=length, logits_all=True, verbose=False, **settings)
    found = []
    for window in windows:
        model.reset()
        model.eval(window)
        found.append(logprobs_of(torch.from_numpy(model.scores[: len(window)]), window))
    return torch.cat(found)


def by_cria(command: list[str], windows: list[list[int]]) -> torch.Tensor:
    requests = (json.dumps({"prompt": w, "echo": True, "max_tokens": 0}) for w in windows)
    output = subprocess.check_output(command, input="\n".join(requests), text=True)
    results = map(json.loads, output.splitlines())
    return torch.tensor([value for one in results for value in one["prompt_logprobs"][1:]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("gguf", type=Path, nargs="+")
    parser.add_argument("--bin", type=Path, default=HERE.parents[2] / "build" / "bin")
    parser.add_argument("--windows", type=int, default=4, help=f"of {WINDOW} tokens each")
    arguments = parser.parse_args()
    cria = str(arguments.bin / "cria")

    for gguf in arguments.gguf:
        tokenize = [cria, "tokenize", f"-m{gguf}", f"--prompt-file={arguments.text}"]
        ids = json.loads(subprocess.check_output(tokenize))[: arguments.windows * WINDOW]
        windows = [ids[first : first + WINDOW] for first in range(0, len(ids), WINDOW)]
        batch = [cria, "batch", f"-m{gguf}", "--device=cpu", "-"]
        expected = by_transformers(gguf, windows)
        print(f"{gguf.name}: mean absolute error over {len(expected)} tokens")
        for name, found in {
            "cria": by_cria(batch, windows),
            "cria, activations f32": by_cria([*batch, "--activations=f32"], windows),
            "llama.cpp": by_llama_cpp(gguf, windows),
        }.items():
            print(f"  {name:22} {(found - expected).abs().mean():.4f}", flush=True)


if __name__ == "__main__":
    main()
