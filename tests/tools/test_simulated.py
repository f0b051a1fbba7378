"""What the CUDA path asks of the driver, as the simulator counts it, and how it fails."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from http.client import HTTPConnection
from pathlib import Path

from commands import BIN, MODEL, PARITY, failure_line, run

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


class SeveralGpus(unittest.TestCase):
    def generate(self, device="cuda:0,1", tokens=8, **settings):
        arguments = ["-m", MODEL, "--device", device, "--max-tokens", tokens, "--ignore-eos"]
        return run("cria", "generate", *arguments, "Hi", env={"PTXSIM_DEVICES": "4", **settings})

    def error(self, **settings):
        done = self.generate(**settings)
        self.assertEqual(done.returncode, 1, done.stderr)
        return done.stderr

    def test_a_step_is_a_graph_a_gpu_with_two_sums_a_layer_and_8_bytes_to_the_host(self):
        file = Path(self.enterContext(tempfile.TemporaryDirectory())) / "counts.json"

        def counted(tokens):
            done = self.generate(tokens=tokens, PTXSIM_STATS=str(file))
            self.assertEqual(done.returncode, 0, done.stderr)
            return json.loads(file.read_text())

        short, long = counted(4), counted(14)
        self.assertEqual(long["graph_launches"] - short["graph_launches"], 2 * 10)
        self.assertEqual(long["device_to_host"]["bytes"], 8 * 14)
        sums = [seen["collectives"]["ncclAllReduce"]["calls"] for seen in (short, long)]
        self.assertEqual(sums[1] - sums[0], 2 * 2 * 10)

    def test_a_failed_collective_names_its_gpu(self):
        for nth in [2, 30]:  # as they connect, and in a graph
            error = self.error(PTXSIM_FAIL_COLLECTIVE=f"1:{nth}")
            self.assertIn("cuda:1: NCCL failed", error)

    def test_gpus_that_stop_answering_time_out(self):
        for nth in [2, 30]:
            error = self.error(
                PTXSIM_FAIL_COLLECTIVE=f"1:{nth}:silent", CRIA_GPU_TIMEOUT_SECONDS="3"
            )
            self.assertIn("cuda:1 did not answer in 3 s", error)

    def test_nccl_with_no_memory_is_an_error(self):
        self.assertIn("cuda:0, cuda:1: NCCL failed to connect", self.error(PTXSIM_FAIL_ALLOC="2"))

    def test_gpus_that_cannot_share_it_are_named(self):
        self.assertRegex(self.error(PTXSIM_ARCH="90,86,90,90"), "alike.*cuda:1 is.*sm_86")
        self.assertIn("cannot use cuda:5", self.error(device="cuda:0,5"))
        self.assertIn("divide its 2 query heads", self.error(device="cuda:0,1,2"))

    def test_the_commands_take_a_list(self):
        several = {"env": {"PTXSIM_DEVICES": "2"}}
        info = run("cria", "info", "-m", MODEL, "--device=cuda:1,0", **several)
        self.assertIn("yes, on cuda:1,0 (2 x ", info.stdout)
        check = run("cria", "check", "--device=cuda:0,1", "--only=split", **several)
        self.assertEqual(check.returncode, 0, check.stdout)
        self.assertIn("split", check.stdout)
        flags = ["--batch=1", "--tokens=2", "--prompt-tokens=4", "--repeats=1"]
        bench = run("cria-bench", "-m", MODEL, "--device=cuda:0,1", *flags, **several)
        self.assertIn("cuda:0,1", bench.stdout, bench.stderr)
        bench = run("cria-bench", "-m", MODEL, "--device=cuda:0,1", "--offload", **several)
        self.assertIn("offload does not work with several GPUs", bench.stderr)

    def test_a_servers_embedding_model_is_not_split(self):
        file = Path(self.enterContext(tempfile.TemporaryDirectory())) / "counts.json"
        env = {**os.environ, "PTXSIM_DEVICES": "2", "PTXSIM_STATS": str(file)}
        env.pop("CRIA_API_KEY", None)
        command = [BIN / "cria", "serve", "-m", MODEL, "--device=cuda:1,0", "--port=0"]
        command += ["--kv-tokens=256", "--embedding-kv-tokens=256"]
        command += ["--embedding-model", PARITY.parent / "embedding" / "saved"]

        def sums(texts):
            output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            with subprocess.Popen(command, env=env, **output) as server:
                try:
                    ready = next(line for line in server.stdout if "listening on" in line)
                    client = HTTPConnection("127.0.0.1", int(ready.rpartition(":")[2]), timeout=300)
                    client.request("POST", "/api/embed", json.dumps({"input": texts}))
                    self.assertEqual(len(json.load(client.getresponse())["embeddings"]), len(texts))
                    client.close()
                finally:
                    server.terminate()
                    server.communicate()
            return json.loads(file.read_text())["collectives"]["ncclAllReduce"]["calls"]

        self.assertEqual(sums(["Hi"]), sums([]))

    def test_a_model_too_large_for_one_is_told_of_the_others(self):
        flags = ["--device=cuda", "--kv-tokens=16000000"]
        settings = {"PTXSIM_DEVICES": "2", "PTXSIM_MEMORY_MB": "4000"}
        model = PARITY / "tiny_mixtral_four_heads"
        done = run("cria", "generate", *flags, "-m", model, "Hi", env=settings)
        self.assertIn("with device cuda:0,1", failure_line(self, done))
        settings["PTXSIM_MEMORY_MB"] = "4000,2000"
        done = run("cria", "generate", *flags, "-m", model, "Hi", env=settings)
        self.assertNotIn("cuda:0,1", failure_line(self, done))


if __name__ == "__main__":
    if os.environ.get("PTXSIM") != "1":
        print("These read the simulator's counters, and it is not the launcher.")
        sys.exit(SKIPPED)
    unittest.main()
