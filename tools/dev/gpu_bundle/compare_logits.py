"""Compares cria's logits with transformers' on a random model shaped like Llama 3.2 1B.

Logits stay on the device, so they are seen as logprobs: those of every prompt token, and the 20
best at every generated position. The truth is transformers in float32. cria passes if it is no
further from that than transformers' own bf16 is. Prints a JSON object for each path.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from shapes import llama_config
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

# Each takes other kernels: (name, the prompts' lengths, flags).
PATHS = [
    ("cuBLAS prefill, decode at batch 1", [700], []),
    ("own prefill, decode at batch 6", [300, 1, 130, 17, 64, 129], ["--reproducible"]),
    ("decode at batch 40", [8] * 40, []),
]


def save_random_model(folder: Path, small: bool, device: str) -> int:
    """Returns the size of its vocabulary."""
    config = llama_config("tiny" if small else "llama-3.2-1b")
    with torch.device(device):
        transformers.LlamaForCausalLM(config).bfloat16().save_pretrained(folder)

    pieces = sorted(pre_tokenizers.ByteLevel.alphabet())
    pieces += [f"<{i}>" for i in range(len(pieces), config.vocab_size)]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    return len(pieces)


def run_cria(command: list[str], prompts: list[list[int]], tokens: int) -> list[Any]:
    options = {"max_tokens": tokens, "ignore_eos": True, "logprobs": 20, "echo": True, "seed": 1}
    output = subprocess.check_output(
        command,
        input="\n".join(json.dumps({"prompt": prompt, **options}) for prompt in prompts).encode(),
        # Kept out of this process, where it would replace PyTorch's own libraries.
        env={**os.environ, "LD_LIBRARY_PATH": os.environ.get("CRIA_LIBRARIES", "")},
    )
    return [json.loads(line) for line in output.splitlines()]


def errors(truth: Any, peer: Any, prompt: list[int], result: Any) -> tuple[Any, Any]:
    """How far cria, and the peer, are from the truth at each logprob that cria reported."""
    choice = result["choices"][0]
    seen = [(i, t, result["prompt_logprobs"][i + 1]) for i, t in enumerate(prompt[1:])]
    for position, best in enumerate(choice["top_logprobs"], start=len(prompt) - 1):
        seen += [(position, entry["token"], entry["logprob"]) for entry in best]
    positions, tokens, ours = (torch.tensor(column) for column in zip(*seen, strict=True))
    ids = torch.tensor([prompt + choice["tokens"]], device=truth.device)
    exact, rounded = (
        model(ids).logits[0].float().log_softmax(-1)[positions, tokens].cpu()
        for model in (truth, peer)
    )
    return (ours - exact).abs(), (rounded - exact).abs()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cria", help="the command")
    parser.add_argument("--device", default="cuda", help="for cria")

    parser.add_argument("--small", action="store_true", help="a tiny model")
    arguments = parser.parse_args()
    device = "cuda" if not arguments.small and torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)

    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        vocab_size = save_random_model(Path(folder), arguments.small, device)
        truth, peer = (
            transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to(device)
            for dtype in (torch.float32, torch.bfloat16)
        )
        command = [arguments.cria, "batch", "-", "-m", folder, "--device", arguments.device]
        command += ["--kv-tokens=4096", "--max-batch=128"]
        for path, lengths, flags in PATHS:
            prompts = [torch.randint(vocab_size, (length,)).tolist() for length in lengths]
            outputs = run_cria(command + flags, prompts, 4 if arguments.small else 16)
            pairs = [errors(truth, peer, *run) for run in zip(prompts, outputs, strict=True)]
            error, peer_error = (torch.cat(side).mean().item() for side in zip(*pairs, strict=True))
            report = {"path": path, "error": error, "peer_error": peer_error}
            report |= {"passed": error <= peer_error, "transformers": transformers.__version__}
            print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main()
