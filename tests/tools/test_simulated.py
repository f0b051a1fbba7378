"""What the CUDA path asks of the driver, as the simulator counts it, and how it fails."""

import json
import os
import sys
import tempfile
import unittest
from pathlib import Path

from commands import MODEL, failure_line, run

SKIPPED = 77


def counts(program, *arguments):
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "counts.json"
        done = run(program, *arguments, "--device=cuda", env={"PTXSIM_STATS": str(file)})
        assert done.returncode == 0, done.stderr
        return json.loads(file.read_text())


def generate(tokens, *flags):
    return counts(
        "cria", "generate", "-m", MODEL, "--ignore-eos", "--max-tokens", tokens, *flags, "Hi"
    )


def sampler(method, logits):
    """Launches and bytes moved for one run at batch 1. The benchmark makes two."""
    flags = ["--batch=1", "--repeats=1", "--iterations=1", "--methods", method, "--logits", logits]
    seen = counts("cria-bench", "--sampler", *flags)
    moved = sum(k["global_load_bytes"] + k["global_store_bytes"] for k in seen["kernels"].values())
    print(f"{method}, {logits}: {seen['kernel_launches'] // 2} launches, {moved // 2} bytes")
    return seen["kernel_launches"] // 2, moved // 2


class Counts(unittest.TestCase):
    def test_a_nucleus_step_is_one_graph_and_8_bytes_a_sequence_and_allocates_nothing(self):
        short, long = generate(4, "--n=3"), generate(14, "--n=3")
        self.assertEqual(long["graph_launches"] - short["graph_launches"], 10)
        self.assertEqual(long["device_to_host"]["bytes"], 8 * 3 * 14)
        for name in ["device_allocations", "kernel_launches_outside_graphs", "peak_device_bytes"]:
            self.assertEqual(long[name], short[name], name)
        for name, kernel in long["kernels"].items():
            self.assertEqual((kernel["stack_bytes"], kernel["local_accesses"]), (0, 0), name)

    def test_a_greedy_step_launches_no_softmax_and_no_sort(self):
        kernels = " ".join(generate(3, "--temperature=0")["kernels"])
        self.assertIn("scan_slice", kernels)
        self.assertNotRegex(kernels, "tally_slice|cut_row|race_slice")

    def test_top_p_moves_a_fifth_of_the_full_sorts_bytes_in_at_most_6_launches(self):
        launches, moved = sampler("select", "peaked")
        self.assertLessEqual(launches, 6)
        self.assertLessEqual(5 * moved, sampler("full_sort", "peaked")[1])


class Failures(unittest.TestCase):
    def failure(self, **settings):
        return failure_line(self, run("cria", "generate", "-m", MODEL, "Hi", env=settings))

    def test_too_little_gpu_memory_is_one_line_with_the_figures(self):
        line = self.failure(PTXSIM_MEMORY_MB="64")
        self.assertRegex(
            line, r"not enough GPU memory on cuda:0: [\d.]+ .iB is free and [\d.]+ .iB"
        )

    def test_a_mistyped_tuning_is_one_line(self):
        self.assertIn("'stages=4'", self.failure(CRIA_CUDA_TUNING="even_blocks=0,stages=4"))
        self.assertIn("one of 3, 4, 5, 6, 8", self.failure(CRIA_CUDA_TUNING="wide_stages=7"))

    def test_an_allocation_that_fails_is_one_line(self):
        self.assertIn("out of memory", self.failure(PTXSIM_FAIL_ALLOC="3"))


if __name__ == "__main__":
    if os.environ.get("PTXSIM") != "1":
        print("These read the simulator's counters, and it is not the launcher.")
        sys.exit(SKIPPED)
    unittest.main()
