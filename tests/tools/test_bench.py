"""cria-bench, on the CPU."""

import json
import unittest

from commands import (
    MODEL,
    failure_line,
    run,
)


class Bench(unittest.TestCase):
    def report(self, *arguments):
        done = run("cria-bench", "--device=cpu", "--json", "--repeats=2", "--batch=1,3", *arguments)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)["results"]

    def test_compares_greedy_with_nucleus(self):
        rows = self.report("-m", MODEL, "--tokens", 8)
        self.assertEqual([row["batch"] for row in rows], [1, 3])
        for row in rows:
            greedy, nucleus = (row[way]["tokens_per_second"] for way in ["greedy", "nucleus"])
            self.assertEqual((row["ratio"], row["pairs"]), (nucleus / greedy, 2 * 8))
            self.assertTrue(0 < row["ratio_low"] < row["ratio"] < row["ratio_high"])
            self.assertGreater(row["greedy"]["first_token_ms"], 0)

    def test_the_printed_figures_agree_and_end_on_a_verdict(self):
        done = run(
            "cria-bench", "--device=cpu", "-m", MODEL, "--batch=2", "--repeats=1", "--tokens=8"
        )
        _, greedy, nucleus, ratio, low, _, high, pairs = done.stdout.splitlines()[-3].split()
        self.assertEqual((f"{float(nucleus) / float(greedy):.3f}", pairs), (ratio, "8"))
        verdict = done.stdout.splitlines()[-1]
        self.assertRegex(verdict, r"^At batch 2, nucleus .*%.*\.$")
        if "1.000" not in (low, high):
            self.assertEqual("noise" in verdict, float(low) < 1 < float(high))
        self.assertIn("batch 2: timing", done.stderr)

    def test_a_hash_is_the_same_on_any_number_of_threads(self):
        def hashed(threads):
            flags = ["--hash", "--json", "--batch=3", "--tokens=40", "--threads", threads]
            line = json.loads(run("cria-bench", "--device=cpu", "-m", MODEL, *flags).stdout)
            self.assertEqual((line["ok"], line["steps"]), (True, 40))
            return line["hash"]

        self.assertEqual(hashed(1), hashed(3))

    def test_compares_drafts_and_constraints_with_plain_decoding(self):
        flags = ["-m", MODEL, "--tokens", 8]
        rows = self.report(*flags, "--draft", MODEL, "--draft-tokens", 3)
        self.assertEqual([row["load"] for row in rows[::2]], ["copy", "prose", "noise"])
        for row in rows:
            self.assertTrue(0 < row["accepted_tokens"] == row["drafted_tokens"])
        for row in self.report(*flags, "--constraints"):
            self.assertEqual(row["generated_tokens"], 2 * 8 * row["batch"])
            self.assertGreater(row["ratio"], 0)

    def test_times_the_scheduler_alone(self):
        for row in self.report("--scheduler", "--tokens", 8):
            parts = row["microseconds"]
            self.assertGreater(parts["total"], max(parts["schedule"], parts["update"]))

    def test_times_each_operation_against_what_it_must_read_and_compute(self):
        done = run("cria-bench", "--device=cpu", "--json", "--kernels", "--batch=2", "-m", MODEL)
        report = json.loads(done.stdout)
        config = json.loads((MODEL / "config.json").read_text())
        rows = {(row["load"], row["operation"]): row for row in report["results"]}
        self.assertEqual(len(rows), 14)
        weights = config["hidden_size"] * config["intermediate_size"]
        for load, tokens in [("decode", 2), ("prefill", 32)]:
            row = rows[load, "mlp_out"]
            seconds = row["microseconds"] / 1e6
            read = row["bandwidth_share"] * report["bytes_per_second"] * seconds
            computed = row["matmul_share"] * report["flops_per_second"] * seconds
            self.assertEqual((round(read), round(computed)), (2 * weights, 2 * weights * tokens))

    def test_serves_four_requests_of_mixed_lengths_for_each_slot(self):
        (row,) = self.report("--serving", "-m", MODEL, "--tokens", 8)
        self.assertEqual((row["batch"], row["requests"]), (3, 12))
        self.assertTrue(12 * 4 < row["output_tokens"] < 12 * 12)

    def test_refuses_what_it_could_not_measure(self):
        for flags, cause in [
            (["--sampler", "--top-p", "nan"], "--top-p"),
            (["--sampler", "--methods", "on_host"], "needs a GPU"),
            (["-m", MODEL, "--batch", 8, "--max-batch", 1], "needs --max-batch 8"),
            (["-m", MODEL, "--kernels", "--seconds", 1], "excludes"),
            (["-m", MODEL, "--sweep"], "needs a GPU"),
            (["-m", MODEL, "--once", "norm"], "an operation is"),
        ]:
            self.assertIn(cause, failure_line(self, run("cria-bench", "--device=cpu", *flags)))

    def test_times_the_sampler_alone(self):
        rows = self.report("--sampler", "--vocab-size", 1000)
        self.assertEqual([row["logits"] for row in rows], ["peaked", "peaked", "flat", "flat"])
        self.assertEqual(list(rows[0]["microseconds"]), ["greedy", "select", "full_sort"])
