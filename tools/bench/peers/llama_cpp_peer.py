"""Times greedy decoding by llama.cpp's C API, with its default settings. Prints one JSON object."""

import argparse
import json
import resource
import time
from statistics import median
from typing import Any

import llama_cpp as llama


class Session:
    def __init__(
        self, gguf: str, batch: int, length: int, threads: int, flash: bool = False
    ) -> None:
        llama.llama_backend_init()
        self.model = llama.llama_model_load_from_file(
            gguf.encode(), llama.llama_model_default_params()
        )
        if not self.model:
            raise SystemExit(f"llama.cpp cannot load {gguf}")
        settings = llama.llama_context_default_params()
        settings.n_seq_max = batch
        settings.n_ctx = batch * length
        settings.n_threads = settings.n_threads_batch = threads
        settings.n_batch = max(settings.n_batch, batch * length)
        if flash:
            settings.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_ENABLED
        self.context = llama.llama_init_from_model(self.model, settings)
        self.sampler = llama.llama_sampler_init_greedy()
        self.batch = llama.llama_batch_init(batch * length, 0, 1)

    def step(self, sequences: list[list[int]], position: int) -> list[int]:
        """Runs the same number of tokens for each sequence, and gives the next of each."""
        count = len(sequences[0])
        self.batch.n_tokens = len(sequences) * count
        for sequence, tokens in enumerate(sequences):
            for offset, token in enumerate(tokens):
                row = sequence * count + offset
                self.batch.token[row] = token
                self.batch.pos[row] = position + offset
                self.batch.n_seq_id[row] = 1
                self.batch.seq_id[row][0] = sequence
                self.batch.logits[row] = offset == count - 1
        if llama.llama_decode(self.context, self.batch) != 0:
            raise SystemExit("llama_decode failed")
        last_rows = range(count - 1, self.batch.n_tokens, count)
        return [llama.llama_sampler_sample(self.sampler, self.context, row) for row in last_rows]

    def time_generate(self, batch: int, prompt_tokens: int, tokens: int) -> dict[str, Any]:
        llama.llama_memory_clear(llama.llama_get_memory(self.context), False)
        prompts = [
            [100 + 7 * i + sequence for i in range(prompt_tokens)] for sequence in range(batch)
        ]
        start = time.perf_counter()
        chosen = self.step(prompts, 0)
        first = time.perf_counter()
        for position in range(prompt_tokens, prompt_tokens + tokens - 1):
            chosen = self.step([[token] for token in chosen], position)
        return {
            "first_token_ms": 1e3 * (first - start),
            "tokens_per_second": batch * (tokens - 1) / (time.perf_counter() - first),
        }

    def step_seconds(self, cached: int, tokens: int) -> float:
        """The median for a step of one sequence, whose first `cached` tokens must have been run."""
        times = []
        for _ in range(5):
            llama.llama_memory_seq_rm(llama.llama_get_memory(self.context), 0, cached, -1)
            start = time.perf_counter()
            self.step([[100 + 7 * i for i in range(tokens)]], cached)
            times.append(time.perf_counter() - start)
        return median(times)


def peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf")
    for name, default in [("batch", 1), ("prompt-tokens", 32), ("tokens", 128), ("threads", 4)]:
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    load = (arguments.batch, arguments.prompt_tokens, arguments.tokens)

    # Python's time and memory, and loading the library, are left out, in llama.cpp's favour.
    python_bytes = peak_bytes()
    start = time.perf_counter()
    session = Session(arguments.gguf, load[0], load[1] + load[2], arguments.threads)
    loading_ms = 1e3 * (time.perf_counter() - start)
    cold = session.time_generate(*load[:2], 2)
    result = {"start_ms": loading_ms + cold["first_token_ms"], **session.time_generate(*load)}
    result["peak_bytes"] = peak_bytes() - python_bytes
    print(json.dumps({"llama_cpp_python": llama.__version__, "results": [result]}))


if __name__ == "__main__":
    main()
