"""cria check and cria-bench --hash: that they pass, and that they can fail."""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

from commands import BIN, MODEL, failure_line, run

SKIPPED = 77
Report = dict[str, Any]


def check(*flags: object, env: dict[str, str] | None = None) -> Report:
    """The report, with its checks by name. Its `ok` must agree with theirs and with the status."""
    done = run("cria", "check", "--json", *flags, env=env)
    assert done.stdout, done.stderr
    report: Report = json.loads(done.stdout)
    assert report["ok"] == all(one["ok"] for one in report["checks"]), report
    assert done.returncode == (0 if report["ok"] else 1), done.stderr
    return report | {"checks": {one["name"]: one for one in report["checks"]}}


def planted(kernel: str, when_chained: bool = False) -> dict[str, str]:
    preload = f"{os.environ['CRIA_WRONG_KERNEL_LIBRARY']}:{os.environ.get('LD_PRELOAD', '')}"
    settings = {"LD_PRELOAD": preload, "CRIA_WRONG_KERNEL": kernel}
    return settings | ({"CRIA_WRONG_WHEN_CHAINED": "1"} if when_chained else {})


def lines_of(*flags: object, env: dict[str, str] | None = None) -> tuple[int, list[Report]]:
    done = run("cria-bench", "-m", MODEL, "--device=cuda", "--json", *flags, env=env)
    assert done.stdout, done.stderr
    return done.returncode, [json.loads(line) for line in done.stdout.splitlines()]


def kernels_of(module: Path) -> set[str]:
    """By the names under which it registers them, less the probe, which is never launched."""
    constants = subprocess.check_output(["readelf", "-p", ".rodata", module]).decode("latin-1")
    mangled = "\n".join(re.findall(r"\b_ZN\w+", constants))
    names = subprocess.check_output(["c++filt"], input=mangled, text=True).splitlines()
    return {name for name in names if name.endswith(")") and not name.endswith("::probe()")}


class OnCpu(unittest.TestCase):
    def test_passes_with_no_download_and_says_what_a_bug_report_needs(self) -> None:
        with tempfile.TemporaryDirectory() as home:
            offline = {"HF_HOME": home, "HF_HUB_OFFLINE": "1"}
            report = check("--device=cpu", "--seconds=0", env=offline)
        self.assertTrue(report["ok"], report)
        self.assertLessEqual({"cria", "compiler", "system", "cpu"}, set(report["facts"]))
        kinds = {name.split("/")[0] for name in report["checks"]}
        self.assertEqual(
            kinds, {"device", "logits", "attention", "pooling", "sampler", "frequencies", "repeat"}
        )
        self.assertIn("plain repeat", report["checks"]["repeat"]["detail"])

    def test_the_reference_is_not_the_device_again(self) -> None:
        checks = check("--device=cpu", "--only=logits/gpt2/f16")["checks"]
        if "AVX" not in checks["device"]["detail"]:
            self.skipTest("this CPU may have just the one instruction set")
        self.assertGreater(checks["logits/gpt2/f16"]["error"], 0)

    def test_compares_and_times_a_named_model(self) -> None:
        checks = check("--device=cpu", "-m", MODEL, "--seconds=0.5", "--only=model,speed")["checks"]
        self.assertEqual(list(checks), ["device", "model", "speed"])
        for name in ["model", "speed"]:
            self.assertTrue(checks[name]["ok"], checks[name])
            self.assertIn(str(MODEL), checks[name]["detail"])
        speed = checks["speed"]
        quotient = speed["nucleus_tokens_per_second"] / speed["decode_tokens_per_second"]
        self.assertEqual(speed["ratio"], quotient)

    def test_times_the_smallest_shape_when_no_other_fits_in_memory(self) -> None:
        done = run("cria", "check", "--device=cpu", "--only=speed", "--memory-budget=100MB")
        self.assertEqual(done.returncode, 0, done.stdout)
        self.assertRegex(done.stdout, r"ok +speed +random weights in one layer")
        self.assertTrue(done.stdout.endswith("Passed 2 of 2 checks.\n"), done.stdout)

    def test_a_check_that_throws_has_failed_and_the_others_still_run(self) -> None:
        with tempfile.TemporaryDirectory() as empty:
            checks = check("--device=cpu", "-m", empty, "--only=model,speed,repeat")["checks"]
        self.assertEqual([one["ok"] for one in checks.values()], [True, True, False, False])
        self.assertIn("config.json", checks["model"]["detail"])

    def test_a_device_that_cannot_be_opened_is_a_failed_check(self) -> None:
        checks = check("--device=cuda:99")["checks"]
        self.assertEqual(list(checks), ["device"])
        self.assertIn("cannot use cuda:99", checks["device"]["detail"])
        done = run("cria", "check", "--device=cuda:99")
        self.assertRegex(done.stdout, r"\nFAIL device +cannot use cuda:99")
        self.assertEqual((done.returncode, done.stderr.count("\n")), (1, 1))

    def test_refuses_a_name_that_no_check_has(self) -> None:
        self.assertIn("'logic'", failure_line(self, run("cria", "check", "--only=logic")))


class OnGpu(unittest.TestCase):
    def test_passes_and_launches_every_kernel(self) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            counts = Path(scratch) / "counts.json"
            report = check("--device=cuda", "--seconds=0", env={"PTXSIM_STATS": str(counts)})
            self.assertTrue(report["ok"], report)
            if os.environ.get("PTXSIM") != "1":
                return  # only the simulator counts launches
            launched = set(json.loads(counts.read_text())["kernels"])
        self.assertEqual(launched, kernels_of(BIN / "libcria_cuda.so"))

    def test_times_a_model(self) -> None:
        speed = check("--device=cuda", "-m", MODEL, "--seconds=0.1", "--only=speed")["checks"][
            "speed"
        ]
        self.assertTrue(speed["ok"], speed)


class WrongKernels(unittest.TestCase):
    def test_each_fails_its_check(self) -> None:
        for kernel, name in [
            ("multiply_wideI6__halfLi32E", "logits/gpt2/f16"),
            ("multiply_packed_wideILi32E", "logits/groups/f16"),
            ("mix_token", "logits/experts/f16"),
            ("6attendI", "logits/gpt2/bf16"),
            ("finish_head", "attention/heads/int8/f16"),
            ("copy_page", "logits/gpt2/bf16"),
            ("tally_slice", "sampler"),
        ]:
            with self.subTest(kernel):
                checks = check("--device=cuda", f"--only={name}", env=planted(kernel))["checks"]
                self.assertEqual([one["ok"] for one in checks.values()], [True, False], checks)

    def test_one_that_is_wrong_only_in_a_dependent_launch_fails_the_repeat(self) -> None:
        wrong = planted("rms_norm_row", when_chained=True)
        report = check("--device=cuda", "--only=repeat", "--seconds=0", env=wrong)
        if report["facts"]["dependent launch"] != "on":
            self.skipTest("this GPU has no dependent launch")
        # At the smaller batches, that kernel does not run or its last block has only padding.
        self.assertRegex(report["checks"]["repeat"]["detail"], "at batch 9 differs")


class LaunchSettings(unittest.TestCase):
    def test_every_value_gives_the_same_hash(self) -> None:
        status, lines = lines_of("--hash", "--batch=1,4", "--tokens=2", "--prompt-tokens=17")
        self.assertEqual((status, [line["batch"] for line in lines]), (0, [1, 4]))
        self.assertNotEqual(lines[0]["hash"], lines[1]["hash"])
        tunings = [one["tuning"] for one in lines[1]["runs"]]
        self.assertLessEqual({"", "dependent_launch=0", "narrow_tokens=1"}, set(tunings))
        changes = set(",".join(tunings).split(","))
        self.assertLessEqual({"lead_steps=12", "wide_stages=8", "own_tokens=32"}, changes)
        self.assertNotIn("own_tokens=0", changes)

    def test_a_difference_is_traced_to_its_setting(self) -> None:
        # At batch 2, only norm_tokens of 0 or 1 launch this kernel.
        flags = ["--hash", "--batch=2", "--tokens=2", "--prompt-tokens=1"]
        status, (line,) = lines_of(*flags, env=planted("rms_norm_row"))
        first = next(one for one in line["runs"] if not one["ok"])
        self.assertEqual((status, line["ok"], first["culprits"]), (1, False, ["norm_tokens=0"]))

    def test_a_sweep_with_no_time_says_what_it_left(self) -> None:
        status, lines = lines_of("--sweep", "--batch=1,2", "--seconds=0", "--repeats=1")
        self.assertEqual((status, [line["best"] for line in lines]), (0, ["", ""]))
        self.assertIn("lead_steps", lines[0]["untried"])


if __name__ == "__main__":
    if (
        not check("--device=cuda", "--only=device")["ok"]
        and os.environ.get("CRIA_REQUIRE_CUDA") != "1"
    ):
        print("There is no GPU.")
        sys.exit(SKIPPED)
    unittest.main()
