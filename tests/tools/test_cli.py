"""The commands as a user runs them, on the CPU."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from commands import (
    BIN,
    EXPECTED,
    GREEDY,
    MODEL,
    copy_model,
    cria,
    failure_line,
    lengthen_context,
    name_tokens,
    results,
    run,
)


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
        self.assertEqual(results(cria("generate", "--json", *flags)), results(batch))

    def test_flags_for_the_prompt_and_the_tokens(self):
        base = {"prompt": "Hello", "max_tokens": 20, "seed": 1, "allowed_token_ids": [64, 65, 66]}
        common = ["--json", "--max-tokens=20", "--seed=1", "--allowed-token-ids=64,65,66", "Hello"]
        lines, printed = [], results(cria("generate", *common))
        for flags, keys in (
            (["--stop-token-ids", 64, "--stop-token-ids", 65], {"stop_token_ids": [64, 65]}),
            (["--bad-words", "a", "--bad-words", "bb"], {"bad_words": ["a", "bb"]}),
            (["--truncate-prompt-tokens=2"], {"truncate_prompt_tokens": 2}),
            (
                ["--truncate-prompt-tokens=2", "--truncation-side=right"],
                {"truncate_prompt_tokens": 2, "truncation_side": "right"},
            ),
            (
                ["--stop=a", "--include-stop-str-in-output"],
                {"stop": "a", "include_stop_str_in_output": True},
            ),
        ):
            lines.append(json.dumps(base | keys))
            printed += results(cria("generate", *flags, *common))
        self.assertEqual(results(cria("batch", "-", stdin="\n".join(lines).encode())), printed[1:])
        self.assertEqual(len(set(map(str, printed))), len(printed))

    def test_a_suffix_goes_between_the_models_markers(self):
        self.assertIn("suffix needs", failure_line(self, cria("generate", "--suffix=z", "a")))
        model = copy_model(self)
        markers = ["<fim_prefix>", "<fim_suffix>", "<fim_middle>"]
        name_tokens(model, markers)
        flags = ["--json", "--seed=1", "--max-tokens=8", "--ignore-eos", "--echo"]
        by_hand = cria("generate", *flags, "{}a{}z{}".format(*markers), model=model)
        filled = cria("generate", *flags, "--suffix=z", "a", model=model)
        self.assertEqual(results(filled)[0]["prompt_tokens"], 5)
        self.assertEqual(results(filled), results(by_hand))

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
        self.assertEqual((saved.returncode, results(saved)), (0, results(clean)))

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
        model = copy_model(self)
        lengthen_context(model)
        slow = {"id": 1, "prompt": "Hi", "ignore_eos": True}
        lines = [{**GREEDY, "id": 0}, slow, {**GREEDY, "id": 2}]
        terminal, stderr = pty.openpty()
        command = [BIN / "cria", "batch", "-m", model, "--device=cpu", "--threads=1", "-"]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=stderr) as process:
            os.close(stderr)
            process.stdin.write("".join(json.dumps(line) + "\n" for line in lines).encode())
            process.stdin.flush()
            shown = b""
            while not re.search(rb"1 of 3\+ written, 1 running, \d{3,} tokens", shown):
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
