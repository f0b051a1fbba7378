"""Runs lm-evaluation-harness on three small local tasks, through cria's Python package and through
the harness's own transformers back end, and compares every answer."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import lm_eval
from lm_eval.models.huggingface import HFLM

import cria
from cria.harness import HarnessModel

CAPITALS = {
    "France": "Paris", "Peru": "Lima", "Japan": "Tokyo", "Kenya": "Nairobi", "Norway": "Oslo",
    "Egypt": "Cairo", "Canada": "Ottawa", "Australia": "Canberra", "Turkey": "Ankara",
    "Vietnam": "Hanoi", "Morocco": "Rabat", "New Zealand": "Wellington",
}  # fmt: skip


def tasks_in(folder: Path) -> list[dict[str, Any]]:
    cities = list(CAPITALS.values())
    rows = [
        {"country": country, "cities": cities, "index": index, "city": city}
        for index, (country, city) in enumerate(CAPITALS.items())
    ]
    (folder / "capitals.json").write_text(json.dumps(rows))
    shared = {
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(folder / "capitals.json")}},
        "test_split": "test",
        "doc_to_text": "Q: What is the capital of {{country}}?\nA:",
    }
    return [
        shared | {"task": "choose", "output_type": "multiple_choice"}
        | {"doc_to_choice": "cities", "doc_to_target": "index"},
        shared | {"task": "write", "output_type": "generate_until", "doc_to_target": "city"}
        | {"generation_kwargs": {"until": ["\n", "."], "max_gen_toks": 12}},
        shared | {"task": "read", "output_type": "loglikelihood_rolling", "doc_to_text": ""}
        | {"doc_to_target": "{{city}} is the capital of {{country}}."},
    ]  # fmt: skip


def flattened(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in flattened(item)]
    return [value]


def answers(model: Any) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        report = lm_eval.simple_evaluate(model, tasks=tasks_in(Path(folder)), bootstrap_iters=0)
    print(type(model).__name__, json.dumps(report["results"], default=str))
    samples = report["samples"]
    return flattened([one["resps"] for task in sorted(samples) for one in samples[task]])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    model = parser.parse_args().model
    ours = answers(HarnessModel(cria.Engine(model, activations="f32")))
    theirs = answers(HFLM(model, dtype="float32", device="cpu"))
    pairs = list(zip(ours, theirs, strict=True))
    gaps = [abs(one - other) for one, other in pairs if isinstance(one, float)]
    unequal = [(one, other) for one, other in pairs if not isinstance(one, float) and one != other]
    print(f"{len(gaps)} scores differ by at most {max(gaps):.4f}")
    print(f"{len(unequal)} of {len(pairs) - len(gaps)} texts and greedy flags differ", *unequal)
    return 1 if unequal or max(gaps) > 0.02 else 0


if __name__ == "__main__":
    sys.exit(main())
