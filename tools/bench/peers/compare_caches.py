"""Prints what an 8-bit cache costs on a text: cria's int8 and llama.cpp's q8_0, each against its
own 16-bit cache. Give it an F16 file, or the rounding of activations hides the cache's.
"""

import argparse
import json
import subprocess
from pathlib import Path

import llama_cpp
import torch
from compare_logprobs import HERE, by_cria, by_llama_cpp

WINDOW = 2048


def report(name: str, wide: torch.Tensor, narrow: torch.Tensor) -> None:
    losses = (wide - narrow).double()
    rise, margin = 100 * losses.mean(), 200 * losses.std() / len(losses) ** 0.5
    print(
        f"  {name:10} perplexity {(-wide.mean()).exp():.4f},"
        f" in 8 bits {rise:+.3f}% +- {margin:.3f};"
        f" a logprob moves by {losses.abs().mean():.4f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("gguf", type=Path)
    parser.add_argument("--bin", type=Path, default=HERE.parents[2] / "build" / "bin")
    parser.add_argument("--windows", type=int, default=4, help=f"of {WINDOW} tokens each")
    arguments = parser.parse_args()
    cria, gguf = str(arguments.bin / "cria"), arguments.gguf

    tokenize = [cria, "tokenize", f"-m{gguf}", f"--prompt-file={arguments.text}"]
    ids = json.loads(subprocess.check_output(tokenize))[: arguments.windows * WINDOW]
    windows = [ids[first : first + WINDOW] for first in range(0, len(ids), WINDOW)]
    print(f"{gguf.name}, over {len(ids)} tokens")
    batch = [cria, "batch", f"-m{gguf}", "--device=cpu", "-"]
    report("cria", by_cria(batch, windows), by_cria([*batch, "--kv-dtype=int8"], windows))
    wide, narrow = (
        by_llama_cpp(gguf, windows, flash_attn=True, type_k=kind, type_v=kind)
        for kind in [llama_cpp.GGML_TYPE_F16, llama_cpp.GGML_TYPE_Q8_0]
    )
    report("llama.cpp", wide, narrow)


if __name__ == "__main__":
    main()
