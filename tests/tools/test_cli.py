"""The commands as a user runs them, on the CPU."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from commands import BIN, EXPECTED, MODEL, failure_line, run

ROOT = Path(__file__).parent.parent.parent
EXAMPLES = ROOT / "tools" / "examples"
GREEDY = {"prompt": EXPECTED["prompt"], "temperature": 0, "max_tokens": 8}


def cria(command, *arguments, model=MODEL, **options):
    return run("cria", command, "-m", model, "--device", "cpu", *arguments, **options)


def results(done):
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


class Generate(unittest.TestCase):
    def test_streams_the_text_that_json_gives(self):
        flags = ["--temperature", 0, "--max-tokens", 8, EXPECTED["prompt"]]
        [result] = results(cria("generate", "--logprobs", 2, "--echo", "--id", 'a"b', *flags))
        choice = result["choices"][0]
        self.assertEqual(choice["tokens"], EXPECTED["tokens"][:8])
        self.assertEqual(choice["top_logprobs"][0][1]["token"], EXPECTED["runners_up"][0])
        self.assertEqual(len(result["prompt_logprobs"]), len(EXPECTED["prompt_ids"]))
        self.assertEqual(result["id"], 'a"b')
        self.assertEqual(cria("generate", *flags).stdout, choice["text"] + "\n")

    def test_beam_flags_give_what_transformers_does(self):
        cases = json.loads(MODEL.with_name("tiny_llama_beams.json").read_text())["cases"]
        case = next(case for case in cases if case["request"].get("length_penalty") == 0.5)
        flags = ["--num-beams=4", "--n=4", "--length-penalty=0.5", "--early-stopping=never"]
        flags += ["--max-tokens=20", "--logit-bias", json.dumps(case["request"]["logit_bias"])]
        [result] = results(cria("generate", "--json", *flags, EXPECTED["prompt"]))
        self.assertEqual([choice["tokens"] for choice in result["choices"]], case["sequences"])
        self.assertAlmostEqual(result["choices"][0]["score"], case["scores"][0], delta=0.001)

    def test_a_draft_changes_nothing(self):
        flags = ["--json", "--seed=1", "--max-tokens=24", "--logprobs=0", "la la la"]
        for draft in ["lookup", MODEL]:
            drafted = cria("generate", "--draft", draft, "--draft-tokens=3", *flags)
            self.assertEqual(results(drafted), results(cria("generate", *flags)))

    def test_a_constraint_file_may_be_saved_on_windows(self):
        for flag, text, output in [
            ("--regex-file", "é{3}", "ééé"),
            ("--grammar-file", 'root ::= "a" rest\nrest ::= "b"', "ab"),
            ("--json-schema-file", '{\n"const": 7\n}', "7"),
        ]:
            with tempfile.NamedTemporaryFile("w", encoding="utf-8-sig", newline="\r\n") as file:
                print(text, file=file, flush=True)
                self.assertEqual(cria("generate", flag, file.name, "Go").stdout, output + "\n")

    def test_flags_are_the_json_keys_with_dashes(self):
        request = {
            "max_tokens": 30,
            "min_tokens": 3,
            "temperature": 1.4,
            "top_k": 30,
            "top_p": 0.8,
            "min_p": 0.1,
            "repetition_penalty": 1.2,
            "frequency_penalty": 0.3,
            "presence_penalty": -0.4,
            "penalty_window": 5,
            "no_repeat_ngram_size": 2,
            "logit_bias": {"70": 2.5},
            "seed": 2**64 - 1,
            "n": 2,
        }
        flags = [f"--{k.replace('_', '-')}={json.dumps(v)}" for k, v in request.items()]
        flags += ["--temperature-last", "--ignore-eos", "--stop", "g", "--stop", "zz", "Hi"]
        flags += ["--cache-salt", "ann"]
        request |= {"temperature_last": True, "ignore_eos": True, "stop": ["g", "zz"]}
        batch = cria("batch", "-", stdin=json.dumps({"prompt": "Hi", **request}).encode())
        self.assertEqual(batch.returncode, 0, batch.stderr)
        self.assertEqual(cria("generate", "--json", *flags).stdout, batch.stdout)

    def test_a_leading_zero_is_not_octal(self):
        [result] = results(cria("generate", "--json", "--ignore-eos", "--max-tokens", "010", "Hi"))
        self.assertEqual(len(result["choices"][0]["tokens"]), 10)

    def test_auto_says_which_device_it_chose(self):
        done = run("cria", "generate", "-m", MODEL, "--max-tokens", 1, "Hi")
        self.assertRegex(done.stderr, r"^cria: using (cpu|cuda:0) \(")

    def test_a_mistake_is_one_line_and_status_1(self):
        for arguments, cause in [
            (["--top-p", 1.5, "Hi"], "top_p must be in (0, 1], got 1.5"),
            (["--temperature", "nan", "Hi"], "temperature"),
            (["--temperature", "", "Hi"], "--temperature"),
            (["--top-k", "many", "Hi"], "--top-k"),
            (["--seed", -1, "Hi"], "--seed"),
            (["--logit-bias", '{}, "n": 2', "Hi"], "--logit-bias"),
            (["--logit-bias", '{"1":' + "[" * 60000 + "]" * 60000 + "}", "Hi"], "nests deeper"),
            (["--logprobs", "", "Hi"], "--logprobs"),
            (["--memory-budget", "100KiB", "Hi"], "not enough memory"),
            (["--topp", 1, "Hi"], "--topp"),
            (["--kv-tokens", 16, "x" * 17], "the prompt has 17 tokens, but the context holds 16"),
            ([b"caf\xe9"], "UTF-8"),
            ([], "PROMPT"),
        ]:
            with self.subTest(cause):
                self.assertIn(cause, failure_line(self, cria("generate", *arguments)))

    def test_a_bad_checkpoint_is_one_line_and_status_1(self):
        with tempfile.TemporaryDirectory() as scratch:
            model = Path(scratch) / "model"

            def failure():
                return failure_line(self, run("cria", "generate", "-m", model, "Hi"))

            self.assertIn(str(model), failure())
            shutil.copytree(MODEL, model)
            shard = next(model.glob("*.safetensors"))
            shard.write_bytes(shard.read_bytes()[:-10])
            self.assertIn(f"{shard}: the file is truncated", failure())
            (model / "config.json").write_text('{"model_type": "bert"}')
            self.assertIn('"bert" is not supported', failure())


class Batch(unittest.TestCase):
    def test_a_bad_line_gets_an_error_in_its_place_and_the_rest_run(self):
        lines = [
            json.dumps({**GREEDY, "id": 1, "max_tokens": 24}).encode(),
            json.dumps({**GREEDY, "id": 2, "top_p": 2}).encode(),
            b'{"prompt": "caf\xe9"}',
            json.dumps({**GREEDY, "id": 4, "prompt": EXPECTED["prompt_ids"]}).encode(),
        ]
        done = cria("batch", "-", stdin=b"\n".join(lines))
        first, second, third, fourth = results(done)
        self.assertEqual(done.returncode, 1)
        self.assertEqual([first["id"], second["id"], fourth["id"]], [1, 2, 4])
        self.assertEqual(first["choices"][0]["tokens"], EXPECTED["tokens"])
        self.assertEqual(second["error"]["code"], "invalid_request")
        self.assertIn("UTF-8", third["error"]["message"])
        self.assertEqual(fourth["choices"][0]["tokens"], EXPECTED["tokens"][:8])
        self.assertIn("line 3: the request: the text is not valid UTF-8 at byte 15", done.stderr)

    def test_an_id_is_kept_as_written(self):
        ids = ["89014103211118510721", "89014103211118510722", "1.10", r'{"z":[1E2],"id":"\",}"}']
        lines = [f'{{"stop": "id", "id": {text} , "prompt": "a", "max_tokens": 1}}' for text in ids]
        lines.append(r'{"logit_bias": {"id": 1}, "\u0069d": [ 18446744073709551616, " " ]}')
        written = cria("batch", "-", stdin="\n".join(lines).encode()).stdout.split("\n")[:-1]
        for line, text in zip(written, [*ids, '[18446744073709551616," "]'], strict=True):
            self.assertTrue(line.startswith(f'{{"id":{text},"'), line)

    def test_a_file_as_windows_saves_it_gives_the_same_results(self):
        line = json.dumps({**GREEDY, "seed": 1})
        clean = cria("batch", "-", stdin=f"{line}\n{line}\n".encode())
        saved = cria("batch", "-", stdin=f"\ufeff\r\n{line}\r\n \r\n{line}".encode())
        self.assertEqual(len(results(clean)), 2)
        self.assertEqual((saved.returncode, saved.stdout), (0, clean.stdout))

    def test_more_lines_than_the_queue_holds_all_finish_in_order(self):
        lines = [json.dumps({"id": i, "prompt": [1], "max_tokens": 1}) for i in range(5000)]
        done = cria("batch", "-", stdin="\n".join(lines).encode())
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual([result["id"] for result in results(done)], list(range(5000)))

    def test_answers_a_line_while_the_input_is_still_open(self):
        command = [BIN / "cria", "batch", "-m", MODEL, "--device", "cpu", "-"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            process.stdin.write(json.dumps(GREEDY).encode() + b"\n")
            process.stdin.flush()
            result = json.loads(process.stdout.readline())
        self.assertEqual(result["choices"][0]["tokens"], EXPECTED["tokens"][:8])

    def test_shows_progress_on_a_terminal_and_an_interrupt_loses_nothing_finished(self):
        # The last line finishes at once, and has to wait to be written behind the slow one.
        slow = {"id": 1, "prompt": "Hi", "ignore_eos": True, "n": 1000}
        lines = [{**GREEDY, "id": 0}, slow, {**GREEDY, "id": 2}]
        terminal, stderr = pty.openpty()
        command = [BIN / "cria", "batch", "-m", MODEL, "--device=cpu", "--max-batch=1024", "-"]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=stderr) as process:
            os.close(stderr)
            process.stdin.write("".join(json.dumps(line) + "\n" for line in lines).encode())
            process.stdin.flush()
            shown = b""
            while not re.search(rb"1 of 3\+ written, 1000 running, \d{5,} tokens", shown):
                self.assertNotIn(b"3 of 3", shown)
                shown += os.read(terminal, 1000)
            process.terminate()
            process.terminate()  # as timeout(1) does
            written = [json.loads(line) for line in process.stdout]
        os.close(terminal)
        self.assertEqual(process.returncode, -signal.SIGTERM)
        self.assertEqual([result["id"] for result in written], [0, 1, 2])
        self.assertEqual(written[2]["choices"][0]["tokens"], EXPECTED["tokens"][:8])
        self.assertEqual(written[1]["choices"][-1]["finish_reason"], "cancelled")

    def test_an_unreadable_file_is_named(self):
        for path in [MODEL / "absent.jsonl", MODEL]:
            self.assertIn(f"cannot read {path}", failure_line(self, cria("batch", path)))


class OtherCommands(unittest.TestCase):
    def test_no_library_is_loaded_from_the_current_folder(self):
        with tempfile.TemporaryDirectory() as folder:
            (Path(folder) / "libstdc++.so.6").write_text("this came with a checkpoint")
            done = subprocess.run([BIN / "cria", "--version"], cwd=folder, capture_output=True)
            self.assertEqual((done.returncode, done.stderr), (0, b""))
        for built in [*BIN.glob("cria*"), *BIN.glob("libcria*")]:
            entries = subprocess.check_output(["readelf", "--dynamic", built], text=True)
            for path in re.findall(r"R(?:UN)?PATH.*\[(.*)\]", entries):
                for folder in path.split(":"):
                    self.assertRegex(folder, r"^(/|\$ORIGIN)", f"{built.name}: {path}")

    def test_tokenize_prints_the_ids_of_a_prompt(self):
        self.assertEqual(results(cria("tokenize", EXPECTED["prompt"])), [EXPECTED["prompt_ids"]])

    def test_explain_marks_what_each_filter_cut(self):
        flags = ["--top-k", 3, "--top-p", 0.01, "--rows", 256, EXPECTED["prompt"]]
        output = cria("explain", *flags).stdout
        rows = output.split("\n")[1:]
        self.assertRegex(rows[0], rf"^ *{EXPECTED['tokens'][0]} .*█.*100.0%  <-$")
        self.assertRegex(rows[1], rf"^ *{EXPECTED['runners_up'][0]} .*░.*cut by top-p$")
        self.assertRegex(rows[3], "cut by top-k$")
        self.assertIn("top-k 3 cuts 253 tokens", output)
        self.assertNotRegex(output, "[\x00-\x09\x0b-\x1f\x7f-\x9f]")

    def test_explain_lists_a_leader_that_was_banned(self):
        flags = ["--no-repeat-ngram-size", 1, "--rows", 256, "ab"]
        self.assertEqual(cria("explain", *flags).stdout.count("cut by ban"), 2)


class Examples(unittest.TestCase):
    def test_each_cpp_snippet_in_the_docs_is_from_an_example_that_is_built(self):
        def squeezed(text):
            return re.sub(r"\s+", " ", text).strip()

        sources = squeezed("".join(path.read_text() for path in EXAMPLES.glob("*.cpp")))
        pages = (ROOT / "README.md").read_text() + (ROOT / "docs/api.md").read_text()
        snippets = re.findall(r"```cpp\n(.*?)```", pages, re.DOTALL)
        self.assertGreaterEqual(len(snippets), 4)
        for snippet in snippets:
            self.assertIn(squeezed(snippet), sources)

    def test_the_cpp_examples_print_what_the_command_does(self):
        def text(*flags):
            done = run("cria", "generate", "-m", MODEL, *flags)
            return done.stdout.removesuffix("\n")

        expected = text("--temperature=0", "--max-tokens=32", "The future of AI is")
        self.assertTrue(run("cria-example-hello", MODEL).stdout.startswith(expected))
        output = run("cria-example-streaming", MODEL).stdout
        seed = re.search(r"\(seed (\d+)\)", output)[1]
        self.assertTrue(
            output.startswith(text("--seed", seed, "--max-tokens=48", "Once upon a time,"))
        )
        self.assertEqual(run("cria-example-text_completion", MODEL).stdout.count("\n---\n"), 2)

    def test_python_streams_through_the_c_api(self):
        if b"__asan_init" in (BIN / "libcria.so").read_bytes():
            self.skipTest("Python cannot load a library that was built with AddressSanitizer")
        command = [sys.executable, EXAMPLES / "generate.py", BIN / "libcria.so"]
        done = subprocess.run([*command, MODEL, "Hi"], capture_output=True, check=True)
        expected = run("cria", "generate", "-m", MODEL, "--temperature=0", "--max-tokens=32", "Hi")
        self.assertTrue(done.stdout.decode().startswith(expected.stdout))
        done = subprocess.run([*command, "absent", "Hi"], capture_output=True, check=False)
        self.assertIn(b"RuntimeError: absent is not a checkpoint folder", done.stderr)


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
            (["-m", MODEL, "--once", "norm"], "--once takes"),
        ]:
            self.assertIn(cause, failure_line(self, run("cria-bench", "--device=cpu", *flags)))

    def test_times_the_sampler_alone(self):
        rows = self.report("--sampler", "--vocab-size", 1000)
        self.assertEqual([row["logits"] for row in rows], ["peaked", "peaked", "flat", "flat"])
        self.assertEqual(list(rows[0]["microseconds"]), ["greedy", "select", "full_sort"])
